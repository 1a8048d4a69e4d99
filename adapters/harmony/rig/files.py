"""The rig's folder, through which a test sets faults and learns what the phone has."""

from pathlib import Path

# A program's exit status and output.
Answer = tuple[int, str]


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, fault: str) -> bool:
        return (self.folder / fault).exists()

    def takes(self, fault: str) -> bool:
        had = self.has(fault)
        (self.folder / fault).unlink(missing_ok=True)
        return had

    def content(self, name: str) -> str:
        try:
            return (self.folder / name).read_text()
        except FileNotFoundError:
            return ""

    def append(self, name: str, line: str) -> None:
        with (self.folder / name).open("a") as file:
            file.write(f"{line}\n")
