"""`tapproof mcp` beside Playwright MCP and agent-browser: starting, listing tools, and reading TodoMVC.

Bytes are those of a response's `result`, as compact JSON.
"""

import contextlib
import functools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import NO_PHONES, Home, interleaved, serve, timed_ms
from peers import TODOS, Contender, agent_browser, connect, isolated, ours, playwright_mcp

ROUNDS = 15


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return isolated(__file__, tapproof, tools)


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    with serve(tools / "todomvc") as site, Home(tapproof) as home, tempfile.TemporaryDirectory() as scratch:
        page = f"{site}/react/index.html"
        contenders = {
            "tapproof": ours(home),
            "playwright_mcp": playwright_mcp(tools, Path(scratch)),
            "agent_browser": agent_browser(tools, Path(scratch)),
        }
        starts = interleaved(ROUNDS, **{name: functools.partial(start_ms, own) for name, own in contenders.items()})
        if (home.path / "daemon.lock").exists():
            raise RuntimeError("the daemon was not cold")
        with contextlib.ExitStack() as stack:
            open_ = {name: stack.enter_context(connect(own)) for name, own in contenders.items()}
            for name, own in contenders.items():
                stack.callback(open_[name].calls, own.close)
                open_[name].calls([own.open(page), *own.add])
            looks = {name: functools.partial(open_[name].call, own.observe) for name, own in contenders.items()}
            figures: dict[str, object] = {
                "start_to_tools_list_ms": starts,
                "tools_list_bytes": {name: size(own.request("tools/list")) for name, own in open_.items()},
                "observe_bytes": {name: screen_bytes(look) for name, look in looks.items()},
                "observe_ms": interleaved(
                    ROUNDS, **{name: functools.partial(timed_ms, look) for name, look in looks.items()}
                ),
            }
        return {**figures, "todomvc_job_on_a_remote_agent": remote_job(tapproof, site, page)}


def remote_job(tapproof: Path, site: str, page: str) -> dict[str, object]:
    """Add three todos, complete one, filter by Active, and check the list."""
    with (
        Home(tapproof, f"{NO_PHONES}[web]\ndevices = 0\n") as home,
        Home(tapproof, f'{NO_PHONES}[web]\nprivate_origins = ["{site}"]\n') as node,
    ):
        home.pair(node, "rack", "--platform", "web")
        contender = ours(home)
        (tool, opening), [(_, task)] = contender.open(page), contender.job
        with connect(contender) as connection:
            result = connection.call((tool, {**opening, **task, "steps": [*opening["steps"], *task["steps"]]}))
        if not json.loads(result["content"][0]["text"]).get("verified"):
            raise RuntimeError(f"the job was not verified: {result}")
        return {"calls": connection.requests - 1, "bytes": size(result)}


def start_ms(contender: Contender) -> float:
    started = time.perf_counter()
    with connect(contender) as connection:
        connection.request("tools/list")
        return (time.perf_counter() - started) * 1000


def screen_bytes(look: Callable[[], object]) -> int:
    result = look()
    if not all(todo in json.dumps(result) for todo in TODOS):
        raise RuntimeError(f"the screen lacks a todo: {result}")
    return size(result)


def size(result: object) -> int:
    return len(json.dumps(result, separators=(",", ":"), ensure_ascii=False).encode())


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
