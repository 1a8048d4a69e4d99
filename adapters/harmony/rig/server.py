"""hdc's server and the phone's daemon, as hdc's source has them. Commands run in the real mksh.

A fault is switched on by a file of its name in the folder:

    offline, unauthorized   what the list says, and what a command is answered with
    establishing            the next command is turned away, though the list says Connected
    unplug-on-click         the next click lands, and the cable comes out before the answer
    never-closes            a channel stays open after its command
    versioned               the greeting carries a version, which the client must match

programs.py and apps.py have those of the phone, and timing.py its delays. The first word of each request is a line of
the file `requests`.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from programs import PROGRAMS, Programs

KEY = "FMR0223C13000649"


class Server:
    def __init__(self, folder: Path, programs_port: int) -> None:
        self.folder = folder
        self.programs = Programs(folder)
        self.environment = {"PATH": f"{folder}/bin:/usr/bin:/bin", "PROGRAMS_PORT": str(programs_port)}
        self.shell = shutil.which("mksh") or sys.exit("mksh is missing: run adapters/harmony/rig/setup")
        for name in ("bin", "tmp"):
            (folder / name).mkdir(exist_ok=True)
        for name in PROGRAMS:
            (folder / "bin" / name).unlink(missing_ok=True)
            (folder / "bin" / name).symlink_to(Path(__file__).with_name("relay"))

    def channel(self, client: socket.socket) -> None:
        has = self.programs.has
        version = b"Ver: 3.1.0e".ljust(64, b"\0") if has("versioned") else b""
        send(client, b"OHOS HDC\0\0\0H" + struct.pack(">I", 0x8F3A21C7).ljust(32, b"\0") + version)
        answer = receive(client)
        if not answer.startswith(b"OHOS HDC") or answer[44:] != version:
            return
        key = answer[12:44].partition(b"\0")[0].decode()
        command = receive(client).partition(b"\0")[0].decode()
        self.programs.append("requests", command.partition(" ")[0])
        if command == "list targets -v":
            state = "Offline" if has("offline") else "Unauthorized" if has("unauthorized") else "Connected"
            send(client, f"/dev/ttyS0\t\tUART\tReady\tunknown...\n{KEY}\t\tUSB\t{state}\tlocalhost\n".encode())
        elif refusal := self.refusal(key):
            send(client, f"[Fail]{refusal}\r\n".encode())
        elif command.startswith("shell "):
            self.programs.timing.spend("shell")
            self.run(client, command.removeprefix("shell ").strip())
        elif command.startswith(("rport tcp:", "fport rm ")):
            send(client, f"{self.forward(command)}\r\n".encode())
        else:
            send(client, b"[Fail]Incorrect forward command\r\n")

    def forward(self, command: str) -> str:
        rule, rules = " ".join(command.split()[-2:]), self.programs.content("tunnels").splitlines()
        if command.startswith("fport rm"):
            if rule not in rules:
                return f"[Fail]Remove forward ruler failed, ruler is not exist {rule}"
            rules.remove(rule)
            answer = f"Remove forward ruler success, ruler:{rule}"
        elif any(other.split()[0] == rule.split()[0] for other in rules):
            return f"[Fail]TCP Port listen failed at {rule.split()[0].removeprefix('tcp:')}"
        else:
            rules.append(rule)
            answer = "Forwardport result:OK"
        (self.folder / "tunnels").write_text("\n".join(rules))
        return answer

    def refusal(self, key: str) -> str | None:
        if key != KEY:
            return "Not match target founded, check connect-key please"
        if self.programs.has("offline"):
            return "[E001005] Device not found or connected"
        if self.programs.has("unauthorized"):
            return "[E000002]:The device unauthorized.\r\nThis server's public key is not set."
        if self.programs.takes("establishing"):
            return "[E000004]:The communication channel is being established."
        return None

    def run(self, client: socket.socket, script: str) -> None:
        if len(script) > 1 and script[0] == script[-1] == '"':
            script = script[1:-1]
        command = [self.shell, "-c", script.replace("/data/local/tmp", f"{self.folder}/tmp")]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as shell:
            assert shell.stdout
            # Frames end anywhere, also inside a character.
            while (chunk := os.read(shell.stdout.fileno(), 1021)) and not self.programs.has("offline"):
                send(client, chunk)
        if self.programs.has("never-closes"):
            client.recv(1)

    def program(self, relay: socket.socket) -> None:
        fields = [b""]
        while len(fields) < 2 or len(fields) < int(fields[0]) + 3:
            if not (more := relay.recv(65536)):
                return
            fields[-1:] = (fields[-1] + more).split(b"\0")
        status, output = self.programs.run([field.decode() for field in fields[1:-1]])
        relay.sendall(f"{status}\n{output}".encode())


def send(client: socket.socket, frame: bytes) -> None:
    client.sendall(struct.pack(">I", len(frame)) + frame)


def receive(client: socket.socket) -> bytes:
    length = int.from_bytes(client.recv(4, socket.MSG_WAITALL), "big")
    return client.recv(length, socket.MSG_WAITALL) if length else b""


def accept(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    def talk(client: socket.socket) -> None:
        with client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                handle(client)
            except ConnectionError:
                pass

    while True:
        threading.Thread(target=talk, args=[listener.accept()[0]], daemon=True).start()


def serve(folder: Path, port: int) -> None:
    clients, relays = (socket.create_server(("127.0.0.1", number)) for number in (port, 0))
    server = Server(folder, relays.getsockname()[1])
    for listener, handle in ((clients, server.channel), (relays, server.program)):
        threading.Thread(target=accept, args=[listener, handle], daemon=True).start()
    print(clients.getsockname()[1], flush=True)
    while (folder / "hdc").exists():
        time.sleep(0.2)
