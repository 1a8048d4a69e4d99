"""Stand-ins for `am` and `pm`. Like Android 14's, they report many failures with status 0."""

import hashlib
import time

from device import APP, DECLARED
from tool import Tool, option

PUSH = "com.google.android.c2dm.intent.RECEIVE"


class Packages(Tool):
    is_root = False

    def run_am(self, verb: str, *words: str) -> int | None:
        device = self.device
        if verb == "get-current-user":
            self.say(str(device.user))
        elif verb == "force-stop" and words[0] == APP:
            device.is_stopped = True
            device.stop()
        elif verb == "kill" and words[-1] == APP:
            # An app that has only just left the screen is still saving its state.
            if not device.screen and time.monotonic() >= device.sliding_until and not self.has("foreground_service"):
                device.pid = 0
        elif verb == "broadcast":
            self.broadcast(words)
        elif verb == "start":
            self.start(words)
        return None

    def run_su(self, _root: str, _am: str, verb: str, *words: str) -> int | None:
        if self.has("user_build"):
            return self.complain("/system/bin/sh: su: inaccessible or not found", 127)
        self.is_root = True
        return self.run_am(verb, *words)

    def broadcast(self, words: tuple[str, ...]) -> None:
        device, action, result = self.device, option(words, "-a"), 0
        if action.endswith("CLOSE_SYSTEM_DIALOGS"):
            device.close_error()
        elif action.endswith("MEDIA_SCANNER_SCAN_FILE") and device.api < 30:
            self.scan(option(words, "-d").removeprefix("file://"))
        elif action == PUSH and self.is_root and not device.is_stopped:
            device.pushed.append({words[at + 1]: words[at + 2] for at, word in enumerate(words) if word == "--es"})
            result = -1
        self.say(f"Broadcasting: Intent {{ act={action} flg=0x400000 }}", f"Broadcast completed: result={result}")

    def scan(self, path: str) -> None:
        if (self.root / path.lstrip("/")).is_file() and not self.has("scan_fails"):
            self.device.library.append(path)

    def start(self, words: tuple[str, ...]) -> None:
        device, link = self.device, option(words, "-d")
        self.say("Starting: Intent { act=android.intent.action.MAIN }")
        is_hidden = self.has("link_not_browsable") and option(words, "-c").endswith("BROWSABLE")
        if link and (is_hidden or not link.startswith("tapproof-demo://")):
            return self.say("Error: Activity not started, unable to resolve Intent { act=android.intent.action.VIEW }")
        if self.has("activity_missing"):
            return self.say("Error type 3", f"Error: Activity class {{{APP}/{APP}.DemoActivity}} does not exist.")
        if device.pid:
            self.say("Warning: Activity not started, its current task has been brought to the front")
        elif time.monotonic() < device.kill_due or self.has("never_attaches"):
            return self.say("Status: timeout", "LaunchState: UNKNOWN (-1)", "WaitTime: 10021", "Complete")
        else:
            device.delays.spend("app_start")
        device.is_stopped = False
        device.show("about" if link else device.screen or device.saved or "home")
        self.say("Status: ok", "LaunchState: COLD", f"Activity: {APP}/.DemoActivity", "WaitTime: 312", "Complete")

    def run_pm(self, verb: str, *words: str) -> int | None:
        device = self.device
        is_there, user = device.has_app and APP in words, int(option(words, "--user", "0"))
        if verb == "query-activities" and is_there:
            self.say("2 activities found:")
            for index, name in enumerate(("leakcanary.internal.activity.LeakLauncherActivity", ".Demo$Activity")):
                self.say(
                    f"  Activity #{index}:", "    priority=0 preferredOrder=0 isDefault=false", f"    {APP}/{name}"
                )
        elif verb == "query-receivers" and is_there:
            self.say("1 receivers found:", f"    {APP}/com.google.firebase.iid.FirebaseInstanceIdReceiver")
        elif verb.startswith("query-"):
            self.say(f"No {verb.removeprefix('query-')} found")
        elif verb == "path":
            self.say(*[f"package:/data/app/{APP}/base.apk"] * is_there)
            return int(not is_there)
        elif verb == "list":
            dangerous = (f"  permission:{name}" for name in [*device.known_permissions(), "com.example.OTHER"])
            self.say("Dangerous Permissions:", "", "group:android.permission-group.UNDEFINED", *dangerous)
        elif verb == "clear":
            self.clear(user)
        elif verb == "uninstall":
            if not is_there or self.has("device_admin"):
                self.say(f"Failure [DELETE_FAILED_{'DEVICE_POLICY_MANAGER' if is_there else 'INTERNAL_ERROR'}]")
                return 1
            self.clear(user)
            device.has_app = False
        elif verb in ("grant", "revoke"):
            if words[-1] not in device.known_permissions():
                return self.throw(verb, f"IllegalArgumentException: Unknown permission: {words[-1]}")
            if self.has("grants_denied"):
                return self.throw(
                    verb, "SecurityException: Neither user 2000 nor process has GRANT_RUNTIME_PERMISSIONS"
                )
            if user == device.user:
                device.granted[words[-1]] = verb == "grant"
        elif verb.startswith("install-"):
            self.install(verb, words)
        return None

    def clear(self, user: int) -> None:
        device = self.device
        if user == device.user:
            if device.api >= 34 and device.screen:
                # KILL_TASK_PROCESSES_TIMEOUT_MS. It holds with no seed too, since it costs a careful driver nothing more.
                device.kill_due = time.monotonic() + 1
            device.dark, device.granted, device.is_stopped = False, dict.fromkeys(DECLARED, False), True
            device.stop()
        self.say("Success")

    def install(self, verb: str, words: tuple[str, ...]) -> None:
        device = self.device
        if verb == "install-create":
            device.installed.append([])
            self.say("Success: created install session [1234]")
        elif verb == "install-write":
            apk = self.stdin.read(int(words[1]))
            device.installed[-1].append(hashlib.sha256(apk).hexdigest())
            self.say(f"Success: streamed {len(apk)} bytes")
        elif verb == "install-commit":
            old = "Failure [INSTALL_FAILED_DEPRECATED_SDK_VERSION: App package must target at least SDK version 23]"
            device.has_app |= not self.has("install_fails")
            self.say("Warning [Could not validate the dex paths]", old if self.has("install_fails") else "Success")

    def dump_package(self, package: str) -> None:
        """Every user is listed. The one who is not in front has granted everything."""
        device = self.device
        if package != APP or not device.has_app:
            return self.say(f"Unable to find package: {package}")
        self.say("Packages:", f"  Package [{APP}] (5d2c1f0):", "    requested permissions:")
        self.say(*(f"      {name}" for name in ["android.permission.INTERNET", *DECLARED]))
        self.say("    install permissions:", "      android.permission.INTERNET: granted=true")
        for user in (0, 10):
            self.say(
                f"    User {user}: ceDataInode=131 installed=true", "      gids=[3003]", "      runtime permissions:"
            )
            for name in device.known_permissions():
                granted = device.granted[name] or user != device.user
                if granted or device.api >= 29:
                    self.say(f"        {name}: granted={str(granted).lower()}, flags=[ USER_SENSITIVE_WHEN_GRANTED]")
            self.say("      enabledComponents:", f"        {APP}.Worker")
