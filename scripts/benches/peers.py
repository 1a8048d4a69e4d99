"""tapproof and its peers as servers on stdio, each with the calls that drive TodoMVC.

They run in a network namespace that has only loopback, so this needs Linux, `unshare` and `ip`.
The peers are given CSS selectors, which spares them the snapshots from which an assistant would take refs.
"""

import contextlib
import json
import os
import platform
import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import Home

HERE = Path(__file__).resolve().parent
TODOS = ["Buy milk", "Walk dog", "Write report"]
TOGGLE, ACTIVE = "#todo-list li:nth-child(2) .toggle", 'a[href="#/active"]'
Call = tuple[str, dict[str, Any]]


@dataclass
class Contender:
    command: list[str | Path]
    env: dict[str, str]
    folder: Path
    open: Callable[[str], Call]
    # Adds the todos.
    add: list[Call]
    # Adds the todos, completes one, filters by Active, and ends with a call that tells what is left.
    job: list[Call]
    observe: Call
    close: list[Call]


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

    def calls(self, calls: list[Call]) -> Any:
        """The last one's result."""
        return [None, *map(self.call, calls)][-1]


def isolated(script: str, tapproof: Path, tools: Path) -> dict[str, object]:
    """Installs the peers, then gives what a benchmark prints when it is run as a program, with only loopback."""
    setup = HERE.parents[1] / "controller/mcp/clients/setup"
    subprocess.run([setup, "peers"], env={**os.environ, "TAPPROOF_TOOLS": str(tools)}, check=True)
    unshare = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    paths = [str(path.resolve()) for path in (Path(script), tapproof, tools)]
    return dict(json.loads(subprocess.check_output([*unshare, sys.executable, *paths])))


def ours(home: Home, **settings: object) -> Contender:
    def task(steps: list[object], **more: object) -> Call:
        return "run_task", {"platform": "web", "steps": steps, "wait_ms": 150_000, **settings, **more}

    typing: list[object] = []
    for todo in TODOS:
        typing += [{"input_text": {"target": {"role": "text_field"}, "text": todo}}, {"press_key": "enter"}]
    taps = [{"tap": {"role": "checkbox", "near": TODOS[1]}}, {"tap": "Active"}]
    criteria = [{"text_absent": TODOS[1]}, {"text_present": TODOS[0]}, {"text_present": "2 items"}]
    return Contender(
        [home.tapproof, "mcp"],
        home.env,
        home.path,
        open=lambda page: task(["launch_app"], app_id=page),
        add=[task(typing)],
        job=[task([*typing, *taps], success_criteria=criteria)],
        observe=("observe", {"platform": "web"}),
        close=[],
    )


def playwright_mcp(tools: Path, scratch: Path, *more: str) -> Contender:
    flags = ["--headless", "--isolated", "--no-sandbox", "--viewport-size", "390x844", "--executable-path", chromium()]
    add: list[Call] = [("browser_type", {"target": "#new-todo", "text": todo, "submit": True}) for todo in TODOS]
    clicks: list[Call] = [("browser_click", {"target": target}) for target in (TOGGLE, ACTIVE)]
    observe: Call = ("browser_snapshot", {})
    return Contender(
        [tools / "mcp-peers/node_modules/.bin/playwright-mcp", *flags, *more],
        node_env(tools, scratch),
        scratch,
        open=lambda page: ("browser_navigate", {"url": page}),
        add=add,
        job=[*add, *clicks, observe],
        observe=observe,
        close=[("browser_close", {})],
    )


def agent_browser(tools: Path, scratch: Path) -> Contender:
    modules, env = tools / "mcp-peers/node_modules", node_env(tools, scratch)
    # Its Node launcher makes the native binary executable. That binary is what is timed, as it starts faster.
    subprocess.run([modules / ".bin/agent-browser", "--version"], env=env, capture_output=True, check=True)
    native = f"agent-browser/bin/agent-browser-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
    launch = {"EXECUTABLE_PATH": chromium(), "ARGS": "--no-sandbox", "IDLE_TIMEOUT_MS": "300000"}
    add: list[Call] = []
    for todo in TODOS:
        add += [
            ("agent_browser_fill", {"selector": "#new-todo", "text": todo}),
            ("agent_browser_press", {"key": "Enter"}),
        ]
    clicks: list[Call] = [("agent_browser_click", {"selector": target}) for target in (TOGGLE, ACTIVE)]
    # By default it leaves out the text, which the others give.
    observe: Call = ("agent_browser_snapshot", {"interactive": False})
    return Contender(
        [modules / native, "mcp"],
        env | {f"AGENT_BROWSER_{name}": value for name, value in launch.items()},
        scratch,
        open=lambda page: ("agent_browser_open", {"url": page}),
        add=add,
        job=[*add, *clicks, observe],
        observe=observe,
        close=[("agent_browser_close", {})],
    )


def library(tools: Path, scratch: Path, way: str, *, faithful: bool = False) -> Contender:
    """A script that does the whole job in one call, by `playwright` (playwright-core) or by bare `cdp` commands."""
    return Contender(
        ["node", HERE / "library.cjs", chromium()],
        node_env(tools, scratch) | {"NODE_PATH": str(tools / "mcp-peers/node_modules")},
        scratch,
        open=lambda page: ("open", {"page": page}),
        add=[],
        job=[(way, {"todos": TODOS, "toggle": TOGGLE, "active": ACTIVE, "faithful": faithful})],
        observe=("observe", {}),
        close=[("close", {})],
    )


def chromium() -> str:
    return shutil.which("chromium") or shutil.which("google-chrome") or sys.exit("there is no Chromium on PATH")


def node_env(tools: Path, scratch: Path) -> dict[str, str]:
    return {"PATH": f"{tools}/mcp-node/bin:{os.environ['PATH']}", "HOME": str(scratch), "DO_NOT_TRACK": "1"}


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
