goal: Save a manual proxy
app_id: com.apple.Preferences
evidence: final
steps:
  - tap: {matches: '^(Manual|手动)$'}
  - input_text: {target: {role: text_field, matches: '^(Server|服务器)$'}, text: '${host}', clear_existing: true}
  - input_text: {target: {role: text_field, matches: '^(Port|端口)$'}, text: '${port}', clear_existing: true}
  - tap: &save {matches: '^(Save|Done|存储|保存|完成)$'}
  - expect: {element_absent: *save}
