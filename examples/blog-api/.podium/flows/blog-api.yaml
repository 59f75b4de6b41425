flow: blog-api
description: Write the blog API of SPEC.md, and prove it with its tests.
steps:
  - step: store
    agent: coding
    task: Write store.py as SPEC.md describes it.
    check: python3 -B -m unittest check_store

  - step: api
    needs: store
    agent: coding
    task: Write api.py as SPEC.md describes it.
    check: python3 -B -m unittest check_api
    review: reviewer
