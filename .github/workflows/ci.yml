name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install -y redis-server
      # The runner's image has Chromium and its driver. Ubuntu keeps their sandbox from starting by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint
        if: matrix.python == '3.11'
      - run: make test test-portable test-slow

  # Each builds a Python environment with torch. Two of those, with CUDA's libraries, would fill a runner's disk.
  other-environments:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [test-rivals, test-lowest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The rivals need the first two. The last is `python3`.
          python-version: |
            3.14t
            3.14
            3.11
      - run: make ${{ matrix.target }}

  other-systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt ".[sb3,envpool,mujoco,dev]" sb3-contrib
      - run: python -m pytest --numprocesses 3 "@tests/every_system.txt"
      - run: vecbench doctor
      - run: vecbench run quick

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --bisect needs each commit of the pull request.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make gate ARGS="--out results/gate"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: results/gate
