"""What the benchmarks share: homes, agents, a served folder, a slow lossy link, and timing."""

import contextlib
import functools
import heapq
import itertools
import json
import os
import random
import select
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

# A benchmark looks for no phone on the machine that it runs on.
NO_PHONES = "[android]\nenabled = false\n[harmony]\nenabled = false\n[ios]\nenabled = false\n"


class Home:
    """A throw-away home. Leaving its `with` block ends its daemon and its agents."""

    def __init__(self, tapproof: Path, config: str = NO_PHONES) -> None:
        self.tapproof = tapproof
        self._folder = tempfile.TemporaryDirectory(prefix="tapproof-bench-")
        self.path = Path(self._folder.name)
        (self.path / "config.toml").write_text(config)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("TAPPROOF_")}
        self.env["TAPPROOF_HOME"] = str(self.path)
        self.agents: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for agent in self.agents:
            agent.kill()
            agent.wait()
        if (self.path / "daemon.lock").exists():
            subprocess.run([self.tapproof, "stop"], env=self.env, capture_output=True, timeout=60, check=False)
        self._folder.cleanup()

    def run(self, *arguments: str | Path, timeout: float = 600) -> Any:
        """The JSON document of a command that must succeed."""
        command = [str(word) for word in (self.tapproof, *arguments, "--json")]
        done = subprocess.run(command, env=self.env, capture_output=True, timeout=timeout, check=False)
        if done.returncode != 0:
            raise RuntimeError(
                f"{command} exited with {done.returncode}: {done.stdout[-600:]!r} {done.stderr[-300:]!r}"
            )
        return json.loads(done.stdout)

    def agent(self, *arguments: str) -> "subprocess.Popen[bytes]":
        command = [str(self.tapproof.with_name("tapproof-agent")), *arguments]
        agent = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.agents.append(agent)
        return agent

    def daemon_pid(self) -> int:
        return int((self.path / "daemon.lock").read_text())

    def pair(self, node: "Home", name: str, *flags: str, via: Callable[[int], int] = lambda port: port) -> None:
        """Dials an agent started on `node`. `via` turns the port that it listens on into the one to dial."""
        port = free_port()
        node.agent("run", "--listen", f"127.0.0.1:{port}", *flags)
        wait_until("the agent listens", lambda: is_listening(port))
        invite = ["invite", "--name", "controller", "--addr", f"127.0.0.1:{via(port)}"]
        token = subprocess.check_output([self.tapproof.with_name("tapproof-agent"), *invite], env=node.env, text=True)
        self.run("join", token.strip(), "--name", name)
        wait_until(f"{name} lends", lambda: any(device["node"] == name for device in self.run("devices")["devices"]))


@contextlib.contextmanager
def relay(port: int, round_trip: float, loss: float = 0.0) -> Iterator[int]:
    """A loopback UDP port that passes one client's datagrams to `port` and back, late and with seeded loss."""
    outer, inner = (socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2))
    for end in (outer, inner):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        end.bind(("127.0.0.1", 0))
    stop, chance, serial = threading.Event(), random.Random(1), itertools.count()

    def pump() -> None:
        due: list[tuple[float, int, socket.socket, bytes, tuple[str, int]]] = []
        client = ("127.0.0.1", 0)
        while not stop.is_set():
            wait = max(0.0, due[0][0] - time.monotonic()) if due else 0.05
            for end in select.select([outer, inner], [], [], wait)[0]:
                data, sender = end.recvfrom(65536)
                client = sender if end is outer else client
                onward = (inner, data, ("127.0.0.1", port)) if end is outer else (outer, data, client)
                if chance.random() >= loss:
                    heapq.heappush(due, (time.monotonic() + round_trip / 2, next(serial), *onward))
            while due and due[0][0] <= time.monotonic():
                _, _, end, data, address = heapq.heappop(due)
                end.sendto(data, address)

    thread = threading.Thread(target=pump)
    thread.start()
    try:
        yield outer.getsockname()[1]
    finally:
        stop.set()
        thread.join()
        outer.close()
        inner.close()


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serve(folder: Path, port: int = 0) -> Iterator[str]:
    """The origin at which a folder is served on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", port), functools.partial(_Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(what: str, holds: Callable[[], bool], timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)


def timed_ms(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def interleaved(rounds: int, **contenders: Callable[[], float]) -> dict[str, float]:
    """The median of each contender's figure. They take turns, so that a busy spell hits all alike."""
    figures = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: round(statistics.median(row[name] for row in figures), 1) for name in contenders}


def rss_mb(pid: int, part: str = "VmRSS") -> float:
    """`VmHWM` is its peak, `RssAnon` the part that is not mapped from files, and `Pss` divides shared pages."""
    lines = Path(f"/proc/{pid}", "smaps_rollup" if part == "Pss" else "status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return round(int(status[part].split()[0]) / 1024, 1)
