# Two ways to use a GitHub runner. Copy this to .github/workflows/, and keep the job that you need.
#
# The repository variable TAPPROOF_REPOSITORY is the Git URL to install tapproof from, and TAPPROOF_REVISION its commit.
name: tapproof

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  REPOSITORY: ${{ vars.TAPPROOF_REPOSITORY }}
  REVISION: ${{ vars.TAPPROOF_REVISION }}
  # An image's own Rust may be older than tapproof needs.
  RUST: "1.95"

jobs:
  # The runner runs the plans in plans/ on its own browser. Nothing is paired.
  suite:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install --no-self-update --profile minimal "$RUST"
      - run: cargo "+$RUST" install --locked --git "$REPOSITORY" --rev "$REVISION" tapproof
      # Start the app that the plans open here, in the background, and wait until it answers.
      - run: tapproof run plans --platform web --junit out/junit.xml
        env:
          TAPPROOF_HOME: ${{ runner.temp }}/tapproof
          TAPPROOF_EVIDENCE__DIR: ${{ github.workspace }}/out/evidence
          TAPPROOF_WEB__DEVICES: 2
          # The image's `chromium` has no AppArmor profile, so its sandbox cannot start.
          TAPPROOF_WEB__BROWSER: google-chrome
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: tapproof
          path: out

  # The runner lends a simulator to a lab's controller, and leaves once nobody has used it for five minutes.
  # The secret comes from: tapproof invite --name gha --addr HOST:7443 --reusable --ephemeral --label pool=gha --ttl 30d
  lend:
    if: github.event_name == 'workflow_dispatch'
    runs-on: macos-15
    timeout-minutes: 120
    steps:
      - run: rustup toolchain install --no-self-update --profile minimal "$RUST"
      - run: cargo "+$RUST" install --locked --git "$REPOSITORY" --rev "$REVISION" tapproof-agent
      - run: tapproof-agent setup ios
      # The image has an iPhone 16 for each of several runtimes, most of them newer than its default Xcode.
      - name: Boot a simulator that this Xcode can drive
        run: |
          sdk=$(xcrun --sdk iphonesimulator --show-sdk-version)
          udid=$(xcrun simctl create tapproof 'iPhone 16' "com.apple.CoreSimulator.SimRuntime.iOS-${sdk//./-}")
          xcrun simctl bootstatus "$udid" -b
      - run: tapproof-agent join --platform ios --label "run=$GITHUB_RUN_ID" --exit-when-idle 5m
        env:
          TAPPROOF_JOIN_TOKEN: ${{ secrets.TAPPROOF_JOIN_TOKEN }}
          TAPPROOF_IOS__START_TIMEOUT: 10m
