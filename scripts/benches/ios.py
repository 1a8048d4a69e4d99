"""A ten-step plan through the CLI, on the stand-in simulator with the delays of `apple/rig/timing.py`.

It is a model, and no measurement of a Mac: the report gives each delay and where it comes from. The daemon and the
runner are warm. `python3 scripts/benches/ios.py TAPPROOF` measures any build, with its `tapproof-agent` beside it.
"""

import json
import runpy
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from common import Home, timed_ms

RIG = Path(__file__).resolve().parents[2] / "apple/rig"
SIMULATOR = "A0000000-0000-4000-8000-00000000000A"
SEEDS = (1, 2, 3)
PLAN = """
platform: ios
app_id: dev.tapproof.demo
timeout_ms: 30000
steps:
  - launch_app
  - tap: Settings
  - tap: {id: settings.dark_mode}
  - tap: Back
  - tap: Log in
  - input_text: {target: User name, text: ada}
  - input_text: {target: Password, text: open-sesame}
  - tap: Sign in
  - tap: Back
  - tap: Settings
success_criteria:
  - text_present: Dark mode is On
"""
TAPS = ["home.settings", "Switch", "Back", "home.login", "login.user", "login.password", "login.submit", "Back"]


def settings(mac: str) -> str:
    paths = {"xcrun": "bin/xcrun", "applications_dir": "none", "crash_reports_dir": "crashes", "wda_source": "wda"}
    lines = [f'{key} = "{mac}/{path}"' for key, path in paths.items()]
    others = ["[android]", "enabled = false", "[harmony]", "enabled = false", "[node]", f'lock_dir = "{mac}"']
    return "\n".join([*others, "[ios]", f'usbmuxd = "UNIX:{mac}/usbmuxd"', *lines])


def measure(tapproof: Path, seed: int) -> dict[str, Any]:
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        command = [sys.executable, "-B", str(RIG / "mac.py"), folder, str(seed)]
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mac,
            Home(tapproof, settings(folder)) as home,
        ):

            def simulator(**changes: object) -> Any:
                assert mac.stdin and mac.stdout
                print(json.dumps([SIMULATOR, changes]), file=mac.stdin, flush=True)
                return json.loads(mac.stdout.readline())

            simulator()
            if home.agent("setup", "ios").wait() != 0:
                raise RuntimeError("setup ios failed")
            home.run("run", "--device", SIMULATOR, "--step=launch_app: dev.tapproof.demo", "--assert-text", "Log in")
            plan = home.path / "plan.yaml"
            plan.write_text(PLAN)
            simulator(acts=[], requests=[], snapshots=0, round_trips=0)
            seconds = timed_ms(lambda: home.run("run", plan, "--device", SIMULATOR)) / 1000
            seen = simulator()
    if seen["acts"][1:] != [f"tap {name}" for name in [*TAPS, TAPS[0]]]:
        raise RuntimeError(f"the taps went astray: {seen['acts']}")
    costs = {name: seen[name] for name in ("snapshots", "round_trips")}
    return {"seed": seed, "seconds": round(seconds, 2), **costs, "requests": Counter(seen["requests"])}


def run(tapproof: Path, _tools: Path) -> dict[str, object]:
    runs = [measure(tapproof, seed) for seed in SEEDS]
    delays = runpy.run_path(str(RIG / "timing.py"))["DELAYS"]
    return {
        "ten_steps_seconds": statistics.median(each["seconds"] for each in runs),
        "runs": runs,
        "model": {name: f"{low} to {high} s; {source}" for name, (low, high, source) in delays.items()},
    }


if __name__ == "__main__":
    print(json.dumps(run(Path(sys.argv[1]).resolve(), Path()), indent=2))
