//! Reading an app's tree. One call lists the objects with their roles, names and states; what that leaves out is asked
//! for all at once, and only of the objects that show. Nothing is kept from one read to the next.

mod long_text;
mod source;

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::{BoxFuture, try_join_all};
use tapproof_screen::{
    Element, MAX_ELEMENTS, Role, Scroll, Visibility,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::geometry::{Point, Rect};

use self::source::Source;
use super::{
    atspi::{ACCESSIBLE, Bus, COMPONENT, Fault, Object, TEXT, VALUE, key_of},
    meaning::{self, Item, LABEL, SCROLL_BAR, SEPARATOR, State, hull},
};
use crate::{
    desk::{Reading, Unread, Window, WindowKind},
    tree::Node,
};

pub(super) async fn read(bus: &Bus, peers: &[Object], windows: &[Window]) -> Result<Reading, Unread> {
    let mut reading = Reading::default();
    for peer in peers {
        read_peer(bus, peer, windows, &mut reading).await.map_err(|fault| match fault {
            Fault::Silent => Unread::Hung,
            Fault::Refused(error) => Unread::Failed(format!("the app's tree could not be read: {error}")),
        })?;
    }
    if reading.roots.is_empty() {
        Err(Unread::NoTree("it describes none of its windows".to_owned()))
    } else {
        Ok(reading)
    }
}

async fn read_peer(bus: &Bus, peer: &Object, windows: &[Window], reading: &mut Reading) -> Result<(), Fault> {
    let source = Source::open(bus, peer).await?;
    let tops = source.tops(peer).await?;
    for top in tops.iter().filter(|top| top.is(State::Visible) && !top.is(State::Iconified)) {
        let Some(extents) = source.unless_gone(source.extents(top).await)? else { continue };
        let unread = |window: &&Window| reading.roots.iter().all(|(id, _)| *id != window.id);
        let misfit = |window: &&Window| {
            let (scale, bounds) = (scale_of(window, extents), window.bounds);
            let apart = |own: i32, theirs: i32| u64::from(own.saturating_mul(scale).abs_diff(theirs));
            let size = apart(extents.width, bounds.width) + apart(extents.height, bounds.height);
            let place = apart(extents.x, bounds.x) + apart(extents.y, bounds.y);
            (window.kind == WindowKind::Ordinary && window.title != top.name && size > 0, size, place)
        };
        let fits = |window: &&Window| {
            let is_titled = |name: &String| window.kind == WindowKind::Ordinary && window.title == *name;
            let is_anothers = !window.title.is_empty() && tops.iter().any(|other| is_titled(&other.name));
            is_titled(&top.name) || (!is_anothers && misfit(window).1 <= FRAME)
        };
        // A window that is minimised, or on another workspace, has none on the screen.
        let Some(window) = windows.iter().filter(unread).filter(fits).min_by_key(misfit) else {
            continue;
        };

        let scale = scale_of(window, extents);
        // GTK 4 measures from inside the window's border, whatever it is asked.
        let inset = |whole: i32, own: i32| whole.saturating_sub(own.saturating_mul(scale)) / 2;
        let origin = match source.is_gtk4 {
            true => Point {
                x: window.bounds.x + inset(window.bounds.width, extents.width),
                y: window.bounds.y + inset(window.bounds.height, extents.height),
            },
            false => Point::default(),
        };
        let walk = Walk { source: &source, windows, scale, origin, left: AtomicUsize::new(MAX_ELEMENTS) };
        let around = Around { role: Role::Window, depth: 0, scrolls: false, control: None };
        let children = walk.nodes(&source.children(top).await?, around).await?;
        let role = if top.meaning() == Role::Alert || top.is(State::Modal) { Role::Alert } else { Role::Window };
        let element = Element {
            label: Some(top.name.clone()).filter(|name| !name.is_empty()),
            ..Element::new(role, window.frame)
        };
        if source.is_gtk4 {
            note_stacked(&children, &mut reading.doubts);
        }
        reading.roots.push((window.id, Node { is_modal: top.is(State::Modal), ..Node::new(element, children) }));
    }
    reading.cuts.extend(source.into_cuts());
    Ok(())
}

/// GTK 4 does not say which widgets are drawn. One that it has stopped drawing, as a stack's earlier page, keeps its
/// size, and so lies where its successor does. Returns whether there is content among the nodes.
fn note_stacked(nodes: &[Node], doubts: &mut Vec<Doubt>) -> bool {
    let mut filled = Vec::<Rect>::new();
    // A menu or a tooltip has a window of its own, and is drawn.
    for node in nodes.iter().filter(|node| node.element.role != Role::Menu && !node.is_tooltip) {
        let bounds = node.element.bounds;
        if !(note_stacked(&node.children, doubts) || node.element.is_content()) {
            continue;
        }
        let overlaps = |other: &&Rect| other.intersect(bounds).area() > other.area().min(bounds.area()) / 2;
        if let Some(other) = filled.iter().rev().take(NEIGHBOURS).find(overlaps) {
            let message = "two widgets lie in one place, and GTK 4 does not say which of them is drawn";
            doubts.push(Doubt::new(DoubtKind::UnknownVisibility, message).at(other.intersect(bounds)));
        }
        filled.push(bounds);
    }
    !filled.is_empty()
}

/// Toolkits measure in their own units, of which each is a whole number of the display's pixels.
fn scale_of(window: &Window, extents: Rect) -> i32 {
    ((f64::from(window.bounds.width) / f64::from(extents.width.max(1)) + 0.3) as i32).clamp(1, 4)
}

/// The reading of one window.
struct Walk<'a> {
    source: &'a Source<'a>,
    windows: &'a [Window],
    scale: i32,
    origin: Point,
    /// How many more objects may be read.
    left: AtomicUsize,
}

/// What an object lies in.
#[derive(Clone, Copy)]
struct Around {
    role: Role,
    depth: u8,
    scrolls: bool,
    /// The control whose caption it would be.
    control: Option<Role>,
}

impl Walk<'_> {
    fn nodes<'s>(&'s self, items: &'s [Item], around: Around) -> BoxFuture<'s, Result<Vec<Node>, Fault>> {
        let mut reading = Box::pin(async move {
            // What is scrolled away does not show either, and is kept: it is not absent.
            let is_there = |item: &&Item| {
                let shows = item.is(State::Showing) || self.source.is_gtk4;
                let may_be_scrolled = around.scrolls && item.meaning() != Role::Menu && around.role != Role::Tab;
                item.is(State::Visible) && (shows || may_be_scrolled) && !matches!(item.role, SCROLL_BAR | SEPARATOR)
            };
            let read = |item| async move { self.source.unless_gone(self.node(item, around).await) };
            Ok(try_join_all(items.iter().filter(is_there).map(read)).await?.into_iter().flatten().flatten().collect())
        });
        // Polling goes as deep as the app's tree, and GTK 4's is deep enough to fill a thread's stack.
        Box::pin(poll_fn(move |context| stacker::maybe_grow(STACK_LEFT, STACK_MORE, || reading.as_mut().poll(context))))
    }

    async fn node(&self, item: &Item, around: Around) -> Result<Vec<Node>, Fault> {
        if around.depth > DEEPEST || self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            self.source.cut(format!("it has over {MAX_ELEMENTS} elements or {DEEPEST} levels"));
            return Ok(Vec::new());
        }
        let (role, items) = (item.meaning(), self.source.children(item).await?);
        let is_caption = around.control.is_some() && matches!(role, Role::Text | Role::Group | Role::Image);
        let inside = Around {
            role,
            depth: around.depth + 1,
            scrolls: role == Role::Scroll || (around.scrolls && role != Role::Menu),
            control: if is_caption {
                around.control
            } else {
                Some(role).filter(|&role| meaning::is_captioned(role) && role != Role::Tab)
            },
        };
        if is_caption {
            let element = item.element(Rect::default(), None, self.source.is_gtk4);
            return Ok(vec![Node::new(element, self.nodes(&items, inside).await?)]);
        }
        let (mut node, children) = tokio::try_join!(self.describe(item), self.nodes(&items, inside))?;
        node.children = children;
        if !item.has(COMPONENT) {
            node.element.bounds = hull(node.children.iter().map(|child| child.element.bounds));
        }
        // A collapsed container keeps children that have a size.
        if self.source.is_gtk4 && node.element.bounds.is_empty() {
            return Ok(Vec::new());
        }
        if self.source.is_gtk4 && !self.move_to_own_window(item, &mut node) {
            return Ok(Vec::new());
        }
        if role == Role::Scroll {
            let scroll = self.scroll(&items, node.element.bounds).await?;
            // GTK 4 makes widgets only for the rows that are near the view.
            node.element.scroll = Some(Scroll { recycled: self.source.is_gtk4 && node.holds_rows(), ..scroll });
            if [scroll.up, scroll.down].contains(&Some(true)) {
                self.part_long_texts(&mut node.children, node.element.bounds, true).await?;
            }
            place_unplaced(&mut node.children, node.element.bounds, &mut false);
        }
        let mut nodes = meaning::arrange(node, around.role);
        if !self.source.is_gtk4 {
            nodes.iter_mut().for_each(|node| meaning::allow_for_arrows(node, self.scale));
        }
        Ok(nodes)
    }

    /// GTK 4 measures a popover or a tooltip as if it lay at its parent's corner. False if its window is not up yet.
    fn move_to_own_window(&self, item: &Item, node: &mut Node) -> bool {
        let own = node.element.bounds;
        let mut popups = self.windows.iter().filter(|window| window.kind == WindowKind::Popup).peekable();
        let window = match item.is_tooltip() {
            // Its window does not say what it is, but is the last to have come.
            true => self.windows.iter().rfind(|window| window.kind != WindowKind::Ordinary),
            false if popups.peek().is_none() => return node.element.role != Role::Menu,
            false => popups.rfind(|popup| (popup.bounds.width, popup.bounds.height) == (own.width, own.height)),
        };
        let Some(window) = window else { return !item.is_tooltip() };
        node.is_tooltip = item.is_tooltip();
        if !node.is_tooltip {
            node.element.role = Role::Menu;
        }
        shift(node, own.centre(), window.bounds.centre());
        true
    }

    async fn describe(&self, item: &Item) -> Result<Node, Fault> {
        let (bus, object, role) = (self.source.bus, &item.object, item.meaning());
        let identifier = when(role != Role::Group, bus.property::<String>(object, ACCESSIBLE, "AccessibleId"));
        let attributes =
            when(role.is_field(), bus.call::<HashMap<String, String>>(object, ACCESSIBLE, "GetAttributes", &()));
        let relations =
            when(item.role == LABEL, bus.call::<Vec<(u32, Vec<Object>)>>(object, ACCESSIBLE, "GetRelationSet", &()));
        let value =
            when(matches!(role, Role::Slider | Role::Progress), bus.property::<f64>(object, VALUE, "CurrentValue"));
        let (extents, text, identifier, attributes, relations, value) =
            tokio::try_join!(self.source.extents(item), self.text(item), identifier, attributes, relations, value)?;

        let at = |own: i32, origin: i32| own.saturating_mul(self.scale).saturating_add(origin);
        let bounds = match extents.x == i32::MIN || extents.is_empty() {
            true => Rect::default(),
            false => Rect::new(
                at(extents.x, self.origin.x),
                at(extents.y, self.origin.y),
                at(extents.width, 0),
                at(extents.height, 0),
            ),
        };
        let mut element = item.element(bounds, text, self.source.is_gtk4);
        (element.key, element.identifier) = (Some(key_of(object)), identifier.filter(|id| !id.is_empty()));
        element.hint = attributes.and_then(|mut all| all.remove("placeholder-text")).filter(|hint| !hint.is_empty());
        element.value = element.value.or(value.filter(|_| !element.busy).map(|value| value.to_string()));
        if !item.is(State::Showing) && !self.source.is_gtk4 {
            element.visibility = Visibility::OffScreen;
        }
        let labelled = relations.into_iter().flatten().find(|(kind, _)| *kind == LABEL_FOR);
        Ok(Node {
            labels: labelled.and_then(|(_, controls)| controls.first().map(key_of)),
            is_canvas: item.is_canvas(),
            ..Node::new(element, Vec::new())
        })
    }

    /// GTK 4.8 answers with an empty text when asked for "up to the end", so the length comes first.
    async fn text(&self, item: &Item) -> Result<Option<String>, Fault> {
        if !item.has_text() {
            return Ok(None);
        }
        let whole: i32 = self.source.bus.property(&item.object, TEXT, "CharacterCount").await?;
        let length = whole.clamp(0, LONGEST_TEXT);
        if length < whole {
            self.source.cut(format!("a text has over {LONGEST_TEXT} characters"));
        }
        if length == 0 || item.meaning() == Role::SecureTextField {
            return Ok(Some("•".repeat(length.unsigned_abs() as usize)));
        }
        self.source.bus.call(&item.object, TEXT, "GetText", &(0, length)).await.map(Some)
    }

    /// What a pane's scroll bars say.
    async fn scroll(&self, items: &[Item], pane: Rect) -> Result<Scroll, Fault> {
        let read = async |bar: &Item| {
            // GTK 4 keeps the value in a child.
            let inner = if bar.has(VALUE) { None } else { self.source.children(bar).await?.pop() };
            let get =
                |name| when(true, self.source.bus.property::<f64>(&inner.as_ref().unwrap_or(bar).object, VALUE, name));
            let values = tokio::try_join!(get("MinimumValue"), get("CurrentValue"), get("MaximumValue"))?;
            Ok::<_, Fault>((bar.is(State::Horizontal), values))
        };
        let bars: Vec<_> = items.iter().filter(|item| item.role == SCROLL_BAR).map(read).collect();
        let mut scroll = Scroll::default();
        for (is_horizontal, values) in try_join_all(bars).await? {
            let (Some(least), Some(now), Some(most)) = values else { continue };
            let page = f64::from(if is_horizontal { pane.width } else { pane.height } / self.scale);
            // Some versions of GTK 4 count the page itself into the maximum.
            let is_unsure = self.source.is_gtk4 && now + page + 1.0 > most && now + 1.0 <= most;
            let (back, on) = (Some(now >= least + 1.0), Some(now + 1.0 <= most).filter(|_| !is_unsure));
            if is_horizontal { (scroll.left, scroll.right) = (back, on) } else { (scroll.up, scroll.down) = (back, on) }
        }
        Ok(scroll)
    }
}

/// Asks only if it is wanted, and takes a refusal for "there is none".
async fn when<T>(is_wanted: bool, ask: impl Future<Output = Result<T, Fault>>) -> Result<Option<T>, Fault> {
    if !is_wanted {
        return Ok(None);
    }
    match ask.await {
        Err(Fault::Refused(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

/// Moves a node, with all that is inside it, as far as it is from one point to the other.
fn shift(node: &mut Node, from: Point, to: Point) {
    let Rect { x, y, .. } = &mut node.element.bounds;
    (*x, *y) = (x.saturating_sub(from.x).saturating_add(to.x), y.saturating_sub(from.y).saturating_add(to.y));
    node.children.iter_mut().for_each(|child| shift(child, from, to));
}

/// GTK 3 gives no place for a row that is scrolled away. It lies above the pane, or below once a row has shown.
fn place_unplaced(nodes: &mut [Node], pane: Rect, has_shown: &mut bool) {
    for Node { element, children, .. } in nodes {
        if element.bounds.is_empty() && (element.visibility == Visibility::OffScreen || element.role == Role::Cell) {
            let y = if *has_shown { pane.bottom() } else { pane.y.saturating_sub(pane.height) };
            (element.bounds, element.visibility) = (Rect { y, ..pane }, Visibility::OffScreen);
        }
        *has_shown |= element.visibility == Visibility::Visible && element.role == Role::Cell;
        place_unplaced(children, pane, has_shown);
    }
}

const LABEL_FOR: u32 = 1;
const NEIGHBOURS: usize = 16;
const DEEPEST: u8 = 80;
const STACK_LEFT: usize = 512 << 10;
const STACK_MORE: usize = 4 << 20;
const LONGEST_TEXT: i32 = 200_000;
/// By how many pixels, width and height together, a window's border and title bar may make it differ.
const FRAME: u64 = 200;
