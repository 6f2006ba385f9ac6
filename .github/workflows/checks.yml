name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", sessions: tests-3.11 lowest }
          - { python: "3.12", sessions: tests-3.12 }
          - { python: "3.13", sessions: tests-3.13 lint types docs package }
          - { python: "3.14", sessions: tests-3.14 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pipx run 'nox[uv]' --error-on-missing-interpreters -s ${{ matrix.sessions }}

  compare:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: pipx run 'nox[uv]' -s compare -- ${{ github.event.pull_request.base.sha }} HEAD

  dashboard:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: pipx run 'nox[uv]' -s dashboard
      - uses: actions/upload-artifact@v4
        with:
          name: dashboard
          path: asv_bench/.asv/html
          include-hidden-files: true
