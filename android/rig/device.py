"""The stand-in phone's state: its windows, the demo app, and what touches and keys do to them."""

import socket
import struct
import threading
import time
import zlib

import network
import pages
from delays import Delays
from inbox import Inbox
from keyboard import Keyboard
from order import Order
from views import Box, Node, Record, Window, holds

APP = "dev.tapproof.demo"
LAUNCHER = "com.android.launcher3"
PROMPTER = "com.google.android.permissioncontroller"
CAMERA = "android.permission.CAMERA"
# The demo app's runtime permissions, each with the API level that brought it.
DECLARED = {CAMERA: 23, "android.permission.READ_CONTACTS": 23, "android.permission.POST_NOTIFICATIONS": 33}
APPLICATION, INPUT_METHOD, SYSTEM = 1, 2, 3
CONTENT_CHANGED, NOTIFICATION = 0x800, 0x40
KEYS = {"HOME": 3, "BACK": 4, "ENTER": 66, "DEL": 67, "FORWARD_DEL": 112, "MOVE_END": 123, "WAKEUP": 224, "PASTE": 279}
# The stand-in key map gives each character this plus its own code.
CHARACTER_KEYS = 1000


class Device:
    def __init__(self) -> None:
        # Held for every access, and notified of every change.
        self.changed = threading.Condition()
        self.faults: set[str] = set()
        self.api = 34
        self.avd = "Rig_Phone"
        self.user = 0
        self.has_app = True
        # It has been force-stopped, or has never run.
        self.is_stopped = True
        self.screen: str | None = None
        # Where the app was when it left the screen.
        self.saved: str | None = None
        self.pid = 0
        self.dark = False
        self.volume = 3.0
        self.fields = {"settings.search": "", "settings.pin": "", "login.email": "", "login.pin": ""}
        self.focus: str | None = None
        self.cursor = 0
        self.prompt = False
        # The process that an "isn't responding" dialog is about.
        self.error: str | None = None
        self.has_login = False
        self.granted = dict.fromkeys(DECLARED, False)
        # The global settings, but for the proxy's.
        self.globals: dict[str, str] = {}
        self.switches = {
            "night": "auto",
            "airplane": "disabled",
            "location": "false",
            "locale": "de",
            "shade": "closed",
        }
        self.clipboard = "the owner's"
        self.library: list[str] = []
        self.is_turned = False
        self.delays = Delays(self.changed, self.globals)
        self.ime = Keyboard(self.delays, self.announce)
        # By the monotonic clock: until when a window slides, and when a removed task's processes are killed.
        self.sliding_until = self.kill_due = 0.0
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
        self.pushed: list[dict[str, str]] = []
        self.fix = ""

    @property
    def keyboard(self) -> bool:
        return self.ime.listed

    def known_permissions(self) -> list[str]:
        return [name for name, since in DECLARED.items() if self.api >= since]

    def size(self) -> tuple[int, int]:
        return (2400, 1080) if self.is_turned else (1080, 2400)

    def turn(self) -> None:
        """The launcher is portrait only. When it turns the display back, System UI sets the lock to match."""
        is_locked = self.settings["accelerometer_rotation"] == "0"
        can_turn = self.screen is not None and "portrait_only" not in self.faults
        was_turned, self.is_turned = (
            self.is_turned,
            can_turn and is_locked and self.settings.get("user_rotation") == "1",
        )
        if was_turned and not self.is_turned and is_locked:
            self.settings["user_rotation"] = "0"
        self.announce()

    def close_error(self) -> None:
        self.error = None
        self.announce()

    def keyboard_box(self) -> Box:
        width, height = self.size()
        return (0, height * 2 // 3, width, height)

    def windows(self) -> list[Window]:
        """From the lowest. Like Android, it leaves out the windows under a modal one."""
        width, height = self.size()
        if self.error:
            ways = [
                Node("aerr_close", "Button", (140, 1100, 940, 1220), "App schließen", self.close_error),
                Node("aerr_wait", "Button", (140, 1240, 940, 1360), "Warten", self.close_error),
            ]
            front = Window(SYSTEM, "android", (100, 900, 980, 1400), ways, True)
        elif self.switches["shade"] == "open":
            note = Node("empty_shade", "TextView", (40, 500, 1040, 600), "No notifications")
            front = Window(SYSTEM, "com.android.systemui", (0, 0, width, height), [note], True, "panel")
        elif self.prompt:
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
            front = Window(
                APPLICATION, APP if self.screen else LAUNCHER, (0, 0, width, height), pages.nodes(self), True
            )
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

    def delete(self) -> None:
        self.inbox.delete()
        if self.inbox.toast:
            owner = APP if self.inbox.toast == "own" else "com.example.chat"
            self.events.append({"type": NOTIFICATION, "text": "Deleted", "package": owner})

    def stroke(self, record: Record, rise: int) -> None:
        self.strokes.append(record)
        if self.screen == "inbox":
            self.inbox.scroll(rise / pages.ROW_HEIGHT)
            self.announce()

    def show(self, screen: str | None) -> None:
        if screen and not self.pid:
            self.pid = 4000 + len(self.log)
            self.write_log(500, "I", "ActivityManager", f"Start proc {self.pid}:{APP}/u0a190 for top-activity")
            self.write_log(777, "I", "Messages", "another app's private line")
        if screen:
            self.write_log(self.pid, "I", "Demo", f"showing {screen}")
        self.saved, self.screen, self.focus = self.screen or self.saved, screen, None
        self.sliding_until = time.monotonic() + self.delays.draw("window_slide")
        self.ime.want(False)
        self.turn()

    def submit(self) -> None:
        """The keyboard's action key, which Enter is too on the Login page: Done, which puts the keyboard away."""
        self.ime.want(False)

    def stop(self) -> None:
        self.pid, self.prompt, self.fields = 0, False, dict.fromkeys(self.fields, "")
        self.inbox = Inbox(self.inbox.behaviour)
        self.show(None)
        self.saved = None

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
        # A window that is sliding in is not yet where its views say that they are.
        for node in window.nodes if window and time.monotonic() >= self.sliding_until else []:
            if node.on_tap and holds(node.box, x, y):
                node.on_tap()
        self.announce()
        # The touch has landed, and its sender is kept waiting for the test to pull the cable.
        self.changed.wait_for(lambda: "tap_hangs" not in self.faults)

    def press(self, code: int) -> None:
        self.keys.append(code)
        if code in (KEYS["BACK"], KEYS["HOME"]) and self.switches["shade"] == "open":
            self.switches["shade"] = "closed"
        elif code == KEYS["BACK"] and self.ime.wanted and "hardware_keyboard" not in self.faults:
            self.ime.want(False)
        elif code == KEYS["ENTER"] and self.screen == "login":
            self.submit()
        elif code in (KEYS["BACK"], KEYS["HOME"]):
            self.show("home" if code == KEYS["BACK"] and self.screen in ("settings", "about", "login") else None)
        elif code == KEYS["WAKEUP"]:
            self.faults.discard("asleep")
        elif self.focus:
            before, after = self.fields[self.focus][: self.cursor], self.fields[self.focus][self.cursor :]
            if code == KEYS["MOVE_END"]:
                before, after = before + after, ""
            elif code == KEYS["PASTE"]:
                before += self.clipboard
            elif code in (KEYS["DEL"], KEYS["FORWARD_DEL"]) and "undeletable" in self.faults:
                pass
            elif code > CHARACTER_KEYS and "composing_keyboard" in self.faults:
                before += "字"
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
        shade = zlib.crc32(repr([node.text for node in pages.nodes(self)]).encode()) % 256
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes([shade]) * width) * height))
        return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
