#!/usr/bin/env python3
"""The library that `library.yaml` tests: a page with a login, and a list of authors.

usage: server.py [PORT]      It prints its address, and then each request.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

authors: list[object] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/authors":
            self.reply("application/json", json.dumps(authors).encode())
        else:
            self.reply("text/html", Path(__file__).with_name("index.html").read_bytes())

    def do_POST(self) -> None:
        authors.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply("application/json", b"{}")

    def do_DELETE(self) -> None:
        authors.clear()
        self.reply("application/json", b"{}")

    def reply(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
