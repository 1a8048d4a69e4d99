"""The proxy beside mitmproxy, each making one field of a 1 KB JSON reply null: rate, added latency and memory.

wrk asks and nginx answers, over plain HTTP on loopback. Ours is the daemon's own listener, during a real task.
"""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path

from common import Home, free_port, interleaved, is_listening, rss_mb, wait_until

REPLY = {"total": 1299, "items": [{"id": n, "title": f"Product number {n}", "price": n + 0.99} for n in range(18)]}
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; keepalive_requests 100000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:PORT; default_type application/json; return 200 'REPLY'; }
}
"""
ADDON = """
import json

def response(flow):
    if flow.request.path == "/api/cart":
        body = json.loads(flow.response.content)
        body["total"] = None
        flow.response.content = json.dumps(body).encode()
"""
WRK = """
wrk.path, wrk.headers["Host"] = "PATH", "HOST"
done = function(all, latency)
  local errors = all.errors.status + all.errors.read + all.errors.write + all.errors.timeout
  print(all.requests / all.duration * 1e6, latency:percentile(50), errors)
end
"""


def run(tapproof: Path, tools: Path, seconds: int = 3, rounds: int = 3) -> dict[str, object]:
    installer = Path(__file__).resolve().parents[1] / "tools/proxy-peers"
    subprocess.run([installer], env={**os.environ, "TAPPROOF_TOOLS": str(tools)}, check=True)
    peers, server, theirs = tools / "proxy-peers", free_port(), free_port()
    url = f"http://127.0.0.1:{server}/api/cart"
    with Home(tapproof) as home, contextlib.ExitStack() as stack:
        (home.path / "nginx.conf").write_text(NGINX.replace("PORT", str(server)).replace("REPLY", json.dumps(REPLY)))
        stack.enter_context(running(peers / "usr/sbin/nginx", "-e", "stderr", "-p", home.path, "-c", "nginx.conf"))
        (home.path / "addon.py").write_text(ADDON)
        flags = f"--quiet --listen-host 127.0.0.1 --listen-port {theirs} --set confdir={home.path}".split()
        mitmproxy = stack.enter_context(running(peers / "python/bin/mitmdump", *flags, "-s", home.path / "addon.py"))
        ours = stack.enter_context(intercepting(home, url))
        for port in (ours, theirs):
            wait_until(f"port {port} changes the reply", changes(port, url))

        def load(port: int, connections: int, figure: int) -> Callable[[], float]:
            script = home.path / f"{port}.lua"
            path = "/api/cart" if port == server else url
            script.write_text(WRK.replace("PATH", path).replace("HOST", f"127.0.0.1:{server}"))
            return lambda: wrk(peers, script, port, connections, seconds)[figure]

        ports = {"direct": server, "tapproof": ours, "mitmproxy": theirs}
        rates = interleaved(rounds, **{name: load(port, 16, 0) for name, port in ports.items()})
        latency = interleaved(rounds, **{name: load(port, 1, 1) for name, port in ports.items()})
        return {
            "requests_per_second": {**rates, "ratio": round(rates["tapproof"] / rates["mitmproxy"], 1)},
            "added_latency_us": {name: latency[name] - latency["direct"] for name in ("tapproof", "mitmproxy")},
            "memory_mb": {"tapproof_daemon": rss_mb(home.daemon_pid()), "mitmproxy": rss_mb(mitmproxy)},
        }


@contextlib.contextmanager
def running(*command: str | Path, env: dict[str, str] | None = None) -> Iterator[int]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


@contextlib.contextmanager
def intercepting(home: Home, url: str) -> Iterator[int]:
    """The port of the mock phone's listener, while a task holds the rule in force."""
    steps = [{"intercept": {"url": url, "changes": [{"path": "total", "action": "null"}]}}, {"wait": "20m"}]
    plan = {"platform": "mock", "steps": steps, "budgets": {"max_duration_ms": "30m"}}
    (home.path / "plan.json").write_text(json.dumps(plan))

    def listeners() -> list[str]:
        return [own["address"] for node in home.run("proxy", "status")["nodes"] for own in node["listeners"]]

    with running(home.tapproof, "run", home.path / "plan.json", env=home.env):
        wait_until("the proxy listens", lambda: bool(listeners()))
        yield int(listeners()[0].rpartition(":")[2])


def changes(port: int, url: str) -> Callable[[], bool]:
    def holds() -> bool:
        if not is_listening(port):
            return False
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", url)
            response = connection.getresponse()
            return response.status == 200 and json.load(response) == {**REPLY, "total": None}

    return holds


def wrk(peers: Path, script: Path, port: int, connections: int, seconds: int) -> tuple[float, float]:
    """Requests a second, and the median latency in microseconds."""
    env = {**os.environ, "LD_LIBRARY_PATH": str(next(peers.glob("usr/lib/*/libluajit*")).parent)}
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
    printed = subprocess.check_output([peers / "usr/bin/wrk", *flags, f"http://127.0.0.1:{port}"], env=env, text=True)
    rate, latency, errors = map(float, printed.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests to port {port} failed")
    return rate, latency
