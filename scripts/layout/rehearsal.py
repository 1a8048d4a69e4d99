"""Uses the program as most people do, for `linker` to watch: an assistant drives the example shop, then come commands.

What comes first here is packed closest. It needs Chromium or Chrome, on PATH or in TAPPROOF_WEB__BROWSER.
"""

import os
import sys
from pathlib import Path

from common import Home, serve
from peers import Call, connect, ours

SHOP = Path(__file__).resolve().parents[2] / "docs/examples/shop"
# Tables grow, keys turn and garbage is collected only in a daemon that has worked for a while.
ROUNDS = 6


def assistant_calls(site: str) -> list[Call]:
    def task(*steps: object, **more: object) -> Call:
        return "run_task", {"platform": "web", "steps": steps, "wait_ms": 150_000, **more}

    sign_in = [
        {"input_text": {"target": {"role": "text_field", "nth": 0}, "text": "someone@example.com"}},
        {"input_text": {"target": "Password", "text": "correct horse"}},
        {"press_key": "enter"},
    ]
    delete = [{"scroll_to": "Item 25"}, {"tap": {"text": "Delete", "near": "Item 25"}}]
    deleted = [{"text_absent": "Item 25"}, {"text_present": "Item 24"}]
    return [
        task("launch_app", app_id=f"{site}/login.html"),
        task(*sign_in, success_criteria=[{"text_present": "Code from your authenticator"}]),
        ("observe", {"platform": "web"}),
        task(
            "launch_app",
            {"tap": {"text": "Accept all", "optional": True, "timeout_ms": 50}},
            app_id=f"{site}/stock.html#top",
        ),
        task(*delete, success_criteria=deleted, stable_ms=0, evidence="final"),
        ("list_devices", {}),
    ]


def main(tapproof: Path) -> None:
    with Home(tapproof) as home, serve(SHOP) as site:
        home.env["TAPPROOF_WEB__BROWSER"] = os.environ.get("TAPPROOF_WEB__BROWSER", "")
        with connect(ours(home)) as assistant:
            assistant.request("tools/list")
            assistant.calls(assistant_calls(site) * ROUNDS)
        home.run("demo")
        home.run("tasks")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
