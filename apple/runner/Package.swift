// swift-tools-version:5.9
// The part of the runner that needs only Foundation, as a package, so that `swift test` runs it anywhere.

import PackageDescription

let package = Package(
    name: "RunnerCore",
    platforms: [.macOS(.v13), .iOS(.v16)],
    targets: [
        .target(name: "RunnerCore"),
        .testTarget(name: "RunnerCoreTests", dependencies: ["RunnerCore"]),
    ]
)
