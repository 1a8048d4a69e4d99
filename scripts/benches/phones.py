"""A ten-step plan through the command line, on the timed HarmonyOS and Android rigs. Needs root.

This is a model and no measurement of a phone: the rigs spend the delays that the report lists, drawn by a seed. The
driver is warm, and the time is the whole command's. `python3 scripts/benches/phones.py PROGRAM` tries another build.
"""

import contextlib
import json
import os
import runpy
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from common import Home, timed_ms

from android import AVD, ROOT, conversation, count_requests

SEEDS = range(1, 6)
SWITCH = {"tap": {"role": "switch"}}
PLAN = {
    "app_id": "dev.tapproof.demo",
    "steps": [
        "launch_app",
        {"tap": "About"},
        {"tap": "Back"},
        {"tap": "Settings"},
        SWITCH,
        {"input_text": {"target": "Search settings", "text": "wifi"}},
        "hide_keyboard",
        SWITCH,
        {"tap": "Back"},
        {"tap": "Settings"},
    ],
    "success_criteria": [{"text_present": "Dark mode is Off"}],
}
Figures = dict[str, object]


def measure(
    home: Home, device: str, set_seed: Callable[[int], object], requests: Callable[[], Counter[str]]
) -> Figures:
    """`requests` gives what has been asked of the phone so far."""
    plan = home.path / "plan.json"
    plan.write_text(json.dumps(PLAN))
    home.run("run", plan, "--device", device)
    before, seconds = requests(), []
    for seed in SEEDS:
        set_seed(seed)
        seconds.append(round(timed_ms(lambda: home.run("run", plan, "--device", device)) / 1000, 2))
    counts = {kind: count / len(SEEDS) for kind, count in (requests() - before).items()}
    return {"median_s": statistics.median(seconds), "each_seed_s": seconds, "requests_per_plan": counts}


def harmony(tapproof: Path) -> Figures:
    rig = ROOT / "adapters/harmony/rig"
    subprocess.run([rig / "setup"], check=True)
    with Home(tapproof) as home:
        phone = home.path / "phone"
        phone.mkdir()
        (phone / "hdc").symlink_to(rig / "hdc")

        def requests() -> Counter[str]:
            calls = (json.loads(line) for line in (phone / "calls.jsonl").read_text().splitlines())
            names = {"uitest dumpLayout": "read", "uitest uiInput": "input", "snapshot_display -f": "screenshot"}
            shells = (word for word in (phone / "requests").read_text().split() if word == "shell")
            return Counter([*shells, *(names[it] for call in calls if (it := " ".join(call[:2])) in names)])

        environment = os.environ | {"OHOS_HDC_SERVER_PORT": "0"}
        with subprocess.Popen([phone / "hdc", "-m"], env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                home.env |= {
                    "TAPPROOF_HARMONY__ENABLED": "true",
                    "TAPPROOF_HARMONY__HDC": str(phone / "hdc"),
                    "TAPPROOF_HARMONY__SERVER_PORT": str(int(server.stdout.readline())),
                    "TAPPROOF_NODE__LOCK_DIR": str(home.path),
                }
                figures = measure(home, "FMR0223C13000649", lambda it: (phone / "seed").write_text(str(it)), requests)
            finally:
                server.kill()
    return figures | {"delays": json.loads(subprocess.check_output([sys.executable, "-B", rig / "timing.py"]))}


def helper_dex(program: Path) -> bytes:
    """The helper that a build carries, known by its header and checksum."""
    data, at = program.read_bytes(), -1
    while (at := data.find(b"dex\n03", at + 1)) >= 0:
        checksum, size = struct.unpack_from("<I20xI", data, at + 8)
        if zlib.adler32(data[at + 12 : at + size]) == checksum:
            return data[at : at + size]
    raise SystemExit(f"{program} carries no helper")


@contextlib.contextmanager
def android_rig(tapproof: Path) -> Iterator[tuple[Path, Callable[[str], None]]]:
    """The rig runs only the dex that lies beside it, so this is a copy with the build's own."""
    tools = subprocess.check_output([ROOT / "android/rig/setup"], text=True).strip()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "android/rig", folder / "rig")
        shutil.copytree(tools, folder / "tools/android", symlinks=True)
        (folder / "helper").mkdir()
        (folder / "helper/helper.dex").write_bytes(helper_dex(tapproof))
        environment = os.environ | {"TAPPROOF_TOOLS": str(folder / "tools")}
        with conversation([str(folder / "rig/phone"), name], environment) as (_, tell):
            tell("serve")
            tell("plug")
            yield folder, tell


def android(tapproof: Path) -> Figures:
    with android_rig(tapproof) as (folder, tell), Home(tapproof) as home:
        counts = count_requests(folder / "counted.sock", folder / "adb.sock")
        home.env |= {
            "HOME": str(folder),
            "TAPPROOF_ANDROID__ENABLED": "true",
            "TAPPROOF_ANDROID__PATH": "helper",
            "TAPPROOF_ANDROID__SDK": str(folder / "sdk"),
            "TAPPROOF_ANDROID__AVD_HOME": str(folder / "avd"),
            "TAPPROOF_ANDROID__ADB_SERVER": f"localfilesystem:{folder}/counted.sock",
            "TAPPROOF_NODE__LOCK_DIR": str(folder),
        }
        figures = measure(home, AVD, lambda seed: tell(f"delays {seed}"), counts.copy)
    delays = runpy.run_path(str(ROOT / "android/rig/delays.py"))["RANGES"]
    return figures | {"delays": {"ms": delays, "source": "docs/android.md"}}


def run(tapproof: Path, _tools: Path) -> Figures:
    return {"model": "stand-in phones with these delays", "harmony": harmony(tapproof), "android": android(tapproof)}


if __name__ == "__main__":
    print(json.dumps(run(Path(sys.argv[1]).resolve(), Path()), indent=2))
