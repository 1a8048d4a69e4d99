goal: Open the proxy page from its row
app_id: com.apple.Preferences
evidence: final
steps:
  - scroll_to: {target: &row {matches: '^(Configure Proxy|配置代理)($|[,，、])'}, direction: down}
  - tap: *row
  - expect: {element_present: {matches: '^(Save|Done|存储|保存|完成)$'}}
