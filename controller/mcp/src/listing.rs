//! A screen as lines of text: the whole of it, or how it differs from the last one, cut to a page.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use tapproof_screen::{
    Read, Screen, Tree,
    outline::{Entry, doubts, entries, heading},
};
use tapproof_types::error::{Code, Error};

pub(crate) struct Listing {
    heading: String,
    was_read: bool,
    entries: Vec<Entry>,
    refs: Vec<String>,
}

pub(crate) struct View {
    pub(crate) heading: String,
    lines: Vec<Line>,
}

pub(crate) struct Line {
    /// Its element's place in the screen; `None` for one that has gone.
    pub(crate) index: Option<usize>,
    pub(crate) text: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub(crate) offset: usize,
    pub(crate) limit: usize,
    pub(crate) bytes: usize,
}

impl Listing {
    pub(crate) fn of(screen: &Screen, refs: &[String]) -> Self {
        let was_read = matches!(screen.read, Read::Available | Read::Empty);
        let heading = std::iter::once(heading(screen)).chain(doubts(screen)).collect::<Vec<_>>().join("; ");
        Self { heading, was_read, entries: entries(screen), refs: refs.to_vec() }
    }

    /// Refs are made from the masked screen alone, so those of a stored one are the ones that its node would give.
    pub(crate) fn of_stored(json: &[u8]) -> Result<Self, Error> {
        let screen = stored_screen(json)?;
        Ok(Self::of(&screen, Tree::new(&screen).refs()))
    }

    /// The change from `before`, unless the whole screen is as short. Nothing has gone just because a read failed.
    pub(crate) fn view(&self, before: Option<&Self>) -> View {
        let changes = before.filter(|before| before.was_read && self.was_read).map(|before| self.changes(before));
        match changes {
            Some(lines) if lines.is_empty() => View { heading: format!("{}; no change", self.heading), lines },
            Some(lines) if lines.len() < self.entries.len() => {
                View { heading: format!("{}; changes only", self.heading), lines }
            }
            _ => {
                let line = |entry: &Entry| Line { index: Some(entry.index), text: entry.line(&self.refs) };
                View { heading: self.heading.clone(), lines: self.entries.iter().map(line).collect() }
            }
        }
    }

    fn changes(&self, before: &Self) -> Vec<Line> {
        let earlier: HashMap<&str, &str> = before.lines().map(|(reference, entry)| (reference, &*entry.text)).collect();
        let present: HashSet<&str> = self.lines().map(|(reference, _)| reference).collect();
        let come = self.lines().filter_map(|(reference, entry)| {
            let mark = match earlier.get(reference) {
                Some(text) if *text == entry.text => return None,
                Some(_) => '~',
                None => '+',
            };
            Some(Line { index: Some(entry.index), text: format!("{mark} {reference} {}", entry.text) })
        });
        let gone = before.lines().filter(|(reference, _)| !present.contains(reference));
        come.chain(gone.map(|(reference, entry)| Line { index: None, text: format!("- {reference} {}", entry.text) }))
            .collect()
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|entry| (self.refs.get(entry.index).map_or("", String::as_str), entry))
    }
}

impl View {
    pub(crate) fn narrow(&mut self, keep: impl Fn(&Line) -> bool) {
        let all = self.lines.len();
        self.lines.retain(keep);
        if self.lines.len() < all {
            self.heading += &format!("; {} of {all} lines match", self.lines.len());
        }
    }

    /// The heading and the lines that fit. If more follow, a last line says so, with `advice` on the next offset.
    pub(crate) fn page(self, page: Page, advice: impl Fn(usize) -> String) -> Vec<String> {
        let (shown, all) = (page.of(&self.lines), self.lines.len());
        let more =
            (shown.end < all).then(|| format!("… {} more of {all} lines: {}", all - shown.end, advice(shown.end)));
        let lines = self.lines.into_iter().take(shown.end).skip(shown.start).map(|line| line.text);
        std::iter::once(self.heading).chain(lines).chain(more).collect()
    }
}

impl Page {
    /// The first line is given however long it is, so that paging always moves on.
    pub(crate) fn of(self, lines: &[Line]) -> Range<usize> {
        let (start, mut used) = (self.offset.min(lines.len()), 0);
        let fits = |line: &&Line| {
            let is_first = used == 0;
            used += line.text.len() + 1;
            is_first || used <= self.bytes
        };
        start..start + lines[start..].iter().take(self.limit).take_while(fits).count()
    }
}

pub(crate) fn stored_screen(json: &[u8]) -> Result<Screen, Error> {
    serde_json::from_slice(json)
        .map(Screen::sanitized)
        .map_err(|error| Error::new(Code::EvidenceUnavailable, format!("the stored screen cannot be read: {error}")))
}

#[cfg(test)]
mod tests {
    use tapproof_screen::{Element, Role};
    use tapproof_types::geometry::Rect;

    use super::*;

    /// Each element's name is its ref too; a `*` after it means that it is checked.
    fn listing(names: &[&str]) -> Listing {
        let element = |name: &&str| Element {
            text: Some(name.trim_end_matches('*').to_owned()),
            checked: Some(name.ends_with('*')),
            ..Element::new(Role::Checkbox, Rect { x: 0, y: 0, width: 9, height: 9 })
        };
        let elements: Vec<Element> = names.iter().map(element).collect();
        let refs: Vec<String> = elements.iter().filter_map(|element| element.text.clone()).collect();
        Listing::of(&Screen { read: Read::Available, elements, ..Screen::default() }, &refs)
    }

    fn lines(view: View, offset: usize, bytes: usize) -> Vec<String> {
        view.page(Page { offset, limit: usize::MAX, bytes }, |next| format!("from {next}"))
    }

    #[test]
    fn a_change_lists_what_came_changed_and_went() {
        let view = listing(&["a", "b*", "d", "e"]).view(Some(&listing(&["a", "b", "c", "e"])));
        let expected = [r#"~ b checkbox "b" checked"#, r#"+ d checkbox "d""#, r#"- c checkbox "c""#];
        assert_eq!(lines(view, 0, 999)[1..], expected);
    }

    #[test]
    fn another_screen_altogether_is_given_whole() {
        let view = listing(&["x"]).view(Some(&listing(&["a", "b"])));
        assert_eq!(lines(view, 0, 999), ["no app, read available", r#"x checkbox "x""#]);
    }

    #[test]
    fn a_failed_read_is_never_told_as_no_change() {
        let unread = Listing::of(&Screen::unread(Read::Timeout, "it hung"), &[]);
        assert_eq!(lines(unread.view(Some(&unread)), 0, 999), ["no app, read timeout, it hung"]);
    }

    #[test]
    fn paging_moves_on_however_little_room_there_is() {
        let listing = listing(&["a", "b", "c"]);
        assert_eq!(lines(listing.view(None), 1, 0)[1..], [r#"b checkbox "b""#, "… 1 more of 3 lines: from 2"]);
        assert_eq!(lines(listing.view(None), usize::MAX, 0).len(), 1);
    }
}
