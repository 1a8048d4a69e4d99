"""What `xcrun`, `xcodebuild` and `xcode-select` are on the stand-in Mac: each hands its command line to `mac.py`."""

import json
import os
import signal
import socket
import sys

with socket.socket(socket.AF_UNIX) as mac:
    mac.connect(sys.argv[1])
    signal.signal(signal.SIGINT, lambda *_: mac.sendall(b"!"))
    environment = {name: value for name, value in os.environ.items() if name.startswith(("SIMCTL_", "DEVELOPER_DIR"))}
    given = sys.stdin.buffer.read().decode() if {"pbcopy", "-"} & set(sys.argv) else ""
    mac.sendall(json.dumps([sys.argv[2], sys.argv[3:], environment, given]).encode() + b"\n")
    for line in mac.makefile():
        stream, content = json.loads(line)
        if stream == "exit":
            sys.exit(content)
        os.write(stream, content.encode())
    sys.exit(70)
