flow: brief
description: 'Research questions side by side and write brief.md. Input: {"topic": TEXT, "questions": [TEXT]}.'
steps:
  - step: search
    agent: research
    for_each: "{{ input.questions }}"
    task: "Find out, and give the address of each page that you used: {{ item }}"
    retries: 1
    timeout: 300

  - step: write
    needs: search
    agent: writer
    task: "Reply with a one-page brief on {{ input.topic }}, from these findings alone. Cite their sources."
    review: reviewer

  - step: save
    needs: write
    tool: files__write
    arguments: {path: brief.md, content: "{{ steps.write.result }}\n"}
