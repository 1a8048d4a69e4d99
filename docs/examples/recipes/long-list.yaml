goal: A deleted row is gone from all of a virtualised list
platform: web
vars: {port: 8080, mode: sound}
app_id: http://127.0.0.1:${port}/stock.html?mode=${mode}
steps:
  - launch_app
  - scroll_to: Item 25
  - tap: {text: Delete, near: Item 25}
success_criteria:
  - text_absent: {text: Item 25, scroll: true}
  - element_count: {role: cell, count: 1999, scroll: true}
