# tools/lint.sh creates this environment on first use.
channels:
  - conda-forge
dependencies:
  - buildifier=8
  # For the compiler's own headers, which clang-tidy needs.
  - clang-22=22.1
  - clang-format=22.1
  - clang-tools=22.1
  - mypy
  - python=3.12
  - ruff
