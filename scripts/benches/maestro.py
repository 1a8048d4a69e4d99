"""One suite of Maestro flows on TodoMVC, run by tapproof, by maestro-runner and by Maestro itself.

Each is timed from the start of its process to its end, with its defaults, a new home and no browser running.
Maestro's command-line program is not on Maven Central, so its libraries are driven by scripts/maestro's harness.
That leaves out a little of its start-up, in Maestro's favour.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import Home, interleaved, serve, timed_ms
from peers import chromium

SCRIPTS = Path(__file__).resolve().parents[1]
ROUNDS = 3
FIELD = "- tapOn: {id: new-todo}\n"


def add(*todos: str) -> str:
    return FIELD + "".join(f"- inputText: {todo}\n- pressKey: Enter\n" for todo in todos)


def shows(*texts: str) -> str:
    return "".join(f"- assertVisible: {text}\n" for text in texts)


def lacks(text: str) -> str:
    return f"- assertNotVisible: {text}\n"


def tap(target: str) -> str:
    return f"- tapOn: {target}\n"


COMPLETE_ALL = tap("{id: toggle-all}")
FLOWS = {
    "starts-empty": shows("todos") + lacks("Active"),
    "add-one": add("Buy milk") + shows("Buy milk", "Active"),
    "add-three": add("Buy milk", "Walk dog", "Write report") + shows("Buy milk", "Walk dog", "Write report"),
    "correct-a-typo": FIELD + "- inputText: Buy milkk\n- eraseText: 1\n- pressKey: Enter\n" + shows("Buy milk"),
    "complete-all": add("Buy milk", "Walk dog") + COMPLETE_ALL + shows("{id: clear-completed}"),
    "clear-completed": add("Buy milk") + COMPLETE_ALL + tap("{id: clear-completed}") + lacks("Buy milk"),
    "filter-active": add("Buy milk") + COMPLETE_ALL + add("Walk dog") + tap("Active") + lacks("Buy milk"),
    "filter-completed": add("Buy milk") + tap("Completed") + lacks("Buy milk") + tap("All") + shows("Buy milk"),
    "back-to-all": add("Buy milk") + tap("Completed") + lacks("Buy milk") + "- back\n" + shows("Buy milk"),
    "kept-after-a-restart": add("Buy milk") + "- launchApp\n" + shows("Buy milk"),
}


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    for installer in ("tools/maestro-runner", "maestro/build"):
        subprocess.run([SCRIPTS / installer], env={**os.environ, "TAPPROOF_TOOLS": str(tools)}, check=True)
    paths = [path.resolve() for path in (Path(__file__), tapproof, tools)]
    return dict(json.loads(subprocess.check_output([SCRIPTS / "maestro/loopback-only", sys.executable, *paths])))


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    times = interleaved(
        ROUNDS,
        tapproof=lambda: suite_ms(tools, functools.partial(ours, tapproof)),
        maestro_runner=lambda: suite_ms(tools, functools.partial(maestro_runner, tools)),
        maestro=lambda: suite_ms(tools, functools.partial(maestro, tools)),
    )
    ratios = {f"to_{peer}": round(times["tapproof"] / times[peer], 2) for peer in ("maestro_runner", "maestro")}
    return {"flows": len(FLOWS), "suite_ms": times, **ratios}


def suite_ms(tools: Path, contender: Callable[[Path], float]) -> float:
    with serve(tools / "todomvc") as site, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        suite = Path(scratch, "flows")
        suite.mkdir()
        for name, commands in FLOWS.items():
            start = f"url: {site}/react/index.html\n---\n- launchApp: {{clearState: true}}\n"
            (suite / f"{name}.yaml").write_text(start + commands)
        return contender(suite)


def ours(tapproof: Path, suite: Path) -> float:
    with Home(tapproof) as home:
        return timed_ms(lambda: succeed([tapproof, "maestro", "test", "--headless", suite], suite, home.env))


def maestro_runner(tools: Path, suite: Path) -> float:
    program = tools / "maestro-runner/maestro-runner"
    return timed_ms(lambda: succeed([program, "--platform", "web", "--browser", chromium(), "test", suite], suite))


def maestro(tools: Path, suite: Path) -> float:
    artifacts = str(suite.with_name("artifacts"))
    requests = [json.dumps({"flow": str(flow), "env": {}, "artifacts": artifacts}) for flow in sorted(suite.iterdir())]

    def run_all() -> None:
        answers = succeed([tools / "maestro/harness", "run"], suite, stdin="\n".join(requests))
        if [json.loads(line)["passed"] for line in answers.splitlines()] != [True] * len(requests):
            raise RuntimeError(f"Maestro did not pass every flow: {answers}")

    return timed_ms(run_all)


def succeed(command: list[str | Path], suite: Path, env: dict[str, str] | None = None, stdin: str = "") -> str:
    """Runs a command beside the suite, which is also its home, and gives its output."""
    env = (env or {"PATH": os.environ["PATH"]}) | {"HOME": str(suite.parent), "DO_NOT_TRACK": "1"}
    done = subprocess.run(
        command, cwd=suite.parent, env=env, input=stdin, capture_output=True, text=True, timeout=900, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited with {done.returncode}: {done.stdout[-3000:]} {done.stderr[-600:]}")
    return done.stdout


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
