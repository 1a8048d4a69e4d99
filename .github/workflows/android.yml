name: Android emulator

on:
  push:
    branches: [main]
  pull_request:
    paths: [android/**, adapters/driver/**, node-agent/**, .github/workflows/android.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # A job of its own, since an emulator needs the disk that a build takes.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      # The demo's script takes the newest platform that it finds, and the image's newest is a preview.
      - name: Build the demo app
        run: |
          sdk=$RUNNER_TEMP/sdk
          mkdir -p "$sdk"/{build-tools,platforms}
          ln -s "$ANDROID_HOME/build-tools/35.0.0" "$sdk/build-tools"
          ln -s "$ANDROID_HOME/platforms/android-35" "$sdk/platforms"
          ANDROID_HOME=$sdk android/demo/build demo.apk

      # An artifact keeps no file modes, so the program goes in an archive.
      - name: Build tapproof
        run: |
          rustup toolchain install --no-self-update --profile minimal "$RUSTUP_TOOLCHAIN"
          cargo build --locked --release --package tapproof
          tar cf built.tar demo.apk target/release/tapproof

      - uses: actions/upload-artifact@v6
        with:
          name: built
          path: built.tar
          retention-days: 1

  conformance:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        api: [28, 35]
        path: [helper, stock]
    env:
      IMAGE: system-images;android-${{ matrix.api }};google_apis;x86_64
      TAPPROOF_ANDROID__PATH: ${{ matrix.path }}
      TAPPROOF_ANDROID__BOOT_TIMEOUT: 10m
      TAPPROOF_QUEUE__REQUEST_TIMEOUT: 12m
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v7
        with:
          name: built

      - name: Unpack tapproof and the demo app
        run: |
          tar xf built.tar
          echo "$PWD/target/release" >>"$GITHUB_PATH"

      # A recent image does not boot with less than 7.4 GB free for its data, once it is itself installed.
      - name: Make room
        run: |
          sudo rm -rf "$ANDROID_HOME/ndk" /usr/share/dotnet /usr/local/.ghcup
          df -h "$RUNNER_TEMP"

      - name: Let the runner use KVM
        run: sudo chmod 666 /dev/kvm

      - name: Make an AVD
        run: |
          export ANDROID_AVD_HOME="$RUNNER_TEMP/avd"
          mkdir "$ANDROID_AVD_HOME"
          echo "ANDROID_AVD_HOME=$ANDROID_AVD_HOME" >>"$GITHUB_ENV"
          echo "TAPPROOF_HOME=$RUNNER_TEMP/tapproof" >>"$GITHUB_ENV"
          tools=$ANDROID_HOME/cmdline-tools/latest/bin
          echo y | "$tools/sdkmanager" emulator platform-tools "$IMAGE" >/dev/null
          echo no | "$tools/avdmanager" create avd --name ci --device pixel_6 --package "$IMAGE"
          df -h "$RUNNER_TEMP"

      - name: Boot it and install the demo app
        run: |
          tapproof boot ci
          tapproof run --device ci --app dev.tapproof.demo --timeout-secs 600 \
            --step 'install_app: demo.apk' --step launch_app \
            --step 'tap: Settings' --step 'tap: Dark mode' --assert-text 'Dark mode is On'

      - name: Conformance
        run: tapproof conformance --device ci --app dev.tapproof.demo

      - name: The Settings example
        run: tapproof run docs/examples/android-settings.yaml --device ci

      - name: Shut it down
        run: tapproof shutdown ci

      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: api-${{ matrix.api }}-${{ matrix.path }}
          path: |
            ${{ runner.temp }}/tapproof/logs
            ${{ runner.temp }}/tapproof/**/traces
