goal: Pay at the bank and come back to a placed order
platform: web
vars: {port: 8080, mode: sound}
app_id: http://127.0.0.1:${port}/checkout.html?mode=${mode}
also_apps: ["http://localhost:${port}"]
steps:
  - launch_app: {clear_state: true}
  - set_location: {latitude: 52.52, longitude: 13.405}
  - select: {target: Size, value: Large}
  - tap: Deliver to where I am
  - system_dialog: allow
  - expect: [text_present: Delivering to 52.52]
  - capture: {target: {id: total}, as: total}
  - tap: Pay by card
  - expect: [text_present: "The shop asks for ${total}"]
  - tap: Confirm payment
success_criteria:
  - text_present: Order placed for ${total}
