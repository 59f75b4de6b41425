# The checks of `make lint`, with the tools that it installs into .venv at the versions of requirements.lock.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      # These two judge the whole program, whichever file changed.
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(console/|mcp_servers/|pyproject\.toml$)
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(console/|mcp_servers/|pyproject\.toml$)
        pass_filenames: false
