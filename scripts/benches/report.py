"""A suite's report: its size, and the time from asking Chromium for it until it shows its plans."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from common import NO_PHONES, Home, interleaved, timed_ms
from lab import PLAN
from peers import connect, isolated, library

PLANS = 1_000
ROUNDS = 5


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return isolated(__file__, tapproof, tools)


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(Home(tapproof, f"{NO_PHONES}[mock]\ndevices = 8\n"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "suite").mkdir()
        for number in range(PLANS):
            plan = {**PLAN, "goal": f"Plan {number}", "evidence": "steps"}
            (folder / f"suite/{number}.json").write_text(json.dumps(plan))
        home.run("run", folder / "suite")
        write_ms = timed_ms(lambda: home.run("suite", "report", "--report", folder / "out"))

        page, reader = folder / "out/report.html", library(tools, folder, "playwright")
        browser = stack.enter_context(connect(reader))
        stack.callback(browser.calls, reader.close)

        def open_ms() -> float:
            browser.call(reader.open("about:blank"))
            return timed_ms(lambda: browser.call(("load", {"page": page.as_uri(), "shows": "Plan 0"})))

        times = interleaved(ROUNDS, open_ms=open_ms)
        return {"megabytes": round(page.stat().st_size / 1e6, 1), "write_ms": round(write_ms), **times}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
