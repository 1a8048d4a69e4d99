# yaml-language-server: $schema=tapproof.schema.json
#
# This runs as it is, on the built-in mock phone. To make it yours:
#   tapproof devices    lists what you can run on
#   tapproof observe    lists what is on the screen, to be named in steps and criteria
goal: Dark mode can be turned on
platform: mock              # or android, ios, harmony, web, desktop
app_id: dev.tapproof.demo   # a package name, a bundle id, or a URL on the web

# Each step waits until its target is on screen, still, enabled and not covered.
steps:
  - launch_app
  - tap: Settings
  - tap: {id: settings.dark_mode}

# The task is verified only if all of these hold, and the last input made one of them true.
success_criteria:
  - text_present: Dark mode is On
