"""The part of NSPredicate's language that has comparisons, IN, NOT, AND and OR. As there, they short-circuit."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
Lookup = Callable[[str], object]
Test = Callable[[Lookup], bool]
TOKEN = re.compile(r"'[^']*'|==|-?\d+|[\w.]+|\S")


def parse(text: str) -> Test:
    """Raises ValueError for what it does not understand."""
    tokens = ["", *reversed(TOKEN.findall(text))]

    def takes(word: str) -> bool:
        return tokens[-1] == word and bool(tokens.pop())

    def expect(word: str) -> None:
        if not takes(word):
            raise ValueError(f"wanted {word}, and found {tokens[-1]!r}")

    def constant() -> object:
        token = tokens.pop()
        return token[1:-1] if token.startswith("'") else int(token)

    def listed(item: Callable[[], T], separator: str) -> list[T]:
        items = [item()]
        while takes(separator):
            items.append(item())
        return items

    def either() -> Test:
        tests = listed(both, "OR")
        return lambda lookup: any(test(lookup) for test in tests)

    def both() -> Test:
        tests = listed(single, "AND")
        return lambda lookup: all(test(lookup) for test in tests)

    def single() -> Test:
        if takes("NOT"):
            negated = single()
            return lambda lookup: not negated(lookup)
        if takes("("):
            inner = either()
            expect(")")
            return inner
        key = tokens.pop()
        if takes("IN"):
            expect("{")
            values = listed(constant, ",")
            expect("}")
        else:
            expect("==")
            values = [constant()]
        return lambda lookup: lookup(key) in values

    test = either()
    if tokens != [""]:
        raise ValueError(f"{tokens[-1]!r} is left over")
    return test
