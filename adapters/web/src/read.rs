//! Reads the tab in front: each document by the script in `world/`, joined into one screen.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};
use tapproof_driver::Rows;

use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_screen::{
    Element, Foreground, MAX_ELEMENTS, MAX_LIST_ELEMENTS, Read, Role, Screen, Scroll, Visibility, WorkKind,
    dom::{Dom, DomNode},
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::geometry::{Rect, Size};

use crate::{
    cdp::{Fault, text},
    load_error,
    page::Pages,
    state::{Tab, World, app_of},
};

#[derive(Default)]
pub(crate) struct Reader {
    /// By the serial of their world.
    documents: HashMap<u64, Known>,
    /// The page as it was last read, which is all there is to show beneath a dialog.
    last: Screen,
    /// Whether an animation was running, which changes the screen without any event.
    pub(crate) animating: bool,
    /// Set for a flow, to the CSS selectors that it has.
    pub(crate) css: Option<Vec<String>>,
}

#[derive(Default)]
struct Known {
    /// The browser's handle on the document.
    object: Value,
    /// The script's handle and the browser's on the body, while that holds everything that is drawn.
    body: Option<(u64, Value)>,
    /// The document's `growth` when its markup was last fetched, and how many closed shadow roots that had.
    counted: Option<(u64, usize)>,
    /// How many closed shadow roots the markup and the script showed when they were last looked for.
    closed_roots: (usize, usize),
    frames: Vec<String>,
}

/// What `read` in `world/read.js` gives.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    elements: Vec<Element>,
    frames: Vec<Inner>,
    scroll: Option<Scroll>,
    origin: String,
    href: String,
    /// What its server answered; 0 where there was none.
    status: u16,
    /// Where its canvases are.
    #[serde(default)]
    unread: Vec<Rect>,
    closed_roots: usize,
    /// While it stays the same, no closed shadow root has been added.
    growth: u64,
    body: Option<u64>,
    /// It has more elements than it was allowed.
    truncated: bool,
    /// Which other limits it met.
    cuts: Vec<String>,
    #[serde(default)]
    partial: bool,
    idle: bool,
    asleep: bool,
    #[serde(default)]
    dom: Vec<DomNode>,
    settled: bool,
    animating: bool,
}

#[derive(Deserialize)]
struct Inner {
    index: usize,
    id: Option<String>,
    place: Value,
}

impl Reader {
    /// The only fault is that the browser is gone.
    pub(crate) async fn observe(&mut self, pages: &Pages, rows: Option<&Rows>) -> Result<Screen, Fault> {
        let size = pages.state().emulation.size;
        let (began, mut before, was_quiet) = (Instant::now(), Vec::new(), pages.state().is_quiet());
        pages.state.send_if_modified(|state| {
            before = state.pending.read_began(began);
            false
        });
        let mut screen = Screen { size, ..self.page(pages, size, rows).await? };
        pages.state.send_if_modified(|state| {
            screen.pending = state.pending.read_ended(before, Instant::now());
            state.report_faults(&pages.cdp, &mut screen, began);
            screen.idle &= was_quiet && state.is_quiet() && screen.pending.is_empty();
            screen.file_chooser = state.files.chooser.is_some();
            let is_error_page = state.front().is_some_and(|tab| tab.url.starts_with("chrome-error:"));
            if let Some((why, hint)) = state.load_error.as_deref().filter(|_| is_error_page).map(load_error::explain) {
                screen.read_note = Some(format!("the page did not load: {why}; {hint}"));
            }
            // The next read will be without it, and no event says so.
            let has_answer = screen.pending.iter().any(|work| work.kind == WorkKind::Answer);
            state.changes += u64::from(has_answer);
            has_answer
        });
        if let Some(prompt) = pages.state().prompts.first() {
            prompt.lay_over(&mut screen);
            (screen.read, screen.read_note, screen.settled) = (Read::Available, None, true);
        }
        Ok(screen.sanitized())
    }

    async fn page(&mut self, pages: &Pages, size: Size, rows: Option<&Rows>) -> Result<Screen, Fault> {
        let mut fault = Fault::Interrupted;
        // A document that is replaced under the read has a successor to read instead.
        for _ in 0..3 {
            let is_loading = |tab: &Tab, state: &crate::state::State| !tab.crashed && !state.answers(&tab.id);
            pages
                .until(ARRIVAL, |state| state.has_dialog() || !state.front().is_some_and(|tab| is_loading(tab, state)))
                .await;
            let Some(tab) = pages.state().front().cloned() else {
                pages.browser("Browser.getVersion", json!({})).await?;
                return Ok(Screen::unread(Read::Empty, "no page is open"));
            };
            let app = app_of(&tab.url).map(|app_id| Foreground { app_id, activity: None });
            let unread = |read, why: &str| Ok(Screen { app: app.clone(), ..Screen::unread(read, why) });
            if tab.crashed {
                return unread(Read::Unavailable, "the page crashed");
            }
            if let Some(why) = &tab.refusal {
                return unread(Read::Unavailable, why);
            }
            if pages.state().has_dialog() {
                let is_same = self.last.app.as_ref().map(|last| &last.app_id) == app.as_ref().map(|app| &app.app_id);
                let beneath = if is_same { self.last.clone() } else { Screen { app, ..Screen::default() } };
                let doubts = vec![Doubt::new(DoubtKind::HiddenTree, "a dialog keeps the page from being read")];
                return Ok(Screen { truncated: true, doubts, dom: None, ..beneath });
            }
            if !pages.state().answers(&tab.id) {
                return unread(Read::Unavailable, "a page is loading");
            }
            match self.tab(pages, &tab, size, rows).await {
                Ok(screen) => {
                    self.last = screen.clone();
                    return Ok(screen);
                }
                Err(Fault::Gone) => return Err(Fault::Gone),
                Err(Fault::Silent) if pages.is_starting(&tab) => {
                    return unread(Read::Unavailable, "the page is still starting");
                }
                Err(Fault::Silent) => {
                    pages.note_hang();
                    return unread(Read::Timeout, "the page does not respond");
                }
                Err(other) => fault = other,
            }
        }
        Ok(Screen::unread(Read::Unavailable, fault.to_string()))
    }

    async fn tab(&mut self, pages: &Pages, tab: &Tab, size: Size, rows: Option<&Rows>) -> Result<Screen, Fault> {
        let live: Vec<u64> = pages.state().frames.values().flat_map(|frame| &frame.world).map(|w| w.serial).collect();
        self.documents.retain(|serial, _| live.contains(serial));
        self.animating = false;
        let elements = vec![Element::new(Role::WebView, size.rect())];
        let mut screen = Screen { read: Read::Available, settled: true, idle: true, elements, ..Screen::default() };
        screen.dom = self.css.clone().map(|css| Dom { nodes: Vec::new(), css, is_asleep: true });
        let (most, words) = match rows {
            Some(Rows::All) => (MAX_LIST_ELEMENTS, None),
            Some(Rows::With(words)) => (MAX_ELEMENTS, Some(words)),
            None => (MAX_ELEMENTS, None),
        };
        let mut unread = vec![Inner { index: 0, id: Some(tab.id.clone()), place: Value::Null }];
        while let Some(Inner { index, id, place }) = unread.pop() {
            let base = screen.elements.len();
            let options =
                json!({"size": size, "limit": most.saturating_sub(base), "mostElements": most, "words": words});
            let (world, document) = match self.document(pages, &id.unwrap_or_default(), place, options).await {
                Ok(read) => read,
                Err(fault) if index == 0 || fault == Fault::Gone => return Err(fault),
                Err(_) => {
                    screen.cut_short("a frame could not be read");
                    (screen.settled, screen.idle) = (false, false);
                    continue;
                }
            };
            if index == 0 {
                (screen.app, screen.address) = (document.foreground(), Some(document.href.clone()));
                screen.elements[0].key = Some(format!("{}:page", world.serial));
            }
            let is_denied = pages.state().is_denied(&world.frame);
            screen.doubts.extend(document.doubts(screen.elements.get(index).filter(|_| index > 0), is_denied));
            let has_room = |scroll: &Scroll| [scroll.up, scroll.down, scroll.left, scroll.right].contains(&Some(true));
            if let Some(frame) = screen.elements.get_mut(index) {
                frame.scroll = document.scroll.filter(|scroll| index == 0 || has_room(scroll));
                frame.focused = false;
            }
            let too_many = document.truncated.then(|| format!("it has over {most} elements"));
            too_many.iter().chain(&document.cuts).for_each(|why| screen.cut_short(why));
            screen.settled &= document.settled;
            screen.idle &= document.idle;
            screen.partial |= document.partial;
            if let Some(dom) = &mut screen.dom {
                let (first, frame) = (dom.nodes.len(), dom.nodes.iter().rposition(|node| node.elements == [index]));
                dom.is_asleep &= document.asleep;
                dom.nodes.extend(document.dom.into_iter().map(|node| DomNode {
                    parent: node.parent.map(|parent| first + parent).or(frame),
                    elements: node.elements.iter().map(|own| base + own).collect(),
                    ..node
                }));
            }
            self.animating |= document.animating || !document.settled;
            screen.elements.extend(document.elements.into_iter().map(|element| Element {
                parent: Some(element.parent.map_or(index, |parent| base + parent)),
                label_for: element.label_for.map(|control| base + control),
                ..element
            }));
            unread.extend(document.frames.into_iter().rev().map(|inner| Inner { index: base + inner.index, ..inner }));
        }
        screen.limit_to(most);
        let elements = in_reading_order(screen.elements, screen.dom.as_mut());
        Ok(Screen { elements, ..screen })
    }

    async fn document(
        &mut self,
        pages: &Pages,
        frame: &str,
        place: Value,
        mut options: Value,
    ) -> Result<(World, Document), Fault> {
        let world = pages.world(frame).await?;
        let known = self.documents.entry(world.serial).or_default();
        known.introduce(pages, &world).await?;
        options["prefix"] = world.serial.into();
        options["css"] = json!(self.css);
        options["hasFrames"] = (!known.frames.is_empty()).into();
        let read = async || {
            let json = pages.run(&world, "read", json!([place, options])).await?;
            serde_json::from_str::<Document>(text(&json)).map_err(|error| Fault::Refused(error.to_string()))
        };
        let mut document = read().await?;
        if document.body != known.body.as_ref().map(|(handle, _)| *handle) {
            known.follow_body(pages, &world, document.body).await?;
        }
        let closed = match known.counted {
            Some((growth, closed)) if growth == document.growth => closed,
            _ => known.count_closed_roots(pages, &world).await?,
        };
        known.counted = Some((document.growth, closed));
        if closed > document.closed_roots && known.closed_roots != (closed, document.closed_roots) {
            known.open_roots(pages, &world).await?;
            document = read().await?;
        }
        known.closed_roots = (closed, document.closed_roots);
        Ok((world, document))
    }
}

impl Known {
    /// Tells the script which element holds each frame that it has not met.
    async fn introduce(&mut self, pages: &Pages, world: &World) -> Result<(), Fault> {
        if self.object.is_null() {
            self.object = object(pages, world, "document").await?;
        }
        let children: Vec<String> = {
            let state = pages.state();
            let children = state.frames.iter().filter(|(_, frame)| frame.parent.as_ref() == Some(&world.frame));
            children.map(|(id, _)| id.clone()).collect()
        };
        self.frames.retain(|id| children.contains(id));
        for id in children {
            if self.frames.contains(&id) {
                continue;
            }
            match pages.ask(world, "DOM.getFrameOwner", json!({"frameId": id})).await {
                Ok(owner) => {
                    hand_in(pages, world, &owner["backendNodeId"], &format!("adoptFrame(this, {})", json!(id))).await?
                }
                Err(Fault::Refused(_)) => continue,
                Err(fault) => return Err(fault),
            }
            self.frames.push(id);
        }
        Ok(())
    }

    /// The markup is the cheapest sign of a closed shadow root that the script has not been given. It is left at the
    /// body's where that will do, since the scripts and styles in a head can be many times as long.
    async fn count_closed_roots(&self, pages: &Pages, world: &World) -> Result<usize, Fault> {
        let top = self.body.as_ref().map_or(&self.object, |(_, object)| object);
        let markup = pages.ask(world, "DOM.getOuterHTML", json!({"objectId": top, "includeShadowDOM": true})).await?;
        Ok(text(&markup["outerHTML"]).matches("shadowrootmode=\"closed\"").count())
    }

    async fn follow_body(&mut self, pages: &Pages, world: &World, handle: Option<u64>) -> Result<(), Fault> {
        self.counted = None;

        if let Some((_, old)) = self.body.take() {
            pages.cdp.post(&world.session, "Runtime.releaseObject", json!({"objectId": old}));
        }
        if let Some(handle) = handle {
            self.body = Some((handle, object(pages, world, "tapproof.lastBody()").await?));
        }
        Ok(())
    }

    /// The browser nests its answer as deeply as the page, so the tree is fetched some levels at a time.
    async fn open_roots(&self, pages: &Pages, world: &World) -> Result<(), Fault> {
        let mut wanted = vec![json!({"objectId": self.object})];
        while let Some(mut params) = wanted.pop() {
            (params["depth"], params["pierce"]) = (24.into(), true.into());
            let tree = pages.ask(world, "DOM.describeNode", params).await?;
            let mut nodes = vec![&tree["node"]];
            while let Some(node) = nodes.pop() {
                if node["shadowRootType"] == "closed" {
                    hand_in(pages, world, &node["backendNodeId"], "adoptRoot(this)").await?;
                }
                if node.get("children").is_none() && node["childNodeCount"].as_u64() > Some(0) {
                    wanted.push(json!({"backendNodeId": node["backendNodeId"]}));
                    continue;
                }
                let below = ["children", "shadowRoots"].iter().filter_map(|key| node[key].as_array()).flatten();
                nodes.extend(below.filter(|node| node["shadowRootType"] != "user-agent"));
            }
        }
        Ok(())
    }
}

/// Frames are read after the document around them, and their content belongs where the frame stands.
fn in_reading_order(elements: Vec<Element>, dom: Option<&mut Dom>) -> Vec<Element> {
    let mut children = vec![Vec::new(); elements.len()];
    for (index, element) in elements.iter().enumerate().skip(1) {
        children[element.parent.filter(|&parent| parent < index).unwrap_or(0)].push(index);
    }
    let (mut places, mut stack) = (vec![0; elements.len()], vec![0]);
    for place in 0..elements.len() {
        let Some(index) = stack.pop() else { break };
        places[index] = place;
        stack.extend(children[index].iter().rev());
    }
    let moved = |link: Option<usize>| places.get(link?).copied();
    for node in dom.into_iter().flat_map(|dom| &mut dom.nodes) {
        node.elements = node.elements.iter().filter_map(|&old| moved(Some(old))).collect();
    }
    let relink = |old: Element| Element { parent: moved(old.parent), label_for: moved(old.label_for), ..old };
    let mut placed: Vec<_> = places.iter().zip(elements.into_iter().map(relink)).collect();
    placed.sort_by_key(|(place, _)| **place);
    placed.into_iter().map(|(_, element)| element).collect()
}

/// The browser's handle on what an expression gives.
async fn object(pages: &Pages, world: &World, expression: &str) -> Result<Value, Fault> {
    let params = json!({"expression": expression, "uniqueContextId": world.unique_id});
    Ok(pages.ask(world, "Runtime.evaluate", params).await?["result"]["objectId"].take())
}

/// Makes a call of the script with a node as `this`.
async fn hand_in(pages: &Pages, world: &World, node: &Value, call: &str) -> Result<(), Fault> {
    let found =
        pages.ask(world, "DOM.resolveNode", json!({"backendNodeId": node, "executionContextId": world.id})).await?;
    let (object, function) = (&found["object"]["objectId"], format!("function () {{ tapproof.{call} }}"));
    pages.ask(world, "Runtime.callFunctionOn", json!({"objectId": object, "functionDeclaration": function})).await?;
    pages.cdp.post(&world.session, "Runtime.releaseObject", json!({"objectId": object}));
    Ok(())
}

impl Document {
    /// What may be missing from it. `frame` is the element that holds it, unless it is the page itself.
    fn doubts(&self, frame: Option<&Element>, is_denied: bool) -> Vec<Doubt> {
        let canvas = |area: &Rect| Doubt::new(DoubtKind::UnreadArea, "a canvas draws what cannot be read").at(*area);
        let place = self.foreground().and_then(|page| page.activity).unwrap_or_default();
        let doubt = match self.status {
            _ if is_denied => Some(Doubt::new(DoubtKind::ErrorPage, format!("the node's owner does not lend {place}"))),
            400.. => Some(Doubt::new(DoubtKind::ErrorPage, format!("{place} is an error page ({})", self.status))),
            _ if self.href.starts_with("chrome-error:") => {
                Some(Doubt::new(DoubtKind::UnreadArea, "a frame did not load"))
            }
            _ => None,
        };
        let doubt = match frame {
            Some(frame) => doubt.filter(|_| frame.visibility == Visibility::Visible).map(|own| own.at(frame.bounds)),
            None => doubt,
        };
        doubt.into_iter().chain(self.unread.iter().map(canvas)).collect()
    }

    /// A blank tab that a page opened and wrote into has that page's origin.
    fn foreground(&self) -> Option<Foreground> {
        let app_id = app_of(&self.origin).or_else(|| app_of(&self.href))?;
        let url = url::Url::parse(&self.href).ok().filter(|url| url.scheme().starts_with("http"));
        Some(Foreground { app_id, activity: url.map(|url| url.path().to_owned()) })
    }
}

/// How long a read waits for a page that is on its way before it says so.
const ARRIVAL: Duration = Duration::from_millis(150);
