"""The stand-in phone's state: its windows, the demo app, and what touches and keys do to them."""

import socket
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import network
from inbox import ROWS_IN_VIEW, Inbox
from order import Order

APP = "dev.tapproof.demo"
LAUNCHER = "com.android.launcher3"
PROMPTER = "com.google.android.permissioncontroller"
CAMERA = "android.permission.CAMERA"
APPLICATION, INPUT_METHOD, SYSTEM = 1, 2, 3
CONTENT_CHANGED, NOTIFICATION = 0x800, 0x40
KEYS = {"HOME": 3, "BACK": 4, "DEL": 67, "FORWARD_DEL": 112, "MOVE_END": 123, "WAKEUP": 224}
# The stand-in key map gives each character this plus its own code.
CHARACTER_KEYS = 1000
LIST_TOP, ROW_HEIGHT = 400, 250

Box = tuple[int, int, int, int]
Record = dict[str, object]


def bounds(box: Box) -> str:
    return "[{},{}][{},{}]".format(*box)


def holds(box: Box, x: int, y: int) -> bool:
    return box[0] <= x < box[2] and box[1] <= y < box[3]


@dataclass
class Node:
    name: str
    widget: str
    box: Box
    text: str = ""
    on_tap: Callable[[], None] | None = None
    more: dict[str, str] = field(default_factory=dict)
    # It lies inside the nearest node before it that has less.
    depth: int = 1


@dataclass
class Window:
    kind: int
    package: str
    box: Box
    nodes: list[Node]
    active: bool = False
    root: str = "content"

    def records(self) -> Iterator[dict[str, str]]:
        """The root, then what is inside it, under the names that uiautomator gives to attributes."""
        for node in [Node(self.root, "FrameLayout", self.box, depth=0), *self.nodes]:
            yield {
                "key": f"{self.package}/{node.name}",
                "text": node.text,
                "resource-id": f"{self.package}:id/{node.name}",
                "class": f"android.widget.{node.widget}",
                "package": self.package,
                "clickable": str(node.on_tap is not None).lower(),
                "enabled": "true",
                "visible": "true",
                "bounds": bounds(node.box),
                "depth": str(node.depth),
                **node.more,
            }


class Device:
    def __init__(self) -> None:
        # Held for every access, and notified of every change.
        self.changed = threading.Condition()
        self.faults: set[str] = set()
        self.api = 34
        self.avd = "Rig_Phone"
        self.screen: str | None = None
        self.pid = 0
        self.dark = False
        self.volume = 3.0
        self.fields = {"settings.search": "", "settings.pin": ""}
        self.focus: str | None = None
        self.cursor = 0
        self.keyboard = False
        self.prompt = False
        self.granted = {CAMERA: False}
        self.settings = {"accelerometer_rotation": "1"}
        self.order = Order()
        self.inbox = Inbox()
        self.automation_held = False
        self.log: list[tuple[float, int, str, str, str]] = []
        self.events: list[Record] = []
        # What the tests look at.
        self.calls: list[list[str]] = []
        self.touches: list[list[int]] = []
        self.strokes: list[Record] = []
        self.keys: list[int] = []
        self.installed: list[list[str]] = []

    def size(self) -> tuple[int, int]:
        turned = self.settings["accelerometer_rotation"] == "0" and self.settings.get("user_rotation") == "1"
        return (2400, 1080) if turned else (1080, 2400)

    def keyboard_box(self) -> Box:
        width, height = self.size()
        return (0, height * 2 // 3, width, height)

    def windows(self) -> list[Window]:
        """From the lowest. Like Android, it leaves out the windows under a modal one."""
        width, height = self.size()
        if self.prompt:
            buttons = [
                Node(
                    "permission_allow_foreground_only_button", "Button", (140, 400, 940, 520), "Bei Nutzung", self.allow
                ),
                Node("permission_deny_button", "Button", (140, 560, 940, 680), "Nicht zulassen", self.deny),
            ]
            front = Window(APPLICATION, PROMPTER, (100, 300, 980, 760), buttons, True)
        elif self.has_dialog():
            # A bottom sheet's window fills the screen.
            sheet = [
                Node("question", "TextView", (40, 1900, 1040, 2000), "Are you sure?"),
                Node("confirm", "Button", (40, 2100, 1040, 2200), "Confirm", self.inbox.confirm),
            ]
            front = Window(APPLICATION, APP, (0, 0, width, height), sheet, True, "sheet")
        else:
            front = Window(APPLICATION, APP if self.screen else LAUNCHER, (0, 0, width, height), self.nodes(), True)
        back = Node("back", "ImageView", (0, height - 60, 300, height), "", lambda: None, {"content-desc": "Back"})
        keyboard = [Window(INPUT_METHOD, "com.android.inputmethod", self.keyboard_box(), [])] if self.keyboard else []
        windows = [front, *keyboard, Window(SYSTEM, "com.android.systemui", (0, height - 60, width, height), [back])]
        if self.inbox.toast == "other":
            # Before Android 11 an app draws its own toast, in a window.
            box = (300, 2000, 780, 2120)
            windows.append(Window(SYSTEM, "com.example.chat", box, [Node("message", "TextView", box, "Deleted")]))
        return windows[1:] if "no_app_window" in self.faults else windows

    def has_dialog(self) -> bool:
        return self.screen == "inbox" and self.inbox.showing == "dialog"

    def inbox_nodes(self) -> list[Node]:
        inbox, box = self.inbox, (0, LIST_TOP, 1080, LIST_TOP + ROWS_IN_VIEW * ROW_HEIGHT)
        nodes = [Node("inbox.delete", "Button", (40, 100, 1040, 200), "Delete", self.delete)]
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

    def delete(self) -> None:
        self.inbox.delete()
        if self.inbox.toast:
            owner = APP if self.inbox.toast == "own" else "com.example.chat"
            self.events.append({"type": NOTIFICATION, "text": "Deleted", "package": owner})

    def stroke(self, record: Record, rise: int) -> None:
        self.strokes.append(record)
        if self.screen == "inbox":
            self.inbox.scroll(rise / ROW_HEIGHT)
            self.announce()

    def nodes(self) -> list[Node]:
        if self.screen == "inbox":
            return self.inbox_nodes()

        def go(screen: str) -> Callable[[], None]:
            return lambda: self.show(screen)

        rows: list[tuple[str, str, str, Callable[[], None] | None, dict[str, str]]]
        if self.screen == "home":
            rows = [
                ("home.title", "TextView", "tapproof demo", None, {}),
                ("home.settings", "Button", "Settings", go("settings"), {}),
                ("home.about", "Button", "About", go("about"), {}),
                ("home.save", "Button", "Save", self.save, {}),
                ("home.camera", "Button", "Camera", self.ask, {}),
                ("home.crash", "Button", "Crash", self.crash, {}),
            ]
            if self.order.url:
                rows.append(("home.order", "Button", "Order", self.load_order, {}))
            if self.inbox.behaviour:
                rows.append(("home.inbox", "Button", "Inbox", go("inbox"), {}))
        elif self.screen == "order":
            rows = [(f"order.{row}", "TextView", line, None, {}) for row, line in enumerate(self.order.lines)]
        elif self.screen == "settings":
            switch = {"checkable": "true", "checked": str(self.dark).lower()}
            rows = [
                ("settings.back", "Button", "Back", go("home"), {}),
                ("settings.title", "TextView", "Settings", None, {}),
                ("settings.dark_mode", "Switch", "Dark mode", self.toggle, switch),
                self.text_field("settings.search", "Search settings"),
                ("settings.dark_mode.state", "TextView", f"Dark mode is {'On' if self.dark else 'Off'}", None, {}),
                self.text_field("settings.pin", "PIN"),
                ("settings.volume", "SeekBar", "", None, {"progress": str(self.volume)}),
            ]
        elif self.screen == "about":
            rows = [
                ("about.back", "Button", "Back", go("home"), {}),
                ("about.title", "TextView", "About tapproof", None, {}),
            ]
        else:
            rows = [("icon", "TextView", "Demo", go("home"), {})]
        top = 400 if "shifted" in self.faults else 100
        return [
            Node(name, widget, (40, top + 120 * row, 1040, top + 120 * row + 100), text, on_tap, more)
            for row, (name, widget, text, on_tap, more) in enumerate(rows)
        ]

    def text_field(self, name: str, hint: str) -> tuple[str, str, str, Callable[[], None], dict[str, str]]:
        def focus() -> None:
            # A tap puts the cursor where it lands, not at the end.
            self.focus, self.keyboard, self.cursor = name, True, len(self.fields[name]) // 2

        content, secret = self.fields[name], name.endswith("pin")
        flags = {"editable": True, "password": secret, "focused": self.focus == name, "showing-hint": not content}
        more = {key: str(value).lower() for key, value in flags.items()} | {"hint": hint, "cursor": str(self.cursor)}
        return name, "EditText", ("•" * len(content) if secret else content) or hint, focus, more

    def show(self, screen: str | None) -> None:
        if screen and not self.pid:
            self.pid = 4000 + len(self.log)
            self.write_log(500, "I", "ActivityManager", f"Start proc {self.pid}:{APP}/u0a190 for top-activity")
            self.write_log(777, "I", "Messages", "another app's private line")
        if screen:
            self.write_log(self.pid, "I", "Demo", f"showing {screen}")
        self.screen, self.focus, self.keyboard = screen, None, False
        self.announce()

    def stop(self) -> None:
        self.pid, self.prompt, self.fields = 0, False, dict.fromkeys(self.fields, "")
        self.inbox = Inbox(self.inbox.behaviour)
        self.show(None)

    def toggle(self) -> None:
        self.dark = not self.dark

    def load_order(self) -> None:
        def loaded() -> None:
            with self.changed:
                self.announce()

        host, port = (self.settings.get(f"global_http_proxy_{part}", "") for part in ("host", "port"))
        self.order.load((host, int(port)) if host else None, loaded, socket.create_connection if host else network.dial)
        self.show("order")

    def save(self) -> None:
        self.events.append({"type": NOTIFICATION, "text": "Mum: call me", "notification": 1, "package": APP})
        self.events.append({"type": NOTIFICATION, "text": "Saved", "package": APP})

    def ask(self) -> None:
        self.prompt = not self.granted[CAMERA]

    def allow(self) -> None:
        self.prompt, self.granted[CAMERA] = False, True

    def deny(self) -> None:
        self.prompt = False

    def crash(self) -> None:
        for line in (
            "FATAL EXCEPTION: main",
            f"Process: {APP}, PID: {self.pid}",
            "java.lang.IllegalStateException: asked to crash",
            f"\tat {APP}.DemoActivity.crash(DemoActivity.java:70)",
        ):
            self.write_log(self.pid, "E", "AndroidRuntime", line)
        self.stop()

    def write_log(self, pid: int, level: str, tag: str, message: str) -> None:
        self.log.append((time.time(), pid, level, tag, message))

    def announce(self) -> None:
        self.events.append({"type": CONTENT_CHANGED})
        self.changed.notify_all()

    def tap(self, x: int, y: int) -> None:
        self.touches.append([x, y])
        window = next((window for window in reversed(self.windows()) if holds(window.box, x, y)), None)
        for node in window.nodes if window else []:
            if node.on_tap and holds(node.box, x, y):
                node.on_tap()
        self.announce()
        # The touch has landed, and its sender is kept waiting for the test to pull the cable.
        self.changed.wait_for(lambda: "tap_hangs" not in self.faults)

    def press(self, code: int) -> None:
        self.keys.append(code)
        if code == KEYS["BACK"] and self.keyboard:
            self.keyboard = False
        elif code in (KEYS["BACK"], KEYS["HOME"]):
            self.show("home" if code == KEYS["BACK"] and self.screen in ("settings", "about") else None)
        elif code == KEYS["WAKEUP"]:
            self.faults.discard("asleep")
        elif self.focus:
            before, after = self.fields[self.focus][: self.cursor], self.fields[self.focus][self.cursor :]
            if code == KEYS["MOVE_END"]:
                before, after = before + after, ""
            elif code == KEYS["DEL"]:
                before = before[:-1]
            elif code == KEYS["FORWARD_DEL"]:
                after = after[1:]
            elif code > CHARACTER_KEYS:
                before += chr(code - CHARACTER_KEYS)
            self.fields[self.focus], self.cursor = before + after, len(before)
        self.announce()

    def png(self) -> bytes:
        """At a tenth of the screen's size, in a shade that depends on what is shown."""

        def chunk(kind: bytes, body: bytes) -> bytes:
            return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

        width, height = (side // 10 for side in self.size())
        shade = zlib.crc32(repr([node.text for node in self.nodes()]).encode()) % 256
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes([shade]) * width) * height))
        return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
