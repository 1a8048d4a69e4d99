"""A stand-in iPhone or simulator: its apps, what they show, and what a touch does to them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from inbox import ROWS_IN_VIEW, Inbox
from order import Order, fetch
from view import View
from wifi import WiFi

Json = dict[str, Any]
SPRINGBOARD, DEMO, SETTINGS = "com.apple.springboard", "dev.tapproof.demo", "com.apple.Preferences"
KEYBOARD_HEIGHT = 160
LIST_TOP, ROW_HEIGHT = 120, 80


@dataclass
class Device:
    """Tests read and set these fields by name."""

    udid: str
    name: str
    is_simulator: bool
    points: tuple[int, int] = (375, 667)
    scale: int = 2
    os_version: str = "26.5"
    booted: bool = True
    plugged: bool = True
    paired: bool = True
    developer_mode: bool = True
    locked: bool = False
    landscape: bool = False
    installed: list[str] = field(default_factory=lambda: [DEMO, SETTINGS])
    running: list[str] = field(default_factory=list)
    front: str = SPRINGBOARD
    # The buttons of a system alert that is up.
    alert: list[str] = field(default_factory=list)
    # All that was done to it, in order.
    acts: list[str] = field(default_factory=list)
    # Each is used up when it strikes.
    faults: list[str] = field(default_factory=list)
    runner_port: int | None = None
    runner_starts: int = 0
    page: str = "home"
    dark: bool = False
    search: str = ""
    typing: bool = False
    offset: int = 0
    volume: str = "50%"
    size_choice: str = "Small"
    # The URL that the demo app's Order page loads.
    shop: str = ""
    order: Order = field(default_factory=Order)
    inbox: Inbox = field(default_factory=Inbox)
    keychain: list[str] = field(default_factory=list)
    wifi: WiFi = field(default_factory=WiFi)
    # A simulator's proxy is the Mac's.
    host_proxy: Callable[[], tuple[str, int] | None] = lambda: None

    def proxy(self) -> tuple[str, int] | None:
        return self.host_proxy() if self.is_simulator else self.wifi.proxy()

    def load_order(self) -> None:
        self.page, self.order.url = "order", self.shop
        self.order.load(self.proxy(), dial=self.wifi.dial)

    def browse(self, url: str) -> None:
        """Safari, which is really sent only to the node's own probes."""
        if "/knock/" in url:
            self.front = "com.apple.mobilesafari"
            with suppress(OSError):
                fetch(url, self.proxy(), self.wifi.dial)

    def clear(self) -> None:
        self.search = ""
        self.wifi.edit(lambda _: "")

    def strikes(self, fault: str) -> bool:
        if fault not in self.faults:
            return False
        self.faults.remove(fault)
        return True

    @property
    def size(self) -> tuple[int, int]:
        return (self.points[1], self.points[0]) if self.landscape else self.points

    @property
    def active(self) -> str:
        return SPRINGBOARD if self.alert or self.inbox.toast == "other" else self.front

    def launch(self, app: str, restart: bool, arguments: list[str], environment: dict[str, str]) -> None:
        if restart or app not in self.running:
            self.terminate(app)
            self.running.append(app)
            self.page, self.search, self.typing, self.offset = "home", "", False, 0
            self.inbox = Inbox(self.inbox.behaviour)
            self.wifi.leave()
        self.front = app
        self.acts.append(" ".join(["launch", app, *arguments, *(f"{k}={v}" for k, v in environment.items())]))

    def terminate(self, app: str) -> bool:
        if self.front == app:
            self.front = SPRINGBOARD
        if app not in self.running:
            return False
        self.running.remove(app)
        return True

    def tap(self, x: float, y: float) -> None:
        hit = [view for view in self.tree().walk() if view.on_tap and view.contains(x, y)]
        self.acts.append(
            f"tap {hit[-1].identifier or hit[-1].label or hit[-1].kind}" if hit else f"tap nothing at {x},{y}"
        )
        if hit and hit[-1].on_tap:
            hit[-1].on_tap()

    def stroke(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        self.acts.append(f"stroke {start[0]},{start[1]} {end[0]},{end[1]}")
        if self.front == SETTINGS:
            self.wifi.scroll(int(start[1] - end[1]))
        elif self.page == "inbox":
            self.inbox.scroll((start[1] - end[1]) / ROW_HEIGHT)
        elif self.page == "list":
            self.offset = max(0, min(40 * 44 - self.size[1] + 100, self.offset + int(start[1] - end[1])))

    def type(self, text: str) -> None:
        self.wifi.edit(lambda content: content + text)
        for key in text if self.typing else "":
            if key == "\n":
                self.typing = False
            else:
                self.search = self.search[:-1] if key == "\b" else self.search + key

    def focus(self) -> str | None:
        """The identifier of the field that has the keyboard."""
        return self.wifi.focus if self.front == SETTINGS else "settings.search" if self.typing else None

    def tree(self) -> View:
        whole = (0, 0, *self.size)
        if self.alert:
            content = [self.system_alert()]
        elif self.inbox.toast == "other":
            # iOS has no toasts. Another app's banner is SpringBoard's, which it can make the active app.
            content = [View("Other", (8, 50, 359, 70), "Deleted", "NotificationShortLookView")]
        elif self.front == SPRINGBOARD:
            content = [View("Icon", (20, 60, 60, 60), "Safari")]
        elif self.front == SETTINGS:
            content = self.settings_app()
        else:
            content = self.demo_app()
        windows = [View("Window", whole, children=[View("Other", whole, children=content)])]
        if self.focus() and self.active == self.front != SPRINGBOARD:
            frame = (0, whole[3] - KEYBOARD_HEIGHT, whole[2], KEYBOARD_HEIGHT)
            keys = [View("Key", (4, frame[1] + 8, 32, 42), "q")]
            windows.append(View("Window", whole, children=[View("Keyboard", frame, children=keys)]))
        return View("Application", whole, self.active.rsplit(".", 1)[-1], children=windows)

    def setter(self, name: str, value: object) -> Callable[[], None]:
        return lambda: setattr(self, name, value)

    def system_alert(self) -> View:
        left, stacked = self.size[0] // 2 - 135, len(self.alert) > 2
        views = [View("StaticText", (left + 16, 120, 238, 40), "Allow “Demo” to use your location?")]
        for index, name in enumerate(self.alert):
            frame = (left, 180 + 44 * index, 270, 44) if stacked else (left + 135 * index, 180, 135, 44)
            views.append(View("Button", frame, name, on_tap=self.setter("alert", [])))
        return View("Alert", (left, 100, 270, 220), views[0].label, children=views)

    def settings_app(self) -> list[View]:
        if self.wifi.page:
            return self.wifi.views(self.size)
        name, following = {"home": ("General", "general"), "general": ("About", "about")}.get(
            self.page, ("Model Name", "about")
        )
        text = View("StaticText", (64, 260, 120, 21), name)
        row = View("Cell", (0, 248, self.size[0], 45), name, on_tap=self.setter("page", following), children=[text])
        rows = [row] if self.is_simulator or self.page != "home" else [self.wifi.entry(self.size[0]), row]
        return [View("Table", (0, 0, *self.size), children=rows)]

    def inbox_page(self) -> list[View]:
        inbox, width = self.inbox, self.size[0]
        frame = (0, LIST_TOP, width, ROWS_IN_VIEW * ROW_HEIGHT)
        if inbox.showing == "dialog":
            # A modal presentation keeps the page out of the tree.
            confirm = View("Button", (20, 560, width - 40, 50), "Confirm", on_tap=inbox.confirm)
            return [View("Sheet", (0, 500, width, 140), "Are you sure?", children=[confirm])]
        if inbox.showing == "spinner":
            body = View("ActivityIndicator", (170, 300, 20, 20), "In progress", value="1")
        elif inbox.showing == "list":
            rows = inbox.in_view(LIST_TOP, ROW_HEIGHT)
            body = View("Table", frame, children=[View("Cell", (0, y, width, end - y), row) for row, y, end in rows])
        else:
            page = [View("StaticText", (20, 140, 200, 30), "All done")] if inbox.showing == "page" else []
            body = View("WebView", frame, children=[View("Other", frame, children=page)])
        notice = [View("StaticText", (120, 620, 140, 30), "Deleted")] if inbox.toast else []
        return [View("Button", (20, 50, width - 40, 36), "Delete", on_tap=inbox.delete), body, *notice]

    def demo_app(self) -> list[View]:
        width, height = self.size

        def row(number: int) -> tuple[int, int, int, int]:
            return (20, 50 + 40 * number, width - 40, 36)

        if self.page == "list":
            frames = [(0, 100 + 44 * number - self.offset, width, 44) for number in range(40)]
            rows = [View("Cell", frame, f"Row {number}", on_tap=lambda: None) for number, frame in enumerate(frames)]
            return [View("Table", (0, 0, width, height), children=rows)]
        if self.page == "inbox":
            return self.inbox_page()
        if self.page == "order":
            return [View("StaticText", row(number), line) for number, line in enumerate(self.order.lines)]
        if self.page == "settings":
            knob = View("Switch", (width - 91, 52, 51, 31), None, None, str(int(self.dark)))
            knob.on_tap = self.setter("dark", not self.dark)
            focus = self.setter("typing", True)
            state = f"Dark mode is {'On' if self.dark else 'Off'}"
            return [
                View("Switch", row(0), "Dark mode", "settings.dark_mode", knob.value, children=[knob]),
                View("TextField", row(1), "", "settings.search", self.search, "Search settings", focus),
                View("StaticText", row(2), state, "settings.dark_mode.state"),
                View("Slider", row(3), "Volume", "settings.volume", self.volume),
                View("PickerWheel", row(4), None, "settings.size", self.size_choice),
            ]
        corners = {"nw": (0, 0), "ne": (width - 9, 0), "sw": (0, height - 9), "se": (width - 9, height - 9)}
        return [
            View("Button", row(0), "Settings", "home.settings", on_tap=self.setter("page", "settings")),
            View("Button", row(1), "List", "home.list", on_tap=self.setter("page", "list")),
            *([View("Button", row(2), "Order", "home.order", on_tap=self.load_order)] if self.shop else []),
            *([View("Button", row(3), "Inbox", on_tap=self.setter("page", "inbox"))] if self.inbox.behaviour else []),
            *(View("Button", (x, y, 9, 9), name, on_tap=lambda: None) for name, (x, y) in corners.items()),
        ]
