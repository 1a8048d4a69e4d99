"""Time and memory at ten times the usual screen, plan and suite. Neither should grow more than tenfold."""

import json
from collections.abc import Callable
from pathlib import Path

from common import NO_PHONES, Home, interleaved, rss_mb, serve, timed_ms
from lab import PLAN

ROWS, STEPS, PLANS = 100, 20, 50
# Writes a workload of this size into a folder that is served at this origin, and gives what to run.
Workload = Callable[[Path, str, int], Path]


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    workloads = {"screen": (screen, ROWS), "plan": (plan, STEPS), "suite": (suite, PLANS)}
    return {name: compare(tapproof, workload, size) for name, (workload, size) in workloads.items()}


def compare(tapproof: Path, workload: Workload, size: int) -> dict[str, object]:
    """Each size has a warm daemon of its own, so that its peak memory is that size's."""
    config = f"{NO_PHONES}[mock]\ndevices = 4\n"
    with Home(tapproof, config) as usual, Home(tapproof, config) as tenfold:
        with serve(usual.path) as near, serve(tenfold.path) as far:
            small, large = workload(usual.path, near, size), workload(tenfold.path, far, 10 * size)
            runs = {
                "usual": lambda: timed_ms(lambda: usual.run("run", small)),
                "tenfold": lambda: timed_ms(lambda: tenfold.run("run", large)),
            }
            interleaved(1, **runs)
            ms = interleaved(5, **runs)
        mb = {"usual": rss_mb(usual.daemon_pid(), "VmHWM"), "tenfold": rss_mb(tenfold.daemon_pid(), "VmHWM")}
    growth = {name: round(own["tenfold"] / own["usual"], 1) for name, own in (("time", ms), ("memory", mb))}
    return {"size": size, "ms": ms, "daemon_peak_mb": mb, "growth": growth}


def screen(folder: Path, site: str, rows: int) -> Path:
    """Five taps in a list of rows, each of which has a text and a button."""
    items = "".join(
        f"<li>Item {row} <button onclick=\"told.innerText='Took {row}'\">Take</button>" for row in range(rows)
    )
    head = '<!doctype html><meta name="viewport" content="width=device-width">'
    (folder / "list.html").write_text(f'{head}<p id="told">Nothing yet</p><ul style="line-height:3">{items}</ul>')
    taps = [{"tap": {"text": "Take", "near": f"Item {row}"}} for row in range(5)]
    steps, criteria = ["launch_app", *taps], [{"text_present": "Took 4"}]
    return save(
        folder / "plan.json", platform="web", app_id=f"{site}/list.html", steps=steps, success_criteria=criteria
    )


def plan(folder: Path, site: str, steps: int) -> Path:
    """With a picture of every step."""
    start, toggle = PLAN["steps"][:2], PLAN["steps"][2]
    elsewhere = {"expect": [{"element_present": {"id": "settings.dark_mode"}}]}
    toggles = [toggle, elsewhere] * (steps // 2 - 2)
    return save(folder / "plan.json", evidence="steps", steps=[*start, *toggles, elsewhere, toggle])


def suite(folder: Path, site: str, plans: int) -> Path:
    (folder / "suite").mkdir()
    for number in range(plans):
        save(folder / f"suite/{number}.json", goal=f"Plan {number}")
    return folder / "suite"


def save(path: Path, **keys: object) -> Path:
    path.write_text(json.dumps({**PLAN, **keys}))
    return path
