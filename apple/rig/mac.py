"""A stand-in Mac with two simulators and a USB phone: `python3 mac.py DIR [SEED]`.

With a seed, everything takes the time that `timing.py` gives it, and the demo app's pages are as big as real ones.

It puts Xcode's tools in DIR/bin and usbmuxd's socket at DIR/usbmuxd, and runs until its input closes. Each line of
input is `[WHO, {FIELD: VALUE}]`, which sets fields of a device, or of "xcode", and is answered with all of its fields.
WHO may also be a part of one: `UDID.wifi`, `UDID.inbox`, `xcode.network`.
The field `runner` starts (with a port) or kills (with null) a device's WebDriverAgent.
"""

import json
import select
import shlex
import socketserver
import sys
import threading
from contextlib import suppress
from pathlib import Path

from call import Call, Exit
from device import Device
from simctl import save_states
from timing import Timing
from usbmuxd import Usbmuxd
from xcode import Xcode

DEVICES = [
    Device("A0000000-0000-4000-8000-00000000000A", "iPhone 17", True, points=(402, 874), scale=3),
    Device("B0000000-0000-4000-8000-00000000000B", "iPhone SE", True, booted=False),
    Device("00008110-000A1B2C3D4E5F60", "Lab iPhone", False),
]
# The stand-in checkout has only the lines that `setup ios` deletes.
WEB_SERVER = """\
  [self initScreenshotsBroadcaster];
  [self.server setDefaultHeader:@"Access-Control-Allow-Origin" value:@"*"];
  [self.server setDefaultHeader:@"Access-Control-Allow-Headers" value:@"Content-Type, X-Requested-With"];
"""
HELPERS = '  info[@"customActions"] = FBValueOrNull(wrappedSnapshot.wdCustomActions);\n'


class Tools(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    xcode: Xcode


class Tool(socketserver.StreamRequestHandler):
    server: Tools

    def handle(self) -> None:
        with suppress(OSError, json.JSONDecodeError):
            program, arguments, environment, given = json.loads(self.rfile.readline())
            try:
                self.server.xcode.run(program, Call(arguments, environment, given, self.write, self.fate))
                self.write("exit", 0)
            except Exit as failure:
                self.write(2, failure.args[1])
                self.write("exit", failure.args[0])

    def write(self, stream: int | str, content: int | str) -> None:
        self.wfile.write(json.dumps([stream, content]).encode() + b"\n")

    def fate(self) -> str:
        if not select.select([self.request], [], [], 0.05)[0]:
            return ""
        with suppress(OSError):
            if self.request.recv(1):
                return "interrupted"
        return "killed"


def main(root: Path, seed: int | None) -> None:
    xcode = Xcode(root, {device.udid: device for device in DEVICES}, timing=Timing(seed))
    for device in DEVICES:
        device.host_proxy = xcode.network.proxy
        device.timing, device.padded = Timing(seed), seed is not None
    tools = Tools(str(root / "tools"), Tool)
    tools.xcode = xcode
    for server in (tools, Usbmuxd(str(root / "usbmuxd"), xcode.devices, xcode.runners)):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    for folder in ("bin", "crashes", "wda/WebDriverAgent.xcodeproj", "wda/WebDriverAgentLib/Routing"):
        (root / folder).mkdir(parents=True)
    (root / "wda/WebDriverAgentLib/Routing/FBWebServer.m").write_text(WEB_SERVER)
    (root / "wda/WebDriverAgentLib/Categories").mkdir()
    (root / "wda/WebDriverAgentLib/Categories/XCUIApplication+FBHelpers.m").write_text(HELPERS)
    for name in ("xcrun", "xcodebuild", "xcode-select", "xcodegen", "networksetup"):
        command = [sys.executable, "-IS", str(Path(__file__).resolve().with_name("tool.py")), str(root / "tools"), name]
        (root / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (root / "bin" / name).chmod(0o755)

    for line in sys.stdin:
        who, changes = json.loads(line)
        owner, _, part = who.partition(".")
        subject = xcode if owner == "xcode" else xcode.devices[owner]
        subject = getattr(subject, part) if part else subject
        for name, value in changes.items():
            if name != "runner":
                setattr(subject, name, value)
            elif value is None:
                xcode.end_runner(xcode.devices[who])
            else:
                xcode.start_runner(xcode.devices[who], {"USE_PORT": str(value)})
        save_states(xcode)
        print(json.dumps(vars(subject), default=lambda _: None), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
