#!/usr/bin/env python3
"""A whole adapter for tapproof, in the standard library. See docs/adapters.md.

`Phone` is a toy with two screens of the demo app. Replace it with calls to your device, and keep the rest.
"""

from __future__ import annotations

import base64
import json
import secrets
import socket
import struct
import uuid
import zlib
from datetime import datetime
from typing import Any

Json = dict[str, Any]

PROTOCOL = "omnipilot.adapter/1"
APP = "dev.tapproof.demo"
WIDTH, HEIGHT = 390, 844
DEVICE: Json = {
    "id": "example-1",
    "platform": "mock",
    "name": "Example phone",
    "screen": {"width": WIDTH, "height": HEIGHT},
    "status": "ready",
}
CAPABILITIES = [
    *("observe", "observe.focus", "observe.visibility", "screenshot", "logs"),
    *("launch_app", "launch_app.resume", "terminate_app", "tap", "input_text", "press_key", "press_key.back"),
]


class Refusal(Exception):
    """A JSON-RPC error. Raise it only while the device is untouched."""

    def __init__(self, code: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message, "data": {"kind": kind, "code": kind, "retryable": False}}


class Phone:
    def __init__(self) -> None:
        self.page: str | None = None
        self.dark = self.typing = False
        self.search = ""

    def elements(self) -> list[Json]:
        if self.page == "home":
            return [
                row("home.title", "heading", 90, text="Demo"),
                row("home.settings", "button", 220, text="Settings"),
            ]
        if self.page == "settings":
            state = "On" if self.dark else "Off"
            return [
                row("settings.back", "button", 48, text="Back"),
                row("settings.dark_mode", "switch", 220, text="Dark mode", value=state),
                row("settings.search", "text_field", 330, label="Search", value=self.search, focused=self.typing),
                row("settings.dark_mode.state", "text", 420, text=f"Dark mode is {state}"),
            ]
        return []

    def screenshot(self) -> bytes:
        """A grey PNG with a band for each element."""
        bands = {y for element in self.elements() for y in span(element["bounds"], "y", "height")}
        pixels = b"".join(
            b"\0" + bytes([128 if y in bands else 0 if self.dark else 255]) * WIDTH for y in range(HEIGHT)
        )
        chunks = [b"IHDR" + struct.pack(">IIB4x", WIDTH, HEIGHT, 8), b"IDAT" + zlib.compress(pixels), b"IEND"]
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    def perform(self, action: Json) -> None:
        kind = action["type"]
        if kind == "launch_app":
            if action["app_id"] != APP:
                raise Refusal(-32000, "app_not_found", f"{action['app_id']} is not installed")
            if not (action.get("resume") and self.page):
                self.page, self.dark, self.typing, self.search = "home", False, False, ""
        elif kind == "terminate_app":
            self.page = None if action["app_id"] == APP else self.page
        elif kind == "tap":
            point = action["target"]["point"]
            for _ in range(action.get("times", 1)):
                self.touch(point["x"] * WIDTH // 1000, point["y"] * HEIGHT // 1000)
        elif kind == "input_text":
            if not (self.page == "settings" and self.typing):
                raise Refusal(-32000, "element_not_found", "no field has the focus")
            self.search = ("" if action.get("clear_existing") else self.search) + action["text"]
        elif kind == "press_key" and action["key"] == "back":
            self.page, self.typing = self.page and "home", False
        else:
            raise Refusal(-32002, "unsupported_action", f"this phone has no {kind}")

    def touch(self, x: int, y: int) -> None:
        hits = [it["id"] for it in self.elements() if contains(it["bounds"], x, y)]
        self.typing = "settings.search" in hits
        self.dark ^= "settings.dark_mode" in hits
        if "home.settings" in hits:
            self.page = "settings"
        elif "settings.back" in hits:
            self.page = "home"


class Session:
    """The protocol's methods, for one connection."""

    def __init__(self, phone: Phone, token: str) -> None:
        self.phone, self.token = phone, token
        self.is_open = self.is_over = False
        self.log: list[Json] = []

    def answer(self, line: bytes) -> Json:
        reply: Json = {"jsonrpc": "2.0", "id": 0}
        try:
            request = json.loads(line)
            reply["id"] = request["id"]
            reply["result"] = self.call(request["method"], request.get("params", {}))
        except Refusal as refusal:
            reply["error"] = refusal.error
        except json.JSONDecodeError:
            reply["error"] = {"code": -32700, "message": "the line is not JSON"}
        return reply

    def call(self, method: str, params: Json) -> Json:
        if method == "initialize":
            return self.initialize(params)
        if not self.is_open:
            raise Refusal(-32001, "permission_denied", "call initialize first")
        if method == "observe":
            return self.observe(params)
        if method == "act":
            self.phone.perform(params["action"])
            # The action's type alone: its text may be a secret.
            self.log.append({"timestamp": now(), "level": "info", "tag": "act", "message": params["action"]["type"]})
            del self.log[:-500]
            return {"action_id": params.get("action_id", str(uuid.uuid4())), "status": "executed", "message": ""}
        if method == "logs":
            return {"entries": self.log[max(0, len(self.log) - params.get("limit", 100)) :]}
        if method == "shutdown":
            self.is_over = True
            return {"ok": True, "message": "goodbye"}
        raise Refusal(-32601, "invalid_request", f"there is no method {method}")

    def initialize(self, params: Json) -> Json:
        if not secrets.compare_digest(str(params.get("token")).encode(), self.token.encode()):
            raise Refusal(-32001, "permission_denied", "wrong token")
        if params.get("protocol_version") != PROTOCOL:
            raise Refusal(-32602, "invalid_request", f"this adapter speaks {PROTOCOL}")
        self.is_open = True
        return {
            "protocol_version": PROTOCOL,
            "adapter": {"name": "example", "version": "1", "platform": DEVICE["platform"]},
            "device": DEVICE,
            "capabilities": [{"name": name, "support": "supported"} for name in CAPABILITIES],
            "limits": {"supports_screenshot": True, "supports_hierarchy": True},
        }

    def observe(self, params: Json) -> Json:
        # Read the device here, every time, and stamp the moment at which the read began.
        seen: Json = {"id": str(uuid.uuid4()), "captured_at": now(), "device_id": DEVICE["id"]}
        seen |= {"platform": DEVICE["platform"], "screen": DEVICE["screen"], "hierarchy_truncated": False}
        seen["elements"] = self.phone.elements() if params.get("include_hierarchy", True) else []
        if self.phone.page:
            seen["app"] = {"app_id": APP, "foreground": True}
        if params.get("include_screenshot", True):
            seen["screenshot"] = {"mime": "image/png", "base64": base64.b64encode(self.phone.screenshot()).decode()}
        return seen


def serve(session: Session) -> None:
    """Serves one connection, and ends with it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"OMNIPILOT_ADAPTER_READY port={listener.getsockname()[1]} token={session.token}", flush=True)
        connection, _ = listener.accept()
    with connection:
        for line in connection.makefile("rb"):
            if line.strip():
                connection.sendall(json.dumps(session.answer(line)).encode() + b"\n")
            if session.is_over:
                return


def row(name: str, role: str, top: int, **rest: object) -> Json:
    bounds = {"x": 40, "y": top, "width": 310, "height": 56}
    return {"id": name, "identifier": name, "role": role, "bounds": bounds, "enabled": True, **rest}


def span(bounds: Json, start: str, length: str) -> range:
    return range(bounds[start], bounds[start] + bounds[length])


def contains(bounds: Json, x: int, y: int) -> bool:
    return x in span(bounds, "x", "width") and y in span(bounds, "y", "height")


def now() -> str:
    return datetime.now().astimezone().isoformat()


if __name__ == "__main__":
    serve(Session(Phone(), str(uuid.uuid4())))
