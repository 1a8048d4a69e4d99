"""The views on each page of the demo app, and on the launcher."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from inbox import ROWS_IN_VIEW
from views import Node

if TYPE_CHECKING:
    from device import Device

LIST_TOP, ROW_HEIGHT = 400, 250
Row = tuple[str, str, str, Callable[[], None] | None, dict[str, str]]


def nodes(device: "Device") -> list[Node]:
    if device.screen == "inbox":
        return inbox_nodes(device)

    def go(screen: str) -> Callable[[], None]:
        return lambda: device.show(screen)

    rows: list[Row]
    if device.screen == "home":
        rows = [
            ("home.title", "TextView", "tapproof demo", None, {}),
            ("home.settings", "Button", "Settings", go("settings"), {}),
            ("home.about", "Button", "About", go("about"), {}),
            ("home.save", "Button", "Save", device.save, {}),
            ("home.camera", "Button", "Camera", device.ask, {}),
            ("home.crash", "Button", "Crash", device.crash, {}),
        ]
        if device.order.url:
            rows.append(("home.order", "Button", "Order", device.load_order, {}))
        if device.inbox.behaviour:
            rows.append(("home.inbox", "Button", "Inbox", go("inbox"), {}))
        if device.has_login:
            rows.append(("home.login", "Button", "Account", go("login"), {}))
    elif device.screen == "login":
        rows = [text_field(device, "login.email", "Email"), text_field(device, "login.pin", "PIN")]
    elif device.screen == "welcome":
        rows = [("welcome.title", "TextView", f"Welcome, {device.fields['login.email']}", None, {})]
    elif device.screen == "order":
        rows = [(f"order.{row}", "TextView", line, None, {}) for row, line in enumerate(device.order.lines)]
    elif device.screen == "settings":
        switch = {"checkable": "true", "checked": str(device.dark).lower()}
        rows = [
            ("settings.back", "Button", "Back", go("home"), {}),
            ("settings.title", "TextView", "Settings", None, {}),
            ("settings.dark_mode", "Switch", "Dark mode", device.toggle, switch),
            text_field(device, "settings.search", "Search settings"),
            ("settings.dark_mode.state", "TextView", f"Dark mode is {'On' if device.dark else 'Off'}", None, {}),
            text_field(device, "settings.pin", "PIN"),
            ("settings.volume", "SeekBar", "", None, {"progress": str(device.volume)}),
        ]
    elif device.screen == "about":
        rows = [
            ("about.back", "Button", "Back", go("home"), {}),
            ("about.title", "TextView", "About tapproof", None, {}),
        ]
    else:
        rows = [("icon", "TextView", "Demo", go("home"), {})]
    top = 400 if "shifted" in device.faults else 100
    nodes = [
        Node(name, widget, (40, top + 120 * row, 1040, top + 120 * row + 100), text, on_tap, more)
        for row, (name, widget, text, on_tap, more) in enumerate(rows)
    ]
    if device.screen == "login":
        # Where the keyboard comes.
        nodes.append(Node("login.submit", "Button", (40, 2000, 1040, 2100), "Log in", go("welcome")))
    if device.screen and "compose" in device.faults:
        nodes.insert(0, Node("compose", "androidx.compose.ui.platform.ComposeView", (0, 0, 1080, 90)))
    return nodes


def text_field(device: "Device", name: str, hint: str) -> Row:
    def focus() -> None:
        # A tap puts the cursor where it lands, not at the end.
        device.focus, device.cursor = name, len(device.fields[name]) // 2
        device.ime.want(True, "hardware_keyboard" in device.faults)

    content, secret = device.fields[name], name.endswith("pin")
    flags = {"editable": True, "password": secret, "focused": device.focus == name, "showing-hint": not content}
    more = {key: str(value).lower() for key, value in flags.items()} | {"hint": hint, "cursor": str(device.cursor)}
    more["actions"] = "ACTION_IME_ENTER"
    return name, "EditText", ("•" * len(content) if secret else content) or hint, focus, more


def inbox_nodes(device: "Device") -> list[Node]:
    inbox, box = device.inbox, (0, LIST_TOP, 1080, LIST_TOP + ROWS_IN_VIEW * ROW_HEIGHT)
    nodes = [Node("inbox.delete", "Button", (40, 100, 1040, 200), "Delete", device.delete)]
    if inbox.showing == "spinner":
        return [*nodes, Node("inbox.spinner", "ProgressBar", (480, 1000, 600, 1120))]
    if inbox.showing != "list":
        page = [Node("done", "TextView", (40, 500, 1040, 600), "All done", depth=2)]
        return [*nodes, Node("inbox.web", "WebView", box), *(page if inbox.showing == "page" else [])]
    ways = {"UP": inbox.offset > 0, "DOWN": inbox.offset < inbox.furthest()}
    actions = " ".join(f"ACTION_SCROLL_{way}" for way, is_open in ways.items() if is_open)
    nodes.append(Node("inbox.rows", "RecyclerView", box, more={"scrollable": "true", "actions": actions}))
    rows = inbox.in_view(LIST_TOP, ROW_HEIGHT)
    return nodes + [Node(row, "TextView", (0, top, 1080, bottom), row, depth=2) for row, top, bottom in rows]
