import XCTest

@testable import RunnerCore

final class SessionTests: XCTestCase {
    private let device = FakeDevice()

    func testTheGoldenRequestsGetTheGoldenReplies() throws {
        let session = newSession()
        let lines = try goldenLines()
        for turn in stride(from: 0, to: lines.count, by: 2) {
            XCTAssertFalse(session.isOver)
            XCTAssertEqual(try sorted(session.answer(Data(lines[turn].utf8))), try sorted(Data(lines[turn + 1].utf8)))
        }
        XCTAssertTrue(session.isOver)
        let (app, middle, left) = ("dev.tapproof.demo", Spot(x: 0.5, y: 0.5), Spot(x: 0.25, y: 0.5))
        let expected: [Action] = [
            .launch(appId: app, resume: false), .launch(appId: app, resume: true),
            .tap(Spot(x: 0.86, y: 0.275), times: 1, hold: nil), .tap(middle, times: 2, hold: nil),
            .tap(middle, times: 1, hold: 1), .type("a\"b\n感"), .type(String(repeating: "\u{8}", count: 5)), .type("\n"),
            .stroke(from: middle, to: left, hold: 0, duration: 0.2, rest: 0),
            .stroke(from: middle, to: left, hold: 0.8, duration: 1, rest: 0.3),
            .stroke(from: middle, to: left, hold: 0, duration: 0.6, rest: 0.3),
            .turn(isLandscape: true), .terminate(appId: app),
        ]
        XCTAssertEqual(device.performed, expected)
    }

    func testNothingIsDoneBeforeAHandshakeWithTheRightToken() throws {
        let lines = try goldenLines()
        for (line, code) in [
            (lines[2], -32001),
            (lines[0].replacingOccurrences(of: "golden-token", with: "guess"), -32001),
            (lines[0].replacingOccurrences(of: "adapter/1", with: "adapter/2"), -32602),
        ] {
            let session = newSession()
            XCTAssertEqual(try errorCode(session, line), code)
            XCTAssertTrue(session.isOver && !session.isOpen)
        }
        XCTAssertEqual(device.performed, [])
    }

    func testABadRequestIsRefusedAndTouchesNothing() throws {
        let session = newSession()
        let hello = try goldenLines()[0]
        XCTAssertNil(try errorCode(session, hello))
        let act = { (action: String) in #"{"jsonrpc":"2.0","id":2,"method":"act","params":{"action":\#(action)}}"# }
        for (line, code) in [
            ("{", -32700), ("[]", -32600), (hello, -32600),
            (#"{"jsonrpc":"2.0","id":2,"method":"reboot"}"#, -32601),
            (#"{"jsonrpc":"2.0","id":2,"method":"act"}"#, -32602),
            (act(#"{"type":"tap"}"#), -32602),
            (act(#"{"type":"tap","target":{"kind":"point","point":{"x":1001,"y":0}}}"#), -32602),
            (act(#"{"type":"tap","times":-1,"target":{"kind":"point","point":{"x":1,"y":0}}}"#), -32602),
            (act(#"{"type":"input_text","text":"a","target":{"kind":"element"}}"#), -32002),
            (act(#"{"type":"press_key","key":"back"}"#), -32002),
            (act(#"{"type":"pinch"}"#), -32002),
        ] {
            XCTAssertEqual(try errorCode(session, line), code, line)
        }
        XCTAssertFalse(session.isOver)
        XCTAssertEqual(device.performed, [])
    }

    private func newSession() -> Session {
        var count = 0
        let newId = { () -> String in
            count += 1
            return "observation-\(count)"
        }
        return Session(device: device, token: "golden-token", now: { Date(timeIntervalSince1970: 1_767_225_600) }, newId: newId)
    }

    private func errorCode(_ session: Session, _ line: String) throws -> Int? {
        let reply = try JSONSerialization.jsonObject(with: session.answer(Data(line.utf8))) as? [String: Any]
        return (reply?["error"] as? [String: Any])?["code"] as? Int
    }

    private func sorted(_ json: Data) throws -> String {
        let data = try JSONSerialization.data(withJSONObject: JSONSerialization.jsonObject(with: json), options: .sortedKeys)
        return String(decoding: data, as: UTF8.self)
    }
}
