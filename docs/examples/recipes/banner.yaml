goal: Add to the basket, whether or not a cookie banner comes
platform: web
vars: {port: 8080, mode: sound}
app_id: http://127.0.0.1:${port}/product.html?mode=${mode}
dismiss: [Accept all]
steps:
  - launch_app
  - tap: Add to basket
success_criteria:
  - text_present: 1 in the basket
