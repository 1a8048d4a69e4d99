"""What the helper needs of Android, and why one API level does not give it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .classes import ABSTRACT, INTERFACE, PROTECTED, PUBLIC, STATIC, Android
from .dex import Dex
from .reflection import Lookup, lookups


@dataclass(frozen=True)
class Link:
    owner: str
    # `name:descriptor`, or empty for the class alone.
    member: str = ""
    opcode: str = ""


Need = Link | Lookup


def needs(dex: Dex) -> set[Need]:
    found: set[Need] = {*lookups(dex)}
    types = " ".join(" ".join([*own.parents, *own.members]) for own in dex.classes.values())
    for method in dex.methods.values():
        types += " ".join(method.caught)
        for step in method.code.values():
            if not step.opcode.startswith("const-string"):
                types += f" {step.operand}"
                owner, _, member = step.operand.partition(".")
                if ":" in member and member not in getattr(dex.classes.get(owner), "members", ()):
                    found.add(Link(owner, member, step.opcode.partition("/")[0]))
    return found | {Link(name) for name in re.findall(r"L[\w/$]+;", types) if name not in dex.classes}


def label(need: Need) -> str:
    """As levels.tsv has it."""
    member = need.member if isinstance(need, Link) else need.start
    return f"{need.owner[1:-1].replace('/', '.')} {member.replace(':(', '(').rstrip(':')}".strip()


def fault(need: Need, android: Android, dex: Dex) -> str | None:
    owner = android.find(need.owner)
    if not owner:
        return "the class is missing"
    is_link = isinstance(need, Link)
    if is_link and not owner.access & PUBLIC and need.owner not in dex.classes:
        return "the class is not public"
    wanted = need.member if isinstance(need, Link) else need.start
    if not wanted:
        return None
    is_declared = isinstance(need, Lookup) and need.declared
    classes = [owner] if is_declared or wanted.startswith("<init>") else android.lineage(need.owner)
    members = ((it.name, name, access) for it in classes for name, access in it.members.items())
    found = next((it for it in members if (it[1] == wanted if is_link else it[1].startswith(wanted))), None)
    if not found:
        return "it is missing"
    holder, _, access = found
    # Only a subclass is compiled to use what is protected.
    if not (is_declared or holder in dex.classes or access & (PUBLIC | PROTECTED if is_link else PUBLIC)):
        return "it is not public"
    if isinstance(need, Link):
        if bool(access & STATIC) != need.opcode.startswith(("invoke-static", "sget", "sput")):
            return f"it is {'' if access & STATIC else 'not '}static"
        if need.opcode == ("invoke-virtual" if owner.access & INTERFACE else "invoke-interface"):
            return f"its class is {'' if owner.access & INTERFACE else 'not '}an interface"
    return None


def unimplemented(android: Android, dex: Dex) -> Iterator[str]:
    """Abstract methods that Android may call on a class of the helper's, which has no body for them."""
    for own in dex.classes.values():
        members = [member for it in android.lineage(own.name) for member in it.members.items()]
        bodies = {name for name, access in members if not access & ABSTRACT}
        if not own.access & ABSTRACT:
            yield from (f"{own.name[1:-1]} lacks {name}" for name, _ in members if name not in bodies)
