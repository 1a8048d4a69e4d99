# Needs `apps = { calc = ["galculator"] }` under [desktop].
goal: Work out 5 × 9
platform: desktop
app_id: calc
steps:
  - launch_app
  - tap: "5"
  - tap: "*"
  - tap: "9"
  - tap: "="
success_criteria:
  - text_present: "45"
