//! Android's permission prompt, known by its package and its buttons' ids, which no language changes.

use tapproof_model::{
    geometry::Point,
    plan::Answer,
    screen::{Screen, Visibility},
};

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

const PROMPT_BUTTONS: [(Answer, &str); 6] = [
    (Answer::Allow, "allow_button"),
    (Answer::Allow, "allow_foreground_only_button"),
    (Answer::Allow, "allow_all_button"),
    (Answer::Allow, "allow_one_time_button"),
    (Answer::Deny, "deny_button"),
    (Answer::Deny, "deny_and_dont_ask_again_button"),
];
