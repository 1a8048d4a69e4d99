"""A stand-in WebDriverAgent. Its routes, replies and refusals follow the source of version 16.12.7."""

import base64
import re
import threading
import uuid
import zlib
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pages
from device import SPRINGBOARD, Device, Json
from server import Refusal, Server
from source import Snapshot, as_xml, png, rect, take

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
    "POST /wda/device/appearance": True,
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
    "POST /wda/element/:uuid/keyboardInput": False,
}
ONLY_OUTSIDE = ("POST /wda/homescreen", "POST /wda/device/appearance")
# The snapshots that a route takes without reading them here. XCTest takes one to turn a point into a touch.
SNAPSHOTS = {
    "GET /window/size": 1,
    "GET /wda/screen": 2,
    "GET /wda/activeAppInfo": 1,
    "POST /wda/tap": 2,
    "POST /actions": 1,
    "POST /wda/keyboard/dismiss": 3,
}
DEFAULTS: Json = {
    "animationCoolOffTimeout": 2,
    "defaultActiveApplication": "auto",
    "shouldUseCompactResponses": True,
    "elementResponseAttributes": "type,label",
}
COMMAND_KEY = 1 << 4


class Runner(Server):
    def __init__(self, device: Device, environment: dict[str, str], port: int) -> None:
        self.device, self.environment = device, environment
        self.settings = dict(DEFAULTS)
        self.main_queue = threading.Lock()
        super().__init__(port)

    def answer(self, method: str, target: str, body: Json) -> Any:
        url = urlsplit(target)
        scoped = re.fullmatch(r"/session/([^/]+)(/.*)", url.path)
        path = scoped[2] if scoped else url.path
        element = re.search(r"/element/([^/]+)/", path)
        route = f"{method} {path.replace(element[1], ':uuid', 1) if element else path}"
        if route not in ROUTES or (route in ONLY_OUTSIDE if scoped else not ROUTES[route]):
            raise Refusal("unknown command", f"Unhandled endpoint: {target}")
        if scoped and scoped[1] != self.session:
            raise Refusal("invalid session id", "Session does not exist")
        self.device.requests.append(route)
        self.device.timing.spend("request")
        if route == "GET /status":
            return self.status()
        if route == "GET /screenshot":
            return self.screenshot()
        with self.main_queue:
            if self.device.strikes(f"hang on {route}"):
                self.ended.wait()
            for _ in range(SNAPSHOTS.get(route, 0)):
                with self.snapshot():
                    pass
            if element:
                return self.on_element(route, element[1], body)
            value = self.read(route, parse_qs(url.query)) if method == "GET" else self.act(route, body)
            self.count_down()
        if self.device.strikes(f"die after {route}"):
            self.end()
            raise ConnectionAbortedError
        return value

    def count_down(self) -> None:
        device = self.device
        count, changes = device.later or (0, {})
        device.later = (count - 1, changes) if count > 1 else None
        if not device.later:
            vars(device).update(changes)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        device = self.device
        is_guest = device.guest == self.settings["defaultActiveApplication"]
        return take(device, pages.guest(device) if is_guest else device.tree())

    def fields(self) -> list[str]:
        return (
            [] if self.settings["shouldUseCompactResponses"] else self.settings["elementResponseAttributes"].split(",")
        )

    def cool_off(self) -> None:
        self.device.timing.await_animations(self.settings["animationCoolOffTimeout"])

    def screenshot(self) -> str:
        device = self.device
        (width, height), shade = device.size, zlib.crc32(f"{device.active}{device.page}".encode()) % 256
        device.timing.spend("screenshot")
        return base64.b64encode(png(width * device.scale, height * device.scale, shade)).decode()

    def source(self, query: dict[str, list[str]]) -> Any:
        is_json, excluded = query.get("format") == ["json"], query.get("excluded_attributes", [""])[0].split(",")
        if is_json:
            self.device.inbox.note_read()
        else:
            self.cool_off()
        # The JSON form fetches every element's custom actions, unless that line was deleted from the build.
        has_custom_actions = is_json and "WITHOUT_CUSTOM_ACTIONS" not in self.environment
        with self.snapshot() as snapshot:
            tree = snapshot.as_json(snapshot.root, excluded, has_custom_actions)
        return tree if is_json else ElementTree.tostring(as_xml(tree), encoding="unicode")

    def find(self, body: Json) -> list[Json]:
        query = f"type == '{body['value']}'" if body["using"] == "class name" else body["value"]
        with self.snapshot() as snapshot:
            try:
                if self.device.strikes("bad predicate"):
                    raise ValueError("Unable to parse the format string")
                return [snapshot.describe(view, self.fields()) for view in snapshot.search(query)]
            except (ValueError, KeyError) as error:
                raise Refusal("invalid selector", str(error)) from error

    def turn(self, is_landscape: bool) -> None:
        """The device turns in any case, and the app is asked only once whether it has followed."""
        device = self.device
        device.landscape = is_landscape
        if is_landscape:
            device.timing.start("turn", device.timing.draw("transition"))
        if device.is_wide != is_landscape or device.strikes("slow turn"):
            raise Refusal("unknown error", "Unable To Rotate Device")

    def status(self) -> Json:
        build = {"time": "Jan  1 2026 00:00:00", "productBundleIdentifier": "com.facebook.WebDriverAgentRunner"}
        if stamp := self.environment.get("UPGRADE_TIMESTAMP"):
            build["upgradedAt"] = stamp
        system = {"name": "iOS", "version": self.device.os_version}
        kind = "ipad" if self.device.is_ipad else "iphone"
        return {"device": kind, "ready": True, "state": "success", "os": system, "ios": {"ip": None}, "build": build}

    def read(self, route: str, query: dict[str, list[str]]) -> Any:
        device = self.device
        size = dict(zip(("width", "height"), device.size, strict=True))
        match route.removeprefix("GET "):
            case "/source":
                return self.source(query)
            case "/window/size":
                return size
            case "/wda/screen":
                return {"screenSize": size, "statusBarSize": {**size, "height": 20}, "scale": device.scale}
            case "/orientation":
                return "LANDSCAPE" if device.is_wide else "PORTRAIT"
            case "/wda/locked":
                return device.locked
            case "/wda/activeAppInfo":
                return {"pid": 501, "bundleId": device.active, "name": "", "processArguments": {"args": [], "env": {}}}
            case "/wda/apps/list":
                apps = dict.fromkeys([device.front, device.active])
                device.timing.spend("round trip", 1 + len(apps))
                return [{"pid": 501, "bundleId": app} for app in apps]
            case "/wda/device/info":
                name, vendor = (
                    device.name if device.is_simulator else "iPhone",
                    uuid.uuid5(uuid.NAMESPACE_OID, device.udid),
                )
                return {
                    "userInterfaceStyle": device.appearance,
                    "name": name,
                    "uuid": str(vendor).upper(),
                    "isSimulator": device.is_simulator,
                }
        with self.snapshot() as snapshot:
            for view in snapshot.root.walk():
                if view.identifier and view.identifier == device.focus():
                    return snapshot.describe(view, self.fields())
        raise Refusal("no such element", "unable to find an element")

    def act(self, route: str, body: Json) -> Any:
        device, app = self.device, body.get("bundleId", "")
        match route.split()[1]:
            case "/session":
                if "capabilities" not in body:
                    raise Refusal("session not created", "'capabilities' is mandatory to create a new session")
                self.session, self.settings = str(uuid.uuid4()).upper(), dict(DEFAULTS)
                return {"sessionId": self.session, "capabilities": {"sdkVersion": device.os_version}}
            case "/appium/settings":
                self.settings |= body["settings"]
                return self.settings
            case "/wda/apps/launch" | "/wda/apps/activate":
                if app not in device.installed:
                    raise Refusal("invalid argument", f"The application {app} is not installed")
                device.launch(app, False, body.get("arguments") or [], body.get("environment") or {})
            case "/wda/apps/terminate":
                return device.terminate(app)
            case "/wda/apps/state":
                return device.state(app)
            case "/wda/tap":
                device.timing.spend("event")
                device.tap(body["x"], body["y"])
            case "/actions":
                self.gesture(body["actions"])
                self.cool_off()
            case "/wda/keys":
                if not isinstance(body["value"], list):
                    raise Refusal("unknown error", "unrecognized selector componentsJoinedByString:")
                device.timing.spend("event")
                device.timing.pause(len("".join(body["value"])) / body.get("frequency", 60))
                device.type("".join(body["value"]))
            case "/wda/keyboard/dismiss":
                if "done" not in body.get("keyNames", []):
                    raise Refusal("invalid element state", "Did not know how to dismiss the keyboard")
                device.type("\n")
            case "/wda/homescreen":
                device.front = SPRINGBOARD
            case "/orientation":
                self.turn(body["orientation"] == "LANDSCAPE")
            case "/wda/device/appearance":
                device.appearance = device.appearance if device.strikes("deaf") else body["name"]
            case "/wda/unlock":
                raise Refusal("unknown error", "Timed out while waiting until the screen gets unlocked")
            case "/elements":
                return self.find(body)
            case path:
                device.acts.append(" ".join([route.split()[0], path, *map(str, body.values())]))
                device.browse(body.get("url", ""))
        return None

    def on_element(self, route: str, handle: str, body: Json) -> Any:
        with self.snapshot() as snapshot:
            view = next(view for view in snapshot.root.walk() if view.identifier == handle)
        if route.endswith("/rect"):
            return rect(view)
        self.device.timing.spend("event")
        if route.endswith("/clear"):
            self.device.clear()
        elif route.endswith("/keyboardInput"):
            if body["keys"] == [{"key": "v", "modifierFlags": COMMAND_KEY}] and not self.device.strikes("deaf"):
                self.device.edit(lambda content: content + self.device.clipboard)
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
        # An event's own time includes the tenth of a second of an ordinary tap.
        self.device.timing.spend("event")
        self.device.timing.pause(sum(step.get("duration", 0) for step in fingers[0]["actions"]) / 1000 - 0.1)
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
