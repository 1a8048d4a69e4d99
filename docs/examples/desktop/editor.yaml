# Needs `apps = { editor = ["mousepad"] }` under [desktop].
goal: Unicode text survives being cut and pasted twice
platform: desktop
app_id: editor
steps:
  - launch_app: {clear_state: true}
  - input_text: {target: {role: text_view}, text: Grüße 世界 🙂}
  - press_key: ctrl+a
  - tap: Edit
  - tap: Cut
  - press_key: ctrl+v
  - tap: {role: text_view, button: right}
  - tap: Paste
success_criteria:
  - element_value_equals: {selector: {role: text_view}, value: Grüße 世界 🙂Grüße 世界 🙂}
