"""WebDriverAgent's way of speaking HTTP."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from device import Json

STATUS = {"invalid session id": 404, "no such element": 404, "unknown command": 404, "invalid argument": 400}


class Refusal(Exception):
    """Its arguments are the error's name and a message."""


class Server(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.session: str | None = None
        self.ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, method: str, target: str, body: Json) -> Any:
        raise NotImplementedError

    def end(self) -> None:
        self.shutdown()
        self.server_close()
        self.ended.set()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may hang up at any time."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def serve(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            body = {}
        try:
            status, value = 200, self.server.answer(self.command, self.path, body or {})
        except Refusal as refusal:
            error, message = refusal.args
            status = STATUS.get(error, 400 if error == "invalid element state" else 500)
            value = {"error": error, "message": message, "traceback": ""}
        if self.server.ended.is_set():
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        reply = json.dumps({"value": value, "sessionId": self.server.session}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, format: str, *args: Any) -> None:
        """It logs nothing."""
