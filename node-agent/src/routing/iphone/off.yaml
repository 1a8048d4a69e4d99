goal: Switch the proxy off
app_id: com.apple.Preferences
evidence: final
steps:
  - tap: {matches: '^(Off|None|关闭|无)$'}
  - tap: &save {matches: '^(Save|Done|存储|保存|完成)$'}
  - expect: {element_absent: *save}
