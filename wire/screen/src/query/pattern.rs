//! A flow's patterns: Java regexes that must match a whole value, in any case. One that does not compile is plain text.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use fancy_regex::{Expr, Regex, RegexBuilder};
use parking_lot::Mutex;

pub(super) struct Whole<'p> {
    source: &'p str,
    regex: Option<Arc<Regex>>,
}

impl<'p> Whole<'p> {
    pub(super) fn new(source: &'p str) -> Self {
        static KEPT: LazyLock<Mutex<HashMap<String, Option<Arc<Regex>>>>> = LazyLock::new(Mutex::default);
        if !source.contains(|c| r"\.+*?()|[]{}^$".contains(c)) {
            return Self { source, regex: None };
        }
        let mut kept = KEPT.lock();
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        Self { source, regex: kept.entry(source.to_owned()).or_insert_with(|| compile(source)).clone() }
    }

    /// A text also fits with its line breaks as spaces, and if it equals the pattern.
    pub(super) fn fits_text(&self, text: &str) -> bool {
        let fits = |text: &str| text == self.source || self.fits(text);
        fits(text) || (text.contains('\n') && fits(&text.replace('\n', " ")))
    }

    /// An id also fits without its package.
    pub(super) fn fits_id(&self, id: &str) -> bool {
        self.fits(id) || id.rsplit_once('/').is_some_and(|(_, short)| self.fits(short))
    }

    fn fits(&self, value: &str) -> bool {
        match &self.regex {
            Some(regex) => regex.is_match(value).unwrap_or(false),
            None => value.chars().flat_map(char::to_lowercase).eq(self.source.chars().flat_map(char::to_lowercase)),
        }
    }
}

fn compile(java: &str) -> Option<Arc<Regex>> {
    let source = translate(java);
    // The brackets that go around it could pair up with stray ones of its own.
    Expr::parse_tree(&source).ok()?;
    let mut builder = RegexBuilder::new(&format!(r"(?ism)\A(?:{source})\z"));
    builder.backtrack_limit(MOST_BACKTRACKS).delegate_size_limit(LARGEST).build().ok().map(Arc::new)
}

/// Rewrites the escapes that mean something else in Java.
fn translate(java: &str) -> String {
    let (mut source, mut rest) = (String::new(), java);
    while let Some((before, after)) = rest.split_once('\\') {
        let mut letters = after.chars();
        let letter = letters.next();
        source += before;
        rest = letters.as_str();
        match letter {
            Some('Q') => {
                let (quoted, later) = rest.split_once(r"\E").unwrap_or((rest, ""));
                source += &fancy_regex::escape(quoted);
                rest = later;
            }
            Some('d') => source += "[0-9]",
            Some('w') => source += "[0-9A-Za-z_]",
            Some('s') => source += r"[ \t-\r]",
            Some('h') => source += r"[\t\p{Zs}]",
            Some(plain @ ('<' | '>')) => source.push(plain),
            letter => source.extend(std::iter::once('\\').chain(letter)),
        }
    }
    source + rest
}

const MOST_KEPT: usize = 256;
const MOST_BACKTRACKS: usize = 100_000;
const LARGEST: usize = 1 << 20;
