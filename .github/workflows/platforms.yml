# This workflow has never run. `.ci/run` is what checks Linux.
name: macOS and Windows

on:
  workflow_dispatch:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, macos-15-intel, windows-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # some tests read earlier releases from the history
      - uses: astral-sh/setup-uv@v7
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install as the README says
        run: uv tool install ".[gateway]" && "$(uv tool dir --bin)/kota" --version
      - name: Quick tests
        run: uv run --all-packages --group dev pytest -n auto --fresh
      - name: Sandbox
        if: ${{ !cancelled() && runner.os == 'macOS' }}
        run: uv run --all-packages --group dev pytest -m slow --fresh tests/plugins/sandbox/test_macos.py
