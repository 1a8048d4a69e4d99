"""A stand-in for the proxy commands of macOS's networksetup, with the output that its users have published."""

from collections.abc import Callable
from dataclasses import dataclass, field


def untouched() -> dict[str, list[str]]:
    services = ("Wi-Fi", "USB 10/100/1000 LAN")
    return {f"{kind} {name}": ["No", "", "0"] for name in services for kind in ("webproxy", "securewebproxy")}


@dataclass
class NetworkSetup:
    # Whether each is enabled, its server and its port.
    proxies: dict[str, list[str]] = field(default_factory=untouched)
    # This many more changes go through, and the one after them waits until its caller is killed.
    changes_left: int = -1
    held: bool = False
    is_admin: bool = True

    def proxy(self) -> tuple[str, int] | None:
        enabled, server, port = self.proxies["webproxy Wi-Fi"]
        return (server, int(port)) if enabled == "Yes" else None

    def run(self, words: list[str], fate: Callable[[], str]) -> str:
        verb, kind = words[0][:4], words[0][4:].removesuffix("state")
        if words == ["-listallnetworkservices"]:
            notice = "An asterisk (*) denotes that a network service is disabled."
            return f"{notice}\nWi-Fi\nUSB 10/100/1000 LAN\n*Bluetooth PAN\n"
        if words[0] == "-getautoproxyurl":
            return "URL: (null)\nEnabled: No\n"
        proxy = self.proxies.get(f"{kind} {words[1]}")
        if not proxy:
            return "** Error: The parameters were not valid.\n"
        if verb == "-get":
            return "Enabled: {}\nServer: {}\nPort: {}\nAuthenticated Proxy Enabled: 0\n".format(*proxy)
        if not self.is_admin:
            return "** Error: Command requires admin privileges.\n"
        if self.changes_left == 0:
            self.held = True
            while not fate():
                pass
            return ""
        self.changes_left -= 1
        proxy[:] = [{"on": "Yes", "off": "No"}[words[2]], *proxy[1:]] if len(words) == 3 else ["Yes", *words[2:]]
        return ""
