"""The programs that manage apps and media: aa, bm, atm, pidof and mediatool.

Faults, each switched on by a file of its name:

    slow-exit       a process that is stopped is still listed by the next three calls of pidof
    atm-ignores     `atm perm` says Success, and changes nothing
    system-app      `bm uninstall` says that it worked, and removes only the updates

The app's granted permissions are in the file `granted`, the parameters of its last start in `want`, and the media
library in the folder `gallery`.
"""

import json
from pathlib import Path

from files import Answer, Files
from screens import APP, Screens
from timing import Timing, is_before

TOKEN = "537109623"
BUNDLE = {
    "applicationInfo": {"accessTokenId": int(TOKEN)},
    "entryModuleName": "phone",
    "hapModuleInfos": [
        {"moduleName": "picker", "mainElementName": "", "abilityInfos": [{"name": "EntryAbility", "skills": []}]},
        {"moduleName": "phone", "mainElementName": "DemoAbility", "abilityInfos": [{"name": "DemoAbility"}]},
    ],
}
ASKED = [f"ohos.permission.{name}" for name in ("CAMERA", "APPROXIMATELY_LOCATION", "READ_CALENDAR")]
STARTED = 0, "start ability successfully.\n"


class Apps:
    def __init__(self, files: Files, screens: Screens, timing: Timing) -> None:
        self.files, self.screens, self.timing = files, screens, timing
        self.pid = 0
        # The process that was last stopped, and until when and for how many looks it is still there.
        self.dying, self.dies_at, self.dying_looks = 0, 0.0, 0

    def run(self, words: list[str], is_locked: bool) -> Answer:
        is_installed = not self.files.has("uninstalled")
        match words:
            case ["pidof", name]:
                pids = self.pids() if name == APP else []
                return (0, " ".join(map(str, pids)) + "\n") if pids else (1, "")
            case ["bm", "dump", "-n", name] if name == APP and is_installed:
                return 0, f"{APP}:\n{json.dumps(BUNDLE, indent=4)}\n"
            case ["bm", "dump", "-n", _]:
                return 0, "error: failed to get information and the parameters may be wrong.\n"
            case ["bm", "clean", "-n", _, "-d"]:
                self.screens.is_dark = False
                self.files.takes("granted")
                return 0, "clean bundle data files successfully.\n"
            case ["bm", "clean", "-n", _, "-c"]:
                return 0, "clean bundle cache files successfully.\n"
            case ["bm", "uninstall", "-n", name] if name == APP and is_installed:
                self.stop()
                if not self.files.has("system-app"):
                    self.files.append("uninstalled", APP)
                return 0, "uninstall bundle successfully.\n"
            case ["bm", "uninstall", "-n", _]:
                return (
                    0,
                    "error: failed to uninstall bundle.\ncode:9568386\nerror: uninstall missing installed bundle.\n",
                )
            case ["aa", "force-stop", name, *_] if name == APP and self.screens.pages:
                self.files.append("stopped", "in front" if self.screens.is_in_front else "in the background")
                self.stop()
                return 0, "force stop process successfully.\n"
            case ["aa", "force-stop", *_]:
                return 0, "error: failed to force stop process.\n"
            case ["aa", "start", *_] if is_locked:
                return 0, "error: failed to start ability.\nError Code:10106102  Error Message:The screen is locked\n"
            case ["aa", "start", "-b", _, "-a", "DemoAbility", "-m", "phone", *parameters]:
                (self.files.folder / "want").write_text(json.dumps(want(parameters)))
                self.start()
                return STARTED
            case ["aa", "start", "-U", url, *options] if url.startswith("http"):
                # With no action, it reports success and nothing opens.
                if "ohos.want.action.viewData" in options:
                    self.start()
                    self.screens.open("about")
                return STARTED
            case ["aa", "start", *_]:
                return 0, "error: failed to start ability.\nError Code:10104001  Error Message:No such ability\n"
            case ["atm" | "mediatool" as program, *_] if self.files.has("old"):
                return 127, f"/bin/sh: {program}: inaccessible or not found\n"
            case ["atm", *rest]:
                return 0, self.atm(rest)
            case ["mediatool", *rest]:
                return 0, self.mediatool(rest)
        return 0, f"{words[0]}: unknown option\n"

    def pids(self) -> list[int]:
        self.dying_looks -= 1
        is_dying = self.dying_looks >= 0 or is_before(self.dies_at)
        return [self.dying] * is_dying + [self.pid] * bool(self.screens.pages)

    def start(self) -> None:
        self.screens.order.url = self.files.content("shop")
        if not self.screens.pages:
            self.pid = max(self.pid + 1, 4000)
            self.screens.inbox.behaviour = self.files.content("inbox")
            self.screens.open("home")
            self.screens.drawn_at = self.timing.deadline("first frame")
        self.screens.is_in_front = True

    def stop(self) -> None:
        if self.screens.pages:
            self.dying, self.dies_at = self.pid, self.timing.deadline("process ends")
            self.dying_looks = 3 * self.files.has("slow-exit")
        self.screens.stop()

    def atm(self, words: list[str]) -> str:
        granted = set(self.files.content("granted").split())
        match words:
            case ["perm", "-h"]:
                return "usage: atm perm <option>.\n  -g, --grant -i <token-id> -p <permission-name>\n"
            case ["perm", "-g" | "-c" as change, "-i", token, "-p", name] if token == TOKEN and name in ASKED:
                if self.files.has("atm-ignores"):
                    return "Success\n"
                if change == "-c" and name in granted:
                    self.stop()
                granted = granted | {name} if change == "-g" else granted - {name}
                (self.files.folder / "granted").write_text(" ".join(sorted(granted)))
                return "Success\n"
            case ["dump", "-t", "-i", token] if token == TOKEN:
                states = [("ohos.permission.INTERNET", 0, 4), *((it, 0 if it in granted else -1, 0) for it in ASKED)]
                form = '    {{\n      "permissionName": "{}",\n      "grantStatus": {},\n      "grantFlag": {},\n    }}'
                entries = ",\n".join(form.format(*state) for state in states)
                return f'{{\n  "tokenID": {TOKEN},\n  "permStateList": [\n{entries}\n  ]\n}}\n'
        return "Failure\n"

    def mediatool(self, words: list[str]) -> str:
        gallery = self.files.folder / "gallery"
        gallery.mkdir(exist_ok=True)
        match words:
            case ["send", path] if Path(path).suffix in (".jpg", ".png", ".mp4", ".mp3"):
                Path(path).rename(gallery / Path(path).name)
                return f"file://media/Photo/3/IMG_1721381297_001/{Path(path).name}\n"
            case ["send", path]:
                return f"[FAIL] send failed. path:{path}\n"
            case ["delete", uri]:
                (gallery / uri.rpartition("/")[2]).unlink(missing_ok=True)
                return "[SUCCESS] delete success.\n"
        return "usage:\n  send file from path to medialibrary\n"


def want(words: list[str]) -> dict[str, object]:
    match words:
        case ["--psn", key, *rest]:
            return {key: ""} | want(rest)
        case ["--ps", key, value, *rest]:
            return {key: value} | want(rest)
        case ["--pi" | "--pb", key, value, *rest]:
            return {key: json.loads(value)} | want(rest)
    return {}
