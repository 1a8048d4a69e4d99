//! What may be concluded from a screen whose pixels were read. A reader of pixels misses text, knows no states, and
//! may add a model's captions; so it can show that text is there, and nothing else.

use tapproof_plan::Check;
use tapproof_screen::{Screen, Tree, Visibility};

use crate::finding::{Context, Finding, Holds};

/// `examine` is the rule for a screen that has only a tree.
pub(crate) fn examine(context: &Context<'_>, check: &Check, examine: impl Fn(&Context<'_>) -> Finding) -> Finding {
    let screen = context.tree.screen;
    let mut read = screen.clone();
    for guessed in read.elements.iter_mut().filter(|element| element.is_from_pixels() && element.text.is_none()) {
        guessed.visibility = Visibility::Transparent;
    }
    // Pixels show all the text in view, however little of the tree was read.
    read.truncated &= !matches!(check, Check::TextPresent { .. } | Check::TextSeen { .. });
    let context = Context { tree: Tree::unmasked(&read, screen), ..*context };
    let finding = Finding { doubt: None, ..examine(&context) };
    if finding.holds != Holds::Yes {
        return finding;
    }
    let is_pixels = !drawn(&read, &finding).is_empty();
    let is_blank = matches!(check, Check::ElementValueEquals { value, .. } if value.trim().is_empty())
        && finding.elements.iter().all(|&index| read.elements[index].value.is_none());
    let undecided = |why: &str| Finding { holds: Holds::Undecided, message: why.to_owned(), ..finding.clone() };
    match check {
        _ if check.traits().is_absence || is_blank => undecided("reading pixels misses text, so it proves no absence"),
        Check::ElementEnabled { .. } if finding.elements.iter().any(|&index| read.elements[index].is_from_pixels()) => {
            undecided("pixels do not tell whether it is enabled")
        }
        Check::ScreenChanged {} => Finding { limitation: Some(CHANGE.to_owned()), ..finding },
        _ if is_pixels => Finding {
            message: format!("{}, read from pixels", finding.message),
            limitation: Some(format!("{check} was matched in text read from pixels, which can be misread")),
            ..finding
        },
        _ => finding,
    }
}

/// Whether what was found `now` may have been there `before` the last input too, and only have been missed: its pixels
/// were just the same, or it comes from a tree that was not read then.
pub(crate) fn may_have_been_missed(before: &Screen, now: &Screen, finding: &Finding) -> bool {
    let drawn = drawn(now, finding);
    (before.parser.is_some() && before.truncated && drawn.is_empty())
        || drawn.into_iter().any(|index| now.elements[index].drawn_before)
}

/// The elements read from pixels that a finding names, or that lie inside one that it names.
fn drawn(screen: &Screen, finding: &Finding) -> Vec<usize> {
    let counts = |&index: &usize| {
        let element = &screen.elements[index];
        let is_named = |&named: &usize| named == index || screen.is_inside(index, named);
        element.is_from_pixels() && element.text.is_some() && finding.elements.iter().any(is_named)
    };
    (0..screen.elements.len()).filter(counts).collect()
}

const CHANGE: &str = "screen_changed compared text read from pixels, which can differ between two reads of one screen";
