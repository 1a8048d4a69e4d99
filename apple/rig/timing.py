"""How long a stand-in device takes, in seconds. It is a model: each figure is published, or marked as an estimate."""

import random
import time
from dataclasses import dataclass, field

# Each is drawn afresh from its range.
DELAYS: dict[str, tuple[float, float, str]] = {
    "snapshot": (0.112, 0.132, "one element look-up on an M1, appium/appium#17810"),
    "round trip": (
        0.0013,
        0.0047,
        "two an element: from 5.4 s on 2,000 nodes (appium/WebDriverAgent#1103) to an estimated 1 s on 94",
    ),
    "event": (0.25, 0.27, "estimate: with its two snapshots, /wda/tap takes 0.5 s"),
    "screenshot": (0.24, 0.26, "estimate"),
    "request": (0.003, 0.007, "estimate"),
    "transition": (0.35, 0.35, "estimate: UIKit's push; Reduce Motion is given no credit"),
    "keyboard delay": (0.05, 0.5, "estimate"),
    "keyboard slide": (0.25, 0.25, "estimate: UIKit's usual duration"),
    "tool": (0.1, 0.2, "estimate: one run of simctl or devicectl"),
    "launch": (0.3, 0.5, "estimate"),
    "log show": (0.4, 0.8, "estimate"),
    "exit": (0.1, 0.5, "estimate: how long a process outlives the order to end"),
    "runner start": (2.0, 4.0, "shortened; a real one takes many times as long"),
}


@dataclass
class Timing:
    """With no seed, nothing takes any time."""

    seed: int | None = None
    # For each thing that is under way, when it starts and ends.
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.chance = {name: random.Random(f"{self.seed} {name}") for name in DELAYS}

    def draw(self, name: str) -> float:
        low, high, _ = DELAYS[name]
        return 0 if self.seed is None else self.chance[name].uniform(low, high)

    def spend(self, name: str, times: int = 1) -> None:
        self.pause(self.draw(name) * times)

    def pause(self, seconds: float) -> None:
        if self.seed is not None and seconds > 0:
            time.sleep(seconds)

    def start(self, what: str, seconds: float, after: float = 0) -> None:
        begins = time.monotonic() + after
        self.spans[what] = (begins, begins + seconds)

    def left(self, what: str) -> float:
        """The share of it that is still to come."""
        begins, ends = self.spans.get(what, (0, 0))
        now = time.monotonic()
        return 0 if now >= ends else 1 if now <= begins else (ends - now) / (ends - begins)

    def await_animations(self, at_most: float) -> None:
        """As XCTest does, it knows only of those that have begun."""
        now = time.monotonic()
        spans = [self.spans.get(what, (0, 0)) for what in ("transition", "keyboard")]
        self.pause(min(at_most, max(ends - now if begins <= now else 0 for begins, ends in spans)))
