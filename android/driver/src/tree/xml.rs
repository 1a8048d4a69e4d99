//! The XML of a dump as windows and nodes, in any of its dialects: `uiautomator dump`, its `--windows` form (which the
//! helper extends), and Appium's, whose tags are class names. It gives no attribute a meaning.

use std::collections::BTreeSet;

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use tapproof_driver::{gaps::DEEPEST, output::parse_bounds};
use tapproof_screen::MAX_ELEMENTS;
use tapproof_types::{
    error::{Code, Error},
    geometry::{Rect, Size},
    ids::AppId,
};

#[derive(Debug, Default)]
pub(crate) struct Dump {
    pub size: Option<Size>,
    pub keyboard: Option<Rect>,
    /// The app that was last in front, and so is the one behind a permission prompt.
    pub last_app: Option<AppId>,
    /// The helper heard no event during the read, nor shortly before it.
    pub is_quiet: bool,
    pub(super) windows: Vec<Window>,
    /// Parents before children.
    pub(super) nodes: Vec<Node>,
    pub(super) toasts: Vec<Toast>,
    /// Each reason why part of the tree is missing.
    pub(super) cuts: BTreeSet<String>,
}

#[derive(Debug)]
pub(super) struct Toast {
    pub text: String,
    /// `None` where the dump does not say whose it is.
    pub package: Option<String>,
}

#[derive(Debug)]
pub(super) struct Window {
    /// Empty in a dump that does not tell its windows apart.
    pub about: Attributes,
    pub roots: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct Node {
    pub about: Attributes,
    pub bounds: Rect,
    pub children: Vec<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Attributes(Vec<(String, String)>);

/// What an open tag stands for.
#[derive(Clone, Copy)]
enum Open {
    Wrapper,
    Window(usize),
    Node { index: usize, depth: usize },
    Skipped,
}

impl Dump {
    /// Anything before and after the XML is ignored, but a tree that is not closed is an error.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let bad = |why: String| Error::new(Code::InvalidRequest, format!("not an Android UI dump: {why}"));
        let start = ["<displays", "<hierarchy"].iter().filter_map(|tag| text.find(tag)).min();
        let mut reader = Reader::from_str(&text[start.ok_or_else(|| bad("it has no <hierarchy>".into()))?..]);
        reader.config_mut().expand_empty_elements = true;
        let (mut dump, mut open) = (Self::default(), Vec::new());
        loop {
            match reader.read_event().map_err(|error| bad(error.to_string()))? {
                Event::Start(tag) => {
                    let about = Attributes::of(&tag).map_err(bad)?;
                    open.push(dump.add(tag.name().as_ref(), about, open.last().copied().unwrap_or(Open::Wrapper)));
                }
                Event::End(_) if open.len() == 1 => return Ok(dump),
                Event::End(_) => drop(open.pop()),
                Event::Eof => return Err(bad("it ends in the middle of the tree".into())),
                _ => {}
            }
        }
    }

    fn add(&mut self, tag: &[u8], about: Attributes, inside: Open) -> Open {
        match (tag, inside) {
            (_, Open::Skipped) => Open::Skipped,
            // Input goes to the main display, so only that is read.
            (b"display", _) if about.number("id").is_some_and(|id| id != 0) => Open::Skipped,
            (b"displays" | b"display" | b"hierarchy", _) => {
                let size = about.number("width").zip(about.number("height"));
                self.size = self.size.or(size.map(|(width, height)| Size { width, height }));
                inside
            }
            (b"toast" | b"android.widget.Toast", _) => {
                // Appium gives every toast the same package.
                let package = (tag == b"toast").then(|| about.get("package").unwrap_or_default().to_owned());
                self.toasts.extend(about.text("text").map(|text| Toast { text: text.to_owned(), package }));
                Open::Skipped
            }
            (b"quiet", _) => {
                self.is_quiet = true;
                Open::Skipped
            }
            (b"truncated", _) => self.cut(about.text("why").unwrap_or("the dump says so").to_owned()),
            _ if self.nodes.len().max(self.windows.len()) == MAX_ELEMENTS => {
                self.cut(format!("it has over {MAX_ELEMENTS} elements"))
            }
            (b"window", _) => Open::Window(self.add_window(about)),
            (_, Open::Node { depth: DEEPEST, .. }) => self.cut(format!("it is over {DEEPEST} levels deep")),
            _ => {
                let (index, mut depth) = (self.nodes.len(), 1);
                self.nodes.push(Node { bounds: about.bounds().unwrap_or_default(), about, children: Vec::new() });
                match inside {
                    Open::Node { index: parent, depth: above } => {
                        self.nodes[parent].children.push(index);
                        depth += above;
                    }
                    Open::Window(window) => self.windows[window].roots.push(index),
                    Open::Wrapper | Open::Skipped => {
                        let window = self.add_window(Attributes::default());
                        self.windows[window].roots.push(index);
                    }
                }
                Open::Node { index, depth }
            }
        }
    }

    fn cut(&mut self, why: String) -> Open {
        self.cuts.insert(why);
        Open::Skipped
    }

    fn add_window(&mut self, about: Attributes) -> usize {
        self.windows.push(Window { about, roots: Vec::new() });
        self.windows.len() - 1
    }
}

impl Attributes {
    fn of(tag: &BytesStart<'_>) -> Result<Self, String> {
        let mut all = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| error.to_string())?;
            let name = String::from_utf8_lossy(attribute.key.as_ref()).into_owned();
            all.push((name, unescape(&String::from_utf8_lossy(&attribute.value))));
        }
        Ok(Self(all))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Its value, unless that is empty.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub(super) fn is(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub(super) fn number(&self, name: &str) -> Option<i32> {
        self.get(name)?.parse().ok()
    }

    pub(super) fn bounds(&self) -> Option<Rect> {
        parse_bounds(self.get("bounds")?)
    }
}

/// More lenient than XML: older Androids write an emoji as two references, one for each surrogate.
fn unescape(raw: &str) -> String {
    let mut pieces = raw.split('&');
    let first = pieces.next().unwrap_or_default();
    if first.len() == raw.len() {
        return raw.to_owned();
    }
    let mut units: Vec<u16> = first.encode_utf16().collect();
    for piece in pieces {
        let reference = piece.split_once(';').and_then(|(name, rest)| Some((code_of(name)?, rest)));
        let (code, rest) = reference.unwrap_or(('&'.into(), piece));
        match char::from_u32(code) {
            Some(c) => units.extend(c.encode_utf16(&mut [0; 2]).iter()),
            None => units.push(code.try_into().unwrap_or(0xfffd)),
        }
        units.extend(rest.encode_utf16());
    }
    String::from_utf16_lossy(&units)
}

fn code_of(reference: &str) -> Option<u32> {
    match reference.strip_prefix('#') {
        Some(number) => {
            number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
        }
        None => quick_xml::escape::resolve_xml_entity(reference)?.chars().next().map(u32::from),
    }
}
