"""A stand-in for the XCUITest runner of `apple/runner`. Its handshake is that of the golden session, which the Swift
tests hold the real one to, and its trees follow the same rules."""

import base64
import json
import socket
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from device import SPRINGBOARD, Device, Json
from source import png
from view import View

GOLDEN = Path(__file__).parents[2] / "adapters/external/golden/session.jsonl"
ROLES = {"StaticText": "text", "TextField": "text_field", "PickerWheel": "picker_wheel", "Other": "group"}
KEYS = {"enter": "\n", "delete": "\b", "tab": "\t", "space": " "}


class XCUITest:
    """Serves one connection, and ends with it."""

    def __init__(self, device: Device) -> None:
        self.device, self.token, self.ended = device, str(uuid.uuid4()), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.ready_line = f"OMNIPILOT_ADAPTER_READY port={self.listener.getsockname()[1]} token={self.token}\n"
        threading.Thread(target=self.serve, daemon=True).start()

    def end(self) -> None:
        self.ended.set()
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)

    def serve(self) -> None:
        with suppress(OSError), self.listener, self.listener.accept()[0] as connection:
            for line in connection.makefile("rb"):
                request = json.loads(line)
                result = getattr(self, request["method"])(request["params"])
                if self.ended.is_set() or request["method"] == "act" and self.device.strikes("runner dies"):
                    break
                connection.sendall(
                    json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n"
                )
        self.ended.set()

    def initialize(self, params: Json) -> Json:
        assert params["token"] == self.token
        hello: Json = json.loads(GOLDEN.read_text(encoding="utf-8").splitlines()[1])["result"]
        udid = "another" if self.device.strikes("port answered by another") else self.device.udid
        hello["device"] |= {"id": udid, "name": self.device.name, "screen": self.screen()}
        return hello

    def screen(self) -> Json:
        return dict(zip(("width", "height"), self.device.size, strict=True))

    def observe(self, params: Json) -> Json:
        device, named = self.device, params["app_ids"]
        seen: Json = {"id": str(uuid.uuid4()), "captured_at": datetime.now(UTC).isoformat(), "platform": "ios"}
        seen |= {"device_id": device.udid, "screen": self.screen(), "elements": [], "hierarchy_truncated": False}
        seen["not_running"] = [app for app in named if app not in device.running]
        if device.front in named:
            seen["app"] = {"app_id": device.front, "foreground": True}
        if params["include_hierarchy"] and device.alert:
            flatten(View("Window", (0, 0, *device.size), children=[device.system_alert()]), None, 2, seen)
        elif params["include_hierarchy"] and device.front in named:
            flatten(device.tree(), None, 0, seen)
        if params["include_screenshot"]:
            seen["screenshot"] = {"base64": base64.b64encode(png(*device.size, len(device.page) * 20)).decode()}
        return seen

    def act(self, params: Json) -> Json:
        device = self.device

        def place(point: Json) -> tuple[float, float]:
            return (point["x"] * device.size[0] / 1000, point["y"] * device.size[1] / 1000)

        match params["action"]:
            case {"type": "tap", "target": {"point": point}}:
                device.tap(*place(point))
            case {"type": "swipe" | "drag" | "scroll_to", "from": start, "to": end}:
                device.stroke(place(start), place(end))
            case {"type": "input_text", "text": text, "clear_existing": clear}:
                device.type("\b" * len(device.search) * clear + text)
            case {"type": "press_key", "key": key} if key in KEYS:
                device.type(KEYS[key])
            case {"type": "press_key", "key": "home"}:
                device.front = SPRINGBOARD
            case {"type": "set_orientation", "orientation": orientation}:
                device.landscape = orientation == "landscape"
            case {"type": "terminate_app", "app_id": app}:
                device.terminate(app)
            case _:
                return {"action_id": params["action_id"], "status": "unsupported", "message": "not in the stand-in"}
        return {"action_id": params["action_id"].upper(), "status": "executed", "message": ""}


def flatten(view: View, parent: str | None, window: int, seen: Json) -> None:
    bounds = dict(zip(("x", "y", "width", "height"), view.frame, strict=True))
    if view.kind == "Keyboard":
        seen["keyboard"] = bounds
        return
    own, role = str(len(seen["elements"])), ROLES.get(view.kind, view.kind.lower())
    element = {"id": own, "parent_id": parent, "role": role, "bounds": bounds, "window": window, "enabled": True}
    element |= {"label": view.label, "identifier": view.identifier, "value": view.value, "hint": view.placeholder}
    seen["elements"].append(element | {"clickable": role in ("button", "switch", "text_field", "cell")})
    for child in view.children:
        flatten(child, own, window, seen)
