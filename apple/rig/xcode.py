"""Xcode's tools, with stand-ins for devicectl and xcodebuild that are shaped after captures of the real ones."""

import json
import plistlib
import threading
from dataclasses import dataclass, field
from pathlib import Path

from call import Call, Exit
from device import SPRINGBOARD, Device, Json
from networksetup import NetworkSetup
from simctl import install, simctl
from timing import Timing
from webdriveragent import Runner
from xcuitest import XCUITest


@dataclass
class Xcode:
    root: Path
    devices: dict[str, Device]
    runners: dict[str, Runner] = field(default_factory=dict)
    # Each command line that was run.
    calls: list[str] = field(default_factory=list)
    selected: str = "/Applications/Xcode.app/Contents/Developer"
    json_version: int = 2
    network: NetworkSetup = field(default_factory=NetworkSetup)
    timing: Timing = field(default_factory=Timing)
    saving: threading.Lock = field(default_factory=threading.Lock)

    def run(self, program: str, call: Call) -> None:
        self.calls.append(" ".join([program, *call.arguments]))
        if program == "xcode-select":
            return call.write(1, f"{self.selected}\n")
        if program == "networksetup":
            return call.write(1, self.network.run(call.arguments, call.fate))
        if program == "xcodegen":
            return Path(call.option("--spec")).with_name("Tapproof.xcodeproj").mkdir()
        tool = call.arguments.pop(0) if program == "xcrun" else program
        if "CommandLineTools" in call.environment.get("DEVELOPER_DIR", self.selected):
            raise Exit(72, f'xcrun: error: unable to find utility "{tool}", not a developer tool or in PATH\n')
        self.timing.spend("tool")
        if tool == "simctl":
            return simctl(self, call)
        {"devicectl": self.devicectl, "xcodebuild": self.xcodebuild}[tool](call)

    def start_runner(self, device: Device, environment: dict[str, str]) -> Runner:
        """A simulator's port is the host's own; a phone's is reached only through usbmuxd."""
        self.end_runner(device)
        port = int(environment.get("USE_PORT") or 8100)
        runner = self.runners[device.udid] = Runner(device, environment, port if device.is_simulator else 0)
        device.runner_port, device.front = port or runner.server_port, SPRINGBOARD
        device.runner_starts += 1
        return runner

    def end_runner(self, device: Device) -> bool:
        runner = self.runners.pop(device.udid, None)
        if runner:
            runner.end()
        device.runner_port = None
        return runner is not None

    def devicectl(self, call: Call) -> None:
        reply: Json = {"info": {"outcome": "success", "jsonVersion": self.json_version}}
        try:
            reply["result"] = self.devicectl_result(call)
        except Exit as failure:
            described = {"NSLocalizedDescription": {"string": failure.args[1]}}
            reply["info"]["outcome"] = "failed"
            reply["error"] = {"code": 10002, "domain": "com.apple.dt.CoreDeviceError", "userInfo": described}
            raise
        finally:
            Path(call.option("--json-output")).write_text(json.dumps(reply))

    def devicectl_result(self, call: Call) -> Json:
        if call.arguments[:2] == ["list", "devices"]:
            listed = [it for it in self.devices.values() if self.json_version >= 5 or not it.is_simulator]
            return {"devices": [describe(it, self.json_version) for it in listed]}
        device, words = self.devices[call.option("--device")], call.arguments
        runner = "file:///private/var/containers/Bundle/Application/1/WebDriverAgentRunner-Runner.app/"
        match words[1:3]:
            case ["info", "lockState"]:
                return {"passcodeRequired": device.locked, "unlockedSinceBoot": True}
            case ["info", "apps"]:
                urls = {app: runner if "wda" in app else f"file:///{app}.app/" for app in device.installed}
                return {"apps": [{"bundleIdentifier": app, "url": url} for app, url in urls.items()]}
            case ["info", "processes"]:
                processes = [(77, f"{runner}Runner"), *((501, f"file:///{app}.app/App") for app in device.running)]
                return {"runningProcesses": [{"executable": it, "processIdentifier": pid} for pid, it in processes]}
            case ["uninstall", "app"]:
                device.terminate(words[-1])
                device.installed = [app for app in device.installed if app != words[-1] or device.strikes("deaf")]
            case ["process", "terminate"] if call.option("--pid") == "77":
                self.end_runner(device)
            case ["install", "app"]:
                install(device, words[-1])
            case ["process", "launch"]:
                app, *arguments = words[words.index("--") + 1 :] if "--" in words else words[-1:]
                if app not in device.installed:
                    raise Exit(1, f"The requested application {app} is not installed.")
                given = call.option("--environment-variables") if "--environment-variables" in words else "{}"
                device.launch(app, "--terminate-existing" in words, arguments, json.loads(given))
                return {"process": {"processIdentifier": 501}}
            case _:
                raise Exit(64, "Unexpected arguments")
        return {}

    def xcodebuild(self, call: Call) -> None:
        if call.arguments == ["-version"]:
            call.write(1, "Xcode 26.5\nBuild version 17F42\n")
        elif call.arguments[0] == "build-for-testing":
            build(call)
        elif "Runner" in plistlib.loads(Path(call.option("-xctestrun")).read_bytes()):
            self.test_own_runner(call)
        else:
            self.test(call)

    def test_own_runner(self, call: Call) -> None:
        Path(call.option("-derivedDataPath"), "Logs").mkdir(parents=True, exist_ok=True)
        runner = XCUITest(self.devices[call.option("-destination").removeprefix("id=")])
        call.write(1, f"Test Case '-[Runner.RunnerTests testServe]' started.\n{runner.ready_line}")
        while not call.fate() and not runner.ended.is_set():
            pass
        runner.end()

    def test(self, call: Call) -> None:
        device = self.devices[call.option("-destination").removeprefix("id=")]
        target = plistlib.loads(Path(call.option("-xctestrun")).read_bytes())["WebDriverAgentRunner"]
        environment = target["EnvironmentVariables"]
        device.installed.append(target["TestHostBundleIdentifier"])
        Path(call.option("-derivedDataPath"), "Logs").mkdir(parents=True, exist_ok=True)
        if environment["USE_IP"] != "127.0.0.1":
            raise Exit(65, "the stand-in serves only on loopback\n")
        if device.strikes("untrusted"):
            raise Exit(65, "Testing failed:\n\tThe application's Developer App Certificate is not trusted.\n")
        if device.strikes("passcode"):
            raise Exit(65, "Testing failed:\n\tTimed out while enabling automation mode.\n")
        device.timing.spend("runner start")
        port, runner = int(environment["USE_PORT"]), None
        try:
            if device.strikes("port held"):
                raise OSError("Address already in use")
            if device.strikes("port answered by another"):
                other = next(it for it in self.devices.values() if it is not device)
                Runner(other, {"UPGRADE_TIMESTAMP": "another"}, port)
            elif device.strikes("never ready"):
                call.write(1, "Testing started\nWaiting for the test runner to connect\n")
            else:
                runner = self.start_runner(device, environment)
        except OSError as error:
            raise Exit(65, f"Failed to start web server on port {port} with error {error}\n") from error
        while not call.fate():
            if runner and runner.ended.is_set():
                raise Exit(65, "** TEST EXECUTE FAILED **\n")
        # A simulator's runner is left running, as the worst that can happen.
        if runner and not device.is_simulator and self.runners.get(device.udid) is runner:
            self.end_runner(device)


def build(call: Call) -> None:
    given = dict(word.split("=", 1) for word in call.arguments if "=" in word)
    if not Path(call.option("-project")).is_dir():
        raise Exit(66, f"xcodebuild: error: '{call.option('-project')}' does not exist.\n")
    if given.get("DEVELOPMENT_TEAM") == "NOACCOUNT0":
        raise Exit(65, 'WebDriverAgent.xcodeproj: error: No Account for Team "NOACCOUNT0".\n** TEST BUILD FAILED **\n')
    helpers = Path(call.option("-project")).with_name("WebDriverAgentLib") / "Categories/XCUIApplication+FBHelpers.m"
    is_lean = helpers.is_file() and "wdCustomActions" not in helpers.read_text()
    target = {
        "TestBundlePath": "__TESTHOST__/PlugIns/WebDriverAgentRunner.xctest",
        "TestHostBundleIdentifier": given.get("PRODUCT_BUNDLE_IDENTIFIER", "com.facebook.WebDriverAgentRunner")
        + ".xctrunner",
        "EnvironmentVariables": {"USE_PORT": "", "USE_IP": "", "UPGRADE_TIMESTAMP": ""}
        | ({"WITHOUT_CUSTOM_ACTIONS": "1"} if is_lean else {}),
    }
    products = Path(call.option("-derivedDataPath"), "Build/Products")
    products.mkdir(parents=True, exist_ok=True)
    content = {"__xctestrun_metadata__": {"FormatVersion": 1}, call.option("-scheme"): target}
    (products / "WebDriverAgentRunner_26.5-arm64.xctestrun").write_bytes(plistlib.dumps(content))


def describe(device: Device, json_version: int) -> Json:
    reality = "simulated" if device.is_simulator else "physical"
    hardware = {"udid": device.udid, "platform": "iOS", "marketingName": "iPhone 16", "reality": reality}
    connection = {"pairingState": "paired" if device.paired else "unpaired", "transportType": "wired"}
    state = {"name": device.name, "developerModeStatus": "enabled" if device.developer_mode else "disabled"}
    if json_version >= 5:
        software = {"osVersionNumber": {"stringValue": device.os_version}}
        return {"properties": {"hardware": hardware, "connection": connection, "state": state, "software": software}}
    return {
        "identifier": "DEADBEEF-0000-0000-0000-000000000000",
        "hardwareProperties": hardware,
        "connectionProperties": connection,
        "deviceProperties": {**state, "osVersionNumber": device.os_version},
    }
