"""Stand-ins for `cmd`'s services, and for the media library behind `content`."""

from device import APP
from packages import Packages
from tool import option


class Services(Packages):
    def run_cmd(self, service: str, *words: str) -> int | None:
        device, switches = self.device, self.device.switches
        if service == "package":
            return self.run_pm(*words)
        if service == "location":
            return self.location(*words)
        if service == "display":
            panels = (("OFF", 4619827259835644672), ("ON", 4619827259835644673))
            self.say(*(f'Display id 0: DisplayInfo{{state {on}, uniqueId "local:{panel}"}}' for on, panel in panels))
        elif service == "locale" and words[0] == "get-app-locales":
            self.say(f"Locales for {APP} for user {device.user} are [{switches['locale']}]")
        elif service == "locale":
            switches["locale"] = option(words, "--locales")
        elif service == "uimode":
            if words[1:] and not self.has("night_locked"):
                switches["night"] = words[1]
            self.say(f"Night mode: {switches['night']}")
        elif service == "connectivity" and words[1:]:
            switches["airplane"] = {"enable": "enabled", "disable": "disabled"}[words[1]]
        elif service == "connectivity":
            self.say(switches["airplane"])
        elif service == "statusbar":

            def slide() -> None:
                switches["shade"] = "open" if words[0] == "expand-notifications" else "closed"
                device.announce()

            device.delays.after(device.delays.draw("window_slide"), slide)
        return None

    def location(self, verb: str, *words: str) -> int | None:
        device = self.device
        if verb == "is-location-enabled":
            self.say(device.switches["location"])
        elif verb == "set-location-enabled":
            device.switches["location"] = words[0]
        elif device.settings.get("android:mock_location") != "allow":
            return self.throw(verb, "SecurityException: android from uid 2000 not allowed to perform MOCK_LOCATION")
        elif (
            words[:2] == ("set-test-provider-location", "fused")
            and device.pid
            and device.switches["location"] == "true"
        ):
            # Only an app that is listening by then gets a fix.
            device.fix = option(words, "--location")
        return None

    def run_content(self, verb: str, *words: str) -> None:
        library, where = self.device.library, option(words, "--where")
        if verb == "call":
            self.scan(option(words, "--arg"))
            self.say("Result: Bundle[{android.intent.extra.STREAM=content://media/external_primary/images/media/1}]")
        elif verb == "query":
            self.say("Row: 0 _id=1" if where.split("'")[1] in library else "No result found.")
        elif verb == "delete":
            library[:] = [path for path in library if not path.startswith(where.split("'")[1].rstrip("%"))]
