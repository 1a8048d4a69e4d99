//! One read of the screen: its tree, whose that is, what of it shows, and which field has the keyboard.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde_json::json;
use tapproof_driver::{Primitive, Rows};
use tapproof_screen::{
    Foreground, Read, Role, Screen, Visibility,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{geometry::Rect, ids::AppId};
use tokio::time::{Instant, sleep};

use super::{
    Wda,
    check::{self, Check},
    front::is_guest,
    http::Failure,
    keyboard::Dismissal,
    session::MAX_DEPTH,
};
use crate::{
    alert::Alert,
    tree::{self, Node, icons},
    ui::SPRINGBOARD,
};

/// What one read leaves for the next, and for the action between them.
#[derive(Default)]
pub(super) struct Seen {
    /// The last tree's process, and the name at its root.
    owner: Option<(AppId, Option<String>)>,
    /// A hash of the last tree.
    content: u64,
    fields: Vec<Rect>,
    input: Option<Input>,
    /// A [`Check`] has failed and no two trees have agreed since, so the next would fail too.
    is_restless: bool,
    /// The on-screen keyboard has been up, so no hardware keyboard stands in for it.
    has_soft_keyboard: bool,
    has_focus: bool,
    pub alert: Option<Alert>,
    pub dismissal: Option<Dismissal>,
}

#[derive(Clone, Copy)]
struct Input {
    ended: Instant,
    /// The tree that it was done to.
    content: u64,
    is_tap_on_field: bool,
}

impl Seen {
    pub(super) fn note_launch(&mut self) {
        (self.input, self.is_restless) = (None, false);
    }

    pub(super) fn note_action(&mut self, primitive: &Primitive) {
        let is_tap_on_field =
            matches!(primitive, Primitive::Tap { point, .. } if self.fields.iter().any(|it| it.contains(*point)));
        let input = Input { ended: Instant::now(), content: self.content, is_tap_on_field };
        (self.input, self.is_restless) = (primitive.is_input().then_some(input), false);
    }
}

impl Wda {
    /// With the words that matter, visibility is asked apart from the tree, and of far fewer elements.
    pub(super) async fn read(&mut self, rows: Option<&Rows>) -> Result<Screen, Failure> {
        let (began, mut may_have_guest) = (Instant::now(), true);
        let words = match rows {
            Some(Rows::With(words)) => Some(&words[..]),
            Some(Rows::All) | None => None,
        };
        for _ in 0..TRIES {
            let is_quick = words.is_some() && !self.seen.is_restless;
            let mut nodes = self.tree(if is_quick { ",visible" } else { "" }, rows.is_some()).await?;
            // The tree does not say whose it is. It is taken for an app's once two reads in a row agree.
            let owner = (self.tree_owner().await?, nodes.first().and_then(|root| root.label.clone()));
            if self.seen.owner.replace(owner.clone()).as_ref() != Some(&owner) {
                continue;
            }
            let (owner, named) = (owner.0, check::named(&nodes, words.unwrap_or_default()));
            if is_quick && !self.ask_visibility(&mut nodes, &named).await? {
                self.seen.is_restless = true;
                continue;
            }
            let shows_a_word = nodes.iter().zip(&named).any(|(node, &is_named)| is_named && node.visible);
            let may_be_under_guest = !shows_a_word && owner.as_str() != SPRINGBOARD && !is_guest(&owner);
            if may_be_under_guest && std::mem::take(&mut may_have_guest) && self.find_guest().await? {
                continue;
            }
            let mut screen = self.screen(&mut nodes, |icon| rows.is_some() && (words.is_none() || named[icon]));
            self.mark_focus(&mut screen, &nodes).await;
            self.name_app(&mut screen, owner).await;
            screen.settled = is_quick && !self.is_keyboard_due(&screen, began);
            return Ok(screen);
        }
        Ok(Screen::unread(Read::Unavailable, "another app came to the front during the read"))
    }

    /// A screen that is at rest after an input may only have yet to answer it, so with `awaits_answer` it is given time.
    async fn tree(&mut self, also_without: &str, awaits_answer: bool) -> Result<Vec<Node>, Failure> {
        loop {
            let requested = Instant::now();
            let source = self.session.get(&format!("{SOURCE}{also_without}")).await?;
            let nodes = tree::from_json(&source).map_err(|error| Failure::Broken(error.message))?;
            let earlier = std::mem::replace(&mut self.seen.content, content(&nodes));
            self.seen.is_restless &= earlier != self.seen.content;
            // The focus is not in the tree.
            let is_unanswered = |input: Input| {
                input.content == self.seen.content && !input.is_tap_on_field && requested < input.ended + ANSWER
            };
            if !awaits_answer || !self.seen.input.is_some_and(is_unanswered) {
                return Ok(nodes);
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Fills in the visibility, and says whether that could be done.
    async fn ask_visibility(&mut self, nodes: &mut [Node], named: &[bool]) -> Result<bool, Failure> {
        let check = Check::new(nodes, named);
        let Some(predicate) = check.predicate(nodes) else { return Ok(false) };
        let reply =
            match self.session.post("/elements", json!({ "using": "predicate string", "value": predicate })).await {
                // An element that goes away during the search fails it.
                Err(Failure::Refused { .. }) => return Ok(false),
                reply => reply?,
            };
        let Some(answers) = check.visibility(nodes, &reply) else { return Ok(false) };
        nodes.iter_mut().zip(answers).for_each(|(node, is_visible)| node.visible = is_visible);
        Ok(true)
    }

    fn screen(&mut self, nodes: &mut [Node], may_be_judged: impl Fn(usize) -> bool) -> Screen {
        nodes.iter_mut().filter(|node| check::is_bare(node)).for_each(|node| node.visible = true);
        let uncertain = icons::reveal(nodes);
        let mut screen = tree::screen(nodes);
        if tree::depth(nodes) >= MAX_DEPTH {
            screen.cut_short(format_args!("it reaches XCTest's limit of {MAX_DEPTH} levels"));
        }
        for icon in uncertain.into_iter().filter(|&icon| may_be_judged(icon)) {
            let doubt = Doubt::new(DoubtKind::UnknownVisibility, "iOS does not say whether an icon in a row is drawn");
            screen
                .doubts
                .push(doubt.hint("assert the row's text or value, or compare a screenshot").at(nodes[icon].frame));
        }
        let fields = screen.elements.iter().filter(|it| it.role.is_field() && it.visibility != Visibility::OffScreen);
        self.seen.fields = fields.map(|field| field.bounds).collect();
        self.seen.dismissal = Dismissal::of(nodes, &screen);
        screen
    }

    /// The tree's own `isFocused` is the focus of a TV remote, and stays false in a field that is being typed into.
    async fn mark_focus(&mut self, screen: &mut Screen, nodes: &[Node]) -> Option<()> {
        let seen = &mut self.seen;
        seen.has_soft_keyboard |= screen.keyboard.is_some();
        let may_have_focus = !seen.has_soft_keyboard
            || seen.has_focus
            || seen.input.is_some_and(|input| input.is_tap_on_field)
            || nodes.iter().any(|node| node.kind == "Keyboard");
        seen.has_focus = false;
        seen.fields.first().filter(|_| may_have_focus)?;
        let frame = self.active_element().await?.node.frame;
        self.seen.has_focus = true;
        let mut fields = screen.elements.iter_mut().filter(|field| {
            field.role.is_field() && field.visibility != Visibility::OffScreen && frame.contains(field.bounds.centre())
        });
        fields.next().filter(|_| fields.next().is_none()).map(|field| field.focused = true)
    }

    /// The keyboard slides in some time after a field has taken the focus, and may then move or cover anything.
    fn is_keyboard_due(&self, screen: &Screen, read_at: Instant) -> bool {
        let is_early =
            |input: Input| (input.is_tap_on_field || self.seen.has_focus) && read_at < input.ended + KEYBOARD;
        screen.keyboard.is_none() && self.seen.input.is_some_and(is_early)
    }

    async fn name_app(&mut self, screen: &mut Screen, owner: AppId) {
        let alert =
            screen.elements.iter().rposition(|it| it.role == Role::Alert && it.visibility == Visibility::Visible);
        let alert = alert.filter(|_| owner.as_str() == SPRINGBOARD);
        self.seen.alert = alert.map(|alert| Alert::note(screen, alert));
        let behind = if alert.is_some() || is_guest(&owner) { self.app_behind().await } else { None };
        // The tree is another process's, so nothing can be said to be absent from the app.
        if behind.is_some() {
            let what = if alert.is_some() { "a system alert" } else { "a sheet of the system's" };
            screen.cut_short(format_args!("{what} is up, and only that can be read"));
        }
        let app_id = behind.unwrap_or(owner);
        self.in_front = Some(app_id.clone()).filter(|app| app.as_str() != SPRINGBOARD && !is_guest(app));
        screen.app = Some(Foreground { app_id, activity: None });
    }
}

fn content(nodes: &[Node]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for node in nodes {
        (check::likeness(node), &node.value, &node.traits, node.enabled).hash(&mut hasher);
    }
    hasher.finish()
}

/// Enough for another app, a failed check and a sheet, each of which starts the read again.
const TRIES: usize = 6;
const ANSWER: Duration = Duration::from_millis(500);
const KEYBOARD: Duration = Duration::from_secs(1);
/// What is left out costs a round trip for every element. Only the JSON form tells an identifier from an equal label.
const SOURCE: &str = "/source?format=json&excluded_attributes=accessible,nativeAccessibilityElement,frame,nativeFrame";
