"""A dex file's classes and code, as Android's own `dexdump` gives them once it has verified the file."""

import re
import struct
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from .classes import Class


@dataclass
class Instruction:
    opcode: str
    registers: list[int]
    # A literal, a type, or a member as `Lowner;.name:descriptor`.
    operand: str
    # Where it can go on to, without an exception.
    targets: list[int]


@dataclass
class Method:
    owner: str
    name: str
    first_argument: int = 0
    code: dict[int, Instruction] = field(default_factory=dict)
    handlers: list[tuple[range, int]] = field(default_factory=list)
    caught: list[str] = field(default_factory=list)


@dataclass
class Dex:
    classes: dict[str, Class] = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)


def read(path: Path) -> Dex:
    dumped = subprocess.run(["dexdump", "-d", path], capture_output=True, text=True, errors="replace", check=False)
    if dumped.returncode:
        sys.exit(f"dexdump rejects {path}: {dumped.stderr.strip()}")
    dex, data = Dex(), path.read_bytes()
    for text in dumped.stdout.split("\nClass #")[1:]:
        head, *members = re.split(r"\n +#\d+ +: \(in ", text)
        name, *parents = re.findall(r"'(L.+;)'", head)
        dex.classes[name] = Class(name, int(value(head, "Access flags").split()[0], 16), parents)
        for member in members:
            signature = f"{value(member, 'name')}:{value(member, 'type')}"
            dex.classes[name].members[signature] = int(value(member, "access").split()[0], 16)
            if "insns size" in member:
                dex.methods[f"{name}.{signature}"] = parse_method(Method(name, value(member, "name")), member, data)
    return dex


def value(text: str, label: str) -> str:
    return str(re.findall(rf"^ +{label} +: (.*)", text, re.MULTILINE)[0]).strip("'")


def parse_method(method: Method, text: str, data: bytes) -> Method:
    method.first_argument = int(value(text, "registers")) - int(value(text, "ins"))
    lines = re.findall(r"^([0-9a-f]{6}): [0-9a-f. ]+\|([0-9a-f]{4}): (\S+) ?(.*)", text, re.MULTILINE)
    addresses = [int(address, 16) for _, address, _, _ in lines]
    for place, (offset, _, opcode, rest) in enumerate(lines):
        registers, operand = re.findall(r"^(\{[^}]*\}(?:, )?|(?:v\d+(?:, | |$))*)(.*)", rest)[0]
        operand = operand.rsplit(" // ", 1)[0]
        targets = [] if opcode.startswith(("goto", "return", "throw")) else addresses[place + 1 : place + 2]
        if opcode.startswith(("goto", "if-")):
            targets.append(int(operand, 16))
        elif opcode.endswith("-switch"):
            table = int(offset, 16) + 2 * (int(operand, 16) - addresses[place])
            targets += [addresses[place] + jump for jump in switch_jumps(data, table)]
        numbers = [int(number) for number in re.findall(r"\d+", registers)]
        method.code[addresses[place]] = Instruction(opcode, numbers, operand, targets)
    for start, end, handlers in re.findall(r"0x(\w{4}) - 0x(\w{4})\n((?: +\S+ -> 0x\w{4}\n)+)", text):
        tried = range(int(start, 16), int(end, 16))
        method.handlers += [(tried, int(handler, 16)) for handler in re.findall(r"-> 0x(\w{4})", handlers)]
        method.caught += re.findall(r"(\S+;) ->", handlers)
    return method


def switch_jumps(data: bytes, table: int) -> tuple[int, ...]:
    """dexdump does not print these. A packed table has one key before them, and a sparse one a key for each."""
    kind, count = struct.unpack_from("<HH", data, table)
    return struct.unpack_from(f"<{count}i", data, table + 4 + 4 * (1 if kind == 0x100 else count))
