"""A stand-in iPhone or simulator: its apps, what they show, and what a touch does to them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pages
from inbox import Inbox
from order import Order, fetch
from pages import KEYBOARD_HEIGHT, ROW_HEIGHT
from timing import Timing
from view import View
from wifi import WiFi

Json = dict[str, Any]
SPRINGBOARD, DEMO, SETTINGS = "com.apple.springboard", "dev.tapproof.demo", "com.apple.Preferences"
APPROVAL = "com.apple.launchservices.schemeapproval com.apple.CoreSimulator.CoreSimulatorBridge-->"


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
    is_ipad: bool = False
    # How the device is held, which the app in front may not follow.
    landscape: bool = False
    installed: list[str] = field(default_factory=lambda: [DEMO, SETTINGS])
    running: list[str] = field(default_factory=list)
    front: str = SPRINGBOARD
    # The buttons of a system alert that is up.
    alert: list[str] = field(default_factory=list)
    # The bundle id of a process that shows a sheet over the app, without being among the active apps.
    guest: str = ""
    # The labels of views that are in the tree while something that is not lies over them.
    hidden: list[str] = field(default_factory=list)
    # The routes that its WebDriverAgent was asked for, and what they cost.
    requests: list[str] = field(default_factory=list)
    snapshots: int = 0
    round_trips: int = 0
    timing: Timing = field(default_factory=Timing)
    # Its pages are as big as real ones.
    padded: bool = False
    # Fields that are set once WebDriverAgent has answered so many more requests: [COUNT, {FIELD: VALUE}].
    later: tuple[int, Json] | None = None
    # All that was done to it, in order.
    acts: list[str] = field(default_factory=list)
    # Each is used up when it strikes.
    faults: list[str] = field(default_factory=list)
    runner_port: int | None = None
    runner_starts: int = 0
    page: str = "home"
    dark: bool = False
    search: str = ""
    # The identifier of the demo app's field that has the keyboard.
    typing: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    greeting: str = ""
    # What hides the keyboard, besides Return: a "bar" above it, an iPad's "key", a "drag" on a list, or nothing.
    keyboard_exit: str = ""
    # The demo app's page is in a scroll view.
    scrolls: bool = False
    offset: int = 0
    volume: str = "50%"
    size_choice: str = "Small"
    # The URL that the demo app's Order page loads.
    shop: str = ""
    order: Order = field(default_factory=Order)
    inbox: Inbox = field(default_factory=Inbox)
    keychain: list[str] = field(default_factory=list)
    # As `APP SERVICE`. They outlast the app's removal, as on iOS 18.
    permissions: dict[str, bool] = field(default_factory=dict)
    clipboard: str = ""
    appearance: str = "light"
    # As `DOMAIN KEY`.
    defaults: dict[str, str] = field(default_factory=dict)
    enrolled: bool = False
    # The link that waits for an answer to "Open in ...?".
    held_link: str = ""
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
        self.edit(lambda _: "")

    def edit(self, change: Callable[[str], str]) -> None:
        self.wifi.edit(change)
        if self.typing == "settings.search":
            self.search = change(self.search)
        elif self.typing:
            self.texts[self.typing] = change(self.texts.get(self.typing, ""))

    def open_link(self, url: str) -> None:
        """As simctl does. A custom scheme is held until a person has agreed once."""
        scheme = url.partition(":")[0]
        if scheme.startswith("http") or APPROVAL + scheme in self.defaults:
            self.acts.append(f"openurl {url}")
        else:
            self.held_link, self.alert = url, ["Cancel", "Open"]

    def answer_alert(self, button: str) -> None:
        link, self.held_link, self.alert = self.held_link, "", []
        if link and button == "Open":
            self.defaults[APPROVAL + link.partition(":")[0]] = DEMO
            self.open_link(link)

    def sign_in(self) -> None:
        is_right = self.texts.get("login.password") == "open-sesame"
        self.greeting = f"Welcome, {self.texts.get('login.user')}" if is_right else "Wrong password"
        self.blur()

    def go_home(self) -> None:
        self.page = "home"
        self.blur()

    def blur(self) -> None:
        self.typing, self.wifi.focus = "", None

    def keyboard_top(self) -> int:
        return self.size[1] - (round(KEYBOARD_HEIGHT * (1 - self.timing.left("keyboard"))) if self.focus() else 0)

    def state(self, app: str) -> int:
        """An XCUIApplication.State."""
        if app in (self.front, self.guest):
            return 4
        return 2 if app in self.running or self.timing.left(f"exit {app}") else 1

    @property
    def is_wide(self) -> bool:
        """An iPhone's Settings never turns."""
        return self.landscape and (self.is_ipad or self.front != SETTINGS) and not self.timing.left("turn")

    def strikes(self, fault: str) -> bool:
        if fault not in self.faults:
            return False
        self.faults.remove(fault)
        return True

    @property
    def size(self) -> tuple[int, int]:
        return (self.points[1], self.points[0]) if self.is_wide else self.points

    @property
    def active(self) -> str:
        return SPRINGBOARD if self.alert or self.inbox.toast == "other" else self.front

    def launch(self, app: str, restart: bool, arguments: list[str], environment: dict[str, str]) -> None:
        if restart or app not in self.running:
            self.terminate(app)
            self.running.append(app)
            self.page, self.search, self.typing, self.offset = "home", "", "", 0
            self.texts, self.greeting = {}, ""
            self.timing.spend("launch")
            self.timing.start("transition", self.timing.draw("transition"))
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
        self.timing.start(f"exit {app}", self.timing.draw("exit"))
        return True

    def tap(self, x: float, y: float) -> None:
        shown = pages.guest(self) if self.guest and not self.alert else self.tree()
        # A page takes no touch while it comes in.
        hit = [
            view for view in shown.walk() if view.on_tap and view.contains(x, y) and not self.timing.left("transition")
        ]
        page, focus = self.page, self.focus()
        self.acts.append(
            f"tap {hit[-1].identifier or hit[-1].label or hit[-1].kind}" if hit else f"tap nothing at {x},{y}"
        )
        if hit and hit[-1].on_tap:
            hit[-1].on_tap()
        if self.page != page:
            self.timing.start("transition", self.timing.draw("transition"))
        if self.focus() and not focus:
            self.timing.start("keyboard", self.timing.draw("keyboard slide"), self.timing.draw("keyboard delay"))

    def stroke(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        self.acts.append(f"stroke {start[0]},{start[1]} {end[0]},{end[1]}")
        if start[1] < 10 and end[1] > self.size[1] / 2:
            self.front = SPRINGBOARD
        elif self.typing and self.keyboard_exit == "drag":
            self.blur()
        elif self.front == SETTINGS:
            self.wifi.scroll(int(start[1] - end[1]))
        elif self.page == "inbox":
            self.inbox.scroll((start[1] - end[1]) / ROW_HEIGHT)
        elif self.page == "list":
            self.offset = max(0, min(40 * 44 - self.size[1] + 100, self.offset + int(start[1] - end[1])))

    def type(self, text: str) -> None:
        for key in text:
            if key != "\n":
                self.press(key)
            elif self.typing:
                self.acts.append(f"submit {self.typing}")
                self.blur()

    def press(self, key: str) -> None:
        self.edit(lambda content: content[:-1] if key == "\b" else content + key)

    def focuser(self, identifier: str) -> Callable[[], None]:
        return self.setter("typing", identifier)

    def focus(self) -> str | None:
        """The identifier of the field that has the keyboard."""
        return self.wifi.focus if self.front == SETTINGS else self.typing or None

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
            content = pages.settings_app(self)
        else:
            content = pages.demo_app(self)
            content = [View("ScrollView", whole, children=content)] if self.scrolls else content
            if self.padded and self.page in ("home", "settings", "login"):
                content = pages.filler(*self.size) + content
        for view in content:
            view.shift(round(whole[2] * self.timing.left("transition")))
        windows = [View("Window", whole, children=[View("Other", whole, children=content)])]
        if self.keyboard_top() < whole[3] and self.active == self.front != SPRINGBOARD:
            windows += pages.keyboard(self)
        return View("Application", whole, self.active.rsplit(".", 1)[-1], children=windows)

    def setter(self, name: str, value: object) -> Callable[[], None]:
        return lambda: setattr(self, name, value)

    def system_alert(self) -> View:
        left, stacked = self.size[0] // 2 - 135, len(self.alert) > 2
        views = [View("StaticText", (left + 16, 120, 238, 40), "Allow “Demo” to use your location?")]
        for index, name in enumerate(self.alert):
            frame = (left, 180 + 44 * index, 270, 44) if stacked else (left + 135 * index, 180, 135, 44)
            views.append(View("Button", frame, name, on_tap=partial(self.answer_alert, name)))
        return View("Alert", (left, 100, 270, 220), views[0].label, children=views)
