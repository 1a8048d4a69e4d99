"""Reading a desktop app's tree, beside pyatspi: the same app, on the same private desktop, in turns.

tapproof's figure is a whole `observe` over MCP, through the daemon and its node. pyatspi's is the walk alone, timed in
its own process with its cache cleared: each object's role, name, states, text and extents. `pyatspi_showing` leaves out
what is hidden, as tapproof does.
"""

import json
import subprocess
from pathlib import Path

from common import NO_PHONES, Home, interleaved, timed_ms
from peers import Call, connect, ours

ROUNDS = 15
APPS = ["galculator", "gnome-calculator", "mousepad"]
CRATE = Path(__file__).resolve().parents[2] / "adapters/desktop"

# Debian's own Python runs this. For each line that it reads, it walks the one app and prints the time and the count.
WALKER = """
import sys, time, pyatspi

def walk(node, needed):
    states = node.getState()
    if needed and not all(map(states.contains, needed)) and node != app:
        return 0
    node.getRole(), node.name
    offered = node.get_interfaces()
    if "Component" in offered:
        node.queryComponent().getExtents(pyatspi.DESKTOP_COORDS)
    if "Text" in offered:
        node.queryText().getText(0, -1)
    return 1 + sum(walk(child, needed) for child in node if child is not None)

[app] = pyatspi.Registry.getDesktop(0)
shown = [pyatspi.STATE_VISIBLE] + [pyatspi.STATE_SHOWING] * (not app.toolkitVersion.startswith("4."))
for line in sys.stdin:
    app.clearCache()
    started = time.perf_counter()
    count = walk(app, shown if line.strip() == "showing" else [])
    print((time.perf_counter() - started) * 1000, count, flush=True)
"""


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    subprocess.run([CRATE / "setup"], check=True)
    return {app: measure(tapproof, app) for app in APPS}


def measure(tapproof: Path, app: str) -> dict[str, object]:
    command = json.dumps(["sh", "-c", f"echo $AT_SPI_BUS_ADDRESS; exec {app}"])
    seed = json.dumps(str(CRATE / "tests/home"))
    config = f"{NO_PHONES}[desktop]\nenabled = true\nseed_home = {seed}\napps = {{ app = {command} }}\n"
    with Home(tapproof, config) as home:
        there = ["--platform", "desktop"]
        home.run(
            "run", *there, "--app", "app", "--step", "launch_app", "--assert", "element_present: {clickable: true}"
        )
        elements = len(home.run("observe", *there)["elements"])
        bus = home.run("logs", *there)["entries"][0]["message"]
        look: Call = ("observe", {"platform": "desktop"})
        python, pipe = ["/usr/bin/python3", "-c", WALKER], subprocess.PIPE
        with (
            connect(ours(home)) as server,
            subprocess.Popen(python, env={"AT_SPI_BUS_ADDRESS": bus}, stdin=pipe, stdout=pipe, text=True) as walker,
        ):

            def walk(what: str) -> list[float]:
                assert walker.stdin and walker.stdout
                print(what, file=walker.stdin, flush=True)
                return [float(figure) for figure in walker.stdout.readline().split()]

            objects = int(walk("all")[1])
            times = interleaved(
                ROUNDS,
                tapproof=lambda: timed_ms(lambda: server.call(look)),
                pyatspi=lambda: walk("all")[0],
                pyatspi_showing=lambda: walk("showing")[0],
            )
    ratio = round(times["pyatspi"] / times["tapproof"], 1)
    return {"objects": objects, "elements": elements, "read_ms": times, "times_faster": ratio}
