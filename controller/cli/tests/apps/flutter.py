"""A Flutter web app, drawn by the build that Flet ships: flutter.py PORT"""

import sys

import flet as ft
import uvicorn


def main(page):
    said = ft.Text("Coffee", size=22)
    name = ft.TextField(label="Your name")

    def say(text):
        said.value = text
        page.update()

    def ask(_):
        def answer(_):
            page.pop_dialog()
            say("Order cancelled")

        page.show_dialog(
            ft.AlertDialog(title=ft.Text("Cancel the order?"), actions=[ft.TextButton("Yes", on_click=answer)])
        )

    sizes = [ft.DropdownOption(size) for size in ("Small", "Medium", "Large")]
    beans = [
        ft.ListTile(title=ft.Text(f"Bean {n}"), on_click=lambda _, n=n: say(f"Chose bean {n}")) for n in range(1, 41)
    ]
    page.add(
        said,
        name,
        ft.Dropdown(label="Size", options=sizes, on_select=lambda event: say(f"Size is {event.control.value}")),
        ft.Checkbox(label="Oat milk", on_change=lambda event: say(f"Oat milk is {event.control.value}")),
        ft.Switch(label="Take away", on_change=lambda event: say(f"Take away is {event.control.value}")),
        ft.Row(
            [
                ft.FilledButton("Order", on_click=lambda _: say(f"Thanks, {name.value}")),
                ft.TextButton("Cancel", on_click=ask),
            ]
        ),
        ft.ListView(beans, expand=True),
    )


app = ft.run(main, export_asgi_app=True, no_cdn=True)
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
