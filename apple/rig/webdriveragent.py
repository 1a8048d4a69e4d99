"""A stand-in WebDriverAgent. Its routes, replies and refusals follow the source of version 16.12.7."""

import base64
import json
import re
import socket
import struct
import threading
import uuid
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

from device import SPRINGBOARD, Device, Json
from view import View

# Every route that it serves, and whether that also works outside a session.
ROUTES = {
    "GET /status": True,
    "POST /session": True,
    "GET /source": True,
    "GET /screenshot": True,
    "GET /window/size": True,
    "GET /orientation": True,
    "POST /orientation": True,
    "GET /wda/screen": True,
    "GET /wda/locked": True,
    "POST /wda/unlock": True,
    "GET /wda/activeAppInfo": True,
    "GET /wda/device/info": True,
    "POST /wda/homescreen": True,
    "POST /wda/simulatedLocation": True,
    "DELETE /wda/simulatedLocation": True,
    "POST /appium/settings": False,
    "POST /url": False,
    "GET /wda/apps/list": False,
    "POST /wda/apps/launch": False,
    "POST /wda/apps/activate": False,
    "POST /wda/apps/terminate": False,
    "POST /wda/apps/state": False,
    "POST /wda/tap": False,
    "POST /actions": False,
    "POST /wda/keys": False,
    "POST /wda/pressButton": False,
    "POST /wda/keyboard/dismiss": False,
    "POST /elements": False,
    "GET /element/active": False,
    "GET /element/:uuid/rect": False,
    "POST /element/:uuid/clear": False,
    "POST /element/:uuid/value": False,
}
STATUS = {"invalid session id": 404, "no such element": 404, "unknown command": 404, "invalid argument": 400}


class Refusal(Exception):
    """Its arguments are the error's name and a message."""


class Runner(ThreadingHTTPServer):
    def __init__(self, device: Device, environment: dict[str, str], port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.device, self.environment = device, environment
        self.session: str | None = None
        self.main_queue, self.ended = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def end(self) -> None:
        self.shutdown()
        self.server_close()
        self.ended.set()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may hang up at any time."""

    def answer(self, method: str, target: str, body: Json) -> Any:
        url = urlsplit(target)
        scoped = re.fullmatch(r"/session/([^/]+)(/.*)", url.path)
        path = scoped[2] if scoped else url.path
        element = re.match(r"/element/([^/]+)/", path)
        route = f"{method} {path.replace(element[1], ':uuid', 1) if element else path}"
        if route not in ROUTES or (route == "POST /wda/homescreen" if scoped else not ROUTES[route]):
            raise Refusal("unknown command", f"Unhandled endpoint: {target}")
        if scoped and scoped[1] != self.session:
            raise Refusal("invalid session id", "Session does not exist")
        if route == "GET /status":
            return self.status()
        with self.main_queue:
            if self.device.strikes(f"hang on {route}"):
                self.ended.wait()
            if element:
                return self.on_element(route, element[1], body)
            value = self.read(route, parse_qs(url.query)) if method == "GET" else self.act(route, body)
        if self.device.strikes(f"die after {route}"):
            self.end()
            raise ConnectionAbortedError
        return value

    def status(self) -> Json:
        build = {"time": "Jan  1 2026 00:00:00", "productBundleIdentifier": "com.facebook.WebDriverAgentRunner"}
        if stamp := self.environment.get("UPGRADE_TIMESTAMP"):
            build["upgradedAt"] = stamp
        system = {"name": "iOS", "version": self.device.os_version}
        return {"ready": True, "state": "success", "os": system, "ios": {"ip": None}, "build": build}

    def read(self, route: str, query: dict[str, list[str]]) -> Any:
        device = self.device
        size = dict(zip(("width", "height"), device.size, strict=True))
        match route.removeprefix("GET "):
            case "/source" if query.get("format") == ["json"]:
                device.inbox.note_read()
                return as_json(device.tree(), device)
            case "/source":
                return ElementTree.tostring(as_xml(as_json(device.tree(), device)), encoding="unicode")
            case "/screenshot":
                shade = zlib.crc32(f"{device.active}{device.page}".encode()) % 256
                return base64.b64encode(
                    png(size["width"] * device.scale, size["height"] * device.scale, shade)
                ).decode()
            case "/window/size":
                return size
            case "/wda/screen":
                return {"screenSize": size, "statusBarSize": {**size, "height": 20}, "scale": device.scale}
            case "/orientation":
                return "LANDSCAPE" if device.landscape else "PORTRAIT"
            case "/wda/locked":
                return device.locked
            case "/wda/activeAppInfo":
                return {"pid": 501, "bundleId": device.active, "name": "", "processArguments": {"args": [], "env": {}}}
            case "/wda/apps/list":
                return [{"pid": 501, "bundleId": app} for app in {device.active, device.front}]
            case "/wda/device/info":
                name, vendor = (
                    device.name if device.is_simulator else "iPhone",
                    uuid.uuid5(uuid.NAMESPACE_OID, device.udid),
                )
                return {"name": name, "uuid": str(vendor).upper(), "isSimulator": device.is_simulator}
        if not device.focus():
            raise Refusal("no such element", "unable to find an element")
        return reference(device.focus())

    def act(self, route: str, body: Json) -> Any:
        device, app = self.device, body.get("bundleId", "")
        match route.split()[1]:
            case "/session":
                if "capabilities" not in body:
                    raise Refusal("session not created", "'capabilities' is mandatory to create a new session")
                self.session = str(uuid.uuid4()).upper()
                return {"sessionId": self.session, "capabilities": {"sdkVersion": device.os_version}}
            case "/appium/settings":
                return body["settings"]
            case "/wda/apps/launch" | "/wda/apps/activate":
                if app not in device.installed:
                    raise Refusal("invalid argument", f"The application {app} is not installed")
                device.launch(app, False, body.get("arguments") or [], body.get("environment") or {})
            case "/wda/apps/terminate":
                return device.terminate(app)
            case "/wda/apps/state":
                return 4 if app == device.front else 2 if app in device.running else 1
            case "/wda/tap":
                device.tap(body["x"], body["y"])
            case "/actions":
                self.gesture(body["actions"])
            case "/wda/keys":
                if not isinstance(body["value"], list):
                    raise Refusal("unknown error", "unrecognized selector componentsJoinedByString:")
                device.type("".join(body["value"]))
            case "/wda/keyboard/dismiss":
                if device.strikes("no done key") or "done" not in body.get("keyNames", []):
                    raise Refusal("invalid element state", "Did not know how to dismiss the keyboard")
                device.typing = False
            case "/wda/homescreen":
                device.front = SPRINGBOARD
            case "/orientation":
                device.landscape = body["orientation"] == "LANDSCAPE"
            case "/wda/unlock":
                raise Refusal("unknown error", "Timed out while waiting until the screen gets unlocked")
            case "/elements":
                views = device.tree().walk()
                return [reference(view.identifier) for view in views if f"XCUIElementType{view.kind}" == body["value"]]
            case path:
                device.acts.append(" ".join([route.split()[0], path, *map(str, body.values())]))
                device.browse(body.get("url", ""))
        return None

    def on_element(self, route: str, handle: str, body: Json) -> Any:
        view = next(view for view in self.device.tree().walk() if view.identifier == handle)
        if route.endswith("/rect"):
            return rect(view)
        if route.endswith("/clear"):
            self.device.clear()
        elif view.kind == "Slider":
            self.device.volume = f"{float(body['value']):.0%}"
        else:
            self.device.size_choice = body["value"]
        return None

    def gesture(self, fingers: list[Json]) -> None:
        is_sound = len({finger["id"] for finger in fingers}) == len(fingers) and all(
            finger["parameters"]["pointerType"] == "touch" and finger["actions"][0]["type"] == "pointerMove"
            for finger in fingers
        )
        if not is_sound:
            raise Refusal("unknown error", "Invalid action")
        for finger in fingers:
            start = place = (0.0, 0.0)
            for step in finger["actions"]:
                if step["type"] == "pointerMove":
                    place = (step["x"], step["y"])
                elif step["type"] == "pointerDown":
                    start = place
                elif step["type"] == "pointerUp" and start == place:
                    self.device.tap(*place)
                elif step["type"] == "pointerUp":
                    self.device.stroke(start, place)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Runner

    def serve(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            body = {}
        try:
            status, value = 200, self.server.answer(self.command, self.path, body or {})
        except Refusal as refusal:
            error, message = refusal.args
            status = STATUS.get(error, 400 if error == "invalid element state" else 500)
            value = {"error": error, "message": message, "traceback": ""}
        if self.server.ended.is_set():
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        reply = json.dumps({"value": value, "sessionId": self.server.session}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, format: str, *args: Any) -> None:
        """It logs nothing."""


def reference(handle: str | None) -> Json:
    return {"ELEMENT": handle, "element-6066-11e4-a52e-4f735466cecf": handle}


def rect(view: View) -> Json:
    return dict(zip(("x", "y", "width", "height"), view.frame, strict=True))


def as_json(view: View, device: Device) -> Json:
    _, top, _, height = view.frame
    node: Json = {
        "type": view.kind,
        "rawIdentifier": view.identifier,
        "name": view.identifier or view.label or None,
        "label": view.label,
        "value": view.value or view.placeholder or (view.label if view.kind == "StaticText" else None),
        "rect": rect(view),
        "isEnabled": "1",
        "isVisible": "1" if top + height > 0 and top < device.size[1] else "0",
        "isFocused": "0",
        "traits": view.kind if view.kind in ("Button", "StaticText") else "",
    }
    if view.kind == "TextField":
        node["placeholderValue"] = view.placeholder
    if view.children:
        node["children"] = [as_json(child, device) for child in view.children]
    return node


def as_xml(node: Json) -> ElementTree.Element:
    tag = f"XCUIElementType{node['type']}"
    texts = {key: node[key] for key in ("name", "label", "value", "placeholderValue", "traits") if node.get(key)}
    flags = {key: str(node[f"is{key.title()}"] == "1").lower() for key in ("enabled", "visible")}
    element = ElementTree.Element(tag, {"type": tag, **texts, **flags, **{k: str(v) for k, v in node["rect"].items()}})
    element.extend([as_xml(child) for child in node.get("children", [])])
    return element


def png(width: int, height: int, shade: int) -> bytes:
    """One grey, from a palette of one bit a pixel."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 3, 0, 0, 0),
        b"PLTE" + bytes([shade] * 3),
        b"IDAT" + zlib.compress(bytes((1 + (width + 7) // 8) * height)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
