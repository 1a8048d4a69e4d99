"""The on-screen keyboard, whose three accounts of itself do not agree while it comes and goes."""

from collections.abc import Callable

from delays import Delays


class Keyboard:
    def __init__(self, delays: Delays, announce: Callable[[], None]) -> None:
        self.delays, self.announce = delays, announce
        # The input method service's mInputShown. Back goes to the keyboard only while this is set.
        self.wanted = False
        # The keyboard app's mIsInputViewShown, which stays set once it has been.
        self.has_view = False
        # Whether its window is listed, and takes touches.
        self.listed = False
        self.requests = 0

    def want(self, wanted: bool, has_hardware: bool = False) -> None:
        if wanted == self.wanted:
            return
        self.wanted, self.requests = wanted, self.requests + 1
        request = self.requests

        def arrive() -> None:
            if request == self.requests:
                self.listed, self.has_view = wanted, self.has_view or wanted
                self.announce()

        if not has_hardware:
            stages = ["keyboard_start"] * wanted + ["keyboard_slide", "window_list"]
            self.delays.after(self.delays.draw(*stages), arrive)
