"""Stand-ins for Android's own programs. Their words and exit statuses are those of Android 14's source, which
reports many failures with status 0."""

import select
import threading
from pathlib import Path
from xml.sax.saxutils import quoteattr

from device import APP, CHARACTER_KEYS, KEYS, LAUNCHER, PROMPTER
from services import Services
from views import bounds

INJECTION_DENIED = "Injecting input events requires the caller to have the INJECT_EVENTS permission."
SETTINGS_DENIED = "Permission denial: writing to settings requires:android.permission.WRITE_SECURE_SETTINGS"
DUMPED = ("text", "resource-id", "class", "package", "content-desc", "checkable", "checked", "clickable", "enabled",
          "focused", "scrollable", "password", "bounds")  # fmt: skip


class Programs(Services):
    def run_getprop(self) -> None:
        properties = {
            "init.svc.bootanim": "running" if self.has("booting") else "stopped",
            "ro.boot.qemu": "" if self.has("physical") else "1",
            "ro.boot.qemu.avd_name": self.device.avd,
            "ro.build.version.release": "14",
            "ro.build.version.sdk": self.device.api,
            "ro.debuggable": int(not self.has("user_build")),
            "ro.product.model": "sdk_gphone64_x86_64",
            "ro.serialno": "EMULATOR34X1",
            "sys.boot_completed": "" if self.has("booting") else "1",
        }
        self.say(*(f"[{name}]: [{value}]" for name, value in properties.items()))

    def run_service(self, _check: str, name: str) -> None:
        self.say(f"Service {name}: {'not found' if self.has('booting') else 'found'}")

    def run_wm(self, verb: str) -> None:
        if verb == "size":
            self.say("Physical size: 1080x2400")
        elif verb == "dismiss-keyguard":
            self.device.faults.discard("keyguard")

    def run_settings(self, verb: str, table: str, key: str, value: str = "") -> int | None:
        device = self.device
        settings = device.globals if table == "global" and "proxy" not in key else device.settings
        if verb == "get":
            self.say(settings.get(key, "null"))
        elif table == "global" and self.has("settings_denied"):
            return self.throw(verb, f"SecurityException: {SETTINGS_DENIED}")
        elif verb == "delete":
            self.say(f"Deleted {int(settings.pop(key, None) is not None)} rows")
        else:
            settings[key] = value
            if "rotation" in key:
                device.delays.after(device.delays.draw("turn"), device.turn)
            if key == "http_proxy":
                threading.Timer(0.1, self.take_up_proxy).start()
        return None

    def take_up_proxy(self) -> None:
        """As ProxyTracker does when it hears of the change. It ignores a key that is empty or gone."""
        with self.device.changed:
            settings = self.device.settings
            host, colon, port = settings.get("http_proxy", "").partition(":")
            if colon and port.isdigit():
                settings |= {"global_http_proxy_host": host, "global_http_proxy_port": port}
                settings |= {"global_http_proxy_exclusion_list": "", "global_proxy_pac_url": ""}

    def run_appops(self, _set: str, _uid: str, operation: str, mode: str) -> None:
        self.device.settings[operation] = mode

    def run_pidof(self, name: str) -> int:
        running = name == APP and self.device.pid != 0
        self.say(str(self.device.pid) if running else "")
        return int(not running)

    def run_dumpsys(self, *words: str) -> None:
        device = self.device
        if words == ("window", "policy"):
            keyguard = self.has("keyguard") or self.has("locked")
            self.say("    KeyguardServiceDelegate", f"      showing={keyguard}".lower())
            self.say(f"      secure={self.has('locked')}".lower())
            self.say(f"      screenState=SCREEN_STATE_{'OFF' if self.has('asleep') else 'ON'}")
        elif words == ("window", "displays"):
            self.say("  Display: mDisplayId=2", "    init=720x480 160dpi cur=720x480 app=720x480", "  mFocusedApp=null")
            self.say(
                "  Display: mDisplayId=0 (organized)",
                "    init=1080x2400 420dpi cur={}x{} app=1x1".format(*device.size()),
            )
            self.say(f"  mFocusedApp=ActivityRecord{{d8d4103 u0 {APP}/.DemoActivity t12}}")
            frame = f"frame={bounds(device.keyboard_box())} visible={device.keyboard}".lower()
            self.say(f"      InsetsSource id=3 type=ime {frame} flags= insetsRoundedCornerFrame=false")
        elif words == ("window",):
            focus = "NotificationShade" if device.switches["shade"] == "open" else f"{APP}/{APP}.DemoActivity"
            self.say("  Window #3 Window{77e1 u0 NotificationShade}:", f"  mCurrentFocus=Window{{3c4aa18 u0 {focus}}}")
        elif words == ("window", "windows"):
            if device.error:
                self.say(f"  Window #0 Window{{9b1c2 u0 Application Not Responding: {device.error}}}:")
            for number, kind in enumerate(["APPLICATION"] * device.has_dialog() + ["BASE_APPLICATION"]):
                self.say(
                    f"  Window #{number} Window{{3c4aa18 u0 {APP}/{APP}.DemoActivity}}:",
                    f"    mOwnerUid=10190 showForAllUsers=false package={APP} appop=NONE",
                    f"    mAttrs={{(0,0)(fillxfill) sim={{adjust=pan}} ty={kind} wanim=0x1030309",
                    f"      fl=LAYOUT_IN_SCREEN {'SECURE ' * self.has('secure')}LAYOUT_INSET_DECOR SPLIT_TOUCH",
                    f"    mHasSurface=true isReadyForDisplay()={str(device.screen is not None).lower()}",
                )
        elif words[0] == "input_method":
            self.say(f"  mInputShown={str(device.ime.wanted).lower()}")
            if "CRITICAL" not in words:
                self.say(*["    initialSelStart=0 initialSelEnd=0 initialCapsMode=0x0"] * bool(device.focus))
                self.say(f"  mCursorSelStart={device.cursor} mCursorSelEnd={device.cursor} mCursorCandStart=-1")
                self.say(f"  mIsInputViewShown={str(device.ime.has_view).lower()} mStatusIcon=0")
        elif words == ("activity", "activities"):
            app = [f"{APP}/.DemoActivity"] * bool(device.screen or device.saved)
            stack = [*app, f"{LAUNCHER}/.Launcher"] if device.screen else [f"{LAUNCHER}/.Launcher", *app]
            for activity in [f"{PROMPTER}/.GrantPermissionsActivity"] * device.prompt + stack:
                self.say(f"    * Hist  #0: ActivityRecord{{2e u0 {activity} t12}}")
        elif words[0] == "package":
            self.dump_package(words[1])

    def run_input(self, verb: str, *words: str) -> int | None:
        device = self.device
        if self.has("injection_denied"):
            return self.throw(verb, f"SecurityException: {INJECTION_DENIED}")
        if verb == "text" and not words[0].isascii():
            return self.throw(verb, "NullPointerException: Attempt to get length of null array")
        if verb == "text":
            for character in words[0].replace("%s", " "):
                device.press(CHARACTER_KEYS + ord(character))
        elif verb == "keyevent":
            for key in words:
                device.press(int(key) if key.isdigit() else KEYS[key.removeprefix("KEYCODE_")])
        elif verb == "tap" or words[:2] == words[2:4]:
            device.tap(int(words[0]), int(words[1]))
        else:
            start, end = list(map(int, words[:2])), list(map(int, words[2:4]))
            device.stroke({"from": start, "to": end}, start[1] - end[1])
        return None

    def run_uiautomator(self, _dump: str, path: str) -> int | None:
        if self.device.automation_held or self.has("other_tool"):
            return 137
        self.device.delays.spend("dump")
        if self.device.settings["accelerometer_rotation"] == "0":
            # As it ends, it locks the display to the rotation that it found.
            self.device.settings["user_rotation"] = str(int(self.device.is_turned))
        self.device.inbox.note_read()
        window = next((window for window in self.device.windows() if window.active), None)
        if window is None:
            return self.complain("ERROR: null root node returned by UiTestAutomationBridge.", 0)
        if self.has("never_idle"):
            return self.complain("ERROR: could not get idle state.", 0)
        xml = "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?><hierarchy rotation=\"0\">"
        depth, dumped = -1, [*DUMPED, "hint"] if self.device.api >= 35 else DUMPED
        for node in window.records():
            attributes = " ".join(f"{key}={quoteattr(node.get(key, ''))}" for key in dumped)
            xml += "</node>" * (depth + 1 - int(node["depth"])) + f"<node {attributes}>"
            depth = int(node["depth"])
        xml += "</node>" * (depth + 1) + "</hierarchy>"
        if not self.has("dump_unwritten"):
            (self.root / path.lstrip("/")).write_text(xml[:-20] if self.has("dump_cut") else xml, encoding="utf-8")
        self.say(f"UI hierchary dumped to: {path}")
        return None

    def run_screencap(self, *words: str) -> None:
        if self.has("foldable") and "-d" not in words:
            self.say("[Warning] Multiple displays were found, but no display id was specified!")
        self.device.delays.spend("screenshot")
        self.stdout.write(self.device.png())

    def run_logcat(self, *words: str) -> int | None:
        since, sent = float(words[words.index("-T") + 1]), 0
        tags = [word.split(":")[0] for word in words if ":" in word]
        self.say("--------- beginning of main")
        while not self.has("logd_down"):
            for at, pid, level, tag, message in self.device.log[sent:]:
                if at >= since and (not tags or tag in tags) and (not tag.startswith("am_") or "events" in words):
                    self.say(f"{at:19.3f} {pid:5} {pid:5} {level} {tag:8}: {message}")
            sent = len(self.device.log)
            if "-d" in words or select.select([self.caller], [], [], 0)[0]:
                return None
            self.device.changed.wait()
        return self.complain("logcat: Unexpected EOF!", 1)

    def run_vet_dex(self, path: str) -> int | None:
        """What ART would object to."""
        dex = self.root / path.lstrip("/")
        if (
            self.has("helper_broken")
            or dex.read_bytes() != (Path(__file__).parent / "../helper/helper.dex").read_bytes()
        ):
            return self.complain("Aborted", 134)
        if dex.stat().st_mode & 0o222:
            return self.complain(f"java.lang.SecurityException: Writable dex file '{path}' is not allowed.", 134)
        return None

    def run_vet_recording(self, *_words: str) -> int | None:
        return self.complain("Encoder failed (err=-38)", 218) if self.has("no_encoder") else None
