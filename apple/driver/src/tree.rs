//! Turns XCTest's accessibility tree into a [`Screen`]. All lengths are points, which are also the units of a tap.

mod formats;
pub(crate) mod icons;
mod reach;
pub(crate) mod toggles;

use tapproof_driver::gaps;
use tapproof_screen::{Element, Read, Role, Screen, Scroll, TextSource};
use tapproof_types::{
    error::Error,
    geometry::{Rect, Size},
};

pub(crate) use self::formats::{from_file, from_json};

/// Reads a saved WebDriverAgent `/source`, as XML or JSON, with or without the reply around it.
pub fn parse_tree(bytes: &[u8]) -> Result<Screen, Error> {
    let mut nodes = from_file(bytes)?;
    icons::reveal(&mut nodes);
    Ok(screen(&nodes))
}

/// One element as XCTest describes it. A tree is a list of them, each parent before its children.
#[derive(Debug, Default)]
pub(crate) struct Node {
    pub parent: Option<usize>,
    /// `Button`, without `XCUIElementType`.
    pub kind: String,
    pub identifier: Option<String>,
    pub label: Option<String>,
    pub value: Option<String>,
    pub placeholder: Placeholder,
    /// `Button, Selected`
    pub traits: String,
    pub frame: Rect,
    pub enabled: bool,
    pub visible: bool,
    pub focused: bool,
}

/// An empty field gives its placeholder as its value.
#[derive(Debug, Default, PartialEq)]
pub(crate) enum Placeholder {
    #[default]
    None,
    Is(String),
    /// The tree is from a WebDriverAgent too old to say.
    Unknown,
}

pub(crate) fn screen(nodes: &[Node]) -> Screen {
    let whole = nodes.first().map(|root| root.frame).unwrap_or_default();
    let size = Size { width: whole.right(), height: whole.bottom() };
    let mut screen = Screen { read: Read::Available, size, ..Screen::default() };
    let words_inside = words_inside(nodes);
    // Each node's place among the elements, and each element's node.
    let (mut places, mut sources) = (vec![None::<usize>; nodes.len()], Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        let parent = node.parent.and_then(|parent| places[parent]);
        let container: Option<&Element> = parent.map(|parent| &screen.elements[parent]);
        if node.kind == "Keyboard" {
            let shown = node.frame.intersect(size.rect());
            screen.keyboard = screen.keyboard.or((node.visible && !shown.is_empty()).then_some(shown));
        }
        if let Some(toggle) = parent.filter(|_| is_knob(node, container)) {
            screen.elements[toggle].touch = Some(node.frame.centre());
            continue;
        }
        if (node.parent.is_some() && parent.is_none()) || is_furniture(node, container) {
            continue;
        }
        let is_in_tab_bar = parent.is_some_and(|parent| {
            screen.ancestors(parent).chain([parent]).take(4).any(|above| screen.elements[above].role == Role::TabBar)
        });
        let element = Element { parent, ..element(node, role(node, is_in_tab_bar), words_inside[index]) };
        places[index] = Some(screen.elements.len());
        screen.elements.push(element);
        sources.push(node);
    }
    let mut screen = screen.sanitized();
    sources.truncate(screen.elements.len());
    reach::mark(&mut screen, &sources);
    toggles::aim_at_knobs(&mut screen);
    gaps::note_canvases(&mut screen, (0..sources.len()).filter(|&index| sources[index].kind == "Map"));
    gaps::note_lone_dialog(&mut screen);
    screen
}

/// How many levels the tree has.
pub(crate) fn depth(nodes: &[Node]) -> usize {
    let mut depths: Vec<usize> = Vec::with_capacity(nodes.len());
    for node in nodes {
        depths.push(node.parent.map_or(1, |parent| depths[parent] + 1));
    }
    depths.into_iter().max().unwrap_or_default()
}

/// What is no part of the app's content.
fn is_furniture(node: &Node, container: Option<&Element>) -> bool {
    let is_scroll_bar = node.kind == "Other"
        && container.is_some_and(|container| container.scroll.is_some())
        && node.value.as_deref().is_some_and(|value| value.ends_with('%'))
        // Its label counts the pages, in every language. A gauge of the app's own is no scroll bar.
        && node.label.as_deref().is_none_or(|label| label.contains(char::is_numeric))
        && node.frame.width.min(node.frame.height) <= 35;
    // The keyboard's suggestions repeat what was typed.
    let is_suggestions = node.identifier.as_deref() == Some("SystemInputAssistantView");
    is_scroll_bar || is_suggestions || matches!(&*node.kind, "Keyboard" | "StatusBar")
}

/// SwiftUI's toggle is a named switch as wide as its row, with the real one inside it.
fn is_knob(node: &Node, container: Option<&Element>) -> bool {
    node.kind == "Switch" && node.label.is_none() && container.is_some_and(|outer| outer.role == Role::Switch)
}

/// For each node, the first labelled node inside it.
fn words_inside(nodes: &[Node]) -> Vec<Option<&Node>> {
    let mut inside = vec![None; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let words = Some(node).filter(|node| node.label.is_some() && node.kind != "Image").or(inside[index]);
        if let (Some(parent), Some(_)) = (node.parent, words) {
            inside[parent] = words;
        }
    }
    inside
}

fn element(node: &Node, role: Role, words_inside: Option<&Node>) -> Element {
    let mut element = Element::new(role, node.frame);
    element.identifier.clone_from(&node.identifier);
    (element.enabled, element.focused) = (node.enabled, node.focused);
    element.clickable = role.is_control() || role == Role::Cell || node.has_trait("Button");
    element.selected = node.has_trait("Selected");
    let scrolls = matches!(role, Role::Scroll | Role::Table | Role::Collection);
    // A plain scroll view may hold a lazy stack.
    element.scroll = scrolls.then(|| Scroll { recycled: true, ..Scroll::default() });

    let value = node.value.as_deref();
    match role {
        _ if role.is_field() => (element.value, element.hint) = content_and_hint(node, role),
        Role::Switch | Role::Checkbox | Role::Radio => element.checked = Some(value == Some("1")),
        Role::Button | Role::Tab if value == Some("1") => element.selected = true,
        // Its value says only whether it turns.
        Role::Activity => {}
        Role::Progress => element.value.clone_from(&node.value),
        Role::Text | Role::Heading if node.label.is_none() => element.text.clone_from(&node.value),
        _ => element.value = node.value.clone().filter(|_| node.value != node.label),
    }

    // A container's label is often the labels inside it joined, those of rows that are scrolled away among them.
    let repeats = words_inside.and_then(|inner| inner.label.as_deref());
    let repeats = node.label.as_deref().zip(repeats).is_some_and(|(label, inner)| label.contains(inner));
    let is_drawn = match role {
        Role::Text | Role::Heading => true,
        Role::Group if repeats && !element.clickable => return element,
        Role::Group => words_inside.is_none(),
        Role::Cell => words_inside.is_none_or(|inner| !inner.visible),
        _ => role.is_control() && !role.is_field(),
    };
    if is_drawn && node.label.is_some() {
        (element.text, element.text_source) = (node.label.clone(), TextSource::Label);
    }
    element.label.clone_from(&node.label);
    element
}

fn content_and_hint(node: &Node, role: Role) -> (Option<String>, Option<String>) {
    let value = node.value.clone().unwrap_or_default();
    let is_dots = value.chars().all(|c| c == '•');
    match &node.placeholder {
        Placeholder::Is(hint) => (Some(if value == *hint { String::new() } else { value }), Some(hint.clone())),
        Placeholder::Unknown if role == Role::SecureTextField && !is_dots => (Some(String::new()), Some(value)),
        // The same words as both say that they may be either.
        Placeholder::Unknown if role != Role::TextView && !is_dots => (Some(value.clone()), Some(value)),
        Placeholder::Unknown | Placeholder::None => (Some(value), None),
    }
}

fn role(node: &Node, is_in_tab_bar: bool) -> Role {
    match &*node.kind {
        "Application" => Role::Application,
        "Window" => Role::Window,
        "StaticText" if node.has_trait("Header") => Role::Heading,
        "StaticText" => Role::Text,
        "Image" => Role::Image,
        "Button" if is_in_tab_bar => Role::Tab,
        "Button" | "Icon" | "Key" | "MenuButton" | "ToolbarButton" => Role::Button,
        "Link" => Role::Link,
        "TextField" => Role::TextField,
        "SecureTextField" => Role::SecureTextField,
        "SearchField" => Role::SearchField,
        "TextView" => Role::TextView,
        "CheckBox" => Role::Checkbox,
        "RadioButton" => Role::Radio,
        "Switch" | "Toggle" => Role::Switch,
        "Slider" => Role::Slider,
        "Picker" | "DatePicker" | "PopUpButton" | "ComboBox" => Role::Picker,
        "PickerWheel" => Role::PickerWheel,
        "SegmentedControl" => Role::SegmentedControl,
        "Cell" => Role::Cell,
        "Table" => Role::Table,
        "CollectionView" => Role::Collection,
        "ScrollView" => Role::Scroll,
        "NavigationBar" => Role::NavigationBar,
        "Tab" => Role::Tab,
        "TabBar" => Role::TabBar,
        "TabGroup" => Role::TabGroup,
        "Toolbar" => Role::Toolbar,
        "Menu" => Role::Menu,
        "MenuItem" => Role::MenuItem,
        "ProgressIndicator" => Role::Progress,
        "ActivityIndicator" if node.value.as_deref() == Some("0") => Role::Image,
        "ActivityIndicator" => Role::Activity,
        "Alert" | "Dialog" => Role::Alert,
        "Sheet" | "Popover" => Role::Sheet,
        "WebView" => Role::WebView,
        _ => Role::Group,
    }
}

impl Node {
    /// WebDriverAgent's `name`.
    pub(crate) fn name(&self) -> Option<&str> {
        self.identifier.as_deref().or(self.label.as_deref())
    }

    fn has_trait(&self, name: &str) -> bool {
        self.traits.split(", ").any(|listed| listed == name)
    }
}

#[cfg(test)]
mod tests;
