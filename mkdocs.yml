site_name: Podium
site_description: A terminal console for a team of agents.
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - scripts/site_links.py
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - A night's backlog: guides/backlog.md
      - A business flow: guides/business-flow.md
      - Outside agents: guides/outside-agents.md
      - Your existing set-up: guides/your-setup.md
      - Editors: guides/editors.md
      - Python: guides/python.md
  - Reference:
      - Overview: reference.md
      - reference/commands.md
      - reference/settings.md
      - reference/configuration.md
      - reference/console.md
      - reference/keys.md
      - reference/models.md
      - reference/safety.md
      - reference/limits.md
      - reference/flows.md
      - reference/batches.md
      - reference/worktrees.md
      - reference/unattended.md
      - reference/history.md
      - reference/agents.md
      - reference/hooks.md
      - reference/tools.md
      - reference/mcp.md
      - reference/memory.md
      - reference/a2a.md
      - reference/cluster.md
      - reference/events.md
  - Troubleshooting:
      - troubleshooting.md
  - Architecture:
      - architecture.md
      - testing.md
