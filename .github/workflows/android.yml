name: Android emulator

on:
  push:
    branches: [main]
  pull_request:
    paths: [android/**, adapters/driver/**, .github/workflows/android.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conformance:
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
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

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

      - name: Build tapproof and the demo app
        run: |
          rustup update --no-self-update stable
          cargo +stable build --locked --release --bin tapproof
          echo "$PWD/target/release" >>"$GITHUB_PATH"
          android/demo/build demo.apk

      - name: Boot it and install the demo app
        run: |
          tapproof boot ci
          tapproof run --device ci --app dev.tapproof.demo --step 'install_app: demo.apk' --step launch_app \
            --step 'tap: Settings' --step 'tap: Dark mode' --assert-text 'Dark mode is On'

      - name: Conformance
        run: tapproof conformance --device ci --app dev.tapproof.demo

      - name: The Settings example
        run: tapproof run docs/examples/android-settings.yaml --device ci

      - name: Shut it down
        run: tapproof shutdown ci

      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: api-${{ matrix.api }}-${{ matrix.path }}
          path: |
            ${{ runner.temp }}/tapproof/logs
            ${{ runner.temp }}/tapproof/**/traces
