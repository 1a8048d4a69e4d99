goal: Use every word
platform: android
device_id: lab/pixel
labels: [fast, os=15]
app_id: a.b
also_apps: [c.d]
dismiss: [TEXT, {id: TEXT}]
redact: [{role: secure_text_field}]
ignore_requests: ["/poll"]
ignore_errors: [ResizeObserver]
steps:
  - launch_app
  - launch_app: {app_id: a.b, clear_state: true, args: [TEXT], env: {MODE: TEXT}, locale: de-CH}
  - launch_app: {resume: true}
  - launch_app: {state: ada, permissions: {all: true, camera: false}, extras: {a: TEXT, b: 7, c: 1.5, d: true, e: "7"}}
  - terminate_app: a.b
  - install_app: a.apk
  - install_app:
      - base.apk
      - split.apk
  - open_url: https://example.com/
  - tap: TEXT
  - tap: {id: TEXT, text: TEXT, contains: TEXT, matches: "^\\d+", label: TEXT, role: button, nth: 0, ref: e1}
  - tap: {enabled: true, clickable: true, checked: false, focused: false, selected: false}
  - tap: {within: TEXT, near: {id: TEXT}, above: TEXT, below: TEXT, left_of: TEXT, right_of: TEXT}
  - tap: {point: {x: 1, y: 2}}
  - tap: {point: {x: 1, y: 2}, within: {id: TEXT}}
  - tap: {target: TEXT, times: 2, duration_ms: 50, timeout_ms: 9, risk: external_side_effect, optional: true}
  - tap: {target: TEXT, button: right}
  - hover: TEXT
  - long_press: {target: TEXT, duration_ms: 900}
  - input_text: TEXT
  - input_text: {text: "${secret.A}", target: TEXT, clear_existing: true, read_back: false}
  - press_key: enter
  - press_key: "ctrl+shift+z"
  - scroll: {direction: down, target: TEXT, notches: 5}
  - swipe: {direction: up, target: TEXT, distance: 0.3, duration_ms: 200}
  - scroll_to: {target: TEXT, direction: down, within: TEXT}
  - scroll_to: {target: {text: TEXT, within: TEXT}}
  - hide_keyboard
  - wait: 500
  - expect:
      - text_present: TEXT
      - screen_changed
  - expect: {criteria: [{text_seen: TEXT}], timeout_ms: 9}
  - screenshot
  - system_dialog: deny
  - set_permission: {permission: camera, granted: false, app_id: a.b}
  - set_orientation: landscape
  - set_location: {latitude: 52.52, longitude: -13.0}
  - uninstall_app: a.b
  - kill_app: a.b
  - clear_keychain
  - set_clipboard: TEXT
  - set_dark_mode: true
  - set_airplane_mode: false
  - add_media: a.png
  - push_notification: {body: TEXT, title: TEXT, data: {a: [1, TEXT]}, app_id: a.b}
  - open_notifications
  - biometric: no_match
  - upload_file: {path: [a.png, b.png], target: TEXT}
  - save_state: ada
  - select: {target: TEXT, value: TEXT}
  - drag: {target: TEXT, to: {point: {x: 0, y: 1000}}, duration_ms: 300}
  - pinch: {scale: 0.5, target: TEXT, duration_ms: 300}
  - capture: {target: TEXT, as: code, pattern: "[0-9]+"}
  - intercept: {url: "/api/*", method: GET, changes: [{path: a.b, action: "null"}, {path: "$.c", action: set, value: null}]}
  - intercept: {url: a.example/b, status: 500, body: {a: [1, "1", 1.5, true, "true", null, TEXT]}, delay_ms: 9, forward: true}
  - intercept: {url: https://a.example/b, request_body: {a: TEXT}, drop: true}
  - watch_traffic: {url: "*", method: POST}
success_criteria:
  - text_present: {text: "${code}", exact: true, scroll: true}
  - text_absent: {text: TEXT, within: {id: list}, scroll: true}
  - text_seen: TEXT
  - element_present: TEXT
  - element_present: {selector: TEXT, scroll: true}
  - element_absent: {selector: TEXT, scroll: true}
  - element_enabled: {selector: TEXT, enabled: false, scroll: true}
  - element_enabled: {selector: {id: TEXT, enabled: false}}
  - element_value_equals: {selector: TEXT, value: "", scroll: true}
  - element_count: {selector: TEXT, count: 0, scroll: true}
  - app_foreground: a.b
  - url_matches: "/a?b=c#/d"
  - clipboard_equals: TEXT
  - file_downloaded: {name: TEXT, bytes: 9, min_bytes: 1, contains: TEXT, sha256: ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb}
  - screenshot_matches: {name: cart, selector: TEXT, mask: [TEXT], tolerance: 0.01}
  - screen_changed
  - request_seen: {url: a.example, method: GET, request_body: {a: TEXT}, status: 500}
  - response_changed: {url: a.example, method: GET}
  - any_of:
      - text_present: TEXT
      - text_absent: {text: TEXT, within: {id: list}, scroll: true}
tags: [smoke]
timeout_ms: 5000
stable_ms: 0
allow_unchanged: true
evidence: final
budgets: {max_steps: 99, max_duration_ms: 60000, max_retries: 0}
approved_risks: [privileged]
