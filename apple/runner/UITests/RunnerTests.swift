// The runner: one UI test that serves the adapter protocol until its node hangs up.

import XCTest

final class RunnerTests: XCTestCase {
    private let device = UIDriver()

    func testServe() throws {
        continueAfterFailure = true
        // Left to itself, XCTest answers any alert that is in the way of a tap. That is the plan's to do.
        addUIInterruptionMonitor(withDescription: "alerts are left alone") { _ in true }
        let server = try Server()
        FileHandle.standardOutput.write(Data("\n\(server.readyLine)\n".utf8))
        server.serve(device)
    }

    /// A failure belongs to the request that caused it, and must not end the test.
    override func record(_ issue: XCTIssue) {
        if issue.type == .thrownError || issue.type == .uncaughtException {
            super.record(issue)
        } else {
            device.issues.append(issue.compactDescription)
        }
    }
}
