//! Which button of a system alert allows and which denies. They have no ids, so in any language but English their
//! order tells: of two, the refusal is first; of three, it is last, and the full permission is in the middle.

use tapproof_model::{
    geometry::Point,
    plan::Answer,
    screen::{Element, Role, Screen, Visibility},
    text::fold,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Prompt {
    allow: Point,
    deny: Point,
}

impl Prompt {
    /// `None` for an alert that asks for something else: a password, or whether to open a link.
    pub(crate) fn of(screen: &Screen, alert: usize) -> Option<Self> {
        let inside = (alert + 1..screen.elements.len()).take_while(|&index| screen.is_inside(index, alert));
        let inside: Vec<&Element> = inside.map(|index| &screen.elements[index]).collect();
        // The map in a location prompt has small buttons of its own.
        let narrowest = f64::from(screen.elements[alert].bounds.width) * 0.42;
        let is_answer = |element: &&Element| {
            element.role == Role::Button
                && element.visibility == Visibility::Visible
                && f64::from(element.bounds.width) >= narrowest
        };
        let buttons: Vec<&Element> = inside.iter().copied().filter(is_answer).collect();
        let named = |names: &[&str]| {
            let has = |name: &str| buttons.iter().copied().find(|it| it.name().is_some_and(|own| fold(own) == name));
            names.iter().copied().find_map(has)
        };
        if named(&["Cancel"]).is_some() || inside.iter().any(|element| element.role.is_field()) {
            return None;
        }
        let (allow, deny) = match (named(ALLOW).zip(named(DENY)), &buttons[..]) {
            (Some(answers), _) => answers,
            (None, &[deny, allow] | &[_, allow, deny]) => (allow, deny),
            (None, _) => return None,
        };
        Some(Self { allow: allow.bounds.centre(), deny: deny.bounds.centre() })
    }

    pub(crate) fn button(self, answer: Answer) -> Point {
        match answer {
            Answer::Allow => self.allow,
            Answer::Deny => self.deny,
        }
    }
}

const ALLOW: &[&str] = &["Allow While Using App", "Allow Full Access", "Allow", "Allow Paste", "OK"];
const DENY: &[&str] = &["Don't Allow", "Don't Allow Paste", "Ask App Not to Track"];
