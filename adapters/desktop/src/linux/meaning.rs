//! What AT-SPI's roles, states and names mean. The numbers are those of `atspi-constants.h`.

use serde::Deserialize;
use tapproof_screen::{Element, Role, Scroll, TextSource, text::fold};
use tapproof_types::geometry::Rect;
use zbus::zvariant::Type;

use super::atspi::{Object, TEXT};
use crate::tree::Node;

/// What an app says of one object, in the form in which its cache lists them all.
#[derive(Clone, Deserialize, Type)]
pub(super) struct Item {
    pub object: Object,
    pub _application: Object,
    pub parent: Object,
    pub index: i32,
    /// Negative if it is not told.
    pub children: i32,
    pub interfaces: Vec<String>,
    pub name: String,
    pub role: u32,
    pub description: String,
    pub states: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Busy = 3,
    Checked = 4,
    Editable = 7,
    Focused = 12,
    Horizontal = 14,
    Iconified = 15,
    Modal = 16,
    MultiLine = 17,
    Pressed = 20,
    Selected = 23,
    Sensitive = 24,
    Showing = 25,
    Visible = 30,
    Indeterminate = 32,
}

impl Item {
    pub(super) fn is(&self, state: State) -> bool {
        self.states.get(state as usize / 32).is_some_and(|bits| bits >> (state as u32 % 32) & 1 == 1)
    }

    pub(super) fn has(&self, interface: &str) -> bool {
        self.interfaces.iter().any(|own| own == interface)
    }

    /// It has a text, whatever its role, and is not a control whose name is that text already.
    pub(super) fn has_text(&self) -> bool {
        let role = self.meaning();
        let is_named_control = (role.is_control() || role == Role::Menu) && !self.name.is_empty();
        self.has(TEXT) && (role.is_field() || !is_named_control)
    }

    /// A canvas, a drawing area, another process's window, a chart or a video.
    pub(super) fn is_canvas(&self) -> bool {
        matches!(self.role, 6 | 18 | 78 | 80 | 107) || self.is_class(&["GtkDrawingArea", "GtkGLArea", "GtkVideo"])
    }

    /// Before 4.10, GTK 4 gives many widgets no role, and their class as their name.
    fn is_class(&self, classes: &[&str]) -> bool {
        self.role == FILLER && classes.contains(&self.name.as_str())
    }

    pub(super) fn is_tooltip(&self) -> bool {
        self.role == TOOLTIP || self.name == "GtkTooltipWindow"
    }

    pub(super) fn meaning(&self) -> Role {
        match self.role {
            2 | 16 => Role::Alert,
            3 => Role::Activity,
            7 => Role::Checkbox,
            8 | 35 | 45 | 59 => Role::MenuItem,
            10 | 43 | 47 | 57 | 58 | TOGGLE | 129 => Role::Button,
            11 => Role::Picker,
            23 | 69 => Role::Window,
            13 | 26 | 27 => Role::Image,
            1 | LABEL | 60 | 73 | 81 | 116 => Role::Text,
            31 | 65 | 98 => Role::List,
            32 | 56 | 90 | 91 => Role::Cell,
            33 | 41 => Role::Menu,
            34 | 63 => Role::Toolbar,
            37 => Role::Tab,
            38 => Role::TabGroup,
            40 => Role::SecureTextField,
            42 | 103 => Role::Progress,
            44 => Role::Radio,
            49 => Role::Scroll,
            15 | 51 => Role::Slider,
            52 | 79 => Role::TextField,
            55 | 66 => Role::Table,
            // GTK 3 gives a status bar's message as its name.
            54 if self.children == 0 => Role::Text,
            61 | 77 if !self.is(State::Editable) => Role::Text,
            61 | 77 if self.is(State::MultiLine) => Role::TextView,
            61 | 77 => Role::TextField,
            83 => Role::Heading,
            88 => Role::Link,
            95 => Role::WebView,
            130 => Role::Switch,
            _ if self.is_class(&["GtkSpinner"]) => Role::Activity,
            _ => Role::Group,
        }
    }

    /// `text` is what its text interface gave.
    pub(super) fn element(&self, bounds: Rect, text: Option<String>, is_gtk4: bool) -> Element {
        let role = self.meaning();
        // Before 4.10, GTK 4 calls a widget that has no name by its class.
        let is_class = self.role == FILLER || ["Gtk", "Adw"].iter().any(|prefix| self.name.starts_with(prefix));
        let name = said(&self.name).filter(|name| !(is_gtk4 && is_class && self.role != LABEL && !name.contains(' ')));
        let can_be_checked =
            matches!(role, Role::Checkbox | Role::Radio | Role::Switch) || matches!(self.role, 8 | 45 | TOGGLE);
        let mut element = Element {
            enabled: self.is(State::Sensitive) || role == Role::Tab,
            clickable: role.is_control() || role == Role::Cell,
            focused: self.is(State::Focused),
            selected: self.is(State::Selected),
            busy: self.is(State::Busy) || (role == Role::Progress && self.is(State::Indeterminate)),
            checked: can_be_checked.then(|| self.is(State::Checked) || self.is(State::Pressed)),
            ..Element::new(role, bounds)
        };
        match (role, text) {
            (Role::Picker, text) => element.value = name.or(text),
            (_, text) if role.is_field() => (element.value, element.label) = (text, name),
            (_, Some(text)) => {
                element.text = said(&text.replace(EMBEDDED, " "));
                element.label = name.filter(|name| Some(name) != element.text.as_ref());
            }
            (Role::Text, None) => element.text = name,
            // GTK 4 has a child for every text that it draws. Elsewhere a name is all there is, drawn or not.
            (
                Role::Button
                | Role::Checkbox
                | Role::Radio
                | Role::MenuItem
                | Role::Menu
                | Role::Tab
                | Role::Link
                | Role::Cell,
                None,
            ) if !is_gtk4 && name.is_some() => {
                (element.text, element.text_source) = (name, TextSource::Label);
            }
            _ => element.label = name,
        }
        if element.name().is_none() && role.is_control() {
            element.label = said(&self.description);
        }
        element
    }
}

/// Makes of an object and its children what a person would take them for.
pub(super) fn arrange(mut node: Node, parent: Role) -> Vec<Node> {
    match node.element.role {
        // One object is both the item that opens a menu and the menu.
        Role::Menu if matches!(parent, Role::Toolbar | Role::Menu) => {
            let items = std::mem::take(&mut node.children);
            let menu = Element::new(Role::Menu, hull(items.iter().map(|item| item.element.bounds)));
            (node.element.role, node.element.clickable) = (Role::MenuItem, true);
            vec![node, Node::new(menu, items)]
        }
        // A page is no part of its tab, and a tab that is not drawn is none.
        Role::Tab if node.children.iter().any(|child| !node.element.bounds.contains(child.element.bounds.centre())) => {
            let page = std::mem::take(&mut node.children);
            Some(node).filter(|tab| !tab.element.bounds.is_empty()).into_iter().chain(page).collect()
        }
        Role::Button if node.children.iter().any(|child| child.element.role == Role::Button) => node.children,
        role if is_captioned(role) => {
            let mut words = Vec::new();
            take_captions(&mut node.children, &mut words);
            if !words.is_empty() {
                // A line each, so that a menu item is found without its shortcut.
                let (caption, element) = (words.join("\n"), &mut node.element);
                // GTK 4.8 says a button's caption twice in its name.
                let repeats =
                    |name: &String| [fold(&caption), fold(&format!("{caption} {caption}"))].contains(&fold(name));
                element.label = element.text.take().or(element.label.take()).filter(|name| !repeats(name));
                (element.text, element.text_source) = (Some(caption), TextSource::Tree);
            }
            vec![node]
        }
        _ => vec![node],
    }
}

/// Where the screen's edge cuts a menu off, GTK 3 draws an arrow over its items, which takes their clicks and is not in
/// the tree. So the items of such a menu go into a list that ends short of each arrow.
pub(super) fn allow_for_arrows(menu: &mut Node, scale: i32) {
    // An open submenu lies outside it, and is no sign of an arrow.
    let items = menu.children.iter().map(|item| &item.element).filter(|item| item.role != Role::Menu);
    let (whole, items) = (menu.element.bounds, hull(items.map(|item| item.bounds)));
    let (up, down) = (items.y < whole.y, items.bottom() > whole.bottom());
    if menu.element.role != Role::Menu || whole.intersect(items).is_empty() || !(up || down) {
        return;
    }
    let arrow = |is_drawn: bool| if is_drawn { MENU_ARROW * scale } else { 0 };
    let (top, bottom) = (whole.y.saturating_add(arrow(up)), whole.bottom().saturating_sub(arrow(down)));
    let list = Element {
        scroll: Some(Scroll { up: Some(up), down: Some(down), ..Scroll::default() }),
        ..Element::new(Role::Scroll, Rect::from_edges(whole.x, top, whole.right(), bottom))
    };
    menu.children = vec![Node::new(list, std::mem::take(&mut menu.children))];
}

/// The texts inside it are its own.
pub(super) fn is_captioned(role: Role) -> bool {
    matches!(role, Role::Button | Role::Checkbox | Role::Radio | Role::MenuItem | Role::Tab)
}

fn take_captions(nodes: &mut Vec<Node>, words: &mut Vec<String>) {
    nodes.retain_mut(|node| match node.element.role {
        Role::Text | Role::Group | Role::Image => {
            words.extend(node.element.text.take());
            take_captions(&mut node.children, words);
            !node.children.is_empty()
        }
        _ => true,
    });
}

/// The smallest rectangle around those that are not empty.
pub(super) fn hull(rects: impl IntoIterator<Item = Rect>) -> Rect {
    rects.into_iter().filter(|rect| !rect.is_empty()).reduce(Rect::union).unwrap_or_default()
}

fn said(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) const LABEL: u32 = 29;
pub(super) const SCROLL_BAR: u32 = 48;
pub(super) const SEPARATOR: u32 = 50;
const FILLER: u32 = 20;
const TOGGLE: u32 = 62;
const TOOLTIP: u32 = 64;
/// Stands in a text for a child.
const EMBEDDED: char = '\u{fffc}';
/// The height of a menu's arrow with its padding, in the toolkit's units, in GTK 3's own theme.
const MENU_ARROW: i32 = 28;

#[cfg(test)]
mod tests {
    use tapproof_screen::Visibility;
    use tapproof_types::geometry::Size;

    use super::*;

    /// Of the two items of a drop-down at the foot of the screen, the first of which begins at `top`.
    fn visibilities(top: i32) -> Vec<Visibility> {
        let item = |y: i32| {
            let element = Element::new(Role::MenuItem, Rect::new(1081, y, 101, 29));
            Node::new(Element { text: Some(format!("at {y}")), ..element }, Vec::new())
        };
        let mut menu =
            Node::new(Element::new(Role::Menu, Rect::new(1081, 734, 101, 66)), vec![item(top), item(top + 29)]);
        allow_for_arrows(&mut menu, 1);
        let size = Size { width: 1280, height: 800 };
        let window = Node { children: vec![menu], ..Node::blank(size.rect()) };
        let screen = crate::tree::screen(size, vec![window], Vec::new());
        screen.elements.iter().filter(|it| it.role == Role::MenuItem).map(|it| it.visibility).collect()
    }

    #[test]
    fn an_item_under_a_menus_arrow_is_out_of_view() {
        assert_eq!(visibilities(747), [Visibility::Visible, Visibility::OffScreen]);
        assert_eq!(visibilities(738), [Visibility::Visible, Visibility::Visible]);
        assert_eq!(visibilities(717), [Visibility::OffScreen, Visibility::Visible]);
    }
}
