// XCUITest's tree as the protocol's flat list of elements.

import Foundation

struct Element: Encodable {
    var id: String
    var parentId: String?
    var role: String
    var bounds: Bounds
    var label: String?
    var identifier: String?
    var value: String?
    var hint: String?
    var enabled = true
    var clickable = false
    var selected = false
    var window: Int
}

struct Tree {
    private(set) var elements: [Element] = []
    private(set) var keyboard: Bounds?
    private(set) var isTruncated = false
    private var dialogs: [Node] = []
    private let screen: Bounds
    private let limit: Int

    init(_ reading: Reading, limit: Int = 20_000) {
        screen = Bounds(x: 0, y: 0, width: reading.size.width, height: reading.size.height)
        self.limit = limit
        if let root = reading.tree { add(root, parent: nil, window: 0) }
        // A dialog takes every touch, so each is put in a window that fills the screen and covers the rest.
        for (window, nodes) in [(1, dialogs), (2, reading.systemAlerts)] where !nodes.isEmpty {
            add(Node(role: "window", frame: screen, children: nodes), parent: nil, window: window)
        }
    }

    /// In the keystrokes that it would take to empty it.
    var longestField: Int {
        elements.filter { Self.fields.contains($0.role) }.map { $0.value?.unicodeScalars.count ?? 0 }.max() ?? 0
    }

    private mutating func add(_ node: Node, parent: String?, window: Int) {
        let frame = node.frame
        // JSON has no infinity, which is the frame of what is not laid out.
        let isFinite = [frame.x, frame.y, frame.width, frame.height].allSatisfy(\.isFinite)
        if node.role == "keyboard" {
            // With a hardware keyboard it stays in the tree, below the screen.
            if isFinite && frame.y < screen.height && frame.height > 0 { keyboard = frame }
            return
        }
        if window == 0 && ["alert", "sheet"].contains(node.role) { return dialogs.append(node) }
        guard elements.count < limit else { return isTruncated = true }

        let isField = Self.fields.contains(node.role)
        // An empty field gives its placeholder as its value.
        let content = node.value == node.placeholder ? "" : node.value ?? ""
        let element = Element(
            id: String(elements.count), parentId: parent, role: node.role,
            bounds: isFinite ? frame : Bounds(x: 0, y: 0, width: 0, height: 0),
            label: node.label.isEmpty ? nil : node.label, identifier: node.identifier.isEmpty ? nil : node.identifier,
            value: isField ? content : node.value, hint: node.placeholder, enabled: node.isEnabled,
            clickable: isField || Self.controls.contains(node.role), selected: node.isSelected, window: window)
        elements.append(element)
        for child in node.children { add(child, parent: element.id, window: window) }
    }

    private static let fields: Set = ["text_field", "secure_text_field", "search_field", "text_view"]
    private static let controls: Set = ["button", "link", "switch", "slider", "cell", "tab", "menu_item", "picker_wheel"]
}
