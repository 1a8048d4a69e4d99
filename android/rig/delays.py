"""How long the stand-in phone takes. With no seed it takes no time; with one, each delay is drawn from its range."""

import random
import threading
import time
from collections.abc import Callable

# In milliseconds. docs/android.md gives the source of each, and says which are assumed.
RANGES = {
    "read": (300, 500),
    "dump": (2100, 2200),
    "screenshot": (100, 300),
    "program": (10, 40),
    "helper_start": (500, 1000),
    "app_start": (400, 1200),
    "keyboard_start": (50, 600),
    "keyboard_slide": (200, 285),
    "window_list": (35, 35),
    "window_slide": (200, 450),
    "turn": (200, 500),
}
ANIMATIONS = {"keyboard_slide": "animator_duration_scale", "window_slide": "transition_animation_scale"}


class Delays:
    """Every method is called with `lock` held, and lets it go while it waits."""

    def __init__(self, lock: threading.Condition, scales: dict[str, str]) -> None:
        self.lock, self.scales = lock, scales
        self.ranges: dict[str, tuple[int, int]] = {}
        self.seed = ""
        self.dice: dict[str, random.Random] = {}
        self.due: list[tuple[float, Callable[[], None]]] = []

    def start(self, seed: str) -> None:
        self.seed, self.ranges, self.dice = seed, dict(RANGES), {}

    def draw(self, *names: str) -> float:
        """In seconds. Each name has dice of its own, so one more read changes no other delay."""
        total = 0.0
        for name in names:
            if name in self.ranges and self.scales.get(ANIMATIONS.get(name, "")) != "0":
                total += self.dice.setdefault(name, random.Random(f"{self.seed} {name}")).uniform(*self.ranges[name])
        return total / 1000

    def spend(self, *names: str) -> None:
        self.wait_until(time.monotonic() + self.draw(*names))

    def wait_until(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:
            self.lock.wait(left)
        self.catch_up()

    def after(self, seconds: float, effect: Callable[[], None]) -> None:
        if seconds <= 0:
            return effect()
        moment = time.monotonic() + seconds
        self.due.append((moment, effect))

        def wake() -> None:
            with self.lock:
                self.wait_until(moment)

        threading.Thread(target=wake, daemon=True).start()

    def catch_up(self) -> None:
        """Done before every answer too, so that a busy machine cannot make the phone later than its delays."""
        self.due.sort(key=lambda entry: entry[0])
        while self.due and self.due[0][0] <= time.monotonic():
            self.due.pop(0)[1]()
