//! JavaScript dialogs and permission requests. A headless browser draws neither, so they are laid out here, as
//! elements over the page and as a picture of the same layout.

use serde_json::Value;
use tapproof_screen::{Element, Role, Screen, Visibility};
use tapproof_types::geometry::{Point, Rect, Size};

use crate::{cdp::text, state::World};

#[derive(Clone)]
pub(crate) struct Prompt {
    pub(crate) serial: u64,
    pub(crate) session: String,
    pub(crate) question: Question,
    message: String,
    /// What the field of a `prompt()` holds.
    pub(crate) entry: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Question {
    Dialog { can_cancel: bool },
    Permission { name: &'static str, world: World },
}

impl Prompt {
    pub(crate) fn dialog(serial: u64, session: &str, opening: &Value) -> Self {
        let kind = text(&opening["type"]);
        let leaving = "Leave site? Changes you made may not be saved.";
        Self {
            serial,
            session: session.to_owned(),
            question: Question::Dialog { can_cancel: kind != "alert" },
            message: if kind == "beforeunload" { leaving } else { text(&opening["message"]) }.to_owned(),
            entry: (kind == "prompt").then(|| text(&opening["defaultPrompt"]).to_owned()),
        }
    }

    /// The page chooses `name`, so only those that it can really be asked about count.
    pub(crate) fn permission(serial: u64, world: &World, name: &str) -> Option<Self> {
        let &(name, wish) = WISHES.iter().find(|(known, _)| *known == name)?;
        Some(Self {
            serial,
            session: world.session.clone(),
            question: Question::Permission { name, world: world.clone() },
            message: format!("This site wants to {wish}"),
            entry: None,
        })
    }

    pub(crate) fn is_dialog_of(&self, session: &str) -> bool {
        self.session == session && matches!(self.question, Question::Dialog { .. })
    }

    pub(crate) fn is_asked_in(&self, asker: &World) -> bool {
        matches!(&self.question, Question::Permission { world, .. } if world == asker)
    }

    pub(crate) fn lay_over(&self, screen: &mut Screen) {
        for element in &mut screen.elements {
            if element.visibility == Visibility::Visible {
                element.visibility = Visibility::Covered;
            }
            (element.focused, element.touch, element.shielded) = (false, None, true);
        }
        let root = screen.elements.len();
        for (place, element) in self.elements(screen.size).into_iter().enumerate() {
            screen.elements.push(Element { parent: (place > 0).then_some(root), window: 1, ..element });
        }
        screen.permission_prompt = matches!(self.question, Question::Permission { .. });
    }

    pub(crate) fn element_at(&self, size: Size, point: Point) -> Option<Element> {
        self.elements(size).into_iter().rfind(|element| element.bounds.contains(point))
    }

    /// Whether tapping the element accepts or refuses, if it is a button.
    pub(crate) fn answer_of(element: &Element) -> Option<bool> {
        (element.role == Role::Button).then(|| matches!(element.name(), Some("OK" | "Allow")))
    }

    /// A page that looks like [`lay_over`](Self::lay_over)'s elements.
    pub(crate) fn html(&self, size: Size) -> String {
        let draw = |element: Element| {
            let Rect { x, y, width, height } = element.bounds;
            let words = tapproof_screen::text::escape_markup(&element.text.or(element.value).unwrap_or_default());
            let place = format!("left:{x}px;top:{y}px;width:{width}px;height:{height}px");
            format!("<div class={} style='{place}'>{words}</div>", element.role)
        };
        format!("{STYLE}{}", self.elements(size).into_iter().map(draw).collect::<String>())
    }

    fn elements(&self, size: Size) -> Vec<Element> {
        let (width, height) = ((size.width - 20).min(340), (size.height - 20).min(260));
        let panel = Rect::new((size.width - width) / 2, (size.height - height) / 2, width, height);
        let (unit, left, inner) = (height / 13, panel.x + width / 20, width - width / 10);
        let row = |from: i32, units: i32| Rect::new(left, panel.y + from * unit, inner, units * unit);
        let part = |name: &str, role, bounds, text: Option<&str>| Element {
            text: text.filter(|text| !text.is_empty()).map(str::to_owned),
            clickable: Role::is_control(role),
            key: Some(format!("prompt{}:{name}", self.serial)),
            ..Element::new(role, bounds)
        };
        let (yes, no) = match self.question {
            Question::Dialog { can_cancel } => ("OK", can_cancel.then_some("Cancel")),
            Question::Permission { .. } => ("Allow", Some("Block")),
        };
        let button = |name, x| part(name, Role::Button, Rect { x, width: inner / 2, ..row(10, 2) }, Some(name));
        let field = |entry: &String| Element {
            value: Some(entry.clone()),
            label: Some(self.message.clone()),
            focused: true,
            ..part("field", Role::TextField, row(7, 2), None)
        };
        let message = part("message", Role::Text, row(1, 6), Some(&self.message));
        let mut elements = vec![part("panel", Role::Alert, panel, None), message];
        elements.extend(self.entry.iter().map(field));
        elements.extend(no.map(|no| button(no, left)));
        elements.push(button(yes, left + inner / 2));
        elements
    }
}

const WISHES: &[(&str, &str)] = &[
    ("geolocation", "use your location"),
    ("notifications", "send you notifications"),
    ("camera", "use your camera"),
    ("microphone", "use your microphone"),
    ("clipboard-read", "see your clipboard"),
];

const STYLE: &str = "<style>html{background:#666;font:16px sans-serif}\
    div{position:fixed;overflow:hidden;white-space:pre-wrap}.alert{background:#fff;border-radius:12px}\
    .text_field{outline:1px solid #888;align-content:center}\
    .button{color:#0b57d0;text-align:center;align-content:center}</style>";
