name: iOS simulator

on:
  push:
    branches: [main]
  pull_request:
    paths: [apple/**, adapters/driver/**, adapters/external/**, node-agent/**, .github/workflows/ios.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  simulator:
    runs-on: macos-15
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        backend: [wda, runner]
    env:
      TAPPROOF_IOS__BACKEND: ${{ matrix.backend }}
      TAPPROOF_IOS__BOOT_TIMEOUT: 10m
      TAPPROOF_IOS__START_TIMEOUT: 10m
      TAPPROOF_QUEUE__REQUEST_TIMEOUT: 12m
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Build tapproof
        run: |
          rustup toolchain install --no-self-update --profile minimal 1.95
          cargo +1.95 build --locked --release --package tapproof
          echo "$PWD/target/release" >>"$GITHUB_PATH"
          echo "TAPPROOF_HOME=$RUNNER_TEMP/tapproof" >>"$GITHUB_ENV"

      - name: Test the runner's core
        if: matrix.backend == 'runner'
        run: scripts/test-swift

      - name: Build the demo app
        run: |
          brew install xcodegen
          xcodegen generate --spec apple/project.yml
          xcodebuild build -quiet -project apple/Tapproof.xcodeproj -scheme Demo -derivedDataPath build \
            -destination 'generic/platform=iOS Simulator' CODE_SIGNING_ALLOWED=NO

      - name: Build the back end
        run: tapproof setup ios

      # The image has runtimes that are newer than its default Xcode, so the simulator is made for that one's SDK.
      - name: Boot a simulator
        run: |
          sdk=$(xcrun --sdk iphonesimulator --show-sdk-version)
          udid=$(xcrun simctl create tapproof 'iPhone 16' "com.apple.CoreSimulator.SimRuntime.iOS-${sdk//./-}")
          echo "UDID=$udid" >>"$GITHUB_ENV"
          tapproof boot "$udid"

      - name: A verified task
        run: |
          tapproof run --device "$UDID" --app dev.tapproof.demo --timeout-secs 900 --junit junit.xml \
            --step 'install_app: build/Build/Products/Debug-iphonesimulator/Demo.app' --step launch_app \
            --step 'tap: Settings' --step 'tap: Dark mode' --assert-text 'Dark mode is On'

      - name: Conformance
        run: |
          tapproof stop
          tapproof conformance --device "$UDID" --app dev.tapproof.demo --demo

      - name: Shut it down
        run: tapproof shutdown "$UDID"

      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.backend }}
          path: |
            junit.xml
            ${{ runner.temp }}/tapproof/logs
            ${{ runner.temp }}/tapproof/**/traces
