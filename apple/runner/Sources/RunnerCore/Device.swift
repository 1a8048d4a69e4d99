// What the protocol needs of a device. XCUITest implements it, and so do the tests.

import Foundation

protocol Device {
    var identity: Identity { get }

    /// Which of these apps is in front, and its tree if that is wanted.
    func read(appIds: [String], withTree: Bool) throws -> Reading

    /// A JPEG of the screen as it is now turned, one pixel to a point.
    func screenshot() throws -> Data

    /// A `Refusal` means that the device was not touched. Any other error leaves that open.
    func perform(_ action: Action) throws
}

struct Identity {
    var id: String
    var name: String
    var model: String
    var osVersion: String
}

struct Reading {
    /// `nil` when it is none of those that were named. It may then be any other, so there is no tree.
    var appId: String?
    var size: Size
    var notRunning: [String] = []
    var tree: Node?
    /// The system's alerts, which lie over the app and are not in its tree.
    var systemAlerts: [Node] = []
}

/// One accessibility element, as XCUITest gives it.
struct Node {
    var role: String
    var frame: Bounds
    var label = ""
    var identifier = ""
    var value: String?
    var placeholder: String?
    var isEnabled = true
    var isSelected = false
    var children: [Node] = []
}

struct Size: Encodable {
    var width: Double
    var height: Double
}

struct Bounds: Encodable, Equatable {
    var x: Double
    var y: Double
    var width: Double
    var height: Double
}

/// A JSON-RPC error.
struct Refusal: Error {
    var code: Int
    var kind: String
    var message: String

    static func unsupported(_ what: String) -> Refusal {
        Refusal(code: -32002, kind: "unsupported_action", message: "the runner has no \(what)")
    }

    static func invalid(_ code: Int, _ message: String) -> Refusal {
        Refusal(code: code, kind: "invalid_request", message: message)
    }

    static func denied(_ message: String) -> Refusal {
        Refusal(code: -32001, kind: "permission_denied", message: message)
    }
}

/// Something that went wrong on the device, perhaps halfway through an action.
struct Trouble: Error, CustomStringConvertible {
    var description: String
}
