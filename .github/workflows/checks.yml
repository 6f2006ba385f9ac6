name: Checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  check:
    if: github.event_name != 'schedule'
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: "3.11", sessions: tests-3.11 lowest narrow }
          - { system: ubuntu-latest, python: "3.12", sessions: tests-3.12 their_suites consumers }
          - { system: ubuntu-latest, python: "3.13", sessions: tests-3.13 lint types docs package }
          - { system: ubuntu-latest, python: "3.14", sessions: tests-3.14 }
          - { system: ubuntu-24.04-arm, python: "3.13", sessions: tests-3.13 }
          - { system: macos-latest, python: "3.13", sessions: short-3.13 package }
          - { system: windows-latest, python: "3.13", sessions: short-3.13 package }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `package` installs from this repository, and uv cannot fetch from a shallow one
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pipx run 'nox[uv]' --error-on-missing-interpreters -s ${{ matrix.sessions }}
        shell: bash

  prerelease:
    if: github.event_name == 'schedule' # a warning of what is coming, which holds up no change
    continue-on-error: true
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run 'nox[uv]' -s prerelease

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
