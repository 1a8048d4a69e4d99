import XCTest

@testable import RunnerCore

final class ServerTests: XCTestCase {
    func testAStrangerIsTurnedAwayAndTheRunnerEndsWhenItsNodeHangsUp() throws {
        let (server, device, lines) = (try Server(), FakeDevice(), try goldenLines())
        let hello = lines[0].replacingOccurrences(of: "golden-token", with: server.token)
        let stranger = try call(server, saying: "\(lines[0])\n")
        let node = try call(server, saying: "\r\n\(hello)\r\n\(lines[2])\n")

        XCTAssertTrue(server.serve(device))
        XCTAssertTrue(try replies(stranger)[0].contains("wrong token"))
        XCTAssertEqual(try replies(node).map { $0.contains("executed") }, [false, true])
        XCTAssertEqual(device.performed.count, 1)
    }

    func testARunnerThatNobodyCallsEnds() throws {
        XCTAssertFalse(try Server().serve(FakeDevice(), timeout: 0.2))
    }

    /// Connects, says it all and stops sending. The listener holds the call until it is served.
    private func call(_ server: Server, saying text: String) throws -> FileHandle {
        let descriptor = Server.openSocket()
        let connected = withUnsafePointer(to: Server.loopback(port: server.port)) { pointer in
            pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                connect(descriptor, $0, socklen_t(MemoryLayout<sockaddr_in>.size))
            }
        }
        XCTAssertEqual(connected, 0)
        let handle = FileHandle(fileDescriptor: descriptor, closeOnDealloc: true)
        try handle.write(contentsOf: Data(text.utf8))
        shutdown(descriptor, Int32(SHUT_WR))
        return handle
    }

    private func replies(_ handle: FileHandle) throws -> [Substring] {
        String(decoding: try handle.readToEnd() ?? Data(), as: UTF8.self).split(separator: "\n")
    }
}
