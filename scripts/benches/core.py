"""`demo` from cold, and what a slow link adds to a plan."""

import contextlib
import json
from pathlib import Path

from common import Home, interleaved, relay, timed_ms

ROUND_TRIP_MS = 100


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return {"demo_cold_ms": demo(tapproof), "slow_link": slow_link(tapproof)}


def demo(tapproof: Path) -> float:
    """A new home each time: no keys, no store and no daemon."""

    def once() -> float:
        with Home(tapproof) as home:
            return timed_ms(lambda: home.run("demo"))

    return interleaved(9, demo=once)["demo"]


def slow_link(tapproof: Path) -> dict[str, float]:
    """Each run types new text, so that its screens and pictures have not crossed the link before."""
    with contextlib.ExitStack() as stack:
        laptop, near, far = (stack.enter_context(Home(tapproof)) for _ in range(3))
        laptop.pair(near, "near", "--platform", "mock")
        laptop.pair(
            far, "far", "--platform", "mock", via=lambda port: stack.enter_context(relay(port, ROUND_TRIP_MS / 1000))
        )
        runs = iter(range(1000))

        def once(node: str) -> float:
            word = f"run{next(runs)}"
            typing = {"input_text": {"target": {"id": "settings.search"}, "text": word}}
            steps = ["launch_app", {"tap": "Settings"}, typing, *[{"input_text": "x"}] * 16, {"tap": "Dark mode"}]
            plan = {
                "app_id": "dev.tapproof.demo",
                "steps": steps,
                "success_criteria": [{"text_present": "Dark mode is On"}],
            }
            (laptop.path / "plan.json").write_text(json.dumps(plan))
            return timed_ms(lambda: laptop.run("run", laptop.path / "plan.json", "--device", f"{node}/mock-device-1"))

        times = interleaved(9, loopback_ms=lambda: once("near"), slow_ms=lambda: once("far"))
        return {**times, "extra_round_trips": round((times["slow_ms"] - times["loopback_ms"]) / ROUND_TRIP_MS, 1)}
