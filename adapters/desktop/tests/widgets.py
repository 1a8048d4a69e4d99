"""Widgets that no packaged app shows on demand, in real GTK: `widgets.py 3` or `widgets.py 4`."""

import sys
from importlib import import_module

VERSION = sys.argv[1]
import_module("gi").require_version("Gtk", f"{VERSION}.0")
Gtk, GLib = (import_module(f"gi.repository.{name}") for name in ("Gtk", "GLib"))


def main() -> None:
    Gtk.init(*([None] if VERSION == "3" else []))
    spinner, pulsing, half = Gtk.Spinner(), Gtk.ProgressBar(), Gtk.ProgressBar(fraction=0.5)
    status, page = Gtk.Statusbar(), Gtk.TextView(editable=False)
    status.push(0, "3 files copied")
    page.get_buffer().set_text("\n".join(f"Line {number}" for number in range(1, 201)))
    pane = Gtk.ScrolledWindow(height_request=120, child=page)
    stack = Gtk.Stack()
    for name in ("Front page", "Back page"):
        stack.add_named(Gtk.Label(label=name), name)

    def work(_button: object) -> None:
        spinner.start()
        pulsing.pulse()
        stack.set_visible_child_name("Back page")

    button, column = Gtk.Button(label="Work"), Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
    button.connect("clicked", work)
    canvas, frame = Gtk.DrawingArea(height_request=200), Gtk.Frame(label="Totals")
    for widget in (button, spinner, pulsing, half, Gtk.LevelBar(value=0.25), stack, frame, pane, canvas, status):
        (column.add if VERSION == "3" else column.append)(widget)
    window = Gtk.Window(title="Widgets", default_width=400, child=column)
    (window.show_all if VERSION == "3" else window.present)()
    GLib.MainLoop().run()


main()
