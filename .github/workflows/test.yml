name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - if: runner.os == 'macOS'
        run: brew install tmux shellcheck actionlint
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y tmux shellcheck
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          echo "$HOME/go/bin" >>"$GITHUB_PATH"
      - run: .ci/run
