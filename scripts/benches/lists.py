"""Long lists beside playwright-core: tapping a row that is far out of view, and counting every row.

Each job starts on a loaded page in a warm browser, and is timed by the client. Both find the row by its text and count
by role. tapproof runs with its defaults, so it also keeps a picture of each step.
"""

import contextlib
import functools
import json
import sys
import tempfile
import time
from pathlib import Path

from common import Home, interleaved, serve
from peers import Call, Connection, Contender, connect, isolated, library, ours

ROUNDS = 7
SIZES = (1_000, 10_000)
ROW = 900
PAGE = """<!doctype html><meta name=viewport content="width=device-width">
<p id=told style="position:fixed;top:0;right:0;margin:0;background:#fff">Nothing yet</p>
<ul onclick="told.textContent = 'Opened ' + event.target.textContent">{rows}</ul>"""


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return isolated(__file__, tapproof, tools)


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    figures: dict[str, object] = {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(serve(folder))
        contenders = [ours(stack.enter_context(Home(tapproof))), library(tools, folder, "playwright")]
        connections = [stack.enter_context(connect(own)) for own in contenders]
        stack.callback(connections[1].calls, contenders[1].close)
        for size in SIZES:
            rows = "".join(f"<li><button>Row {number}</button></li>" for number in range(1, size + 1))
            (folder / f"{size}.html").write_text(PAGE.format(rows=rows))
            for job, calls in jobs(size).items():
                tapproof_ms, playwright_ms = (
                    functools.partial(job_ms, *own, f"{site}/{size}.html")
                    for own in zip(contenders, connections, calls, strict=True)
                )
                interleaved(1, tapproof=tapproof_ms, playwright_core=playwright_ms)
                times = interleaved(ROUNDS, tapproof=tapproof_ms, playwright_core=playwright_ms)
                figures[f"{job}_of_{size}"] = {**times, "ratio": round(times["tapproof"] / times["playwright_core"], 2)}
    return figures


def jobs(size: int) -> dict[str, list[tuple[Call, str]]]:
    """For each contender, its call and what the reply has if the job was done."""

    def task(**plan: object) -> tuple[Call, str]:
        return ("run_task", {"platform": "web", "wait_ms": 50_000, **plan}), '\\"verified\\":true'

    name, shows = f"Row {ROW}", f"Opened Row {ROW}"
    count = {"element_count": {"selector": {"role": "button"}, "count": size, "scroll": True}}
    return {
        f"row_{ROW}": [
            task(steps=[{"tap": name}], success_criteria=[{"text_present": shows}]),
            (("tapRow", {"name": name, "shows": shows}), ""),
        ],
        "count": [task(success_criteria=[count]), (("countRows", {}), f'"text": {size}')],
    }


def job_ms(contender: Contender, connection: Connection, job: tuple[Call, str], page: str) -> float:
    connection.call(contender.open(page))
    started = time.perf_counter()
    told = json.dumps(connection.call(job[0]))
    took = (time.perf_counter() - started) * 1000
    if job[1] not in told:
        raise RuntimeError(f"{contender.command} did not do the job: {told}")
    return took


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
