"""`tapproof mcp` beside Playwright MCP and agent-browser: starting, listing tools, and reading TodoMVC.

All three run in a network namespace that has only loopback, so it needs Linux, `unshare` and `ip`.
Bytes are those of a response's `result`, as compact JSON.
"""

import contextlib
import functools
import json
import os
import platform
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import NO_PHONES, Home, interleaved, serve, timed_ms

ROUNDS = 15
TODOS = ["Buy milk", "Walk dog", "Write report"]
Call = tuple[str, dict[str, object]]


@dataclass
class Contender:
    command: list[str | Path]
    env: dict[str, str]
    folder: Path
    # The calls that open the page and add the todos, that read the screen, and that close the browser.
    prepare: list[Call]
    observe: Call
    close: Call | None = None


class Connection:
    """A bare client, which costs every server the same."""

    def __init__(self, server: "subprocess.Popen[bytes]") -> None:
        self.server, self.requests = server, 0
        self.lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.server.stdout or []:
            self.lines.put(line)
        self.lines.put(b'{"error": "the server has ended"}')

    def send(self, **message: object) -> None:
        assert self.server.stdin
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.server.stdin.flush()

    def request(self, method: str, **params: object) -> Any:
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        while "method" in (message := json.loads(self.lines.get(timeout=180))):
            pass
        if "error" in message or message["result"].get("isError"):
            raise RuntimeError(f"{method} {params}: {message}")
        return message["result"]

    def call(self, call: Call) -> Any:
        return self.request("tools/call", name=call[0], arguments=call[1])


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    setup = Path(__file__).resolve().parents[2] / "controller/mcp/clients/setup"
    subprocess.run([setup, "peers"], env={**os.environ, "TAPPROOF_TOOLS": str(tools)}, check=True)
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    paths = [str(path.resolve()) for path in (Path(__file__), tapproof, tools)]
    return dict(json.loads(subprocess.check_output([*isolated, sys.executable, *paths])))


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    with serve(tools / "todomvc") as site, Home(tapproof) as home, tempfile.TemporaryDirectory() as scratch:
        page = f"{site}/react/index.html"
        contenders = {"tapproof": ours(home, page), **peers(tools, Path(scratch), page)}
        starts = interleaved(ROUNDS, **{name: functools.partial(start_ms, own) for name, own in contenders.items()})
        if (home.path / "daemon.lock").exists():
            raise RuntimeError("the daemon was not cold")
        with contextlib.ExitStack() as stack:
            open_ = {name: stack.enter_context(on_the_page(own)) for name, own in contenders.items()}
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


def ours(home: Home, page: str) -> Contender:
    steps: list[object] = [{"launch_app": {"clear_state": True}}]
    for todo in TODOS:
        steps += [{"input_text": {"target": {"role": "text_field"}, "text": todo}}, {"press_key": "enter"}]
    task = {"platform": "web", "app_id": page, "steps": steps, "wait_ms": 150_000}
    look: Call = ("observe", {"platform": "web"})
    return Contender([home.tapproof, "mcp"], home.env, home.path, [("run_task", task)], look)


def peers(tools: Path, scratch: Path, page: str) -> dict[str, Contender]:
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or sys.exit("there is no Chromium on PATH")
    modules = tools / "mcp-peers/node_modules"
    env = {"PATH": f"{tools}/mcp-node/bin:{os.environ['PATH']}", "HOME": str(scratch), "DO_NOT_TRACK": "1"}
    flags = ["--headless", "--isolated", "--no-sandbox", "--viewport-size", "390x844", "--executable-path", chromium]
    playwright = Contender(
        [modules / ".bin/playwright-mcp", *flags],
        env,
        scratch,
        [("browser_navigate", {"url": page})],
        ("browser_snapshot", {}),
        ("browser_close", {}),
    )
    # Its Node launcher makes the native binary executable. That binary is what is timed, as it starts faster.
    subprocess.run([modules / ".bin/agent-browser", "--version"], env=env, capture_output=True, check=True)
    native = f"agent-browser/bin/agent-browser-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
    launch = {"EXECUTABLE_PATH": chromium, "ARGS": "--no-sandbox", "IDLE_TIMEOUT_MS": "300000"}
    agent_browser = Contender(
        [modules / native, "mcp"],
        env | {f"AGENT_BROWSER_{name}": value for name, value in launch.items()},
        scratch,
        [("agent_browser_open", {"url": page})],
        # By default it leaves out the text, which the other two give.
        ("agent_browser_snapshot", {"interactive": False}),
        ("agent_browser_close", {}),
    )
    for todo in TODOS:
        playwright.prepare += [("browser_type", {"target": "#new-todo", "text": todo, "submit": True})]
        agent_browser.prepare += [
            ("agent_browser_fill", {"selector": "#new-todo", "text": todo}),
            ("agent_browser_press", {"key": "Enter"}),
        ]
    return {"playwright_mcp": playwright, "agent_browser": agent_browser}


def remote_job(tapproof: Path, site: str, page: str) -> dict[str, object]:
    """Add three todos, complete one, filter by Active, and check the list."""
    with (
        Home(tapproof, f"{NO_PHONES}[web]\ndevices = 0\n") as home,
        Home(tapproof, f'{NO_PHONES}[web]\nprivate_origins = ["{site}"]\n') as node,
    ):
        home.pair(node, "rack", "--platform", "web")
        contender = ours(home, page)
        [(tool, task)] = contender.prepare
        assert isinstance(task["steps"], list)
        task["steps"] += [{"tap": {"role": "checkbox", "near": TODOS[1]}}, {"tap": "Active"}]
        task["success_criteria"] = [{"text_absent": TODOS[1]}, {"text_present": TODOS[0]}, {"text_present": "2 items"}]
        with connect(contender) as connection:
            result = connection.call((tool, task))
        if not json.loads(result["content"][0]["text"]).get("verified"):
            raise RuntimeError(f"the job was not verified: {result}")
        return {"calls": connection.requests - 1, "bytes": size(result)}


@contextlib.contextmanager
def connect(contender: Contender) -> Iterator[Connection]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        contender.command, env=contender.env, cwd=contender.folder, stdin=pipe, stdout=pipe
    ) as server:
        try:
            connection, client = Connection(server), {"name": "bench", "version": "1"}
            connection.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
            connection.send(method="notifications/initialized")
            yield connection
        finally:
            server.terminate()


@contextlib.contextmanager
def on_the_page(contender: Contender) -> Iterator[Connection]:
    with connect(contender) as connection:
        try:
            for call in contender.prepare:
                connection.call(call)
            yield connection
        finally:
            if contender.close:
                connection.call(contender.close)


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
