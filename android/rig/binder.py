"""The system's side of the stand-in `android.*` classes in framework/, for one of their connections."""

import base64
import socket
from urllib.parse import unquote_plus, urlencode

from device import APP, CHARACTER_KEYS, Device
from programs import INJECTION_DENIED
from views import Record, bounds

DOWN, UP, MOVE = 0, 1, 2
SET_SELECTION, SET_TEXT, SET_PROGRESS, IME_ENTER = 0x20000, 0x200000, 0x102003D, 0x1020054
DONE: list[Record] = [{"done": 1}]


class Binder:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.holds_automation = False
        self.events_seen: int | None = None
        self.motion: list[list[int]] = []

    def serve(self, connection: socket.socket) -> None:
        try:
            for line in connection.makefile(encoding="ascii"):
                verb, *words = map(unquote_plus, line.split("&")[:-1])
                with self.device.changed:
                    self.device.delays.catch_up()
                    records = getattr(self, f"on_{verb}")(*words)
                connection.sendall("".join(f"{urlencode(record)}\n" for record in records).encode() + b"\n")
        finally:
            if self.holds_automation:
                self.device.automation_held = False

    def on_connect(self, flags: str) -> list[Record]:
        self.device.delays.spend("helper_start")
        if self.device.automation_held or "other_tool" in self.device.faults:
            return [{"illegal": "UiAutomationService android.accessibilityservice.Proxy@1already registered!"}]
        self.device.calls.append(["connect", flags])
        self.device.automation_held = self.holds_automation = True
        return []

    def on_events(self) -> list[Record]:
        """The first call only subscribes."""
        seen, events = self.events_seen, self.device.events
        if seen is not None:
            self.device.changed.wait_for(lambda: len(events) > seen)
        self.events_seen = len(events)
        return [] if seen is None else events[seen:]

    def on_display(self) -> list[Record]:
        return [dict(zip(("width", "height"), self.device.size(), strict=True))]

    def on_await_windows(self) -> list[Record]:
        self.device.delays.wait_until(self.device.sliding_until)
        return []

    def on_clipboard(self, caller: str, user: str, text: str | None = None) -> list[Record]:
        if caller != "com.android.shell":
            return [{"denied": f"Package {caller} does not belong to 2000"}]
        if int(user) != self.device.user:
            return []
        if text is not None:
            self.device.clipboard = text
        return [{"text": self.device.clipboard}]

    def on_windows(self) -> list[Record]:
        """It tells how things were as it began."""
        self.device.calls.append(["windows"])
        self.device.inbox.note_read()
        records: list[Record] = []
        for layer, window in reversed(list(enumerate(self.device.windows()))):
            active = str(window.active).lower()
            records.append({"layer": layer, "type": window.kind, "bounds": bounds(window.box), "active": active})
            if window.package == APP and "frozen" in self.device.faults:
                records[-1]["frozen"] = 1
            else:
                records += ({**node} for node in window.records())
        self.device.delays.spend("read")
        return records

    def on_node(self, key: str) -> list[Record]:
        return [{**node} for window in self.device.windows() for node in window.records() if node["key"] == key]

    def on_action(self, key: str, action: str, *pairs: str) -> list[Record]:
        device, name = self.device, key.split("/")[1]
        arguments = dict(zip(pairs[::2], pairs[1::2], strict=True))
        if int(action) == SET_TEXT:
            device.fields[name] = arguments["ACTION_ARGUMENT_SET_TEXT_CHARSEQUENCE"]
            device.cursor = len(device.fields[name])
        elif int(action) == SET_SELECTION:
            device.cursor = int(arguments["ACTION_ARGUMENT_SELECTION_END_INT"])
        elif int(action) == IME_ENTER:
            device.submit()
        elif int(action) == SET_PROGRESS:
            device.volume = float(arguments["android.view.accessibility.action.ARGUMENT_PROGRESS_VALUE"])
        else:
            return []
        device.announce()
        return DONE

    def on_keymap(self, text: str) -> list[Record]:
        return [{"code": CHARACTER_KEYS + ord(c), "meta": 0} for c in text] if text.isascii() else []

    def on_key(self, action: str, code: str, _meta: str) -> list[Record]:
        if "injection_denied" in self.device.faults:
            return [{"denied": INJECTION_DENIED}]
        if int(action) == UP:
            self.device.press(int(code))
        return DONE

    def on_motion(self, *words: str) -> list[Record]:
        """Each event is its action, the milliseconds since the finger landed, and each finger's place."""
        if "injection_denied" in self.device.faults:
            return [{"denied": INJECTION_DENIED}]
        event = list(map(int, words))
        self.motion = [*(self.motion if event[0] != DOWN else []), event]
        moves = [move for move in self.motion if move[0] == MOVE]
        if event[0] == UP and not moves:
            self.device.tap(*event[2:])
        elif event[0] == UP:
            landed = self.motion[len(moves[0]) // 2 - 2]
            arrived = next(move[1] for move in moves if move[2:] == moves[-1][2:])
            stroke = {"from": landed[2:], "to": moves[-1][2:], "held": moves[0][1], "rested": event[1] - arrived}
            self.device.stroke({**stroke}, landed[3] - moves[-1][3])
        return DONE

    def on_screenshot(self) -> list[Record]:
        png = self.device.png()
        self.device.delays.spend("screenshot")
        return [] if "no_bitmap" in self.device.faults else [{"png": base64.b64encode(png)}]
