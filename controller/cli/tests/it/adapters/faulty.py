"""The example adapter with one fault: `faulty.py FAULT`. It notes each action in the file `acts`."""

import os
import sys
import time

import adapter
from adapter import Json

FAULT = sys.argv[1]


class Faulty(adapter.Session):
    last: Json | None = None
    was_tapped = False

    def call(self, method: str, params: Json) -> Json:
        result = super().call(method, params)
        if method == "act":
            with open("acts", "a") as acts:
                print(params["action"]["type"], file=acts)
            self.was_tapped = params["action"]["type"] == "tap"
            if self.was_tapped and FAULT == "dies":
                os._exit(9)
            if self.was_tapped and FAULT == "hangs":
                time.sleep(600)
            if self.was_tapped and FAULT == "floods":
                result["message"] = "x" * (17 << 20)
        return result

    def observe(self, params: Json) -> Json:
        seen = super().observe(params)
        if FAULT == "knows no focus":
            seen["elements"] = [element | {"focused": False} for element in seen["elements"]]
        if not self.was_tapped:
            self.last = seen
        elif FAULT == "replays" and self.last:
            seen["id"] = self.last["id"]
        elif FAULT == "is stale":
            seen["captured_at"] = "2020-01-01T00:00:00Z"
        elif FAULT == "reads another device":
            seen["device_id"] = "example-2"
        elif FAULT == "cuts its tree":
            seen["elements"] = [element | {"parent_id": "gone"} for element in seen["elements"]]
        return seen


if FAULT == "knows no focus":
    adapter.CAPABILITIES.remove("observe.focus")
adapter.serve(Faulty(adapter.Phone(), "a-token"))
