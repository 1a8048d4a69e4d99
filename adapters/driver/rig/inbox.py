"""The Inbox page of every rig's demo app: a recycled list of invoices, and a button that should delete the second.

What the button really does is the page's `behaviour`. Each comes as a pair, of which the first keeps the invoice:

    spinning, spins         a spinner replaces the list: for good, or until it has been read a few times
    asks                    a dialog opens, and only its Confirm deletes
    blank, page             a web view replaces the list: one that exposes nothing, or one that says "All done"
    moves, deletes          the invoice goes to the list's end, or away
    overhears, announces    the toast "Deleted" is another app's, or its own
"""

from dataclasses import dataclass, field

TARGET = "Invoice 2"
ROWS_IN_VIEW = 6


@dataclass
class Inbox:
    # With none, the app has no such page.
    behaviour: str = ""
    rows: list[str] = field(default_factory=lambda: [f"Invoice {number}" for number in range(1, 11)])
    # One of list, spinner, dialog, blank and page.
    showing: str = "list"
    # Whose toast is up: "own", "other" or nobody's.
    toast: str = ""
    # In rows.
    offset: float = 0
    spinner_reads: int = 0

    def delete(self) -> None:
        instead = {"spinning": "spinner", "spins": "spinner", "asks": "dialog", "blank": "blank", "page": "page"}
        self.showing = instead.get(self.behaviour, "list")
        self.toast = {"overhears": "other", "announces": "own"}.get(self.behaviour, "")
        if self.behaviour in ("spins", "page", "moves", "deletes", "announces"):
            self.rows.remove(TARGET)
        if self.behaviour == "moves":
            self.rows.append(TARGET)

    def confirm(self) -> None:
        self.showing = "list"
        self.rows.remove(TARGET)

    def note_read(self) -> None:
        self.spinner_reads += self.showing == "spinner"
        if self.behaviour == "spins" and self.spinner_reads > 3:
            self.showing = "list"

    def furthest(self) -> int:
        return len(self.rows) - ROWS_IN_VIEW

    def scroll(self, rows: float) -> None:
        self.offset = max(0, min(self.furthest(), self.offset + rows))

    def in_view(self, top: int, row_height: int) -> list[tuple[str, int, int]]:
        """Each row that has a view, with its top and bottom as the list's edges cut them."""
        bottom, first = top + ROWS_IN_VIEW * row_height, top - round(self.offset * row_height)
        tops = ((row, first + place * row_height) for place, row in enumerate(self.rows))
        cut = ((row, max(y, top), min(y + row_height, bottom)) for row, y in tops)
        return [(row, start, end) for row, start, end in cut if start < end]
