goal: Sign in with a password and a one-time code
platform: web
vars: {port: 8080, mode: sound}
app_id: http://127.0.0.1:${port}/login.html?mode=${mode}
steps:
  - launch_app
  - input_text: {target: Email, text: "${secret.EMAIL}"}
  - input_text: {target: Password, text: "${secret.PASSWORD}"}
  - tap: Sign in
  - input_text: {target: Code from your authenticator, text: "${totp.SEED}"}
success_criteria:
  - text_present: Signed in as ${secret.EMAIL}
