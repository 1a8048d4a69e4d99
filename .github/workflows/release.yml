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
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      # The binaries need the C library that they were built with, or a newer one.
      - name: Build the packages on an older Ubuntu
        if: runner.os == 'Linux'
        run: |
          rustup toolchain install --no-self-update --profile minimal 1.95
          toolchain=$(rustc +1.95 --print sysroot)
          node=$(dirname "$(dirname "$(readlink -f "$(command -v node)")")")
          docker run --rm --interactive --volume "$PWD:/source" --workdir /source \
            --volume "$toolchain:/opt/rust:ro" --volume "$node:/opt/node:ro" ubuntu:22.04 bash -eu <<'END'
          export DEBIAN_FRONTEND=noninteractive
          apt-get update -qq </dev/null
          apt-get install -qq -y --no-install-recommends build-essential ca-certificates git python3.11 </dev/null
          ln -s /usr/bin/python3.11 /usr/local/bin/python3
          git config --global safe.directory /source
          PATH=/opt/rust/bin:$PATH:/opt/node/bin CARGO_TARGET_DIR=/tmp/target scripts/dist --output dist </dev/null
          END

      - name: Build the packages
        if: runner.os == 'macOS'
        run: |
          rustup toolchain install --no-self-update --profile minimal 1.95
          RUSTUP_TOOLCHAIN=1.95 scripts/dist --output dist

      # The image's `chromium` has no AppArmor profile, so its sandbox cannot start.
      - name: Choose a browser
        if: matrix.runner == 'ubuntu-24.04'
        run: echo "TAPPROOF_WEB__BROWSER=$(command -v google-chrome)" >>"$GITHUB_ENV"

      # That image has no Chrome, and Ubuntu's Chromium is a snap. The sandbox of any other needs user namespaces.
      - name: Install a browser
        if: matrix.runner == 'ubuntu-24.04-arm'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          export PLAYWRIGHT_BROWSERS_PATH="$RUNNER_TEMP/browsers"
          npx --yes playwright-core@1.64.1 install --with-deps --no-shell chromium
          echo "TAPPROOF_WEB__BROWSER=$(find "$PLAYWRIGHT_BROWSERS_PATH" -type f -name chrome)" >>"$GITHUB_ENV"

      - name: Use each as a new user
        run: scripts/check-install dist

      - uses: actions/upload-artifact@v6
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
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v7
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
