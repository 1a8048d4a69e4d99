"""One suite on TodoMVC and TiddlyWiki, as plans for `tapproof run` and as tests for Playwright with tracing on.

Each is timed from the start of its process until its HTML report is written, with no browser running. Playwright runs
twice: with its default number of workers, and with one for each core. It may retry, since it now and then acts before
TiddlyWiki is ready; the median leaves such a round out.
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
from maestro import succeed
from peers import chromium, isolated, node_env

ROUNDS = 5
# A step of a plan, and the same as a statement of a test.
Step = tuple[dict[str, object], str]


def add(*todos: str) -> list[Step]:
    field = "page.locator('#new-todo')"
    steps: list[Step] = []
    for todo in todos:
        steps += [
            ({"input_text": {"target": {"id": "new-todo"}, "text": todo}}, f"{field}.fill({todo!r})"),
            ({"press_key": "enter"}, f"{field}.press('Enter')"),
        ]
    return steps


def tap(name: str, role: str = "button") -> Step:
    return {"tap": name}, f"page.getByRole({role!r}, {{name: {name!r}, exact: true}}).tap()"


def tap_id(identifier: str) -> Step:
    return {"tap": {"id": identifier}}, f"page.locator('#{identifier}').tap()"


def complete(todo: str) -> Step:
    box = f"page.getByRole('listitem').filter({{hasText: {todo!r}}}).getByRole('checkbox')"
    return {"tap": {"role": "checkbox", "near": todo}}, f"{box}.tap()"


def shows(text: str) -> Step:
    return {"expect": [{"text_present": text}]}, f"expect(page.getByText({text!r}).first()).toBeVisible()"


def lacks(text: str) -> Step:
    return {"expect": [{"text_absent": text}]}, f"expect(page.getByText({text!r})).toHaveCount(0)"


def note(title: str) -> list[Step]:
    field = "page.locator('input.tc-titlebar')"
    return [
        ({"tap": "new tiddler"}, "page.getByTitle('Create a new tiddler').tap()"),
        shows("Draft of 'New Tiddler'"),
        ({"input_text": {"text": title, "clear_existing": True}}, f"{field}.fill({title!r})"),
        ({"tap": "Confirm changes to this tiddler"}, "page.getByTitle('Confirm changes to this tiddler').tap()"),
    ]


def search(words: str) -> Step:
    field = "page.getByRole('searchbox').first()"
    return {"input_text": {"target": {"role": "search_field"}, "text": words}}, f"{field}.fill({words!r})"


TODOMVC, TIDDLYWIKI = "todomvc/react/index.html", "tiddlywiki/index.html"
THREE = add("Buy milk", "Walk dog", "Write report")
TESTS: dict[str, tuple[str, list[Step]]] = {
    "add-one": (TODOMVC, [*add("Buy milk"), shows("1 item left")]),
    "add-three": (TODOMVC, [*THREE, shows("3 items left")]),
    "complete-one": (TODOMVC, [*THREE, shows("3 items left"), complete("Walk dog"), shows("2 items left")]),
    "complete-all": (TODOMVC, [*THREE, tap_id("toggle-all"), shows("0 items left")]),
    "filter-active": (TODOMVC, [*THREE, complete("Walk dog"), tap("Active", "link"), lacks("Walk dog")]),
    "filter-completed": (TODOMVC, [*THREE, complete("Walk dog"), tap("Completed", "link"), lacks("Buy milk")]),
    "clear-completed": (TODOMVC, [*THREE, complete("Buy milk"), tap_id("clear-completed"), lacks("Buy milk")]),
    "write-a-note": (TIDDLYWIKI, [*note("Tea shops"), lacks("Draft of 'New Tiddler'")]),
    "find-a-note": (TIDDLYWIKI, [*note("Oolong"), search("Oolong"), shows("1 matches")]),
}


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    installer = Path(__file__).resolve().parents[1] / "tools/tiddlywiki"
    subprocess.run([installer], env={**os.environ, "TAPPROOF_TOOLS": str(tools)}, check=True)
    return isolated(__file__, tapproof, tools)


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    contenders = {
        "tapproof": functools.partial(ours, tapproof),
        "playwright": functools.partial(playwright, tools, "50%"),
        "playwright_on_every_core": functools.partial(playwright, tools, "100%"),
    }
    times = interleaved(ROUNDS, **{name: functools.partial(suite_ms, tools, own) for name, own in contenders.items()})
    ratios = {f"to_{peer}": round(times["tapproof"] / time, 2) for peer, time in times.items() if peer != "tapproof"}
    return {"tests": len(TESTS), "suite_ms": times, **ratios}


def suite_ms(tools: Path, contender: Callable[[Path, str], float]) -> float:
    with serve(tools) as site, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        suite = Path(scratch, "suite")
        suite.mkdir()
        return contender(suite, site)


def write_plans(suite: Path, site: str) -> None:
    for name, (page, steps) in TESTS.items():
        *before, (last, _) = steps
        own = [{"launch_app": {"clear_state": True}}, *(step for step, _ in before)]
        plan = {"app_id": f"{site}/{page}", "steps": own, "success_criteria": last["expect"]}
        (suite / f"{name}.json").write_text(json.dumps(plan))


def ours(tapproof: Path, suite: Path, site: str) -> float:
    write_plans(suite, site)
    with Home(tapproof) as home:
        return timed_ms(lambda: succeed([tapproof, "run", suite, "--report", "report"], suite, home.env))


def playwright(tools: Path, workers: str, suite: Path, site: str) -> float:
    for name, (page, steps) in TESTS.items():
        body = "".join(f"await {line};\n" for line in [f"page.goto('{site}/{page}')", *(own for _, own in steps)])
        test = (
            f"const {{test, expect}} = require('playwright/test');\ntest({name!r}, async ({{page}}) => {{\n{body}}});"
        )
        (suite / f"{name}.spec.js").write_text(test)
    phone = {"viewport": {"width": 390, "height": 844}, "hasTouch": True, "isMobile": True}
    use = {**phone, "trace": "on", "launchOptions": {"executablePath": chromium()}}
    config: dict[str, object] = {
        "testDir": "suite",
        "workers": workers,
        "reporter": [["html", {"open": "never"}], ["line"]],
        "use": use,
    }
    config["retries"] = 2
    suite.with_name("playwright.config.js").write_text(f"module.exports = {json.dumps(config)};")
    modules = tools / "mcp-peers/node_modules"
    env = node_env(tools, suite) | {"NODE_PATH": str(modules)}
    return timed_ms(lambda: succeed(["node", modules / "playwright/cli.js", "test"], suite, env))


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
