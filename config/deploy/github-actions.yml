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

jobs:
  # The runner runs the plans in plans/ on its own browser. Nothing is paired.
  suite:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" tapproof
      - run: tapproof run plans --platform web --retries 1 --junit out/junit.xml
        env:
          TAPPROOF_HOME: ${{ runner.temp }}/tapproof
          TAPPROOF_EVIDENCE__DIR: ${{ github.workspace }}/out/evidence
          TAPPROOF_WEB__DEVICES: 2
      - uses: actions/upload-artifact@v4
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
      - run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" tapproof-agent
      - run: xcrun simctl boot 'iPhone 16'
      - run: tapproof-agent join --platform ios --label "run=$GITHUB_RUN_ID" --exit-when-idle 5m
        env:
          TAPPROOF_JOIN_TOKEN: ${{ secrets.TAPPROOF_JOIN_TOKEN }}
