"""Windows and views, as accessibility gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

Box = tuple[int, int, int, int]
Record = dict[str, object]


def bounds(box: Box) -> str:
    return "[{},{}][{},{}]".format(*box)


def holds(box: Box, x: int, y: int) -> bool:
    return box[0] <= x < box[2] and box[1] <= y < box[3]


@dataclass
class Node:
    name: str
    widget: str
    box: Box
    text: str = ""
    on_tap: Callable[[], None] | None = None
    more: dict[str, str] = field(default_factory=dict)
    # It lies inside the nearest node before it that has less.
    depth: int = 1


@dataclass
class Window:
    kind: int
    package: str
    box: Box
    nodes: list[Node]
    active: bool = False
    root: str = "content"

    def records(self) -> Iterator[dict[str, str]]:
        """The root, then what is inside it, under the names that uiautomator gives to attributes."""
        for node in [Node(self.root, "FrameLayout", self.box, depth=0), *self.nodes]:
            yield {
                "key": f"{self.package}/{node.name}",
                "text": node.text,
                "resource-id": f"{self.package}:id/{node.name}",
                "class": node.widget if "." in node.widget else f"android.widget.{node.widget}",
                "package": self.package,
                "clickable": str(node.on_tap is not None).lower(),
                "enabled": "true",
                "visible": "true",
                "bounds": bounds(node.box),
                "depth": str(node.depth),
                **node.more,
            }
