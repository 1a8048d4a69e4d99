# Needs no app of your own, and changes nothing. Written for stock Android in English; other makers word it differently.
goal: Settings shows which Android this is
platform: android
app_id: com.android.settings
steps:
  - launch_app
  - scroll_to: {target: {matches: "^About (phone|tablet|emulated device)$"}, direction: down}
  - tap: {matches: "^About (phone|tablet|emulated device)$"}
  - scroll_to: {target: Android version, direction: down}
success_criteria:
  - text_present: Android version
