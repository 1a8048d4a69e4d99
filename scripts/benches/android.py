"""What the Android driver costs on the rig. Needs root.

For one observe and one tap it gives the host's processor time and the elapsed time, beside those of starting `adb` for
each. The phone's programs are stand-ins, so elapsed times say nothing of a real phone. It also counts the round trips
to the device in a tap step of a real `tapproof run`, and times a ten-step login on a rig that takes the time which
android/rig/delays.py gives. That time is a model's, not a phone's.
"""

import json
import os
import re
import resource
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
AVD = "Rig_Phone"
REPEATS = 100
STEPS = 20
# A command for the device's shell, or a request to the helper.
REQUEST = re.compile(rb"(shell),v2|\d+ (read|screenshot|tap)\b")
SPAWNED = {
    "observe": "uiautomator dump /data/local/tmp/x.xml >/dev/null && cat /data/local/tmp/x.xml",
    "tap": "input tap 5 5",
}
SEEDS = range(1, 6)
LOGIN = [
    "launch_app",
    {"tap": "Save"},
    {"tap": "Settings"},
    {"tap": {"id": "settings.dark_mode"}},
    {"tap": {"id": "settings.back"}},
    {"tap": "Account"},
    {"input_text": {"target": {"id": "login.email"}, "text": "ada@example.com"}},
    {"input_text": {"target": {"id": "login.pin"}, "text": "2468"}},
    "hide_keyboard",
    {"tap": "Log in"},
]
Cost = dict[str, float]


@contextmanager
def conversation(command: list[str], environment: dict[str, str]) -> Iterator[tuple[int, Callable[[str], None]]]:
    """A program that answers each line with one, and ends with its input."""
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def tell(line: str) -> None:
            assert child.stdin and child.stdout
            print(line, file=child.stdin, flush=True)
            if not child.stdout.readline():
                raise SystemExit(f"{command[0]} ended at {line!r}")

        yield child.pid, tell


def cost(work: Callable[[], object], processor_seconds: Callable[[], float]) -> Cost:
    used, began = processor_seconds(), time.perf_counter()
    work()
    spent = {"host_cpu_ms": processor_seconds() - used, "elapsed_ms": time.perf_counter() - began}
    return {name: round(seconds * 1000 / REPEATS, 3) for name, seconds in spent.items()}


def spawning_adb(what: str, environment: dict[str, str]) -> Cost:
    root = Path(subprocess.check_output([ROOT / "android/rig/setup"], text=True).strip()) / "root/usr/lib"
    command = [str(root / "android-sdk/platform-tools/adb"), "shell", SPAWNED[what]]
    environment = environment | {"LD_LIBRARY_PATH": f"{root}/x86_64-linux-gnu/android:{root}/x86_64-linux-gnu"}
    return cost(
        lambda: [
            subprocess.run(command, env=environment, check=True, capture_output=True, input=b"") for _ in range(REPEATS)
        ],
        lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
    )


def driver(what: str, programs: Path, environment: dict[str, str]) -> Cost:
    with conversation([str(programs / "examples/repeat"), AVD], environment) as (pid, tell):
        tell(f"{what} {REPEATS}")
        # It has one thread, and this is that thread's time on a processor.
        schedule = Path(f"/proc/{pid}/schedstat")
        return cost(lambda: tell(f"{what} {REPEATS}"), lambda: int(schedule.read_text().split()[0]) / 1e9)


def count_requests(path: Path, server: Path) -> Counter[str]:
    """Relays a socket at `path` to the adb server, and counts what is asked of the device."""
    counts: Counter[str] = Counter()
    listener = socket.create_server(str(path), family=socket.AF_UNIX)

    def relay(source: socket.socket, sink: socket.socket, counted: bool) -> None:
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                counts.update(b"".join(found).decode() for found in REQUEST.findall(data if counted else b""))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept() -> None:
        while True:
            client, upstream = listener.accept()[0], socket.socket(socket.AF_UNIX)
            upstream.connect(str(server))
            for ends in ((client, upstream.dup(), True), (upstream, client.dup(), False)):
                threading.Thread(target=relay, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return counts


def round_trips(counts: Counter[str], programs: Path, environment: dict[str, str]) -> dict[str, float]:
    """The difference between a long plan and a short one leaves out what every task costs."""

    def counted(taps: int) -> Counter[str]:
        counts.clear()
        steps = [
            "launch_app: {app_id: dev.tapproof.demo, clear_state: true}",
            "tap: Settings",
            *["tap: Dark mode"] * taps,
        ]
        command = [str(programs / "tapproof"), "run", "--device", AVD, "--assert-text", "Dark mode is On"]
        subprocess.run(
            [*command, *(f"--step={step}" for step in steps)], env=environment, check=True, capture_output=True
        )
        return counts.copy()

    try:
        _, short, long = counted(1), counted(1), counted(1 + STEPS)
    finally:
        subprocess.run([programs / "tapproof", "stop"], env=environment, check=False, capture_output=True)
    return {kind: count / STEPS for kind, count in (long - short).items()}


@contextmanager
def rig(*commands: str) -> Iterator[tuple[dict[str, str], Callable[[str], None]]]:
    """A rig that has been told these commands, such as `delays SEED`, and the environment that leads tapproof to it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        conversation([f"{ROOT}/android/rig/phone", folder], {**os.environ}) as (_, tell),
    ):
        for command in (*commands, "serve", "plug"):
            tell(command)
        environment = {
            "HOME": folder,
            "ADB_SERVER_SOCKET": f"localfilesystem:{folder}/adb.sock",
            "TAPPROOF_HOME": f"{folder}/home",
            "TAPPROOF_ANDROID__SDK": f"{folder}/sdk",
            "TAPPROOF_NODE__LOCK_DIR": folder,
        }
        yield environment, tell


def timed_login(tapproof: Path) -> dict[str, object]:
    """Each seed is one run by a warm node. A run that is not verified has no time."""
    with rig("login") as (environment, tell):
        plan = Path(environment["HOME"], "login.json")
        criteria = [{"text_present": "Welcome, ada@example.com"}]
        plan.write_text(json.dumps({"app_id": "dev.tapproof.demo", "steps": LOGIN, "success_criteria": criteria}))
        environment["TAPPROOF_ANDROID__PATH"] = "helper"

        def seconds() -> float | None:
            began = time.perf_counter()
            command = [str(tapproof), "run", str(plan), "--device", AVD]
            failed = subprocess.run(command, env=environment, check=False, capture_output=True).returncode
            return None if failed else round(time.perf_counter() - began, 2)

        try:
            seconds()
            runs = []
            for seed in SEEDS:
                tell(f"delays {seed}")
                runs.append(seconds())
        finally:
            subprocess.run([tapproof, "stop"], env=environment, check=False, capture_output=True)
    verified = [run for run in runs if run is not None]
    return {"seconds_by_seed": runs, "median_seconds": statistics.median(verified) if verified else None}


def measure(programs: Path) -> dict[str, object]:
    with rig() as (environment, _):
        folder = environment["HOME"]
        report: dict[str, object] = {
            "build": programs.name,
            "spawning_adb": {what: spawning_adb(what, environment) for what in SPAWNED},
        }
        counts = count_requests(Path(folder, "counted.sock"), Path(folder, "adb.sock"))
        for path in ("stock", "helper"):
            environment["TAPPROOF_ANDROID__PATH"] = path
            costs = {what: driver(what, programs, environment) for what in SPAWNED}
            counted = environment | {"ADB_SERVER_SOCKET": f"localfilesystem:{folder}/counted.sock"}
            report[path] = costs | {"round_trips_per_tap_step": round_trips(counts, programs, counted)}
    return report | {"ten_step_login": timed_login(programs / "tapproof")}


def run(tapproof: Path, _tools: Path) -> dict[str, object]:
    profile = ["--release"] if tapproof.parent.name == "release" else []
    subprocess.run(["cargo", "build", "-p", "tapproof-android", "--example", "repeat", *profile], cwd=ROOT, check=True)
    return measure(tapproof.parent)
