"""Classes as a linker sees them, from jars or from the dex. Every type is a descriptor, such as `Ljava/lang/Object;`."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

PUBLIC, PRIVATE, PROTECTED, STATIC, INTERFACE, ABSTRACT = 0x1, 0x2, 0x4, 0x8, 0x200, 0x400


@dataclass
class Class:
    name: str
    access: int = 0
    # The superclass comes first.
    parents: list[str] = field(default_factory=list)
    # The access flags of each `name:descriptor`.
    members: dict[str, int] = field(default_factory=dict)


class Android:
    """One API level with the helper in it. The framework's jar has no `java.*`, which `core` gives."""

    def __init__(self, helper: dict[str, Class], framework: Path, core: Path) -> None:
        self.known: dict[str, Class | None] = dict(helper)
        self.framework, self.core = ZipFile(framework), ZipFile(core)

    def find(self, name: str) -> Class | None:
        if name.startswith("["):
            return Class(name, PUBLIC, ["Ljava/lang/Object;"], {"clone:()Ljava/lang/Object;": PUBLIC})
        if name not in self.known:
            jar = self.core if name.startswith(("Ljava/", "Ljavax/")) else self.framework
            try:
                self.known[name] = parse_class(jar.read(f"{name[1:-1]}.class"))
            except KeyError:
                self.known[name] = None
        return self.known[name]

    def lineage(self, name: str) -> Iterator[Class]:
        """The class, and then all that it inherits from."""
        if found := self.find(name):
            yield found
            for parent in found.parents:
                yield from self.lineage(parent)


def parse_class(data: bytes) -> Class:
    at = 8

    def number(size: int = 2) -> int:
        nonlocal at
        at += size
        return int.from_bytes(data[at - size : at], "big")

    def take(size: int) -> bytes:
        nonlocal at
        at += size
        return data[at - size : at]

    pool, count = [b""], number()
    while len(pool) < count:
        tag = number(1)
        pool.append(take(number() if tag == 1 else CONSTANT_SIZES[tag]))
        # A long or a double takes two places.
        pool += [b""] * (tag in (5, 6))

    def class_name(index: int) -> str:
        return f"L{pool[struct.unpack('>H', pool[index])[0]].decode()};"

    access, this, superclass = number(), number(), number()
    parents = [superclass, *(number() for _ in range(number()))]
    parsed = Class(class_name(this), access, [class_name(parent) for parent in parents if parent])
    for _ in ("fields", "methods"):
        for _member in range(number()):
            access, name, descriptor = number(), pool[number()], pool[number()]
            parsed.members[f"{name.decode()}:{descriptor.decode()}"] = access
            for _attribute in range(number()):
                number()
                take(number(4))
    return parsed


CONSTANT_SIZES = {
    3: 4,
    4: 4,
    5: 8,
    6: 8,
    7: 2,
    8: 2,
    9: 4,
    10: 4,
    11: 4,
    12: 4,
    15: 3,
    16: 2,
    17: 4,
    18: 4,
    19: 2,
    20: 2,
}
