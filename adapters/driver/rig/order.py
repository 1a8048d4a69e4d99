"""The Order page of every stand-in phone's demo app. Each rig has a link to this file.

It loads a JSON object over real HTTP, through whatever proxy the phone is set to, and shows a line for each field.
"""

import http.client
import ipaddress
import json
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

Address = tuple[str, int]
Dial = Callable[[Address], socket.socket]


@dataclass
class Order:
    url: str = ""
    lines: list[str] = field(default_factory=list)

    def load(
        self, proxy: Address | None, loaded: Callable[[], None] = lambda: None, dial: Dial = socket.create_connection
    ) -> None:
        def load() -> None:
            try:
                status, body = fetch(self.url, proxy, dial)
                fields = json.loads(body) if status == 200 else {"Could not load the order": status}
                self.lines = [f"{name}: {it if isinstance(it, str) else json.dumps(it)}" for name, it in fields.items()]
            except (OSError, ValueError, http.client.HTTPException):
                self.lines = ["No connection"]
            loaded()

        self.lines = ["Loading"]
        threading.Thread(target=load, daemon=True).start()


def fetch(url: str, proxy: Address | None, dial: Dial) -> tuple[int, bytes]:
    """A stand-in phone resolves no names, and reaches nothing but loopback."""
    parts = urlsplit(url)
    host, port = proxy or (parts.hostname or "", parts.port or 80)
    if not host.replace(".", "").isdigit() or not ipaddress.ip_address(host).is_loopback:
        raise OSError(f"{host} is out of reach")
    connection = http.client.HTTPConnection(parts.netloc)
    with dial((host, port)) as connection.sock:
        connection.sock.settimeout(60)
        connection.request("GET", url if proxy else parts._replace(scheme="", netloc="").geturl())
        response = connection.getresponse()
        return response.status, response.read()
