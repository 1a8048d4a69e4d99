# Serve this folder first: python3 -m http.server 8080 --directory docs/examples
goal: Five times nine, on a calculator that is only a canvas
platform: web
app_id: ${site}/canvas.html
vision: true
vars: {site: 'http://127.0.0.1:8080'}
steps:
  - launch_app
  - tap: '5'
  - tap: Times
  - tap: '9'
  - tap: '='
success_criteria:
  - text_present: 'Result: 45'
