// The adapter protocol for one connection: a line in, a line out. It knows nothing of sockets or XCUITest.

import Foundation

final class Session {
    private(set) var isOpen = false
    private(set) var isOver = false
    private let device: Device
    private let token: String
    private let now: () -> Date
    private let newId: () -> String
    private var longestField = 0

    init(
        device: Device, token: String, now: @escaping () -> Date = { Date() },
        newId: @escaping () -> String = { UUID().uuidString }
    ) {
        self.device = device
        self.token = token
        self.now = now
        self.newId = newId
    }

    /// The reply, without its line break.
    func answer(_ line: Data) -> Data {
        var reply: [String: Any] = ["jsonrpc": "2.0", "id": 0]
        do {
            guard (try? JSONSerialization.jsonObject(with: line)) != nil else {
                throw Refusal.invalid(-32700, "the line is not JSON")
            }
            guard let envelope = try? JSONDecoder().decode(Envelope.self, from: line), envelope.jsonrpc == "2.0" else {
                throw Refusal.invalid(-32600, "the line is not a JSON-RPC 2.0 request")
            }
            reply["id"] = envelope.id
            reply["result"] = try call(envelope.method, line)
        } catch {
            let refusal = error as? Refusal ?? Refusal(code: -32000, kind: "internal", message: "\(error)")
            let data: [String: Any] = ["kind": refusal.kind, "code": refusal.kind, "retryable": false]
            reply["error"] = ["code": refusal.code, "message": refusal.message, "data": data] as [String: Any]
            // One wrong guess is all that a connection gets.
            isOver = !isOpen
        }
        return (try? JSONSerialization.data(withJSONObject: reply)) ?? Data("null".utf8)
    }

    private func call(_ method: String, _ line: Data) throws -> [String: Any] {
        if method == "initialize" { return try initialize(params(in: line)) }
        guard isOpen else { throw Refusal.denied("call initialize first") }
        switch method {
        case "observe":
            return try observe(params(in: line))
        case "act":
            return try act(params(in: line))
        case "cancel":
            return ["ok": false, "message": "nothing is running"]
        case "shutdown":
            isOver = true
            return ["ok": true, "message": "goodbye"]
        case "logs":
            throw Refusal.unsupported("logs")
        default:
            throw Refusal.invalid(-32601, "there is no method \(method)")
        }
    }

    private func initialize(_ params: Initialize) throws -> [String: Any] {
        guard !isOpen else { throw Refusal.invalid(-32600, "initialize was already called") }
        guard params.token == token else { throw Refusal.denied("wrong token") }
        guard params.protocolVersion == Self.version else { throw Refusal.invalid(-32602, "this is \(Self.version)") }
        let identity = device.identity
        let described: [String: Any] = [
            "id": identity.id, "platform": "ios", "name": identity.name, "model": identity.model,
            "os_version": identity.osVersion, "status": "ready",
            "screen": try json(device.read(appIds: [], withTree: false).size),
        ]
        let limits: [String: Any] = [
            "max_observation_bytes": Self.longestLine, "max_log_entries": 0, "supports_cancellation": false,
            "supports_screenshot": true, "supports_hierarchy": true,
        ]
        let names = ["observe", "observe.app_ids", "screenshot"] + Action.capabilities
        isOpen = true
        return [
            "protocol_version": Self.version,
            "adapter": ["name": "tapproof-runner", "version": "1", "platform": "ios"],
            "device": described,
            "capabilities": names.map { ["name": $0, "support": "supported"] },
            "limits": limits,
        ]
    }

    private func observe(_ params: Observe) throws -> [String: Any] {
        let began = now()
        let withTree = params.includeHierarchy ?? true
        let reading = try device.read(appIds: params.appIds ?? [], withTree: withTree)
        let tree = Tree(reading)
        if withTree { longestField = tree.longestField }
        var seen: [String: Any] = [
            "id": newId(), "captured_at": clock.string(from: began), "platform": "ios",
            "device_id": device.identity.id, "screen": try json(reading.size), "elements": try json(tree.elements),
            "hierarchy_truncated": tree.isTruncated, "not_running": reading.notRunning,
        ]
        if let appId = reading.appId { seen["app"] = ["app_id": appId, "foreground": true] as [String: Any] }
        if let keyboard = tree.keyboard { seen["keyboard"] = try json(keyboard) }
        if params.includeScreenshot ?? true {
            let picture: [String: Any] = [
                "mime": "image/jpeg", "base64": try device.screenshot().base64EncodedString(),
                "width": reading.size.width, "height": reading.size.height, "redacted": false,
            ]
            seen["screenshot"] = picture
        }
        return seen
    }

    private func act(_ params: Act) throws -> [String: Any] {
        let action = try params.action.action(longestField: longestField)
        let id = params.actionId ?? newId()
        do {
            try device.perform(action)
            return ["action_id": id, "status": "executed", "message": ""]
        } catch let error where !(error is Refusal) {
            return ["action_id": id, "status": "failed", "message": "\(error)"]
        }
    }

    private func params<T: Decodable>(in line: Data) throws -> T {
        let decoder = JSONDecoder()
        decoder.keyDecodingStrategy = .convertFromSnakeCase
        // The decoder's own message may quote the request, and so a secret.
        guard let request = try? decoder.decode(Request<T>.self, from: line) else {
            throw Refusal.invalid(-32602, "the params do not fit the method")
        }
        return request.params
    }

    private func json(_ value: some Encodable) throws -> Any {
        let encoder = JSONEncoder()
        encoder.keyEncodingStrategy = .convertToSnakeCase
        return try JSONSerialization.jsonObject(with: encoder.encode(value))
    }

    private let clock: ISO8601DateFormatter = {
        let formatter = ISO8601DateFormatter()
        formatter.formatOptions = [.withInternetDateTime, .withFractionalSeconds]
        return formatter
    }()

    static let version = "omnipilot.adapter/1"
    static let longestLine = 16 << 20
}

private struct Envelope: Decodable {
    var jsonrpc: String
    var id: UInt64
    var method: String
}

private struct Request<Params: Decodable>: Decodable {
    var params: Params
}

private struct Initialize: Decodable {
    var protocolVersion: String
    var token: String
}

private struct Observe: Decodable {
    var includeScreenshot: Bool?
    var includeHierarchy: Bool?
    var appIds: [String]?
}

private struct Act: Decodable {
    var action: ActionMessage
    var actionId: String?
}
