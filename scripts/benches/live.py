"""A remote browser, live in the console: its frames a second, a click's answer, and what being watched costs a task."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import NO_PHONES, Home, interleaved, relay, serve, timed_ms
from peers import HERE, node_env

DEVICE = "far/web-1"
TODOMVC = HERE.parents[1] / "docs/examples/todomvc.yaml"
ROUNDS = 7
HEAD = '<meta name=viewport content="width=device-width"><body style="margin:0">'
MOVING = """<p id=words></p><script>
const until = Number(new URLSearchParams(location.search).get('until'));
(function draw() {
  words.textContent = `Frame ${Date.now()} of a page that keeps changing. `.repeat(40);
  if (Date.now() < until) requestAnimationFrame(draw);
})();
</script>"""
STILL = """<div onclick="this.textContent = `Taps: ${++this.dataset.taps}`" data-taps=0
style="height:100vh;-webkit-tap-highlight-color:transparent">Taps: 0</div>"""


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    subprocess.run([HERE.parents[1] / "controller/mcp/clients/setup", "peers"], check=True)
    return {"loopback": measure(tapproof, tools, 0, 0), "100_ms_and_1%_loss": measure(tapproof, tools, 0.1, 0.01)}


def measure(tapproof: Path, tools: Path, round_trip: float, loss: float) -> dict[str, object]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "moving.html").write_text(HEAD + MOVING)
        (folder / "still.html").write_text(HEAD + STILL)
        site, todomvc = (stack.enter_context(serve(own)) for own in (folder, tools / "todomvc"))
        lab = stack.enter_context(Home(tapproof, f"{NO_PHONES}[web]\ndevices = 0\n"))
        node = stack.enter_context(Home(tapproof, f'{NO_PHONES}[web]\nprivate_origins = ["http://127.0.0.1:*"]\n'))

        def way(port: int) -> int:
            return stack.enter_context(relay(port, round_trip, loss)) if round_trip else port

        lab.pair(node, "far", "--platform", "web", via=way)
        with running([tapproof, "console", "--json"], lab.env) as ready:
            viewer: list[str | Path] = ["node", HERE / "viewer.cjs", json.loads(ready)["url"], DEVICE]
            env = node_env(tools, folder)
            figures: dict[str, object] = {}
            for job in (["rate", f"{site}/moving.html"], ["click", f"{site}/still.html"]):
                figures |= json.loads(subprocess.check_output([*viewer, *job], env=env, timeout=120))

            def task_ms() -> float:
                return timed_ms(lambda: lab.run("run", TODOMVC, "--var", f"site={todomvc}", "-d", DEVICE))

            def watched_ms() -> float:
                with running([*viewer, "watch"], env):
                    took = task_ms()
                # The node goes on filming for a moment.
                time.sleep(3.5)
                return took

            if not round_trip:
                task_ms()
                times = interleaved(ROUNDS, watched_ms=watched_ms, unwatched_ms=task_ms)
                figures |= {**times, "ratio": round(times["watched_ms"] / times["unwatched_ms"], 2)}
            return figures


@contextlib.contextmanager
def running(command: list[str | Path], env: dict[str, str]) -> Iterator[str]:
    """Gives what a program prints once it is ready: a line, or a JSON document."""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            ready = process.stdout.readline()
            while ready.count("{") > ready.count("}"):
                ready += process.stdout.readline()
            yield ready
        finally:
            process.terminate()
