"""The example adapter, with an app that repeats what was typed in many forms, on its screen and in its log.

It also puts them in the file `echoes`, so that a test knows what to look for.
"""

import base64
import html
import json
import urllib.parse

import adapter
from adapter import Json


def forms(typed: str) -> list[str]:
    data, middle = typed.encode(), len(typed) // 2
    return [
        typed,
        typed.upper(),
        *(typed[: middle - 1], typed[middle:]),
        *(typed[at : at + 8] for at in range(0, len(typed), 8)),
        urllib.parse.quote(typed, safe=""),
        urllib.parse.quote(urllib.parse.quote_plus(typed)),
        json.dumps(json.dumps(typed)),
        html.escape(typed).encode("ascii", "xmlcharrefreplace").decode(),
        *(base64.b64encode(before + data + b"!").decode() for before in (b"", b"a:", b"ann:")),
        base64.urlsafe_b64encode(b":" + data).decode()[5:-5],
        data.hex(),
        data.hex(" ").upper(),
    ]


class Echo(adapter.Phone):
    def __init__(self) -> None:
        super().__init__()
        self.echoes: list[str] = []

    def perform(self, action: Json) -> None:
        super().perform(action)
        if action["type"] == "input_text":
            self.echoes += forms(action["text"])
            with open("echoes", "w") as file:
                json.dump(self.echoes, file)

    def elements(self) -> list[Json]:
        rows = [adapter.row(f"echo.{at}", "text", 500 + 3 * at, text=text) for at, text in enumerate(self.echoes)]
        for row in rows:
            row["bounds"]["height"] = 3
        return super().elements() + rows


class Session(adapter.Session):
    def call(self, method: str, params: Json) -> Json:
        result = super().call(method, params)
        if method == "logs":
            entry = {"timestamp": adapter.now(), "level": "info", "tag": "echo"}
            result["entries"] = [entry | {"message": text} for text in PHONE.echoes]
        return result


PHONE = Echo()
adapter.serve(Session(PHONE, "a-token"))
