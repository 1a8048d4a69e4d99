"""One element of what a stand-in app shows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass
class View:
    kind: str
    frame: tuple[int, int, int, int]
    label: str | None = None
    identifier: str | None = None
    value: str | None = None
    placeholder: str | None = None
    on_tap: Callable[[], object] | None = None
    children: list["View"] = field(default_factory=list)
    # XCTest says so of the icons in a row, though they are drawn.
    seems_hidden: bool = False

    def walk(self) -> Iterator["View"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def contains(self, x: float, y: float) -> bool:
        left, top, width, height = self.frame
        return left <= x < left + width and top <= y < top + height

    def shift(self, across: int) -> None:
        for view in self.walk():
            view.frame = (view.frame[0] + across, *view.frame[1:])
