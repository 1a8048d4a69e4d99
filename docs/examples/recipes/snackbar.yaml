goal: Archiving says so, for a moment
platform: web
vars: {port: 8080, mode: sound}
app_id: http://127.0.0.1:${port}/inbox.html?mode=${mode}
steps:
  - launch_app
  - tap: Archive
success_criteria:
  - text_seen: Message archived
