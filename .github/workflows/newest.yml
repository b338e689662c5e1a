name: Probe the newest harnesses

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  probe:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - name: Install the newest of each package in compat.toml
        run: sed -n 's/^package = "\(.*\)"$/\1@latest/p' compat.toml | xargs npm install -g
      - name: Install the newest of each adapter
        run: >-
          sed -n 's/^adapter = { package = "\([^"]*\)".*$/\1@latest/p' compat.toml |
          xargs npm install -g --omit=optional --ignore-scripts
      - run: cargo run --locked -- doctor --probe
      - if: failure()
        run: cargo run --locked -- doctor --probe --report
