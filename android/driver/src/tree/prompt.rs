//! Android's permission prompt and error dialogs, known by their packages and their buttons' ids, which no language
//! changes.

use tapproof_plan::Answer;
use tapproof_screen::{Element, Screen, Visibility};
use tapproof_types::geometry::Point;

/// Whether this is the part of the system that asks people for permissions.
pub(crate) fn grants_permissions(package: &str) -> bool {
    let name = package.strip_prefix("com.google.android.").or_else(|| package.strip_prefix("com.android."));
    matches!(name, Some("permissioncontroller" | "packageinstaller")) || package == "com.lbe.security.miui"
}

/// Where each answer to a permission prompt is, the preferred button first.
pub(crate) fn prompt_buttons(screen: &Screen) -> Vec<(Answer, Point)> {
    let button = |(answer, name): &(Answer, &str)| {
        let is_it = |id: &str| {
            id.split_once(":id/permission_").is_some_and(|(owner, rest)| grants_permissions(owner) && rest == *name)
        };
        let mut shown = screen.elements.iter().filter(|element| element.visibility == Visibility::Visible);
        shown.find(|element| element.identifier.as_deref().is_some_and(is_it)).map(|it| (*answer, it.bounds.centre()))
    };
    PROMPT_BUTTONS.iter().filter_map(button).collect()
}

/// The gentlest way out of an "isn't responding" or "keeps stopping" dialog, if one is in front.
pub(crate) fn error_dialog(screen: &Screen) -> Option<&Element> {
    screen.app.as_ref().filter(|front| front.app_id.as_str() == "android")?;
    let button = |id: &str| screen.elements.iter().find(|element| element.identifier.as_deref() == Some(id));
    ["android:id/aerr_wait", "android:id/aerr_close"].into_iter().find_map(button)
}

const PROMPT_BUTTONS: [(Answer, &str); 6] = [
    (Answer::Allow, "allow_button"),
    (Answer::Allow, "allow_foreground_only_button"),
    (Answer::Allow, "allow_all_button"),
    (Answer::Allow, "allow_one_time_button"),
    (Answer::Deny, "deny_button"),
    (Answer::Deny, "deny_and_dont_ask_again_button"),
];
