"""The TodoMVC job beside every peer and the CDP floor: its time in a warm browser, and each server's memory.

The job is to add three todos, complete one, filter by Active and check the list. It is timed by the client, from the
first call on the loaded page to the last reply.
"""

import contextlib
import functools
import itertools
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import Home, interleaved, rss_mb, serve
from peers import TODOS, Connection, Contender, agent_browser, connect, isolated, library, ours, playwright_mcp

ROUNDS = 15
# The app compiles its own source after the page has loaded.
DRAWN_SECONDS = 1.0
# All free in a network namespace of its own. A port that the system chose could come twice, with its old todos.
PORTS = itertools.count(20_000)
MARK = "BENCH_CONTENDER"


def run(tapproof: Path, tools: Path) -> dict[str, object]:
    return isolated(__file__, tapproof, tools)


def measure(tapproof: Path, tools: Path) -> dict[str, object]:
    with contextlib.ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def installed() -> Home:
            """A copy of the program, which shares no pages with another contender's."""
            return stack.enter_context(Home(Path(shutil.copy(tapproof, scratch()))))

        contenders = {
            "tapproof": ours(installed()),
            "tapproof_lean": ours(installed(), stable_ms=0, evidence="final"),
            "playwright_mcp": playwright_mcp(tools, scratch()),
            "playwright_mcp_no_settle": playwright_mcp(tools, scratch(), "--timeout-settle", "0"),
            "agent_browser": agent_browser(tools, scratch()),
            "playwright_core": library(tools, scratch(), "playwright"),
            "playwright_core_keys_and_picture": library(tools, scratch(), "playwright", faithful=True),
            "cdp": library(tools, scratch(), "cdp"),
            "cdp_keys_and_picture": library(tools, scratch(), "cdp", faithful=True),
        }
        jobs = {}
        for name, own in contenders.items():
            own.env[MARK] = name
            connection = stack.enter_context(connect(own))
            stack.callback(connection.calls, own.close)
            jobs[name] = functools.partial(job_ms, own, connection, tools)
        interleaved(1, **jobs)
        times = interleaved(ROUNDS, **jobs)
        memory = {name: servers_mb(name, "VmRSS") for name in contenders if not name.startswith("cdp")}
        shared_once = {name: servers_mb(name, "Pss") for name in memory}
        unshared = {name: servers_mb(name, "RssAnon") for name in memory}

    fastest = min(times[name] for name in ("playwright_core", "playwright_mcp_no_settle", "agent_browser"))
    ratios = {
        "lean_to_fastest_peer": times["tapproof_lean"] / fastest,
        "lean_to_cdp": times["tapproof_lean"] / times["cdp"],
        "lean_to_cdp_with_keys_and_picture": times["tapproof_lean"] / times["cdp_keys_and_picture"],
        "defaults_to_playwright_mcp": times["tapproof"] / times["playwright_mcp"],
    }
    figures = {
        "job_ms": times,
        "servers_mb": memory,
        "shared_pages_once_mb": shared_once,
        "not_mapped_from_files_mb": unshared,
    }
    return {**figures, **{name: round(ratio, 2) for name, ratio in ratios.items()}}


def job_ms(contender: Contender, connection: Connection, tools: Path) -> float:
    """On a new origin, whose list is empty."""
    with serve(tools / "todomvc", next(PORTS)) as site:
        connection.call(contender.open(f"{site}/react/index.html"))
        time.sleep(DRAWN_SECONDS)
        started = time.perf_counter()
        told = json.dumps(connection.calls(contender.job))
        took = (time.perf_counter() - started) * 1000
    is_verified = '\\"verified\\":true' in told
    screen = json.dumps(connection.call(contender.observe))
    if TODOS[0] not in screen or TODOS[1] in screen or (contender.job[-1][0] == "run_task" and not is_verified):
        raise RuntimeError(f"{contender.command} did not do the job: {told} {screen}")
    return took


def servers_mb(name: str, part: str) -> float:
    """The resident memory of every process that a contender started, apart from the browser's."""
    total = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_own = f"{MARK}={name}".encode() in (process / "environ").read_bytes().split(b"\0")
            if is_own and "chrom" not in (process / "exe").readlink().name:
                total += rss_mb(int(process.name), part)
    return round(total, 1)


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]))))
