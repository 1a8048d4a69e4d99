//! The system's permission prompt. Its buttons have no ids, so they are known by their words.

use tapproof_plan::Answer;
use tapproof_screen::{Screen, Visibility, text::fold_case};
use tapproof_types::geometry::Point;

/// Whether this is the part of the system that asks, where it does so in a window of its own.
pub(super) fn is_asker(bundle: &str) -> bool {
    matches!(bundle, "com.ohos.permissionmanager" | "com.huawei.hmos.security.privacycenter")
}

/// Whether a dialog of the system's offers both answers.
pub(super) fn is_shown(screen: &Screen) -> bool {
    [Answer::Allow, Answer::Deny].into_iter().all(|answer| button(screen, answer).is_some())
}

pub(crate) fn button(screen: &Screen, answer: Answer) -> Option<Point> {
    let top = screen.elements.last()?.window;
    let shown = || screen.elements.iter().filter(|it| it.window == top && it.visibility == Visibility::Visible);
    let words: &[&str] = if answer == Answer::Allow { &ALLOW } else { &DENY };
    let named = |word: &&str| shown().find(|element| element.name().is_some_and(|name| fold_case(name) == *word));
    words.iter().find_map(named).map(|element| element.bounds.centre())
}

/// The preferred button comes first.
const ALLOW: [&str; 8] = [
    "允许",
    "允許",
    "allow",
    "仅使用期间允许",
    "allow only while in use",
    "本次使用允许",
    "允许本次使用",
    "allow this time only",
];
const DENY: [&str; 5] = ["禁止", "不允许", "不允許", "deny", "don't allow"];
