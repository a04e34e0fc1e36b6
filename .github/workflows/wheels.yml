# Builds a wheel on each platform and tries it. It publishes nothing.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - if: runner.os == 'Linux'
        run: scripts/wheels "$(uname -m)"
      - if: runner.os != 'Linux'
        run: pip wheel --no-deps ./crates/keyfold-python --wheel-dir dist
      - run: pip install --no-index --find-links dist --only-binary ":all:" keyfold
      - run: pip install --requirement crates/keyfold-python/requirements-test.txt
      - run: python scripts/try_wheel.py
      - run: pytest tests/test_against_duckdb.py tests/test_questions.py tests/test_stored.py
        working-directory: crates/keyfold-python
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist
