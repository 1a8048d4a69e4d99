"""The site that invite.yaml drives: one visitor opens a room, and others join it with its code.

usage: python3 invite_site.py [PORT]      (8080; 0 takes any free one)
"""

import html
import json
import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

ROOMS: dict[str, list[str]] = {}

HEAD = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Rooms</title>'
HOME = """<form action="/open"><button>Open a room</button></form>
<form action="/join">
  <p><label>Name <input name="name"></label></p>
  <p><label>Code <input name="code"></label></p>
  <button>Join</button>
</form>"""
ROOM = """<p>Invite code CODE</p><div id="guests">Nobody is here yet</div>
<script>new EventSource("/guests?code=CODE").onmessage = (news) => (guests.textContent = news.data)</script>"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        code = query.get("code", "")
        if url.path == "/open":
            code = f"{secrets.randbelow(1_000_000):06}"
            ROOMS[code] = []
            self.answer(HEAD + ROOM.replace("CODE", code))
        elif url.path == "/join" and code in ROOMS:
            ROOMS[code].append(f"{query.get('name', 'Someone')} joined")
            print(f"{ROOMS[code][-1]} room {code}", file=sys.stderr)
            self.answer(f"{HEAD}<p>You are in room {html.escape(code)}</p>")
        elif url.path == "/join":
            self.answer(f"{HEAD}<p>There is no such room</p>")
        elif url.path == "/guests":
            news = "".join(f"data: {guest}\n" for guest in ROOMS.get(code, []))
            self.answer(f"retry: 300\n{news}\n", "text/event-stream")
        else:
            self.answer(HEAD + HOME)

    def answer(self, body: str, kind: str = "text/html") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080), Site) as server:
        print(json.dumps({"site": f"http://127.0.0.1:{server.server_port}"}), flush=True)
        server.serve_forever()
