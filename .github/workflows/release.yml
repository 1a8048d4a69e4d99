name: Release

# A tag such as v0.1.0 makes a draft release. Run by hand, it only builds and checks the packages.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # The binaries need the C library that they were built with, or a newer one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Build the packages
        run: |
          rustup toolchain install --no-self-update --profile minimal 1.95
          RUSTUP_TOOLCHAIN=1.95 scripts/dist --output dist

      # That image has no Chrome, and Ubuntu's Chromium is a snap.
      - name: Install a browser
        if: matrix.runner == 'ubuntu-22.04-arm'
        run: |
          export PLAYWRIGHT_BROWSERS_PATH="$RUNNER_TEMP/browsers"
          npx --yes playwright-core@1.64.1 install --with-deps --no-shell chromium
          echo "TAPPROOF_WEB__BROWSER=$(find "$PLAYWRIGHT_BROWSERS_PATH" -type f -name chrome)" >>"$GITHUB_ENV"

      - name: Use each as a new user
        run: scripts/check-install dist

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/*.tar.gz
            dist/*.deb
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true

      - name: One npm package for every platform
        run: scripts/package/npm dist dist/*.tar.gz

      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum tapproof* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
