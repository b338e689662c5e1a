name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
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
      - name: Publish the archives; each step from here on can be run again
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber dist/*.tar.gz dist/SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Publish to npm, the platforms before the package that needs them
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for package in dist/npm/tandem-cli-{darwin,linux}-*.tgz "dist/npm/tandem-cli-${GITHUB_REF_NAME#v}.tgz"; do
            name=$(basename "$package" "-${GITHUB_REF_NAME#v}.tgz")
            [[ $(npm view "$name@${GITHUB_REF_NAME#v}" version || true) ]] || npm publish "./$package"
          done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
      - run: cargo publish --locked --allow-dirty
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
