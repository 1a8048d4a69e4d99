goal: Show the proxy row of the connected Wi-Fi network
app_id: com.apple.Preferences
evidence: final
steps:
  - launch_app
  # From iOS 18 the row is one button, named "Wi-Fi, NETWORK".
  - scroll_to: {target: &wifi {matches: '^(Wi-Fi|WLAN|无线局域网)($|[,，、])', nth: 0}, direction: up}
  - tap: *wifi
  # The connected network is listed first.
  - tap: {matches: '^(More Info|Details|更多信息|详情)$', nth: 0}
  - scroll_to: {target: {matches: '^(Configure Proxy|配置代理)($|[,，、])'}, direction: down}
