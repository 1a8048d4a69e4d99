"""The demo app, the launcher and the keyboard, laid out as uitest dumps them from a real phone."""

import time
from collections.abc import Callable
from typing import Any

from inbox import ROWS_IN_VIEW, Inbox
from order import Order
from timing import Timing, is_before

APP = "dev.tapproof.demo"
SYSTEM = "com.ohos.sceneboard"
WIDTH, HEIGHT = 1260, 2720
BAR, KEYS, ROW = 123, 1700, 200
Node = dict[str, Any]
Edges = tuple[int, int, int, int]
LIST: Edges = (0, 500, WIDTH, 500 + ROWS_IN_VIEW * ROW)
CONFIRM: Edges = (100, 1500, 1160, 1650)
POPUP: Edges = (400, 1300, 860, 1420)
TOAST: Edges = (400, 2200, 860, 2320)


def node(kind: str, edges: Edges, *children: Node, **given: str | bool) -> Node:
    bounds = "[{},{}][{},{}]".format(*edges)
    attributes = dict.fromkeys(["text", "id", "key", "description", "hint"], "")
    attributes |= dict.fromkeys(["clickable", "checkable", "checked", "focused", "scrollable", "selected"], "false")
    attributes |= {"type": kind, "bounds": bounds, "origBounds": bounds, "enabled": "true", "visible": "true"}
    attributes |= {key: str(value).lower() if isinstance(value, bool) else value for key, value in given.items()}
    return {"attributes": attributes, "children": list(children)}


class Screens:
    def __init__(self, log: Callable[[str], None], timing: Timing) -> None:
        self.log, self.timing = log, timing
        self.is_dark = False
        self.order = Order()
        # Where the Wi-Fi network's proxy leads, if it has one.
        self.proxy: Callable[[], tuple[str, int] | None] = lambda: None
        self.stop()

    def stop(self) -> None:
        self.pages: list[str] = []
        self.inbox = Inbox()
        self.is_in_front = self.is_typing = self.is_all_selected = False
        self.before_cursor = self.after_cursor = ""
        self.has_shade = False
        # When the app's first frame is drawn, the page comes to rest, and the keyboard catches up with the focus.
        self.drawn_at = self.rests_at = self.keyboard_at = 0.0

    def focus(self, is_typing: bool) -> None:
        if is_typing != self.is_typing:
            self.is_typing = is_typing
            self.keyboard_at = self.timing.deadline("keyboard comes" if is_typing else "keyboard goes")

    def has_keyboard(self) -> bool:
        return self.is_typing != is_before(self.keyboard_at)

    def shift(self) -> int:
        """How far to the right of its place the page still is."""
        return max(0, min(WIDTH - 200, round((self.rests_at - time.monotonic()) * 3000)))

    def open(self, page: str) -> None:
        self.pages.append(page)
        self.rests_at = self.timing.deadline("page slides") if len(self.pages) > 1 else 0
        self.log(f"showing {page}")

    def rows(self) -> list[tuple[str, str, dict[str, str | bool]]]:
        typed = self.before_cursor + self.after_cursor
        pages: dict[str, list[tuple[str, str, dict[str, str | bool]]]] = {
            "home": [
                ("Text", "title", {"text": "tapproof demo"}),
                ("Button", "settings", {"text": "Settings"}),
                ("Button", "about", {"text": "About"}),
            ],
            "settings": [
                ("Button", "back", {"text": "Back"}),
                ("Toggle", "dark_mode", {"hint": "Switch", "checkable": True, "checked": self.is_dark}),
                ("TextInput", "search", {"text": typed, "hint": "Search settings", "focused": self.is_typing}),
                ("Text", "dark_mode.state", {"text": f"Dark mode is {'On' if self.is_dark else 'Off'}"}),
                ("Text", "account", {"text": "Signed in as mei.lin@example.com"}),
            ],
            "about": [("Button", "back", {"text": "Back"}), ("Text", "title", {"text": "About tapproof"})],
            "order": [("Text", str(row), {"text": line}) for row, line in enumerate(self.order.lines)],
            "inbox": [("Button", "delete", {"text": "Delete"})],
        }
        if self.inbox.behaviour:
            pages["home"].append(("Button", "inbox", {"text": "Inbox"}))
        if self.order.url:
            pages["home"].append(("Button", "order", {"text": "Order"}))
        return pages[self.pages[-1]] if self.is_in_front else []

    def click(self, x: int, y: int) -> None:
        if self.inbox.showing == "dialog":
            if CONFIRM[1] <= y < CONFIRM[3]:
                self.inbox.confirm()
            return
        rows = dict(enumerate(self.rows()))
        match (
            rows.get((y - BAR) // ROW) if 60 + self.shift() <= x < WIDTH - 60 and not is_before(self.drawn_at) else None
        ):
            case (_, "settings" | "about" | "inbox" as page, _):
                self.open(page)
            case (_, "delete", _):
                self.inbox.delete()
            case (_, "order", _):
                self.order.load(self.proxy())
                self.open("order")
            case (_, "back", _):
                self.pages.pop()
                self.focus(False)
            case (_, "dark_mode", _):
                self.is_dark = not self.is_dark
            case (_, "search", _):
                typed = self.before_cursor + self.after_cursor
                place = (x - 60) // 30
                self.before_cursor, self.after_cursor = typed[:place], typed[place:]
                self.focus(True)

    def press(self, codes: list[str]) -> None:
        match codes:
            case ["Back" | "Home"] if self.has_shade:
                self.has_shade = False
            case ["Back" | "2054"] if self.is_typing:
                self.focus(False)
            case ["Back"] if len(self.pages) > 1:
                self.pages.pop()
            case ["Back" | "Home"]:
                self.is_in_front = self.is_typing = False
            case ["2072", "2017"]:
                self.is_all_selected = True
            case ["2082"]:
                self.before_cursor, self.after_cursor = self.before_cursor + self.after_cursor, ""
            case ["2055"]:
                self.type("")
                self.before_cursor = self.before_cursor[:-1]

    def type(self, text: str) -> None:
        if self.is_all_selected:
            self.is_all_selected, self.before_cursor, self.after_cursor = False, "", ""
        if self.is_typing:
            self.before_cursor += text

    def scroll(self, rise: int) -> None:
        if self.pages[-1:] == ["inbox"]:
            self.inbox.scroll(rise / ROW)

    def inbox_body(self) -> Node:
        if self.inbox.showing == "spinner":
            return node("LoadingProgress", (570, 1000, 690, 1120))
        if self.inbox.showing in ("blank", "page"):
            page = [node("rootWebArea", LIST, node("staticText", (60, 600, 600, 700), text="All done"))]
            return node("Web", LIST, *(page if self.inbox.showing == "page" else []), text="https://example.com/")
        rows = [((0, top, WIDTH, bottom), row) for row, top, bottom in self.inbox.in_view(LIST[1], ROW)]
        items = (node("ListItem", edges, node("Text", edges, text=row)) for edges, row in rows)
        return node("List", LIST, *items, scrollable=True)

    def layout(self, with_prompt: bool, with_popup: bool) -> Node:
        self.inbox.note_read()
        page = (0, BAR, WIDTH, KEYS if self.has_keyboard() else HEIGHT)
        if self.has_shade:
            front = node("WindowScene", page, node("Text", TOAST, text="No notifications"), bundleName=SYSTEM)
        elif self.is_in_front and not is_before(self.drawn_at):
            rows = []
            for index, (kind, name, more) in enumerate(self.rows()):
                edges = (60 + self.shift(), BAR + index * ROW, WIDTH - 60, BAR + (index + 1) * ROW)
                rows.append(node(kind, edges, id=f"{self.pages[-1]}.{name}", clickable=kind != "Text", **more))
            if self.pages[-1] == "inbox":
                rows.append(self.inbox_body())
            content = [node("Column", page, *rows, focused=True), *([prompt(page)] if with_prompt else [])]
            if self.inbox.toast == "own":
                content.append(toast())
            if self.inbox.showing == "dialog":
                # It has a window of its own, which leaves nothing of the page's.
                content = [node("Dialog", page, node("Button", CONFIRM, text="Confirm", clickable=True))]
            front = node("root", page, *content, bundleName=APP, abilityName="DemoAbility", focused=True)
        else:
            icon = node("Text", (60, 400, 300, 460), text="Gallery of Mei Lin", clickable=True)
            front = node("WindowScene", page, icon, bundleName=SYSTEM)
        clock = node("Text", (61, 44, 159, 101), text="6:14")
        windows = [front, node("WindowScene", (0, 0, WIDTH, BAR), clock, bundleName=SYSTEM)]
        if self.inbox.toast == "other":
            windows.append(node("root", TOAST, toast(), bundleName="com.example.chat"))
        if with_popup:
            # It lies above the app, and is listed after it, since the active window comes first.
            windows.append(node("root", POPUP, node("Button", POPUP, text="Undo", id="undo"), bundleName=APP))
        if self.has_keyboard():
            key = node("Text", (1100, 2400, 1200, 2460), text="Done", clickable=True)
            panel = {"id": "keyboardPanel4", "origBounds": f"[0,{KEYS}][{WIDTH},{HEIGHT + 1}]"}
            windows.append(node("root", (0, KEYS, WIDTH, 2540), key, bundleName="com.example.keys"))
            windows.append(node("WindowScene", (0, 2540, WIDTH, HEIGHT), bundleName=SYSTEM, **panel))
        return node("", (0, 0, WIDTH, HEIGHT), *windows)


def toast() -> Node:
    return node("Toast", TOAST, node("Text", TOAST, text="Deleted"))


def prompt(page: Edges) -> Node:
    question = node("Text", (126, 2300, 910, 2380), text="Allow the demo to use your camera?")
    deny = node("Button", (98, 2450, 610, 2590), text="Deny", clickable=True)
    allow = node("Button", (650, 2450, 1160, 2590), text="Allow", clickable=True)
    dialog = node("Dialog", page, question, deny, allow, clickable=True)
    return node("ModalPage", page, node("UIExtensionComponent", page, dialog))
