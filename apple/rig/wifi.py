"""A stand-in iPhone's Wi-Fi, and its pages in the Settings app.

The row on the first page is shaped after a capture. No capture of the other three was found: their labels and kinds
are those by which published XCTest and WebDriverAgent scripts reach the proxy, and their layout is made up.
"""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field

from view import View

CHINESE = {
    "Wi\u2011Fi": "无线局域网",
    "More Info": "更多信息",
    "IP Address": "IP地址",
    "Configure Proxy": "配置代理",
    "Off": "关闭",
    "Manual": "手动",
    "Automatic": "自动",
    "Server": "服务器",
    "Port": "端口",
    "Save": "存储",
}
ROW = 45


def off() -> dict[str, str]:
    return {"mode": "Off", "Server": "", "Port": ""}


@dataclass
class WiFi:
    language: str = "en"
    ssid: str = "Lab"
    address: str = "127.0.0.1"
    # Its network keeps it from the other machines there.
    is_isolated: bool = False
    # By network. One that is off is left out.
    proxies: dict[str, dict[str, str]] = field(default_factory=dict)
    page: str = ""
    offset: int = 0
    draft: dict[str, str] = field(default_factory=off)
    focus: str | None = None

    def proxy(self) -> tuple[str, int] | None:
        saved = self.proxies.get(self.ssid, off())
        return (saved["Server"], int(saved["Port"])) if saved["mode"] == "Manual" else None

    def dial(self, address: tuple[str, int]) -> socket.socket:
        if self.is_isolated:
            raise OSError("no route to host")
        return socket.create_connection(address, source_address=(self.address, 0))

    def say(self, words: str) -> str:
        return {"en": words, "zh": CHINESE.get(words, words)}.get(self.language, words[::-1])

    def show(self, page: str) -> None:
        self.page, self.offset, self.focus = page, 0, None
        self.draft = dict(self.proxies.get(self.ssid, off()))

    def leave(self) -> None:
        self.show("")

    def save(self) -> None:
        self.proxies[self.ssid] = self.draft
        if self.draft["mode"] == "Off":
            del self.proxies[self.ssid]
        self.show("network")
        self.scroll(1000)

    def scroll(self, by: int) -> None:
        self.offset = max(0, min(ROW * 6, self.offset + by)) if self.page == "network" else 0

    def edit(self, change: Callable[[str], str]) -> None:
        if self.focus:
            self.draft[self.focus] = change(self.draft[self.focus])

    def entry(self, width: int) -> View:
        row = self.row(1, width, "Wi\u2011Fi", self.ssid, lambda: self.show("networks"))
        row.label, row.value = self.say("Wi\u2011Fi"), self.ssid
        return row

    def row(self, number: int, width: int, name: str, detail: str = "", tap: Callable[[], None] | None = None) -> View:
        top = 100 + ROW * number - self.offset
        texts = [View("StaticText", (20, top + 12, 150, 21), self.say(name))]
        texts += [View("StaticText", (width - 150, top + 12, 110, 21), detail)] if detail else []
        return View("Cell", (0, top, width, ROW), on_tap=tap, children=texts)

    def views(self, size: tuple[int, int]) -> list[View]:
        width = size[0]
        title, rows = {"networks": self.networks, "network": self.network, "proxy": self.proxy_page}[self.page](width)
        bar = [View("StaticText", (width // 2 - 70, 32, 140, 21), title)]
        if self.page == "proxy":
            bar.append(View("Button", (width - 60, 20, 50, 44), self.say("Save"), on_tap=self.save))
        table = View("Table", (0, 0, *size), children=rows)
        return [table, View("NavigationBar", (0, 20, width, 44), None, title, children=bar)]

    def networks(self, width: int) -> tuple[str, list[View]]:
        rows = [self.row(0, width, "Wi\u2011Fi"), self.row(1, width, self.ssid), self.row(3, width, "Next Door")]
        for row, page in zip(rows[1:], ("network", "networks"), strict=True):
            info = View("Button", (width - 44, row.frame[1], 44, ROW), self.say("More Info"))
            info.on_tap = self.opener(page)
            row.children.append(info)
        return self.say("Wi\u2011Fi"), rows

    def opener(self, page: str) -> Callable[[], None]:
        return lambda: self.show(page)

    def network(self, width: int) -> tuple[str, list[View]]:
        mode = self.say(self.proxies.get(self.ssid, off())["mode"])
        return self.ssid, [
            self.row(0, width, "Forget This Network"),
            self.row(9, width, "IP Address", self.address),
            self.row(10, width, "Subnet Mask", "255.0.0.0"),
            self.row(16, width, "Configure Proxy", mode, self.opener("proxy")),
        ]

    def proxy_page(self, width: int) -> tuple[str, list[View]]:
        def choose(mode: str) -> Callable[[], None]:
            return lambda: self.draft.update(mode=mode)

        def focus(name: str) -> Callable[[], None]:
            return lambda: setattr(self, "focus", name)

        modes = ("Off", "Manual", "Automatic")
        rows = [self.row(number, width, mode, tap=choose(mode)) for number, mode in enumerate(modes)]
        for number, name in enumerate(("Server", "Port") if self.draft["mode"] == "Manual" else ()):
            rows.append(self.row(4 + number, width, name))
            frame = (180, rows[-1].frame[1], width - 200, ROW)
            rows[-1].children.append(
                View("TextField", frame, self.say(name), name, self.draft[name], None, focus(name))
            )
        return self.say("Configure Proxy"), rows
