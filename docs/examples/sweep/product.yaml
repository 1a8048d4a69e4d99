goal: The product page loads
platform: web
app_id: ${site}
vars: {site: "http://127.0.0.1:8080/"}
timeout_ms: 3000
steps:
  - launch_app
success_criteria:
  - text_present: Free returns
