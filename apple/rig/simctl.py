"""A stand-in for simctl. Its output and errors are shaped after captures and reports of the real one."""

import json
import plistlib
import shutil
import uuid
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from call import Call, Exit
from device import Device

if TYPE_CHECKING:
    from xcode import Xcode

# What a clone has of its original.
CLONED = ("points", "scale", "installed", "keychain", "permissions", "defaults", "appearance", "timing", "padded")


def simctl(xcode: "Xcode", call: Call) -> None:
    verb, udid, *rest = [word for word in call.arguments if word != "--terminate-running-process"]
    simulators = [device for device in list(xcode.devices.values()) if device.is_simulator]
    if verb == "list":
        listed = [
            {"udid": it.udid, "name": it.name, "isAvailable": True, "state": state(it)}
            | {"dataPath": str(xcode.root / "Devices" / it.udid / "data")}
            for it in simulators
        ]
        prefix = "com.apple.CoreSimulator.SimRuntime."
        return call.write(1, json.dumps({"devices": {f"{prefix}iOS-26-5": listed, f"{prefix}tvOS-26-5": []}}))
    device = next((it for it in simulators if it.udid == udid), None)
    if not device:
        raise Exit(148, f"Invalid device: {udid}\n")
    if verb == "bootstatus":
        device.booted = not device.strikes("stuck boot")
        call.write(1, "Status=4294967295, isTerminal=YES, Elapsed=00:09.\n\tFinished\n")
    elif verb == "delete":
        xcode.end_runner(device)
        del xcode.devices[udid]
        shutil.rmtree(xcode.root / "Devices" / udid)
    elif device.booted == (verb == "clone"):
        reason = f"Unable to {verb} device in current state: {state(device)}"
        raise simctl_error("com.apple.CoreSimulator.SimError", 405, reason)
    elif verb == "clone":
        kept = {name: deepcopy(getattr(device, name)) for name in CLONED}
        clone = Device(str(uuid.uuid4()).upper(), rest[0], True, booted=False, host_proxy=device.host_proxy, **kept)
        xcode.devices[clone.udid] = clone
        call.write(1, f"{clone.udid}\n")
    else:
        on_booted(xcode, device, verb, rest, call)
    save_states(xcode)


def state(device: Device) -> str:
    return "Booted" if device.booted else "Shutdown"


def save_states(xcode: "Xcode") -> None:
    """CoreSimulator keeps each simulator's state in a file beside its data."""
    with xcode.saving:
        for device in [it for it in list(xcode.devices.values()) if it.is_simulator]:
            path = xcode.root / "Devices" / device.udid / "device.plist"
            content = plistlib.dumps({"UDID": device.udid, "name": device.name, "state": 3 if device.booted else 1})
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)


def on_booted(xcode: "Xcode", device: Device, verb: str, rest: list[str], call: Call) -> None:
    match [verb, *rest]:
        case ["shutdown"]:
            xcode.end_runner(device)
            device.booted = False
        case ["launch", app, *arguments]:
            if app not in device.installed:
                raise simctl_error("FBSOpenApplicationServiceErrorDomain", 4, f'The request to open "{app}" failed.')
            prefix = "SIMCTL_CHILD_"
            given = {k.removeprefix(prefix): v for k, v in call.environment.items() if k.startswith(prefix)}
            device.launch(app, "--terminate-running-process" in call.arguments, arguments, given)
            call.write(1, f"{app}: 501\n")
        case ["terminate", app]:
            if not (xcode.end_runner(device) if app.endswith(".xctrunner") else device.terminate(app)):
                raise simctl_error("NSPOSIXErrorDomain", 3, "found nothing to terminate")
        case ["get_app_container", app]:
            if app not in device.installed:
                raise simctl_error("NSPOSIXErrorDomain", 2, "No such file or directory")
            bundle = xcode.root / device.udid / app / "Demo.app"
            bundle.mkdir(parents=True, exist_ok=True)
            (bundle / "Info.plist").write_bytes(plistlib.dumps({"CFBundleIdentifier": app}))
            call.write(1, f"{bundle}\n")
        case ["uninstall", app]:
            device.terminate(app)
            device.installed = [it for it in device.installed if it != app or device.strikes("deaf")]
            device.dark = False
            shutil.rmtree(xcode.root / device.udid / app, ignore_errors=True)
        case ["install", path]:
            install(device, path)
        case ["io", "recordVideo", *_, path]:
            call.write(2, "Recording started\n")
            while not (fate := call.fate()):
                pass
            if fate == "interrupted":
                Path(path).write_bytes(b"\0\0\0\x18ftypmp42")
        case ["spawn", "log", "show", *_] if "/Demo.app/" in call.option("--predicate"):
            device.timing.spend("log show")
            time = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M:%S.%f%z")
            for kind, message in [("Default", "started"), ("Error", f"showing {device.page}")]:
                event = {"timestamp": time, "messageType": kind, "eventMessage": message, "subsystem": "demo"}
                call.write(1, json.dumps(event) + "\n")
            call.write(1, '{"count":2,"finished":1}\n')
        case ["keychain", "add-root-cert", path] if "BEGIN CERTIFICATE" in Path(path).read_text():
            device.acts.append("trust a root certificate")
            device.keychain.append("root certificate")
        case ["keychain", "reset"]:
            device.keychain.clear()
        case _:
            control(device, [verb, *rest], call)


def control(device: Device, words: list[str], call: Call) -> None:
    match words:
        case ["openurl", url]:
            device.open_link(url)
        case ["privacy", "grant" | "revoke" as verb, service, app]:
            device.acts.append(" ".join(words))
            device.permissions[f"{app} {service}"] = verb == "grant"
        case ["privacy", "reset", "all", app]:
            device.permissions = {key: it for key, it in device.permissions.items() if key.split()[0] != app}
        case ["location", *_]:
            device.acts.append(" ".join(words))
        case ["pbcopy"]:
            device.clipboard = device.clipboard if device.strikes("deaf") else call.input
        case ["pbpaste"]:
            call.write(1, device.clipboard)
        case ["ui", "appearance"]:
            call.write(1, f"{device.appearance}\n")
        case ["ui", "appearance", "light" | "dark" as name]:
            device.appearance = device.appearance if device.strikes("deaf") else name
        case ["addmedia", *paths]:
            if not all(Path(path).is_file() and path.endswith((".png", ".jpg", ".mp4")) for path in paths):
                raise simctl_error("PHPhotosErrorDomain", 3302, "The operation couldn’t be completed.")
            device.acts.append(" ".join(["addmedia", *(Path(path).name for path in paths)]))
        case ["push", app, "-"]:
            if "aps" not in json.loads(call.input) or len(call.input.encode()) > 4096:
                raise simctl_error("NSPOSIXErrorDomain", 22, "Notification failed validation and was not sent")
            device.acts.append(f"push {app} {json.dumps(json.loads(call.input), sort_keys=True)}")
        case ["spawn", "defaults", "read", domain, key]:
            if f"{domain} {key}" not in device.defaults:
                raise Exit(1, f"The domain/default pair of ({domain}, {key}) does not exist\n")
            call.write(1, device.defaults[f"{domain} {key}"] + "\n")
        case ["spawn", "defaults", "write", domain, key, "-int", value]:
            device.defaults[f"{domain} {key}"] = value
        case ["spawn", "notifyutil", *options]:
            notify(device, options, call)
        case _:
            raise Exit(64, f"Unrecognized subcommand: {words[0]}\n")


def notify(device: Device, options: list[str], call: Call) -> None:
    while options:
        match options:
            case ["-g", "com.apple.BiometricKit.enrollmentChanged" as name, *options]:
                call.write(1, f"{name} {int(device.enrolled)}\n")
            case ["-s", "com.apple.BiometricKit.enrollmentChanged", state, *options]:
                device.enrolled = state == "1"
            case ["-p", name, *options]:
                if device.enrolled and name.startswith("com.apple.BiometricKit_Sim.pearl."):
                    device.acts.append(f"face {name.rpartition('.')[2]}")
            case _:
                raise Exit(1, "usage: notifyutil\n")


def install(device: Device, path: str) -> None:
    info = Path(path, "Info.plist")
    if not info.is_file():
        raise Exit(1, "The item being installed did not contain any installable apps.\n")
    device.installed.append(plistlib.loads(info.read_bytes())["CFBundleIdentifier"])


def simctl_error(domain: str, code: int, reason: str) -> Exit:
    header = f"An error was encountered processing the command (domain={domain}, code={code}):"
    return Exit(code % 256, f"{header}\n{reason}\n")
