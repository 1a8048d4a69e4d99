// The device of the golden session, and the session itself, which the Rust driver's tests play from the other side.

import Foundation

@testable import RunnerCore

final class FakeDevice: Device {
    let identity = Identity(id: "phone-1", name: "Golden iPhone", model: "iPhone", osVersion: "26.0")
    var performed: [Action] = []

    func read(appIds: [String], withTree: Bool) -> Reading {
        let keys = [Node(role: "button", frame: row(520), label: "q")]
        let children = [
            Node(
                role: "text", frame: Bounds(x: 20, y: 100.5, width: 360, height: 30), label: "Dark mode is On",
                identifier: "settings.dark_mode.state"),
            Node(role: "switch", frame: row(200), label: "Dark mode", identifier: "settings.dark_mode", value: "1"),
            Node(
                role: "text_field", frame: row(300), identifier: "settings.search", value: "Search settings",
                placeholder: "Search settings"),
            Node(role: "text_field", frame: row(360), value: "感冒 👍🏽", placeholder: "Note"),
            Node(role: "button", frame: row(600), label: "Send", isEnabled: false),
            Node(role: "keyboard", frame: Bounds(x: 0, y: 500, width: 400, height: 300), children: keys),
        ]
        var seen = reading(children)
        seen.appId = appIds.first
        if !withTree { seen.tree = nil }
        return seen
    }

    func screenshot() -> Data {
        Data([0xff, 0xd8, 0xff])
    }

    func perform(_ action: Action) throws {
        if action == .home { throw Trouble(description: "the button is stuck") }
        if action == .launch(appId: "dev.tapproof.missing", resume: false) {
            throw Refusal(code: -32000, kind: "app_not_found", message: "no such app")
        }
        performed.append(action)
    }
}

let wholeScreen = Bounds(x: 0, y: 0, width: 400, height: 800)

func reading(_ children: [Node]) -> Reading {
    let root = Node(role: "application", frame: wholeScreen, label: "Demo", children: children)
    return Reading(appId: "dev.tapproof.demo", size: Size(width: 400, height: 800), tree: root)
}

func row(_ top: Double) -> Bounds {
    Bounds(x: 20, y: top, width: 360, height: 40)
}

/// Requests and replies by turns.
func goldenLines() throws -> [String] {
    let root = (0..<5).reduce(URL(fileURLWithPath: #filePath)) { url, _ in url.deletingLastPathComponent() }
    let file = root.appendingPathComponent("adapters/external/golden/session.jsonl")
    return try String(contentsOf: file, encoding: .utf8).split(separator: "\n").map(String.init)
}
