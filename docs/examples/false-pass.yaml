# The page says "Saved" although its server refuses the write, so this plan is not verified.
goal: Save a new delivery address
platform: web
app_id: http://127.0.0.1:8080/address.html
steps:
  - launch_app
  - input_text: {target: Street, text: 12 Mill Lane}
  - tap: Save
success_criteria:
  - text_present: Saved
