# The XcodeGen spec of the XCUITest runner and the demo app: `xcodegen generate --spec apple/project.yml`.
name: Tapproof
options:
  deploymentTarget:
    iOS: "16.0"
settings:
  SWIFT_VERSION: "5.0"
  GENERATE_INFOPLIST_FILE: YES
  MARKETING_VERSION: "1.0"
  CURRENT_PROJECT_VERSION: "1"
targets:
  Demo:
    type: application
    platform: iOS
    sources: [demo]
    settings:
      PRODUCT_BUNDLE_IDENTIFIER: dev.tapproof.demo
      INFOPLIST_KEY_UILaunchScreen_Generation: YES
      INFOPLIST_KEY_UIApplicationSceneManifest_Generation: YES
      INFOPLIST_KEY_UISupportedInterfaceOrientations: >-
        UIInterfaceOrientationPortrait UIInterfaceOrientationLandscapeLeft UIInterfaceOrientationLandscapeRight
  # A UI test has a target app, but this one drives whichever it is told of. The core is compiled in, as one module.
  Runner:
    type: bundle.ui-testing
    platform: iOS
    sources: [runner/Sources/RunnerCore, runner/UITests]
    dependencies:
      - target: Demo
    settings:
      PRODUCT_BUNDLE_IDENTIFIER: dev.tapproof.runner
schemes:
  Demo:
    build:
      targets: {Demo: all}
  Runner:
    build:
      targets: {Demo: all, Runner: [test]}
    test:
      targets: [Runner]
