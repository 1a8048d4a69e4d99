"""AVDs as avdmanager lays them out, and what the emulator does to one while it runs."""

import json
import os
from pathlib import Path

DISK = "userdata-qemu.img.qcow2"


def create(home: Path, name: str) -> None:
    """As it is after a first run: with disks, a snapshot, and a lock file that is never removed."""
    folder = home / f"{name}.avd"
    (folder / "snapshots/default_boot").mkdir(parents=True)
    (home / f"{name}.ini").write_text(
        f"avd.ini.encoding=UTF-8\npath={folder}\npath.rel=avd/{name}.avd\ntarget=android-34\n"
    )
    (folder / "config.ini").write_text(
        f"AvdId = {name}\navd.ini.displayname = {name}\nhw.lcd.width = 1080\nsdcard.path = {folder}/sdcard.img\n"
    )
    for hardware in ("hardware-qemu.ini", "snapshots/default_boot/hardware.ini"):
        (folder / hardware).write_text(f"avd.name = {name}\ndisk.dataPartition.path = {folder}/userdata-qemu.img\n")
    for empty in ("multiinstance.lock", "sdcard.img", "userdata-qemu.img"):
        (folder / empty).touch()
    os.truncate(folder / "userdata-qemu.img", 64 << 20)
    (folder / DISK).write_text(json.dumps({"has_app": True}))


def read_ini(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in path.read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


class Running:
    """Raises ValueError, with the emulator's complaint, if the AVD cannot start."""

    def __init__(self, home: Path, name: str, pid: str) -> None:
        if not (home / f"{name}.ini").exists():
            raise ValueError(f"Unknown AVD name [{name}], use -list-avds to see valid list.")
        self.folder = Path(read_ini(home / f"{name}.ini")["path"])
        card = Path(read_ini(self.folder / "config.ini")["sdcard.path"])
        if card.parent != self.folder:
            raise ValueError(f"{card} is another AVD's disk")
        self.lock = self.folder / "hardware-qemu.ini.lock"
        self.lock.write_text(f"{pid}\0")
        self.has_app = bool(json.loads((self.folder / DISK).read_text())["has_app"])

    def end(self, has_app: bool) -> None:
        (self.folder / DISK).write_text(json.dumps({"has_app": has_app}))
        self.lock.unlink(missing_ok=True)
