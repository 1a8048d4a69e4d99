"""The way out of the rig's private network, to the loopback of whoever started it. Nothing leads in."""

import ctypes
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

# Opened by `phone`.
OUTER_NETWORK = 9
CLONE_NEWNET = 0x40000000


def dial(address: tuple[str, int]) -> socket.socket:
    """A socket belongs to the network of the thread that made it."""

    def connect() -> socket.socket:
        if ctypes.CDLL(None).setns(OUTER_NETWORK, CLONE_NEWNET):
            raise OSError("cannot enter the outer network")
        return socket.create_connection(address)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(connect).result()


class Bridges:
    """The adb server is in here too, so the host's end of a reverse tunnel must be led on to the real host."""

    def __init__(self) -> None:
        self.ports: set[int] = set()

    def open(self, port: int) -> None:
        if port not in self.ports:
            self.ports.add(port)
            listener = socket.create_server(("127.0.0.1", port))
            threading.Thread(target=carry, args=(listener, port), daemon=True).start()


def carry(listener: socket.socket, port: int) -> None:
    while True:
        inner = listener.accept()[0]
        try:
            outer = dial(("127.0.0.1", port))
        except OSError:
            inner.close()
            continue
        for ends in ((inner, outer), (outer, inner)):
            threading.Thread(target=copy, args=ends, daemon=True).start()


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
