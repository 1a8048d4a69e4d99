"""How long things take on the phone, once the file `seed` holds a seed. Without it, nothing takes any time.

With the file `instant-programs` too, only the screen and the app are slow, so that a read can catch them on the way.
Run as a program, this prints the delays as JSON.
"""

import json
import random
import time

from files import Files

ARGENT = "measured in software-mansion/argent, pull request 767"
# The least and most milliseconds, and where they come from.
PROGRAMS = {
    "shell": (25, 50, f"half of the 50 to 100 ms of `hdc shell aa start`, {ARGENT}"),
    "aa": (25, 50, "the other half of that; assumed for bm and atm too"),
    "hidumper": (25, 140, f"50 to 190 ms with the shell's share, {ARGENT}"),
    "dump": (400, 800, f"400 ms in codematrixer/hmdriver2, issue 10; 800 ms on an emulator, {ARGENT}"),
    "uitest": (50, 100, "assumed, for its start before an input"),
    "press": (100, 100, "clickHoldMs_ and keyHoldMs_ in uitest's ui_action.h"),
    "character": (50, 50, "typeCharTimeMs in uitest's ui_driver.cpp"),
    "screenshot": (200, 400, "assumed"),
}
SCREEN = {
    "first frame": (300, 800, f"assumed; that `aa start` returns before it was {ARGENT}"),
    "page slides": (300, 450, "assumed"),
    "keyboard comes": (200, 500, "focusTimeMs in uitest's ui_input.cpp is the most; the least is assumed"),
    "keyboard goes": (200, 500, "assumed to be as it comes"),
    "process ends": (0, 200, "assumed"),
}


class Timing:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.streams: dict[tuple[str, str], random.Random] = {}

    def draw(self, what: str) -> float:
        """In seconds. Each delay has its own stream, so a driver that reads less meets the same keyboard."""
        seed = self.files.content("seed")
        if not seed or (what in PROGRAMS and self.files.has("instant-programs")):
            return 0
        least, most, _ = (PROGRAMS | SCREEN)[what]
        return self.streams.setdefault((seed, what), random.Random(f"{seed} {what}")).uniform(least, most) / 1000

    def spend(self, what: str, times: int = 1) -> None:
        time.sleep(self.draw(what) * times)

    def deadline(self, what: str) -> float:
        return time.monotonic() + self.draw(what)


def is_before(deadline: float) -> bool:
    return time.monotonic() < deadline


if __name__ == "__main__":
    print(json.dumps({what: {"ms": delay[:2], "source": delay[2]} for what, delay in (PROGRAMS | SCREEN).items()}))
