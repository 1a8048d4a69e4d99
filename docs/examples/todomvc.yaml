# The React TodoMVC app, in Chromium emulating a phone. To serve it:
#
#   npm install todomvc@0.1.1
#   python3 -m http.server 8080 --bind 127.0.0.1 --directory node_modules/todomvc/examples
#
# Then: tapproof run docs/examples/todomvc.yaml
# For another address, add --var site=http://127.0.0.1:9000
goal: Completing a todo hides it from Active
platform: web
vars:
  site: http://127.0.0.1:8080
app_id: ${site}/react/index.html
steps:
  # The app keeps its todos in local storage.
  - launch_app: {clear_state: true}
  - input_text: {target: {role: text_field}, text: Buy milk}
  - press_key: enter
  - input_text: {target: {role: text_field}, text: Walk dog}
  - press_key: enter
  - input_text: {target: {role: text_field}, text: Write report}
  - press_key: enter
  - expect:
      - text_present: 3 items left
  # Its checkboxes have no names.
  - tap: {role: checkbox, near: Walk dog}
  - tap: Active
success_criteria:
  - text_absent: Walk dog
  - text_present: Buy milk
  - text_present: Write report
  - text_present: 2 items left
