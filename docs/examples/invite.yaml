# Two browsers in one plan: Alice opens a room, Bob enters its code, and Alice sees him join. To serve the site:
#
#   python3 docs/examples/invite_site.py 8080
#
# Then, on one machine: TAPPROOF_WEB__DEVICES=2 tapproof run docs/examples/invite.yaml
# The browsers may as well be behind two agents. For another address, add --var site=http://127.0.0.1:9000
goal: Bob joins Alice's room with its invite code
vars:
  site: http://127.0.0.1:8080
platform: web
app_id: ${site}/
devices:
  alice: {platform: web}
  bob: {platform: web}
steps:
  - launch_app: {device: alice}
  - tap: {text: Open a room, device: alice}
  - capture: {contains: Invite code, pattern: '(\d{6})', as: code, device: alice}
  - launch_app: {device: bob}
  - input_text: {target: Name, text: Bob, device: bob}
  - input_text: {target: Code, text: "${code}", device: bob}
  - tap: {text: Join, device: bob}
success_criteria:
  - {text_present: "You are in room ${code}", device: bob}
  - {text_present: Bob joined, device: alice}
