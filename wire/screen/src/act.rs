//! Whether a target can be acted on now, and where.
//!
//! It must be one element that is on screen, enabled and not covered. Anything else is a [`Miss`], on which the node
//! looks again, and which becomes the step's error if it lasts.

pub mod capture;
pub mod exact;
pub mod read_back;

use tapproof_types::{
    error::{Code, Error},
    geometry::{Point, Rect},
};

use crate::{
    Read, Role, Screen, Tree, Visibility,
    selector::{Selector, Target, suggest_in},
    text::has_words,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aim {
    /// For a target given as a point, what lies there, if anything does.
    pub element: Option<usize>,
    pub point: Point,
    /// The part of the element that is in view, or the whole screen.
    pub area: Rect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Tap,
    /// A caption or hint stands for its field.
    Type,
    /// A caption stands for the picker, slider or wheel that it names.
    Choose,
    /// It is only a place, as for a swipe or the end of a drag, so it need not be a control or be enabled.
    Place,
    /// It is read or scrolled to, not touched.
    See,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    Unread(Read),
    Absent,
    Several(Vec<usize>),
    /// The only match is plain text, while these controls have its words.
    Inert(usize, Vec<usize>),
    OffScreen(usize),
    Covered(usize),
    Disabled(usize),
    Moving(usize),
}

pub fn aim(tree: &Tree<'_>, target: &Target, using: Use) -> Result<Aim, Miss> {
    match target {
        Target::Element(selector) => aim_at(tree, selector, using),
        Target::Point { .. } if tree.screen.size.rect().is_empty() => Err(Miss::Unread(tree.screen.read)),
        Target::Point { point, within: Some(within) } => {
            let whole = aim_at(tree, within, Use::Place)?;
            let index = whole.element.unwrap_or_default();
            let point = tree.get(index).bounds.at(f64::from(point.x) / 1000.0, f64::from(point.y) / 1000.0);
            let is_on_it = |&inner: &usize| tree.get(inner).is_control() && tree.get(inner).bounds.contains(point);
            let element = tree.descendants(index).filter(is_on_it).last().or(whole.element);
            if whole.area.contains(point) { Ok(Aim { element, point, ..whole }) } else { Err(Miss::OffScreen(index)) }
        }
        Target::Point { point, within: None } => {
            let area = tree.screen.size.rect();
            let point = area.at(f64::from(point.x) / 1000.0, f64::from(point.y) / 1000.0);
            Ok(Aim { element: tree.element_at(point), point, area })
        }
    }
}

pub fn aim_at(tree: &Tree<'_>, selector: &Selector, using: Use) -> Result<Aim, Miss> {
    let index = choose(tree, selector, using)?;
    let index = if using == Use::Tap { switch_of_caption(tree, index).unwrap_or(index) } else { index };
    if matches!(using, Use::Tap | Use::Type | Use::Choose) && !tree.is_enabled(index) {
        return Err(Miss::Disabled(index));
    }
    // A control that cannot be touched itself, such as a restyled checkbox, is reached through its label, and a
    // label or a hidden field that takes no touch through the control that it stands for.
    let control = tree.owner(index).filter(|&control| tree.get(control).role.is_control());
    let labels = tree.labels_of(control.unwrap_or(index)).iter().copied();
    let mut ways = std::iter::once(index).chain(control).chain(labels);
    let reachable = |&way: &usize| {
        let element = tree.get(way);
        let drawn = element.visibility == Visibility::Visible
            || (element.visibility == Visibility::Transparent && tree.is_visible(way));
        drawn && (!element.shielded || matches!(using, Use::See | Use::Place))
    };
    let index = ways.find(reachable).ok_or(Miss::Covered(index))?;
    let (element, area) = (tree.get(index), tree.screen.clipped_bounds(index));
    // A list's edge does not cut off what is pinned over it.
    let area = if area.is_empty() { element.bounds.intersect(tree.screen.size.rect()) } else { area };
    if area.is_empty() {
        return Err(Miss::OffScreen(index));
    }
    let area = match tree.screen.keyboard.filter(|keys| keys.contains(area.centre()) && element.touch.is_none()) {
        Some(keys) if keys.y > area.y => Rect::from_edges(area.x, area.y, area.right(), keys.y),
        Some(_) => return Err(Miss::Covered(index)),
        None => area,
    };
    // A switch that is as wide as its row reacts only at its far end.
    let across =
        if element.role == Role::Switch && using == Use::Tap && area.width / 4 > area.height { 0.9 } else { 0.5 };
    let point = element.touch.unwrap_or(if element.key.is_some() { area.centre() } else { area.at(across, 0.5) });
    Ok(Aim { element: Some(index), point, area })
}

/// The one match in view that a selector means.
pub fn choose(tree: &Tree<'_>, selector: &Selector, using: Use) -> Result<usize, Miss> {
    if tree.screen.read != Read::Available {
        return Err(Miss::Unread(tree.screen.read));
    }
    let mut found = if using == Use::Type { selector.find_fields(tree) } else { selector.find(tree) };
    // A column's heading "Author" is not what is set, while there is a drop-down with the caption "Author:".
    if using == Use::Choose && !found.iter().any(|&index| is_set_by_select(tree, index)) {
        let captions = selector.find_captions(tree).into_iter().filter(|&index| is_set_by_select(tree, index));
        found = Some(captions.collect::<Vec<_>>()).filter(|captions| !captions.is_empty()).unwrap_or(found);
    }
    // A control beats inert text even while it is out of reach: the heading "Log in" is never what was meant.
    let in_play =
        |index: usize| tree.is_visible(index) || using != Use::See || tree.visibility(index) == Visibility::OffScreen;
    if found.iter().any(|&index| tree.owner(index).is_some() && in_play(index)) {
        found.retain(|&index| tree.owner(index).is_some());
    }
    let in_view: Vec<usize> = found.iter().copied().filter(|&index| tree.is_visible(index)).collect();
    match (&in_view[..], found.iter().min_by_key(|&&index| tree.visibility(index))) {
        ([], None) => Err(Miss::Absent),
        ([], Some(&index)) if tree.visibility(index) == Visibility::Covered => Err(Miss::Covered(index)),
        ([], Some(_)) if found.len() > 1 && using != Use::See => Err(Miss::Several(found)),
        ([], Some(&index)) => Err(Miss::OffScreen(index)),
        (&[index], _) => match rivals(tree, selector, index) {
            rivals if using == Use::Tap && !rivals.is_empty() => Err(Miss::Inert(index, rivals)),
            _ => Ok(index),
        },
        _ => Err(Miss::Several(in_view)),
    }
}

fn is_set_by_select(tree: &Tree<'_>, index: usize) -> bool {
    let role = tree.get(tree.unit(index)).role;
    role.is_field() || matches!(role, Role::Picker | Role::PickerWheel | Role::Slider)
}

/// The switch that has no name but this plain text, which is alone with it on its row.
fn switch_of_caption(tree: &Tree<'_>, index: usize) -> Option<usize> {
    let caption = tree.get(index);
    let row = caption.parent.filter(|_| tree.owner(index).is_none())?;
    let is_beside = |&other: &usize| {
        other != index && tree.get(other).is_content() && tree.get(other).bounds.shares_height(caption.bounds)
    };
    let beside: Vec<usize> = tree.descendants(row).filter(is_beside).take(2).collect();
    let is_nameless = |&switch: &usize| {
        tree.get(switch).role == Role::Switch && tree.get(switch).name().is_none() && tree.labels_of(switch).is_empty()
    };
    beside.first().copied().filter(|_| beside.len() == 1).filter(is_nameless)
}

/// The controls in view that have the words of a bare text selector whose one match is inert.
fn rivals(tree: &Tree<'_>, selector: &Selector, found: usize) -> Vec<usize> {
    let Some(text) = selector.text.as_deref().filter(|text| *selector == Selector::text(text)) else {
        return Vec::new();
    };
    if tree.owner(found).is_some() {
        return Vec::new();
    }
    let has_them = |&index: &usize| tree.get(index).name().is_some_and(|name| has_words(name, text));
    let controls = tree.indices().filter(|&index| tree.owner(index).is_some() && tree.is_visible(index));
    // A row's own "Delete Jam" button is no rival to the row's title.
    controls
        .filter(has_them)
        .filter(|&index| tree.cell(index).is_none() || tree.cell(index) != tree.cell(found))
        .collect()
}

/// Everything that a touch on this element could be taken to mean, for `risky_labels`.
pub fn names_at<'s>(tree: &Tree<'s>, index: usize) -> Vec<&'s str> {
    let unit = tree.unit(index);
    let inside = tree.descendants(if tree.get(unit).role.is_control() { unit } else { index });
    let own_parts = inside.filter(|&inner| tree.owner(inner) == Some(unit));
    let all = [index, unit].into_iter().chain(own_parts).chain(tree.labels_of(unit).iter().copied());
    all.map(|index| tree.get(index))
        .flat_map(|element| element.text.iter().chain(&element.label).chain(&element.caption))
        .map(String::as_str)
        .collect()
}

impl Miss {
    /// The target is simply not there, which is all that `optional` forgives.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// A few words for the history of a wait.
    pub fn brief(&self) -> String {
        match self {
            Self::Unread(read) => format!("screen {read}"),
            Self::Absent => "no match".to_owned(),
            Self::Several(found) => format!("{} matches", found.len()),
            Self::Inert(..) => "one match, not a control".to_owned(),
            Self::OffScreen(_) => "one match, out of view".to_owned(),
            Self::Covered(_) => "one match, covered".to_owned(),
            Self::Disabled(_) => "one match, disabled".to_owned(),
            Self::Moving(_) => "one match, moving".to_owned(),
        }
    }

    /// The elements that the explanation speaks of.
    pub fn elements(&self, tree: &Tree<'_>, selector: &Selector) -> Vec<usize> {
        match self {
            Self::Unread(_) => Vec::new(),
            Self::Absent => selector.closest(tree),
            Self::Several(found) | Self::Inert(_, found) => found.iter().copied().take(5).collect(),
            Self::OffScreen(index) | Self::Covered(index) | Self::Disabled(index) | Self::Moving(index) => vec![*index],
        }
    }

    /// What was wanted, what was seen, the closest candidates and what to try. `tree` is the masked screen.
    pub fn explain(&self, tree: &Tree<'_>, target: &Target) -> Error {
        let Some(selector) = target.selector() else { return unread(tree.screen) };
        let elements = self.elements(tree, selector);
        let listed = elements.iter().map(|&index| tree.describe(index)).collect::<Vec<_>>().join(", ");
        let selectors =
            || elements.iter().map(|&index| suggest_in(tree, index).to_string()).collect::<Vec<_>>().join(" or ");
        let not_ready =
            |state: &str, hint: &str| Error::new(Code::ElementNotReady, format!("{listed} is {state}")).hint(hint);
        match self {
            Self::Unread(_) => unread(tree.screen),
            Self::Absent if selector.reference.is_some() => {
                Error::new(Code::StaleObservation, format!("{selector} is stale: its element is gone or has changed"))
                    .hint("observe again, and use a ref from that screen")
            }
            Self::Absent if selector.is_only_in_other_rows(tree) => {
                let message = format!("nothing matches {selector}; what does is in another row or card: {listed}");
                Error::new(Code::ElementNotFound, message)
                    .hint("if it is meant all the same, name it with `within` or `below` in place of `near`")
            }
            Self::Absent if elements.is_empty() => {
                Error::new(Code::ElementNotFound, format!("nothing matches {selector}"))
                    .hint("`tapproof observe` lists what is on screen; use scroll_to if it is further down a list")
            }
            Self::Absent => Error::new(Code::ElementNotFound, format!("nothing matches {selector}; closest: {listed}"))
                .hint(format!("if one of those is meant, use {}", selectors())),
            Self::Several(found) => {
                Error::new(Code::ElementAmbiguous, format!("{} elements match {selector}: {listed}", found.len()))
                    .hint(format!("say which, as in {}", selectors()))
            }
            Self::Inert(index, _) => {
                let message =
                    format!("{} is not a control, and a control has the same words: {listed}", tree.describe(*index));
                let itself = Selector { clickable: Some(false), ..selector.clone() };
                Error::new(Code::ElementAmbiguous, message)
                    .hint(format!("use {} for the control, or {itself} for the text", selectors()))
            }
            Self::OffScreen(_) => not_ready(
                "out of view, and scrolling did not bring it in",
                "if it is in a drawer, a carousel or a folded part, open that first",
            ),
            Self::Covered(index) => {
                let cover = tree.describe_cover(*index).unwrap_or_else(|| "something with no name".to_owned());
                let hint = match tree.screen.keyboard {
                    Some(_) => "if the keyboard is over it, add a hide_keyboard step",
                    None => "close what lies over it first, or name that in the plan's `dismiss`",
                };
                not_ready(&format!("covered by {cover}"), hint)
            }
            Self::Disabled(_) => not_ready("disabled", "if it waits on a field, fill that field in an earlier step"),
            Self::Moving(_) => not_ready("still moving", "raise `timeout_ms`, or give a point as the target")
                .details(serde_json::json!({ MOVING: true })),
        }
    }
}

/// Whether this is the error of a target that would not keep still.
pub fn was_moving(error: &Error) -> bool {
    error.details.as_ref().is_some_and(|details| details[MOVING] == true)
}

/// The error for a screen that shows nothing or could not be read.
pub fn unread(screen: &Screen) -> Error {
    let note = screen.read_note.as_deref().map(|note| format!(": {note}")).unwrap_or_default();
    match screen.read {
        Read::Available | Read::Empty => Error::new(Code::VerificationFailed, format!("the screen is empty{note}"))
            .hint(
                "check that the app is running: a plan usually starts with launch_app; a canvas needs `vision: true`",
            ),
        Read::Unavailable => Error::new(Code::EvidenceUnavailable, format!("the screen could not be read{note}")),
        Read::Timeout => Error::new(Code::EvidenceUnavailable, format!("reading the screen timed out{note}")),
    }
}

const MOVING: &str = "moving";
