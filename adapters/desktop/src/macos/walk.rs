//! Reading an app's tree through the accessibility API. Every call blocks.

use std::collections::BTreeSet;

use core_foundation::{boolean::CFBoolean, number::CFNumber, string::CFString};
use tapproof_screen::{Element, MAX_ELEMENTS, Role, Scroll, TextSource};

use super::ffi::{Accessible, AxError};
use crate::{
    desk::{Reading, Unread, Window, WindowKind},
    tree::Node,
};

pub(super) fn read(windows: &[Window]) -> Result<Reading, Unread> {
    let mut reading = Reading::default();
    for process in windows.iter().filter_map(|window| window.process).collect::<BTreeSet<_>>() {
        let tops = Accessible::application(process).children().map_err(|error| match error {
            // An app that is still starting says the same as one that has hung, so neither is called a hang.
            CANNOT_COMPLETE => Unread::Failed("the app did not answer".to_owned()),
            error => Unread::NoTree(format!("asking for it gave AXError {error}")),
        })?;
        let (mut walk, mut menus) = (Walk { process, left: MAX_ELEMENTS, cut: None }, Vec::new());
        for top in tops {
            let is_it = |window: &&Window| {
                (window.process, window.kind, Some(window.bounds))
                    == (Some(process), WindowKind::Ordinary, top.bounds())
                    && reading.roots.iter().all(|(id, _)| *id != window.id)
            };
            match (role_of(&top), windows.iter().rfind(is_it)) {
                (Role::Menu, _) => menus.extend(walk.node(&top, 0)),
                (_, Some(window)) => {
                    let is_modal = flag(&top, "AXModal") == Some(true);
                    reading.roots.extend(walk.node(&top, 0).map(|node| (window.id, Node { is_modal, ..node })));
                }
                (_, None) => {}
            }
        }
        if let Some((_, root)) = reading.roots.first_mut() {
            root.children.append(&mut menus);
        }
        // A sheet is a window to the window server, and a child of its window here.
        for at in 0..reading.roots.len() {
            let sheets: Vec<Node> =
                reading.roots[at].1.children.extract_if(.., |child| child.element.role == Role::Sheet).collect();
            for sheet in sheets {
                match windows.iter().rfind(|window| window.bounds == sheet.element.bounds) {
                    Some(window) => reading.roots.push((window.id, Node { is_modal: true, ..sheet })),
                    None => reading.roots[at].1.children.push(sheet),
                }
            }
        }
        reading.cuts.extend(walk.cut);
    }
    if reading.roots.is_empty() {
        Err(Unread::NoTree("it describes none of its windows".to_owned()))
    } else {
        Ok(reading)
    }
}

/// The element that had this key in a read.
pub(super) fn find(key: &str) -> Option<Accessible> {
    let (process, hash) = key.split_once(':')?;
    let (hash, mut unseen) = (hash.parse::<usize>().ok()?, vec![Accessible::application(process.parse().ok()?)]);
    let all = std::iter::from_fn(|| unseen.pop().inspect(|next| unseen.extend(next.children().unwrap_or_default())));
    all.take(MAX_ELEMENTS).find(|element| element.hash() == hash)
}

struct Walk {
    process: u32,
    /// How many more elements may be read.
    left: usize,
    /// Why part of the tree is missing.
    cut: Option<String>,
}

impl Walk {
    fn node(&mut self, from: &Accessible, depth: u8) -> Option<Node> {
        if self.left == 0 || depth > DEEPEST {
            self.cut = Some(format!("it has over {MAX_ELEMENTS} elements or {DEEPEST} levels"));
            return None;
        }
        self.left -= 1;
        // A table's cells are in its rows as well as its columns.
        if matches!(text(from, "AXRole").as_deref(), Some("AXColumn" | "AXScrollBar" | "AXSplitter")) {
            return None;
        }
        let element = Element { key: Some(self.key(from)), ..element(from) };
        // A menu that is closed has no size.
        if element.role == Role::Menu && element.bounds.is_empty() {
            return None;
        }
        let children = from.children().unwrap_or_else(|error| {
            if matches!(error, CANNOT_COMPLETE | INVALID_ELEMENT) {
                self.cut = Some("the app did not answer for part of it".to_owned());
            }
            Vec::new()
        });
        let children = children.iter().filter_map(|child| self.node(child, depth + 1)).collect();
        let labelled = from.element("AXTitleUIElement").and_then(|title| text(&title, "AXValue"));
        let mut node = Node::new(Element { label: element.label.or(labelled), ..element }, children);
        node.element.scroll = node.element.scroll.map(|scroll| Scroll { recycled: node.holds_rows(), ..scroll });
        Some(node)
    }

    fn key(&self, element: &Accessible) -> String {
        format!("{}:{}", self.process, element.hash())
    }
}

fn element(from: &Accessible) -> Element {
    let (role, title, description) = (role_of(from), text(from, "AXTitle"), text(from, "AXDescription"));
    let mut element = Element {
        identifier: text(from, "AXIdentifier"),
        enabled: flag(from, "AXEnabled").unwrap_or(true),
        clickable: role.is_control() || role == Role::Cell,
        focused: flag(from, "AXFocused") == Some(true),
        selected: flag(from, "AXSelected") == Some(true),
        ..Element::new(role, from.bounds().unwrap_or_default())
    };
    match role {
        Role::Text | Role::Heading => (element.text, element.label) = (text(from, "AXValue").or(title), description),
        Role::Window | Role::Alert | Role::Sheet | Role::Group | Role::Image => element.label = title.or(description),
        _ if role.is_field() || role == Role::Picker => {
            element.value = from.get::<CFString>("AXValue").map(|value| value.to_string());
            (element.label, element.hint) = (title.or(description), text(from, "AXPlaceholderValue"));
        }
        // A title may or may not be drawn.
        _ if title.is_some() => {
            (element.text, element.text_source, element.label) = (title, TextSource::Label, description)
        }
        _ => element.label = description,
    }
    match role {
        Role::Group | Role::Cell if element.text.is_none() => element.text = text(from, "AXValue"),
        Role::Checkbox | Role::Radio | Role::Switch => element.checked = number(from, "AXValue").map(|on| on == 1.0),
        Role::Slider | Role::Progress => element.value = number(from, "AXValue").map(|value| value.to_string()),
        Role::Scroll => {
            let ends = |bar: &str| {
                let bar = from.element(bar)?;
                let (at, moves) = (number(&bar, "AXValue")?, flag(&bar, "AXEnabled") != Some(false));
                Some((moves && at > 0.001, moves && at < 0.999))
            };
            let ((up, down), (left, right)) =
                (ends("AXVerticalScrollBar").unzip(), ends("AXHorizontalScrollBar").unzip());
            element.scroll = Some(Scroll { up, down, left, right, ..Scroll::default() });
        }
        _ => {}
    }
    let is_spinner = matches!(role, Role::Progress | Role::Activity) && element.value.is_none();
    element.busy = is_spinner || flag(from, "AXElementBusy") == Some(true);
    element
}

fn role_of(element: &Accessible) -> Role {
    let [role, subrole] = ["AXRole", "AXSubrole"].map(|name| text(element, name).unwrap_or_default());
    match (role.as_str(), subrole.as_str()) {
        (_, "AXSecureTextField") => Role::SecureTextField,
        (_, "AXSearchField") => Role::SearchField,
        (_, "AXSwitch") => Role::Switch,
        (_, "AXTabButton") => Role::Tab,
        (_, "AXDialog" | "AXSystemDialog") => Role::Alert,
        ("AXWindow", _) => Role::Window,
        ("AXSheet", _) => Role::Sheet,
        ("AXButton" | "AXMenuButton" | "AXDisclosureTriangle", _) => Role::Button,
        ("AXStaticText", _) => Role::Text,
        ("AXHeading", _) => Role::Heading,
        ("AXImage", _) => Role::Image,
        ("AXLink", _) => Role::Link,
        ("AXTextField" | "AXComboBox", _) => Role::TextField,
        ("AXTextArea", _) => Role::TextView,
        ("AXCheckBox", _) => Role::Checkbox,
        ("AXRadioButton", _) => Role::Radio,
        ("AXSlider", _) => Role::Slider,
        ("AXPopUpButton", _) => Role::Picker,
        ("AXRow", _) => Role::Cell,
        ("AXList" | "AXOutline", _) => Role::List,
        ("AXTable", _) => Role::Table,
        ("AXScrollArea", _) => Role::Scroll,
        ("AXTabGroup", _) => Role::TabGroup,
        ("AXToolbar", _) => Role::Toolbar,
        ("AXMenu", _) => Role::Menu,
        ("AXMenuItem", _) => Role::MenuItem,
        ("AXProgressIndicator", _) => Role::Progress,
        ("AXBusyIndicator", _) => Role::Activity,
        ("AXWebArea", _) => Role::WebView,
        _ => Role::Group,
    }
}

fn text(element: &Accessible, name: &str) -> Option<String> {
    element.get::<CFString>(name).map(|text| text.to_string()).filter(|text| !text.trim().is_empty())
}

fn number(element: &Accessible, name: &str) -> Option<f64> {
    element.get::<CFNumber>(name)?.to_f64()
}

fn flag(element: &Accessible, name: &str) -> Option<bool> {
    element.get::<CFBoolean>(name).map(bool::from)
}

const DEEPEST: u8 = 80;
const INVALID_ELEMENT: AxError = -25202;
const CANNOT_COMPLETE: AxError = -25204;
