name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  # With these the build is a few gigabytes, and fits a runner's disk.
  CARGO_INCREMENTAL: "0"
  CARGO_PROFILE_DEV_DEBUG: "0"

jobs:
  # scripts/test needs Debian 12, and root for the rigs' namespaces. The runner is Ubuntu, so it runs in a container.
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Make room
        run: |
          sudo rm -rf "$ANDROID_HOME" /usr/share/dotnet /usr/local/.ghcup
          df -h .

      - name: Get micromamba
        run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/mamba" \
            --override-channels --channel conda-forge micromamba

      - name: Every linter and test
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          node=$(printf '%s\n' "$RUNNER_TOOL_CACHE"/node/22.*/x64 | tail -n 1)
          docker run --rm --init --privileged --shm-size 2g --env CARGO_INCREMENTAL --env CARGO_PROFILE_DEV_DEBUG \
            --volume "$PWD:/source" --workdir /source --volume "$node:/opt/node:ro" \
            --volume "$RUNNER_TEMP/mamba:/opt/mamba:ro" rust:1.95-bookworm bash -euc '
              apt-get update -qq
              DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends python3-venv python3-pip
              rustup component add clippy rustfmt
              git config --global safe.directory /source
              PATH=$PATH:/opt/node/bin:/opt/mamba/bin exec scripts/test'

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # Tests put sockets in temporary folders. macOS allows a socket's path 103 bytes, and its own folder takes half.
      TMPDIR: /private/tmp
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install --no-self-update --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: cargo test --workspace --locked --no-fail-fast
