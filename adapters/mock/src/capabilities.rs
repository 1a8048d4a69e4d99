//! What the mock phone can do.

use tapproof_plan::BuildKind;

/// The capabilities of a phone that withholds none.
pub(crate) fn offered() -> Vec<String> {
    let plain = "observe screenshot logs terminate_app open_url tap long_press input_text swipe scroll_to drag pinch \
                 hide_keyboard select system_dialog set_permission set_orientation set_location intercept \
                 uninstall_app kill_app clear_keychain set_clipboard clipboard set_dark_mode set_airplane_mode add_media \
                 push_notification open_notifications biometric";
    let mut names: Vec<String> = plain.split_whitespace().map(str::to_owned).collect();
    for (step, options) in [
        ("launch_app", &["clear_state", "resume", "args", "env", "locale", "permissions", "extras"][..]),
        ("install_app", BuildKind::WORDS),
        ("press_key", &["back", "home", "enter", "delete", "tab", "escape", "space", "action", "paste"]),
    ] {
        names.push(step.to_owned());
        names.extend(options.iter().map(|option| format!("{step}.{option}")));
    }
    names
}
