import XCTest

@testable import RunnerCore

final class TreeTests: XCTestCase {
    func testDialogsLieInWindowsThatFillTheScreenWithTheSystemsOnTop() {
        let alert = Node(role: "alert", frame: row(300), children: [Node(role: "button", frame: row(300), label: "OK")])
        var seen = reading([alert, Node(role: "text", frame: row(100), label: "Behind")])
        seen.systemAlerts = [alert]
        let elements = Tree(seen).elements
        XCTAssertEqual(
            elements.map { "\($0.window) \($0.role) \($0.parentId ?? "-")" },
            ["0 application -", "0 text 0", "1 window -", "1 alert 2", "1 button 3", "2 window -", "2 alert 5", "2 button 6"])
        XCTAssertEqual(elements[2].bounds, wholeScreen)
    }

    func testACutTreeSaysSo() {
        let seen = reading(Array(repeating: Node(role: "text", frame: row(0), label: "Row"), count: 3))
        XCTAssertFalse(Tree(seen, limit: 4).isTruncated)
        XCTAssertTrue(Tree(seen, limit: 3).isTruncated)
        XCTAssertEqual(Tree(seen, limit: 3).elements.count, 3)
    }

    func testAKeyboardBelowTheScreenIsNotUp() {
        XCTAssertNil(Tree(reading([Node(role: "keyboard", frame: row(800))])).keyboard)
    }

    func testAnInfiniteFrameBecomesAnEmptyOne() {
        let nowhere = Bounds(x: .infinity, y: .infinity, width: 0, height: 0)
        XCTAssertEqual(Tree(reading([Node(role: "text", frame: nowhere)])).elements[1].bounds.x, 0)
    }
}
