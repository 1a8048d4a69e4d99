"""A large lab and one a tenth of its size, evidence over a lossy link, and a cancel behind a video."""

import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import NO_PHONES, Home, free_port, relay, rss_mb, timed_ms, wait_until

CONTROLLER = NO_PHONES + "[mock]\ndevices = 0\n[web]\ndevices = 0\n"
DEVICES_PER_AGENT = 10
ROUND_TRIP_MS = 100
LOSS = 0.01
PLAN: dict[str, Any] = {
    "platform": "mock",
    "app_id": "dev.tapproof.demo",
    "stable_ms": 0,
    "evidence": "final",
    "steps": ["launch_app", {"tap": {"id": "home.settings"}}, {"tap": {"id": "settings.dark_mode"}}],
    "success_criteria": [{"text_present": "Dark mode is On"}],
}


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return {
        "tenth": fleet(tapproof, agents=5, tasks=1_000),
        "whole": fleet(tapproof, agents=50, tasks=10_000),
        "lossy_link": lossy_link(tapproof, video_mb=50),
    }


def fleet(tapproof: Path, agents: int, tasks: int) -> dict[str, object]:
    """One `run DIR`, timed from its start to its exit, and then held against the phones' own records."""
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tapproof-bench-")))
        lab = stack.enter_context(Home(tapproof, CONTROLLER))
        token = lab.run("invite", "--name", "rack", "--addr", f"127.0.0.1:{free_port()}", "--reusable")["token"]
        pids = []
        for number in range(agents):
            mock = f"[mock]\ndevices = {DEVICES_PER_AGENT}\nrecord_dir = {json.dumps(str(work / str(number)))}\n"
            node = stack.enter_context(Home(tapproof, NO_PHONES + mock))
            pids.append(node.agent("join", token, "--platform", "mock").pid)
        devices = agents * DEVICES_PER_AGENT
        wait_until("every agent lends", lambda: len(lab.run("devices")["devices"]) == devices, timeout=300)
        idle_agent_mb = statistics.median_high(map(rss_mb, pids))

        (work / "suite").mkdir()
        for number in range(tasks):
            (work / f"suite/{number}.json").write_text(json.dumps({**PLAN, "goal": f"Plan {number}"}))
        results, seconds, controller_mb = watched_suite(lab, work)

        verified = {task["task_id"] for task in results if task["verified"]}
        lines = (line for record in work.glob("*/*.jsonl") for line in record.read_text().splitlines())
        acts = Counter(json.loads(line)["step"] for line in lines)
        if len(verified) != tasks or acts != {"launch_app": tasks, "tap": 2 * tasks}:
            endings = Counter(task["summary"] for task in results).most_common(5)
            raise RuntimeError(f"of {tasks} tasks, {len(verified)} were verified; the phones took {acts}: {endings}")
        return {
            "agents": agents,
            "devices": devices,
            "tasks_verified": len(verified),
            "tasks_per_second": round(tasks / seconds, 1),
            "ms_per_task": round(1000 * seconds / tasks, 2),
            "controller_peak_mb": controller_mb,
            "idle_agent_mb": idle_agent_mb,
            "agent_afterwards_mb": statistics.median_high(map(rss_mb, pids)),
        }


def watched_suite(lab: Home, work: Path) -> tuple[list[Any], float, float]:
    """The suite's results, its seconds, and the most memory that the controller was seen to have."""
    command: list[str | Path] = [lab.tapproof, "run", work / "suite", "--json"]
    started, peak_mb = time.perf_counter(), 0.0
    with (
        (work / "results.json").open("w") as results,
        subprocess.Popen(command, env=lab.env, stdout=results, stderr=subprocess.DEVNULL) as suite,
    ):
        while suite.poll() is None:
            peak_mb = max(peak_mb, rss_mb(lab.daemon_pid()))
            if time.perf_counter() - started > 3600:
                suite.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                suite.wait(0.5)
    seconds = time.perf_counter() - started
    return json.loads((work / "results.json").read_text())["tasks"], seconds, peak_mb


def lossy_link(tapproof: Path, video_mb: int) -> dict[str, object]:
    """The video is the mock's: padding of a set size. A cancel is timed as its command is, up to the node's word."""
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(Home(tapproof, CONTROLLER))
        node = stack.enter_context(
            Home(tapproof, f"{NO_PHONES}[mock]\ndevices = 2\nvideo_bytes = {video_mb * 10**6}\n")
        )
        lab.pair(
            node,
            "far",
            "--platform",
            "mock",
            via=lambda port: stack.enter_context(relay(port, ROUND_TRIP_MS / 1000, LOSS)),
        )
        plain, video, endless = (lab.path / f"{name}.json" for name in ("plain", "video", "endless"))
        plain.write_text(json.dumps({**PLAN, "device_id": "far/mock-device-1"}))
        video.write_text(json.dumps({**PLAN, "device_id": "far/mock-device-1", "evidence": "video"}))
        endless.write_text(json.dumps({**PLAN, "device_id": "far/mock-device-2", "steps": [{"wait": 280_000}]}))

        def extra_seconds() -> float:
            return (timed_ms(lambda: lab.run("run", video)) - timed_ms(lambda: lab.run("run", plain))) / 1000

        def is_uploading() -> bool:
            """The store writes a large blob to a draft as it comes."""
            with contextlib.suppress(FileNotFoundError):
                return any(draft.stat().st_size > 100_000 for draft in (lab.path / "evidence/scratch").iterdir())
            return False

        def cancel_ms(behind_video: bool) -> float:
            with contextlib.ExitStack() as runs:
                runs.enter_context(running(lab, endless))
                wait_until("the task runs", lambda: bool(lab.run("tasks", "--status", "running")["tasks"]))
                task_id = lab.run("tasks", "--status", "running")["tasks"][0]["task_id"]
                wait_until("the node has it", (lab.path / f"evidence/traces/{task_id}/events.jsonl").exists)
                if behind_video:
                    runs.enter_context(running(lab, video))
                    wait_until("the video is on its way", is_uploading)
                took = timed_ms(lambda: lab.run("cancel", task_id))
                outlasted.append(behind_video and is_uploading())
                return took

        outlasted: list[bool] = []
        lab.run("run", plain)
        return {
            "round_trip_ms": ROUND_TRIP_MS,
            "loss": LOSS,
            "video_mb": video_mb,
            "evidence_mb_per_second": round(video_mb / statistics.median(extra_seconds() for _ in range(3)), 2),
            "cancel_ms": round(statistics.median(cancel_ms(False) for _ in range(3))),
            "cancel_behind_video_ms": round(statistics.median(cancel_ms(True) for _ in range(3))),
            "cancels_of_3_that_ended_before_the_video": sum(outlasted),
        }


@contextlib.contextmanager
def running(lab: Home, plan: Path) -> Iterator[None]:
    """A `run` in the background, which is waited for on leaving."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen([lab.tapproof, "run", plan], env=lab.env, stdout=quiet, stderr=quiet) as process:
        try:
            yield
            process.wait(600)
        finally:
            process.kill()
