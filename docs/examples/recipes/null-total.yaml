goal: A cart with no total says so
platform: web
app_id: http://127.0.0.1:8080/cart.html
steps:
  - intercept:
      url: 127.0.0.1/cart.json
      changes: [{path: total, action: null}]
  - launch_app
success_criteria:
  - text_present: Total unavailable
  - response_changed: /cart.json
