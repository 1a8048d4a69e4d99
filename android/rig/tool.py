"""What every stand-in program has: its streams, and the phone."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from device import Device


@dataclass
class Tool:
    """One run of one program. Each `run_` method returns its exit status, or nothing for 0."""

    device: Device
    root: Path
    caller: socket.socket
    stdin: BinaryIO
    stdout: BinaryIO
    stderr: BinaryIO

    def say(self, *lines: str) -> None:
        self.stdout.write("".join(f"{line}\n" for line in lines).encode())

    def complain(self, line: str, status: int) -> int:
        self.stderr.write(f"{line}\n".encode())
        return status

    def throw(self, verb: str, exception: str) -> int:
        return self.complain(f"\nException occurred while executing '{verb}':\njava.lang.{exception}\n\tat Shell", 255)

    def has(self, fault: str) -> bool:
        return fault in self.device.faults


def option(words: tuple[str, ...], name: str, default: str = "") -> str:
    return words[words.index(name) + 1] if name in words else default
