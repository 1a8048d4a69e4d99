"""The evidence store as it grows: listing, reports, the daemon's start, and bytes stored per step."""

import json
import os
import shutil
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from common import Home, interleaved, serve, timed_ms

SIZES = (10_000, 100_000)
ROUNDS = 9
TODOMVC = Path(__file__).resolve().parents[2] / "docs/examples/todomvc.yaml"
# A file system allows only so many links to one file.
LINKS_PER_FILE = 30_000


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return {"bytes_per_step": bytes_per_step(tapproof, tools), **growth(tapproof, SIZES)}


def bytes_per_step(tapproof: Path, tools: Path) -> dict[str, int]:
    """Of TodoMVC in Chromium. A repeat shares the screens and pictures that came out the same."""
    figures = {}
    with Home(tapproof) as home, serve(tools / "todomvc") as site:
        for name in ("first_run", "repeat"):
            before = stored_bytes(home)
            result = home.run("run", TODOMVC, "--var", f"site={site}")
            figures[name] = (stored_bytes(home) - before) // len(result["steps"])
    return figures


def stored_bytes(home: Home) -> int:
    files = (file for folder in ("traces", "blobs") for file in (home.path / "evidence" / folder).rglob("*"))
    return sum(file.stat().st_size for file in files if file.is_file())


def growth(tapproof: Path, sizes: tuple[int, ...]) -> dict[str, object]:
    figures: dict[str, object] = {}
    with Home(tapproof) as home:
        home.env["TAPPROOF_DAEMON__START_TIMEOUT"] = "10m"
        task, stored = home.run("demo")["task_id"], 1
        for size in sizes:
            home.run("stop")
            clone(home.path / "evidence/traces" / task, range(stored, size))
            shutil.rmtree(home.path / "index")
            figures[f"{size}_tasks"], stored = measure(home, task), size
    return figures


def clone(original: Path, numbers: range) -> None:
    """Older copies of a real task under new ids. Their events still name the original, so only that one is reported."""
    text = (original / "task.json").read_text()
    submitted, events = json.loads(text)["created_at"], original / "events.jsonl"
    start = datetime.now(UTC) - timedelta(hours=1)
    for number in numbers:
        folder = original.with_name(str(uuid.uuid4()))
        folder.mkdir()
        earlier = (start - timedelta(seconds=number)).strftime("%Y-%m-%dT%H:%M:%SZ")
        (folder / "task.json").write_text(text.replace(original.name, folder.name).replace(submitted, earlier))
        if number % LINKS_PER_FILE == 0:
            events = Path(shutil.copy(events, folder))
        else:
            os.link(events, folder / "events.jsonl")


def measure(home: Home, task: str) -> dict[str, float]:
    """Whole commands, from the start of their process to its end, in milliseconds."""

    def command(*arguments: str | Path) -> float:
        return timed_ms(lambda: home.run(*arguments))

    def cold_start() -> float:
        home.run("stop")
        return command("tasks", "--limit", "1")

    rebuild = round(command("tasks", "--limit", "1"))
    warm = interleaved(
        ROUNDS,
        tasks_ms=lambda: command("tasks"),
        tasks_filtered_ms=lambda: command("tasks", "--status", "failed"),
        report_ms=lambda: command("report", task, "--format", "markdown"),
        report_html_ms=lambda: command("report", task, "--output", home.path / "report.html"),
    )
    return {**warm, **interleaved(3, daemon_start_ms=cold_start), "start_with_no_index_ms": rebuild}
