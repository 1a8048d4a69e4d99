// The device, through XCUITest's public API alone. That API cannot say which app is in front, only whether a named one
// is, so the node names the apps that it has launched.

import UIKit
import XCTest

final class UIDriver: Device {
    /// What XCTest has complained of since the request began.
    var issues: [String] = []
    private var front: String?
    private var homeScreen: XCUIApplication { XCUIApplication(bundleIdentifier: "com.apple.springboard") }

    var identity: Identity {
        let device = UIDevice.current
        let id = ProcessInfo.processInfo.environment["SIMULATOR_UDID"] ?? device.identifierForVendor?.uuidString
        return Identity(id: id ?? "unknown", name: device.name, model: device.model, osVersion: device.systemVersion)
    }

    func read(appIds: [String], withTree: Bool) throws -> Reading {
        try checked {
            let states = appIds.map { (id: $0, state: XCUIApplication(bundleIdentifier: $0).state) }
            front = states.first { $0.state == .runningForeground }?.id
            let app = front.map { XCUIApplication(bundleIdentifier: $0) } ?? homeScreen
            let snapshot = try withTree && front != nil ? app.snapshot() : nil
            let frame = snapshot?.frame ?? app.frame
            var reading = Reading(appId: front, size: Size(width: frame.width, height: frame.height))
            reading.notRunning = states.filter { $0.state == .notRunning }.map { $0.id }
            reading.tree = snapshot.map(node)
            if withTree && homeScreen.alerts.firstMatch.exists {
                reading.systemAlerts = [node(try homeScreen.alerts.firstMatch.snapshot())]
            }
            return reading
        }
    }

    func screenshot() throws -> Data {
        try checked {
            // Drawing it applies its orientation, which `pngRepresentation` leaves out.
            let image = XCUIScreen.main.screenshot().image
            let format = UIGraphicsImageRendererFormat()
            format.scale = 1
            let renderer = UIGraphicsImageRenderer(size: image.size, format: format)
            return renderer.jpegData(withCompressionQuality: 0.85) { _ in image.draw(at: .zero) }
        }
    }

    func perform(_ action: Action) throws {
        try checked {
            switch action {
            case .launch(let appId, let resume):
                let app = XCUIApplication(bundleIdentifier: appId)
                if resume { app.activate() } else { app.launch() }
                front = appId
            case .terminate(let appId):
                XCUIApplication(bundleIdentifier: appId).terminate()
            case .tap(let spot, let times, let hold):
                tap(coordinate(spot, in: try surface()), times: times, hold: hold)
            case .stroke(let from, let to, let hold, let duration, let rest):
                let app = try surface()
                let size = app.frame.size
                let length = hypot((to.x - from.x) * Double(size.width), (to.y - from.y) * Double(size.height))
                let velocity = XCUIGestureVelocity(rawValue: CGFloat(max(length / duration, 1)))
                coordinate(from, in: app).press(
                    forDuration: max(hold, 0.01), thenDragTo: coordinate(to, in: app), withVelocity: velocity,
                    thenHoldForDuration: rest)
            case .type(let text):
                if !text.isEmpty { try surface().typeText(text) }
            case .home:
                XCUIDevice.shared.press(.home)
            case .turn(let isLandscape):
                XCUIDevice.shared.orientation = isLandscape ? .landscapeLeft : .portrait
            }
        }
    }

    private func tap(_ place: XCUICoordinate, times: Int, hold: TimeInterval?) {
        // Two calls of `tap` are too far apart to count as a double tap.
        if times == 2 && hold == nil { return place.doubleTap() }
        for _ in 0..<times where issues.isEmpty {
            if let hold { place.press(forDuration: hold) } else { place.tap() }
        }
    }

    /// What takes touches. XCTest brings an app to the front in order to touch it, so one that has left is refused.
    private func surface() throws -> XCUIApplication {
        if homeScreen.alerts.firstMatch.exists { return homeScreen }
        guard let app = front.map({ XCUIApplication(bundleIdentifier: $0) }), app.state == .runningForeground else {
            throw Refusal(code: -32000, kind: "element_not_found", message: "no app that was launched is in front")
        }
        return app
    }

    private func coordinate(_ spot: Spot, in app: XCUIApplication) -> XCUICoordinate {
        app.coordinate(withNormalizedOffset: CGVector(dx: spot.x, dy: spot.y))
    }

    /// XCTest reports most failures as issues, and returns as if all were well.
    private func checked<T>(_ work: () throws -> T) throws -> T {
        issues = []
        let value = try work()
        // The lines after the first are a dump of the screen.
        if let issue = issues.first { throw Trouble(description: String(issue.prefix { !$0.isNewline })) }
        return value
    }

    private func node(_ snapshot: XCUIElementSnapshot) -> Node {
        let frame = snapshot.frame
        return Node(
            role: Self.roles[snapshot.elementType] ?? "group",
            frame: Bounds(x: frame.origin.x, y: frame.origin.y, width: frame.width, height: frame.height),
            label: snapshot.label, identifier: snapshot.identifier, value: snapshot.value.map { "\($0)" },
            placeholder: snapshot.placeholderValue, isEnabled: snapshot.isEnabled, isSelected: snapshot.isSelected,
            children: snapshot.children.map(node))
    }

    private static let roles: [XCUIElement.ElementType: String] = [
        .application: "application", .window: "window", .staticText: "text", .image: "image", .button: "button",
        .icon: "button", .link: "link", .textField: "text_field", .secureTextField: "secure_text_field",
        .searchField: "search_field", .textView: "text_view", .switch: "switch", .toggle: "switch", .slider: "slider",
        .picker: "picker", .pickerWheel: "picker_wheel", .segmentedControl: "segmented_control", .cell: "cell",
        .table: "table", .collectionView: "collection", .scrollView: "scroll", .navigationBar: "navigation_bar",
        .tab: "tab", .tabBar: "tab_bar", .tabGroup: "tab_group", .toolbar: "toolbar", .menu: "menu",
        .menuItem: "menu_item", .progressIndicator: "progress", .activityIndicator: "activity", .alert: "alert",
        .sheet: "sheet", .webView: "web_view", .keyboard: "keyboard",
    ]
}
