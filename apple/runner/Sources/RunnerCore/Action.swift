// The protocol's actions, reduced to the few things that XCUITest can do.

import Foundation

enum Action: Equatable {
    case launch(appId: String, resume: Bool)
    case terminate(appId: String)
    case tap(Spot, times: Int, hold: TimeInterval?)
    /// The finger waits for `hold`, moves for `duration`, and waits for `rest` before it lifts.
    case stroke(from: Spot, to: Spot, hold: TimeInterval, duration: TimeInterval, rest: TimeInterval)
    case type(String)
    case home
    case turn(isLandscape: Bool)

    static let capabilities = [
        "launch_app", "launch_app.resume", "terminate_app", "tap", "long_press", "swipe", "swipe.path", "drag",
        "scroll_to", "input_text", "press_key", "press_key.home", "press_key.enter", "press_key.delete",
        "press_key.tab", "press_key.space", "set_orientation",
    ]
}

/// Fractions of the screen's width and height.
struct Spot: Equatable {
    var x: Double
    var y: Double
}

/// An action as it is sent.
struct ActionMessage: Decodable {
    struct Point: Decodable {
        var x: Double
        var y: Double
    }

    struct Target: Decodable {
        var point: Point?
    }

    var type: String
    var appId: String?
    var resume: Bool?
    var target: Target?
    var times: Int?
    var durationMs: Double?
    var from: Point?
    var to: Point?
    var text: String?
    var clearExisting: Bool?
    var key: String?
    var orientation: String?

    /// Public API does not say which field has the focus, so clearing deletes as much as the longest one holds.
    func action(longestField: Int) throws -> Action {
        let seconds = durationMs.map { $0 / 1000 }
        guard seconds ?? 1 > 0, times ?? 1 > 0 else { throw Refusal.invalid(-32602, "a count or duration is not above 0") }
        if let target, target.point == nil || type == "input_text" { throw Refusal.unsupported("such target") }
        switch type {
        case "launch_app":
            return .launch(appId: try need(appId, "app_id"), resume: resume ?? false)
        case "terminate_app":
            return .terminate(appId: try need(appId, "app_id"))
        case "tap":
            return .tap(try spot(target?.point, "target"), times: times ?? 1, hold: seconds)
        case "long_press":
            return .tap(try spot(target?.point, "target"), times: 1, hold: seconds ?? 1)
        case "swipe":
            return try stroke(hold: 0, duration: seconds ?? 0.2, rest: 0)
        case "drag":
            return try stroke(hold: 0.8, duration: seconds ?? 1, rest: 0.3)
        case "scroll_to":
            return try stroke(hold: 0, duration: 0.6, rest: 0.3)
        case "input_text":
            let deletions = String(repeating: Self.delete, count: clearExisting == true ? longestField : 0)
            return .type(deletions + (try need(text, "text")))
        case "press_key":
            let name = try need(key, "key")
            if name == "home" { return .home }
            guard let typed = Self.keys[name] else { throw Refusal.unsupported("key \(name)") }
            return .type(typed)
        case "set_orientation":
            return .turn(isLandscape: try need(orientation, "orientation") == "landscape")
        default:
            throw Refusal.unsupported(type)
        }
    }

    private func stroke(hold: TimeInterval, duration: TimeInterval, rest: TimeInterval) throws -> Action {
        .stroke(from: try spot(from, "from"), to: try spot(to, "to"), hold: hold, duration: duration, rest: rest)
    }

    private func spot(_ given: Point?, _ name: String) throws -> Spot {
        let point = try need(given, name)
        guard [point.x, point.y].allSatisfy((0...1000).contains) else {
            throw Refusal.invalid(-32602, "`\(name)` is not between 0 and 1000")
        }
        return Spot(x: point.x / 1000, y: point.y / 1000)
    }

    private func need<T>(_ field: T?, _ name: String) throws -> T {
        guard let field else { throw Refusal.invalid(-32602, "\(type) needs `\(name)`") }
        return field
    }

    private static let delete = "\u{8}"
    private static let keys = ["enter": "\n", "delete": delete, "tab": "\t", "space": " "]
}
