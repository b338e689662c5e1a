name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Check the tag against the version, and name this repository
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          sed -i "s|^license = .*|&\nrepository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"|" Cargo.toml
      - name: Install the compilers
        run: |
          rustup toolchain install 1.95 && rustup default 1.95
          rustup target add aarch64-unknown-linux-gnu x86_64-apple-darwin aarch64-apple-darwin
          python3 -m venv "$RUNNER_TEMP/zig" && "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.1 ziglang==0.17.1
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            dist
            Cargo.toml

  # Three of the four programs are built for another machine, so none has run until here.
  start:
    needs: build
    strategy:
      matrix:
        include:
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: ubuntu-latest, target: x86_64-unknown-linux-gnu }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Run the program from its archive
        run: |
          folder=tandem-${GITHUB_REF_NAME#v}-${{ matrix.target }}
          tar -xzf "dist/$folder.tar.gz"
          test "$("$folder/tandem" --version)" = "tandem ${GITHUB_REF_NAME#v}"

  # npm and crates.io trust this workflow by its file's name, so it needs no stored token.
  publish:
    needs: start
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
      # Its Cargo.toml names the repository.
      - uses: actions/download-artifact@v4
        with:
          name: release
      # Trusted publishing needs npm 11.5.1 or later, which comes with this.
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          check-latest: true
      - name: Publish the archives; each step from here on can be run again
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber dist/*.tar.gz dist/SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Publish to npm, the platforms before the package that needs them
        run: |
          for package in dist/npm/tandem-cli-{darwin,linux}-*.tgz "dist/npm/tandem-cli-${GITHUB_REF_NAME#v}.tgz"; do
            name=$(basename "$package" "-${GITHUB_REF_NAME#v}.tgz")
            [[ $(npm view "$name@${GITHUB_REF_NAME#v}" version || true) ]] || npm publish "./$package"
          done
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - id: crates
        uses: rust-lang/crates-io-auth-action@v1
      - run: cargo publish --locked --allow-dirty
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.crates.outputs.token }}
