"""What the stand-in's apps show."""

from typing import TYPE_CHECKING

from inbox import ROWS_IN_VIEW
from view import View

if TYPE_CHECKING:
    from device import Device

KEYBOARD_HEIGHT = 160
LIST_TOP, ROW_HEIGHT = 120, 80


def settings_app(device: "Device") -> list[View]:
    if device.wifi.page:
        return device.wifi.views(device.size)
    name, following = {"home": ("General", "general"), "general": ("About", "about")}.get(
        device.page, ("Model Name", "about")
    )
    text = View("StaticText", (64, 260, 120, 21), name)
    row = View("Cell", (0, 248, device.size[0], 45), name, on_tap=device.setter("page", following), children=[text])
    rows = [row] if device.is_simulator or device.page != "home" else [device.wifi.entry(device.size[0]), row]
    return [View("Table", (0, 0, *device.size), children=rows)]


def inbox_page(device: "Device") -> list[View]:
    inbox, width = device.inbox, device.size[0]
    frame = (0, LIST_TOP, width, ROWS_IN_VIEW * ROW_HEIGHT)
    if inbox.showing == "dialog":
        # A modal presentation keeps the page out of the tree.
        confirm = View("Button", (20, 560, width - 40, 50), "Confirm", on_tap=inbox.confirm)
        return [View("Sheet", (0, 500, width, 140), "Are you sure?", children=[confirm])]
    if inbox.showing == "spinner":
        body = View("ActivityIndicator", (170, 300, 20, 20), "In progress", value="1")
    elif inbox.showing == "list":
        rows = inbox.in_view(LIST_TOP, ROW_HEIGHT)
        body = View("Table", frame, children=[View("Cell", (0, y, width, end - y), row) for row, y, end in rows])
    else:
        page = [View("StaticText", (20, 140, 200, 30), "All done")] if inbox.showing == "page" else []
        body = View("WebView", frame, children=[View("Other", frame, children=page)])
    notice = [View("StaticText", (120, 620, 140, 30), "Deleted")] if inbox.toast else []
    return [View("Button", (20, 50, width - 40, 36), "Delete", on_tap=inbox.delete), body, *notice]


def demo_app(device: "Device") -> list[View]:
    width, height = device.size

    def row(number: int) -> tuple[int, int, int, int]:
        return (20, 50 + 40 * number, width - 40, 36)

    back = View("Button", row(5), "Back", "Back", on_tap=device.go_home)
    if device.page == "list":
        frames = [(0, 100 + 44 * number - device.offset, width, 44) for number in range(40)]
        rows = [View("Cell", frame, f"Row {number}", on_tap=lambda: None) for number, frame in enumerate(frames)]
        return [View("Table", (0, 0, width, height), children=rows)]
    if device.page == "inbox":
        return inbox_page(device)
    if device.page == "order":
        return [View("StaticText", row(number), line) for number, line in enumerate(device.order.lines)]
    if device.page == "settings":
        knob = View("Switch", (width - 91, 52, 51, 31), None, None, str(int(device.dark)))
        knob.on_tap = device.setter("dark", not device.dark)
        focus = device.focuser("settings.search")
        state = f"Dark mode is {'On' if device.dark else 'Off'}"
        caption = View("StaticText", (20, 57, 90, 21), "Dark mode")
        return [
            View("Switch", row(0), "Dark mode", "settings.dark_mode", knob.value, children=[caption, knob]),
            View("TextField", row(1), "", "settings.search", device.search, "Search settings", focus),
            View("StaticText", row(2), state, "settings.dark_mode.state"),
            View("Slider", row(3), "Volume", "settings.volume", device.volume),
            View("PickerWheel", row(4), None, "settings.size", device.size_choice),
            back,
        ]
    if device.page == "login":
        user, password = (device.texts.get(f"login.{name}", "") for name in ("user", "password"))
        # It keeps above the keyboard.
        foot = (20, device.keyboard_top() - 100, width - 40, 36)
        return [
            View("TextField", row(0), "", "login.user", user, "User name", device.focuser("login.user")),
            View(
                "SecureTextField",
                row(1),
                "",
                "login.password",
                "•" * len(password),
                "Password",
                device.focuser("login.password"),
            ),
            *([View("StaticText", row(2), device.greeting, "login.greeting")] if device.greeting else []),
            back,
            View("Button", foot, "Sign in", "login.submit", on_tap=device.sign_in),
        ]
    corners = {"nw": (0, 0), "ne": (width - 9, 0), "sw": (0, height - 9), "se": (width - 9, height - 9)}
    return [
        View("Button", row(0), "Settings", "home.settings", on_tap=device.setter("page", "settings")),
        View("Button", row(1), "List", "home.list", on_tap=device.setter("page", "list")),
        *([View("Button", row(2), "Order", "home.order", on_tap=device.load_order)] if device.shop else []),
        *([View("Button", row(3), "Inbox", on_tap=device.setter("page", "inbox"))] if device.inbox.behaviour else []),
        View("Button", row(4), "Log in", "home.login", on_tap=device.setter("page", "login")),
        *(View("Button", (x, y, 9, 9), name, on_tap=lambda: None) for name, (x, y) in corners.items()),
    ]


def filler(width: int, height: int) -> list[View]:
    """What brings a page to the size of an ordinary one. Captures of real screens have 60 to 327 elements, and 94 in
    the middle: rows with an icon, a text and a chevron, and a third as many bare containers."""

    def row(number: int) -> View:
        top = 300 + 45 * number
        parts = [
            View("Image", (20, top + 7, 29, 30), None, f"icon.{number}", seems_hidden=True),
            View("StaticText", (64, top + 12, 120, 21), f"Topic {number}"),
            View("Button", (width - 32, top + 15, 12, 15), "chevron", seems_hidden=True),
        ]
        return View("Cell", (0, top, width, 45), f"Topic {number}", children=parts)

    table = View("Table", (0, 300, width, height - 300), children=[row(number) for number in range(14)])
    return [*(View("Other", (0, 0, width, height)) for _ in range(27)), table]


def keyboard(device: "Device") -> list[View]:
    """Its windows. The Return key has another label, and is still the Return key."""
    (width, height), top = device.size, device.keyboard_top()
    keys = [View("Key", (4, top + 8, 32, 42), "q")]
    keys.append(View("Button", (width - 90, top + 60, 86, 42), "done", "Done", on_tap=lambda: device.type("\n")))
    if device.keyboard_exit == "key":
        keys.append(View("Button", (width - 60, top + 110, 56, 42), "Hide keyboard", on_tap=device.blur))
    parts = [View("Keyboard", (0, top, width, KEYBOARD_HEIGHT), children=keys)]
    if device.keyboard_exit == "bar":
        done = View("Button", (width - 70, top - 44, 60, 44), "Done", on_tap=device.blur)
        parts.insert(0, View("Toolbar", (0, top - 44, width, 44), "Toolbar", children=[done]))
    return [View("Window", (0, 0, width, height), children=[part]) for part in parts]


def guest(device: "Device") -> View:
    """A sheet that another process draws over the app."""
    whole = (0, 0, *device.size)
    button = View("Button", (20, 400, 200, 44), "Continue", on_tap=device.setter("guest", ""))
    return View("Application", whole, "Service", children=[View("Window", whole, children=[button])])
