"""A snapshot as WebDriverAgent writes and searches it. What is not in the snapshot costs a round trip to the app."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from xml.etree import ElementTree

import predicate
from device import Device, Json
from view import View


class Snapshot:
    def __init__(self, device: Device, root: View) -> None:
        self.root = root
        self.height, self.hidden, self.is_behind = device.size[1], list(device.hidden), bool(device.guest)
        self.asked: set[int] = set()
        self.trips = 0

    def is_visible(self, view: View) -> bool:
        """The answer is kept with the snapshot."""
        self.asked.add(id(view))
        _, top, _, height = view.frame
        is_covered = view.label in self.hidden or (self.is_behind and self.root.label != "Service")
        return top + height > 0 and top < self.height and not view.seems_hidden and not is_covered

    def attribute(self, view: View, name: str) -> Any:
        """Raises KeyError for a name that WebDriverAgent does not know."""
        if name in ("visible", "displayed"):
            return self.is_visible(view)
        return {
            "type": f"XCUIElementType{view.kind}",
            "name": view.identifier or view.label or None,
            "label": view.label,
            "value": view.value or view.placeholder or (view.label if view.kind == "StaticText" else None),
            "rect": rect(view),
            **{f"rect.{side}": length for side, length in rect(view).items()},
        }[name]

    def search(self, query: str) -> list[View]:
        test = predicate.parse(query)
        return [view for view in self.root.walk() if test(partial(self.attribute, view))]

    def describe(self, view: View, fields: list[str]) -> Json:
        """An element in the reply to a search."""
        self.trips += 1
        handle = view.identifier or str(id(view))
        described = {field: self.attribute(view, field.removeprefix("attribute/")) for field in fields}
        return {"ELEMENT": handle, "element-6066-11e4-a52e-4f735466cecf": handle, **described}

    def as_json(self, view: View, excluded: list[str], has_custom_actions: bool) -> Json:
        node: Json = {name: self.attribute(view, name) for name in ("name", "label", "value", "rect")}
        node |= {"type": view.kind, "rawIdentifier": view.identifier, "isEnabled": "1", "isFocused": "0"}
        node["traits"] = view.kind if view.kind in ("Button", "StaticText") else ""
        self.trips += has_custom_actions + ("accessible" not in excluded)
        if "visible" not in excluded:
            node["isVisible"] = str(int(self.is_visible(view)))
        if view.kind.endswith("TextField"):
            node["placeholderValue"] = view.placeholder
        if view.children:
            node["children"] = [self.as_json(child, excluded, has_custom_actions) for child in view.children]
        return node


@contextmanager
def take(device: Device, root: View) -> Iterator[Snapshot]:
    snapshot = Snapshot(device, root)
    device.snapshots += 1
    device.timing.spend("snapshot")
    yield snapshot
    trips = snapshot.trips + len(snapshot.asked)
    device.round_trips += trips
    device.timing.spend("round trip", trips)


def rect(view: View) -> Json:
    return dict(zip(("x", "y", "width", "height"), view.frame, strict=True))


def as_xml(node: Json) -> ElementTree.Element:
    tag = f"XCUIElementType{node['type']}"
    texts = {key: node[key] for key in ("name", "label", "value", "placeholderValue", "traits") if node.get(key)}
    flags = {key[2:].lower(): str(node[key] == "1").lower() for key in ("isEnabled", "isVisible") if key in node}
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
