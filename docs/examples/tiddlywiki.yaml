# TiddlyWiki, in Chromium emulating a phone. To serve it:
#
#   scripts/tools/tiddlywiki
#   python3 -m http.server 8080 --bind 127.0.0.1 --directory target/tools/tiddlywiki
#
# Then: tapproof run docs/examples/tiddlywiki.yaml
# For another address, add --var site=http://127.0.0.1:9000
goal: A note can be written, tagged, found and deleted
platform: web
vars:
  site: http://127.0.0.1:8080
app_id: ${site}/index.html
# The app is 2.5 MB of script, which a busy machine takes a while to start.
timeout_ms: 60s
steps:
  - launch_app
  # It opens scrolled down to its first note.
  - tap: new tiddler
  - expect: [text_present: Draft of 'New Tiddler']
  # The title has no name, but it has the focus.
  - input_text: {text: Tea shops, clear_existing: true}
  - input_text: {target: tag name, text: errands}
  - tap: {text: add, near: tag list}
  - input_text: {target: Type the text for this tiddler, text: Try the oolong}
  - tap: Confirm changes to this tiddler
  - expect:
      - element_present: {role: heading, text: Tea shops}
      - text_present: errands
      - text_present: Try the oolong
  - tap: {text: close, near: {role: heading, text: Tea shops}}
  - expect: [text_absent: Tea shops]
  - input_text: {target: {role: search_field}, text: oolong}
  - expect: [text_present: 1 matches]
  - tap: Tea shops
  - tap: {text: more, near: {role: heading, text: Tea shops}}
  - tap: Delete this tiddler
  # The app asks with the browser's own confirm().
  - tap: OK
success_criteria:
  - text_absent: Tea shops
  - text_present: 0 matches
