//! From a dump to a [`Screen`]: which windows count, which app is in front, and what a person can see. It is a
//! function of bytes, the same for the helper, the stock tool and a saved file.

mod doubts;
mod element;
mod prompt;
mod xml;

use tapproof_screen::{Element, Foreground, Read, Role, Screen, TextSource, Visibility, cover};
use tapproof_types::{
    error::Error,
    geometry::{Rect, Size},
    ids::AppId,
};

use self::xml::{Node, Window};
pub(crate) use self::{
    prompt::{error_dialog, grants_permissions, prompt_buttons},
    xml::Dump,
};

/// Reads a saved dump: `uiautomator dump`, with or without `--windows`, or Appium's page source.
pub fn parse_tree(bytes: &[u8]) -> Result<Screen, Error> {
    Ok(Dump::parse(&tapproof_types::saved::lossy_text(bytes))?.into_screen())
}

/// Whether it has a web page or Flutter, whose animations heed no setting and make few events.
pub(crate) fn draws_for_itself(screen: &Screen) -> bool {
    screen.elements.iter().any(|element| element.role == Role::WebView || element.text_source == TextSource::Label)
}

#[derive(PartialEq)]
pub(crate) struct AppWindow {
    pub package: String,
    /// The helper's key for its root, which lasts as long as the window does.
    key: String,
}

/// Where a node stands as the tree is walked.
#[derive(Clone, Copy)]
struct Place {
    node: usize,
    parent: Option<usize>,
    /// In a toolkit that gives only labels.
    labels_are_text: bool,
    under_drawer: bool,
}

impl Dump {
    pub(crate) fn into_screen(mut self) -> Screen {
        self.windows.sort_by_key(|window| window.about.number("layer"));
        let size = self.size.unwrap_or_else(|| self.extent());
        let keyboards = self.windows.iter().filter(|window| window.is_keyboard());
        let keyboard = keyboards.map(|window| self.bounds(window)).rfind(|bounds| !bounds.is_empty()).or(self.keyboard);
        let mut screen = Screen { read: Read::Available, size, keyboard, ..Screen::default() };
        self.cuts.iter().for_each(|why| screen.cut_short(why));
        let Some(front) = self.front(size) else {
            let why = "no app's window could be read; the screen may be off or between two apps";
            return Screen { read: Read::Unavailable, read_note: Some(why.to_owned()), ..screen };
        };
        let (package, has_text) = (self.package(&self.windows[front]), self.subtrees_with_text());
        // Each element's node.
        let mut sources = Vec::new();
        for (number, window) in self.windows.iter().enumerate().filter(|(_, window)| !window.is_keyboard()) {
            let (first, bounds) = (screen.elements.len(), self.bounds(window));
            self.walk(window, &has_text, &mut screen, &mut sources);
            let is_blank = !screen.elements[first..].iter().any(Element::is_content);
            if number == front {
                screen.read = if is_blank { Read::Empty } else { Read::Available };
            } else if is_blank || self.package(window) != package || self.is_system_bar(window, size) {
                // It covers, but a clock, a Back button or another app's toast is not this app's text.
                screen.elements.truncate(first);
                // Vendors lay empty windows over the whole screen.
                if !is_blank || window.is_app() || bounds.area() < size.rect().area() / 2 {
                    screen.elements.push(Element::new(Role::Window, bounds));
                }
                sources.truncate(first);
                sources.resize(screen.elements.len(), None);
            }
            screen.elements[first..]
                .iter_mut()
                .for_each(|element| element.window = number.try_into().unwrap_or(u16::MAX));
        }
        screen.app =
            package.and_then(|package| package.parse().ok()).map(|app_id| Foreground { app_id, activity: None });
        let mut screen = screen.sanitized();
        cover::mark(&mut screen);
        screen.permission_prompt = package.is_some_and(grants_permissions) && !prompt_buttons(&screen).is_empty();
        let owner = if screen.permission_prompt { self.last_app.as_ref().map(AppId::as_str) } else { package };
        let own = self.toasts.iter().filter(|toast| toast.package.is_none() || toast.package.as_deref() == owner);
        screen.toasts = own.map(|toast| toast.text.clone()).collect();
        self.note_doubts(&mut screen, front, &sources);
        screen
    }

    pub(crate) fn app_windows(&self) -> Vec<AppWindow> {
        let describe = |window: &Window| {
            let root = &self.nodes[*window.roots.first()?].about;
            Some(AppWindow { package: root.get("package")?.to_owned(), key: root.get("key")?.to_owned() })
        };
        self.windows.iter().filter(|window| window.is_app()).filter_map(describe).collect()
    }

    /// Compose makes no events for us: it looks for an accessibility service, and UiAutomation is not listed as one.
    pub(crate) fn has_compose(&self) -> bool {
        self.nodes.iter().any(|node| node.class() == "ComposeView")
    }

    /// Whether an app let the helper's question about its window time out.
    pub(crate) fn is_unanswered(&self) -> bool {
        self.windows.iter().any(|window| window.is_app() && window.about.is("unanswered"))
    }

    fn package(&self, window: &Window) -> Option<&str> {
        self.nodes[*window.roots.first()?].about.text("package")
    }

    /// The window that has the person's attention.
    fn front(&self, size: Size) -> Option<usize> {
        let topmost = |wanted: &dyn Fn(&Window) -> bool| {
            self.windows.iter().rposition(|window| !window.is_keyboard() && !window.roots.is_empty() && wanted(window))
        };
        topmost(&|window| window.about.is("focused"))
            .or_else(|| topmost(&|window| window.is_app() && !self.is_system_bar(window, size)))
    }

    fn walk(&self, window: &Window, has_text: &[bool], screen: &mut Screen, sources: &mut Vec<Option<usize>>) {
        let root = |&node| Place { node, parent: None, labels_are_text: false, under_drawer: false };
        let mut ahead: Vec<Place> = window.roots.iter().rev().map(root).collect();
        while let Some(place) = ahead.pop() {
            let (node, index) = (&self.nodes[place.node], screen.elements.len());
            let mut element = Element { parent: place.parent, ..node.to_element() };
            element.visibility = visibility(node, &element, screen.keyboard, place.under_drawer);
            if place.labels_are_text
                && element.label.is_some()
                && element.role != Role::Image
                && !element.role.is_field()
            {
                (element.text, element.text_source) = (element.label.clone(), TextSource::Label);
                element.role = if element.role == Role::Group { Role::Text } else { element.role };
            }
            if let Some(picker) =
                place.parent.map(|parent| &mut screen.elements[parent]).filter(|it| it.role == Role::Picker)
            {
                picker.value = picker.value.take().or_else(|| element.text.clone());
            }
            let error = self.unlisted_error(node).map(|error| Element {
                text: Some(error.to_owned()),
                parent: Some(index),
                visibility: element.visibility,
                ..Element::new(Role::Text, element.bounds)
            });
            screen.elements.push(element);
            sources.push(Some(place.node));
            screen.elements.extend(error);
            sources.resize(screen.elements.len(), None);
            let children = self.bottom_to_top(node);
            let is_drawer = |child: &Node| {
                child.is_shown()
                    && child.bounds.width < node.bounds.width
                    && child.bounds.height > node.bounds.height / 2
            };
            let drawer =
                children.iter().rposition(|&child| node.class() == "DrawerLayout" && is_drawer(&self.nodes[child]));
            ahead.extend(children.iter().enumerate().rev().map(|(order, &child)| {
                // Flutter: plain views with no text among them, straight inside a FrameLayout.
                let is_flutter = node.class() == "FrameLayout"
                    && self.nodes[child].class() == "View"
                    && !self.nodes[child].children.is_empty()
                    && !has_text[child];
                Place {
                    node: child,
                    parent: Some(index),
                    labels_are_text: place.labels_are_text || is_flutter,
                    // The drawer's scrim takes every touch beside it, and is not in the tree.
                    under_drawer: place.under_drawer || Some(order) < drawer,
                }
            }));
        }
    }

    /// A view shows its error in a pop-up while it has the focus, and that pop-up is not always listed. Compose's errors
    /// are only spoken.
    fn unlisted_error<'n>(&self, field: &'n Node) -> Option<&'n str> {
        let error = field.about.text("error").filter(|_| field.about.is("focused") && !self.has_compose())?;
        self.nodes.iter().all(|node| node.about.get("text") != Some(error)).then_some(error)
    }

    /// Children come in reading order, which is kept unless some overlap and Android says which is drawn last.
    fn bottom_to_top(&self, node: &Node) -> Vec<usize> {
        let mut children = node.children.clone();
        let order = |&child: &usize| self.nodes[child].about.number("drawing-order").filter(|&order| order > 0);
        let overlap = |pair: &[usize]| {
            let [one, other] = [pair[0], pair[1]].map(|child| self.nodes[child].bounds);
            one.intersect(other).area() > one.area().min(other.area()) / 2
        };
        if children.windows(2).any(overlap) && children.iter().all(|child| order(child).is_some()) {
            children.sort_by_key(order);
        }
        children
    }

    fn subtrees_with_text(&self) -> Vec<bool> {
        let mut has_text = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let own = node.about.text("text").is_some() && !node.is_field();
            has_text[index] = own || node.children.iter().any(|&child| has_text[child]);
        }
        has_text
    }

    fn is_system_bar(&self, window: &Window, screen: Size) -> bool {
        let bounds = self.bounds(window);
        let is_strip = (bounds.width == screen.width && bounds.height < screen.height / 8)
            || (bounds.height == screen.height && bounds.width < screen.width / 8);
        let of_system_ui = |&root: &usize| self.nodes[root].about.get("package") == Some("com.android.systemui");
        is_strip && (!window.is_app() || window.roots.iter().any(of_system_ui))
    }

    fn bounds(&self, window: &Window) -> Rect {
        window.about.bounds().or_else(|| Some(self.nodes[*window.roots.first()?].bounds)).unwrap_or_default()
    }

    /// For a dump that does not give the screen's size. A dialog is taken to be centred.
    fn extent(&self) -> Size {
        let reach =
            |edge: fn(Rect) -> i32| self.windows.iter().map(|window| edge(self.bounds(window))).max().unwrap_or(0);
        let margin =
            |edge: fn(Rect) -> i32| self.windows.iter().map(|window| edge(self.bounds(window))).min().unwrap_or(0);
        let (left, top) = if margin(|it| it.x) > 0 { (margin(|it| it.x), margin(|it| it.y).max(0)) } else { (0, 0) };
        Size { width: reach(Rect::right).saturating_add(left), height: reach(Rect::bottom).saturating_add(top) }
    }
}

fn visibility(node: &Node, element: &Element, keyboard: Option<Rect>, under_drawer: bool) -> Visibility {
    match node.is_shown() {
        true if under_drawer => Visibility::Covered,
        true => Visibility::Visible,
        false if node.bounds.is_empty() => Visibility::OffScreen,
        false if keyboard.is_some_and(|keyboard| keyboard.contains(node.bounds.centre())) => Visibility::Covered,
        // Android does not say why a node in place cannot be seen: it may be faded out, or under another window.
        // So it is neither touched, nor present, nor absent.
        false if element.is_content() => Visibility::Covered,
        false => Visibility::Transparent,
    }
}

impl Node {
    fn is_shown(&self) -> bool {
        !self.bounds.is_empty() && self.about.get("displayed") != Some("false")
    }
}

impl Window {
    fn is_keyboard(&self) -> bool {
        self.about.get("type") == Some("TYPE_INPUT_METHOD")
    }

    fn is_app(&self) -> bool {
        matches!(self.about.get("type"), None | Some("TYPE_APPLICATION"))
    }
}

#[cfg(test)]
mod tests;
