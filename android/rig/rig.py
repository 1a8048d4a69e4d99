"""Runs the adb server, adbd and the stand-in programs inside the namespaces that `phone` has made.

It takes one command a line on stdin, and answers each with the phone's state as a line of JSON:

    state
    plug, unplug        start or kill adbd, and wait until the adb server has noticed
    serve               start the adb server; `DIR/sdk/platform-tools/adb` does so too
    fault NAME, mend NAME
    api N, avd NAME, user N
    delays SEED         take time, as delays.py says
    delay NAME MS       take just so long over one of those
    port N              have adbd listen there from the next plug, so that the emulator's console is on the port before
    login               give the demo app a Login page, whose button lies where the keyboard comes
    anr PROCESS         log that it does not respond, and show the dialog
    shop URL            give the demo app an Order page, which loads this URL
    inbox BEHAVIOUR     give it an Inbox page; inbox.py lists the behaviours
    proxy HOST:PORT     set the phone's proxy, as its owner might have
    hold N              let N more changes of the proxy through, and keep the one after them waiting; -1 lets all go
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import avds
import network
from binder import Binder
from device import Device
from programs import Programs

TOOLS = Path(os.environ["RIG_TOOLS"])
LIBRARIES = "{0}/usr/lib/x86_64-linux-gnu/android:{0}/usr/lib/x86_64-linux-gnu"
REPORTED = ("screen", "dark", "volume", "fields", "keyboard", "granted", "settings", "automation_held",
            "calls", "touches", "strokes", "keys", "installed", "globals", "switches", "clipboard", "library", "pushed",
            "fix", "pid", "has_app", "error", "avd")  # fmt: skip


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder, self.root, self.device = folder, folder / "phone", Device()
        self.adbd: subprocess.Popen[bytes] | None = None
        self.port = 5555
        self.adb = [
            str(TOOLS / "root/usr/lib/android-sdk/platform-tools/adb"),
            "-L",
            f"localfilesystem:{folder}/adb.sock",
        ]
        self.environment = {
            "LD_LIBRARY_PATH": LIBRARIES.format(TOOLS / "root"),
            "HOME": str(self.root / "root"),
            "TMPDIR": str(self.root / "tmp"),
            "ADB_MDNS": "0",
            "ADB_USB": "0",
            "ADB_LOCAL_TRANSPORT_MAX_PORT": "5555",
        }
        self.bridges = network.Bridges()
        self.changes_left, self.is_held = -1, False
        self.lay_out()
        listen(self.root / "dev/programs", self.run_program)
        listen(folder / "host.sock", self.run_program)
        listen(self.root / "dev/binder", lambda connection: Binder(self.device).serve(connection))

    def lay_out(self) -> None:
        """The phone's programs, and an SDK with one AVD for the host."""
        applets = subprocess.check_output([TOOLS / "root/bin/toybox"], text=True).split()
        stand_ins = [name.removeprefix("run_") for name in dir(Tools) if name.startswith("run_")]
        for name, target in (dict.fromkeys(applets, "toybox") | dict.fromkeys(stand_ins, "relay")).items():
            (self.root / "system/bin" / name).symlink_to(target)
        for program in ("platform-tools/adb", "emulator/emulator"):
            script = self.folder / "sdk" / program
            script.parent.mkdir(parents=True)
            relay = f'exec -a "$0" {TOOLS}/built/relay $$ "$ANDROID_AVD_HOME" "$@"'
            script.write_text(f"#!/bin/bash\nRIG_SOCKET={self.folder}/host.sock {relay}\n")
            script.chmod(0o755)
        avds.create(self.folder / "avd", self.device.avd)

    def run_program(self, caller: socket.socket) -> None:
        length, descriptors, _, _ = socket.recv_fds(caller, 4, 3)
        line = caller.recv(int.from_bytes(length, sys.byteorder), socket.MSG_WAITALL)
        if not line.endswith(b"\0"):
            # It was killed as it started.
            return
        path, *words = line.decode().split("\0")[:-1]
        with (
            open(descriptors[0], "rb") as stdin,
            open(descriptors[1], "wb", buffering=0) as stdout,
            open(descriptors[2], "wb", buffering=0) as stderr,
            self.device.changed,
        ):
            self.device.calls.append([Path(path).name, *words])
            self.device.delays.spend("program")
            programs = Tools(self.device, self.root, caller, stdin, stdout, stderr, self)
            status = getattr(programs, f"run_{Path(path).name}")(*words)
        caller.sendall(bytes([status or 0]))

    def serve(self) -> None:
        subprocess.run([*self.adb, "start-server"], env=self.environment, check=True, capture_output=True)

    def ask_server(self, *requests: str) -> bytes:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self.folder / "adb.sock"))
            for request in requests:
                server.sendall(f"{len(request):04x}{request}".encode())
                server.recv(4, socket.MSG_WAITALL)
            return server.makefile("rb").read()

    def tunnels(self) -> list[str]:
        """What `adb reverse --list` would print, as `tcp:DEVICE tcp:HOST`."""
        if not (self.folder / "adb.sock").exists() or not self.is_online():
            return []
        return re.findall(r"tcp:\d+ tcp:\d+", self.ask_server("host:transport-any", "reverse:list-forward").decode())

    def is_online(self) -> bool:
        return b"\tdevice" in self.ask_server("host:devices")

    def plug(self) -> None:
        tools = Path("/opt/tools")
        environment = ["PATH=/system/bin", f"ADBD_PORT={self.port}", f"LD_PRELOAD={tools}/built/novsock.so"]
        environment.append(f"LD_LIBRARY_PATH={LIBRARIES.format(tools / 'root')}")
        adbd = f"{tools}/root/usr/lib/android-sdk/platform-tools/adbd"
        # In a process namespace of its own, so that its shells die with it, as they do when a cable is pulled.
        confine = [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            f"--mount-proc={self.root}/proc",
            "chroot",
            str(self.root),
        ]
        with open(self.folder / "adbd.log", "ab") as log:
            command = [*confine, "/usr/bin/env", "-i", *environment, adbd]
            self.adbd = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def announced() -> bool:
            # As a real emulator does when it starts.
            self.ask_server(f"host:emulator:{self.port}")
            return self.is_online()

        # A server that starts later looks for emulators only once.
        wait_until(lambda: f":{self.port} ".encode() in subprocess.check_output(["ss", "-Hltn"]))
        if (self.folder / "adb.sock").exists():
            wait_until(announced)

    def unplug(self) -> None:
        if self.adbd:
            self.adbd.kill()
            self.adbd.wait()
            self.adbd = None
        wait_until(lambda: not self.is_online())

    def obey(self, verb: str, word: str = "", more: str = "") -> dict[str, object]:
        if verb in ("plug", "unplug", "serve"):
            getattr(self, verb)()
        tunnels = self.tunnels() if self.device.order.url else []
        with self.device.changed:
            self.device.delays.catch_up()
            if verb == "fault":
                self.device.faults.add(word)
            elif verb == "mend":
                self.device.faults.remove(word)
            elif verb == "api":
                self.device.api = int(word)
            elif verb == "avd":
                self.device.avd = word
            elif verb == "user":
                self.device.user = int(word)
            elif verb == "delays":
                self.device.delays.start(word)
            elif verb == "delay":
                self.device.delays.ranges[word] = (int(more), int(more))
            elif verb == "port":
                self.port = int(word)
            elif verb == "login":
                self.device.has_login = True
            elif verb == "anr":
                self.device.error = word
                self.device.write_log(500, "I", "am_anr", f"[0,4321,{word},952680006,Input dispatching timed out]")
                self.device.announce()
            elif verb == "shop":
                self.device.order.url = word
            elif verb == "inbox":
                self.device.inbox.behaviour = word
            elif verb == "proxy":
                host, port = word.split(":")
                self.device.settings |= {"global_http_proxy_host": host, "global_http_proxy_port": port}
                self.device.settings["http_proxy"] = word
            elif verb == "hold":
                self.changes_left, self.is_held = int(word), False
            self.device.changed.notify_all()
            stored = (file for top in ("data", "storage") for file in self.root.glob(f"{top}/**/*") if file.is_file())
            files = sorted(str(file.relative_to(self.root)) for file in stored)
            state = json.loads(json.dumps({name: getattr(self.device, name) for name in REPORTED}))
            return {**state, "files": files, "tunnels": tunnels, "held": self.is_held}


@dataclass
class Tools(Programs):
    """The programs that act on the rig itself."""

    rig: Rig

    def run_settings(self, verb: str, table: str, key: str, value: str = "") -> int | None:
        rig = self.rig
        if verb != "get" and "proxy" in key:
            for tunnel in rig.tunnels():
                rig.bridges.open(int(tunnel.rpartition(":")[2]))
            if rig.changes_left == 0:
                rig.is_held = True
                self.device.changed.wait_for(lambda: not rig.is_held)
                return 1
            rig.changes_left -= 1
        return super().run_settings(verb, table, key, value)

    def run_adb(self, *_words: str) -> None:
        self.rig.serve()

    def run_emulator(self, pid: str, home: str, _avd: str, name: str, *_words: str) -> int | None:
        """It outlasts its place in adb's list, since it saves its disks last."""
        device = self.device
        if self.has("no_acceleration"):
            return self.complain("ERROR   | x86_64 emulation currently requires hardware acceleration!", 1)
        try:
            running = avds.Running(Path(home), name, pid)
        except ValueError as complaint:
            return self.complain(f"ERROR   | {complaint}", 1)
        device.avd, device.has_app = name, running.has_app
        device.stop()
        self.rig.plug()
        while self.rig.adbd:
            device.changed.wait(0.1)
        device.delays.wait_until(time.monotonic() + 1)
        running.end(device.has_app)
        return None

    def run_reboot(self, _off: str) -> None:
        self.rig.unplug()


def listen(path: Path, serve: Callable[[socket.socket], None]) -> None:
    listener = socket.create_server(str(path), family=socket.AF_UNIX)

    def attend(connection: socket.socket) -> None:
        # Programs are hung up on all the time.
        with connection, suppress(ConnectionError):
            serve(connection)

    def accept() -> None:
        while True:
            threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError("adbd or the adb server did not get there")
        time.sleep(0.05)


def main() -> None:
    # A shell ignores SIGINT in what it starts with `&`, and that is inherited for good. Nothing on a phone ignores it,
    # and the recorder must be able to catch it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    rig = Rig(Path(sys.argv[1]))
    for line in sys.stdin:
        print(json.dumps(rig.obey(*line.split())), flush=True)


if __name__ == "__main__":
    main()
