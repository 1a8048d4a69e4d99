"""One run of a stand-in tool."""

from collections.abc import Callable
from dataclasses import dataclass


class Exit(Exception):
    """Its arguments are an exit code and what goes to stderr."""


@dataclass
class Call:
    arguments: list[str]
    environment: dict[str, str]
    input: str
    # Writes to a stream, by its number.
    write: Callable[[int, str], None]
    # Waits a moment, and says what has become of the process: "", "interrupted" or "killed".
    fate: Callable[[], str]

    def option(self, name: str) -> str:
        return self.arguments[self.arguments.index(name) + 1]
