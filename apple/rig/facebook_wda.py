"""Drives the demo app at a URL with PyPI's facebook-wda, a client that knows nothing of tapproof."""

import sys

import wda  # type: ignore[import-not-found]

client = wda.Client(sys.argv[1])
assert client.status()["ready"]
session = client.session()
session.app_launch("dev.tapproof.demo")
assert session.app_current()["bundleId"] == "dev.tapproof.demo"
assert 'name="home.settings"' in session.source()
width, height = session.window_size()
assert session.screenshot().size == (width * session.scale, height * session.scale)
session.tap(100, 68)
session.tap(100, 108)
session.send_keys("wifi")
session.orientation = wda.LANDSCAPE
assert tuple(session.window_size()) == (height, width)
session.home()
assert session.app_state("dev.tapproof.demo").value == 2
