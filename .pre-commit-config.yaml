# `.venv/bin/pre-commit install` after `make lint`. The hooks use the pinned tools of that environment.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: format, name: format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, types: [python], pass_filenames: false}
      - {id: imports, name: imports, entry: .venv/bin/lint-imports, language: system, types: [python], pass_filenames: false}
