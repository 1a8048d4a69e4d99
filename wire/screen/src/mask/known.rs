//! The secrets that one device has been given, and where in a text they show. It knows nothing of screens.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use tapproof_types::url_password::{self, CUT};

use super::{
    index::{Index, RUN, Serial, Table, encodings},
    letters::Letters,
    marker,
};

#[derive(Clone, Default)]
pub(super) struct Known {
    secrets: BTreeMap<Serial, Secret>,
    runs: Index,
    /// Apps punctuate phone and account numbers, so these are also looked for without punctuation.
    long_numbers: Index,
    /// Apart from `runs`, so that excusing one cannot uncover a secret that has some of the same letters.
    url_passwords: Index,
    /// Tells whose a match is, where secrets have runs in common.
    wholes: Table,
    /// The first few letters of each.
    beginnings: Table,
    excused: BTreeSet<Serial>,
}

#[derive(Clone)]
pub(super) struct Secret {
    pub value: String,
    pub marker: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// It was only ever the password in a URL.
    UrlPassword,
    OneTimeCode,
    Lasting,
}

/// Some bytes of a text, and what must stand in their place.
pub(super) struct Found<'a> {
    pub range: Range<usize>,
    pub marker: &'a str,
}

impl Known {
    pub(super) fn learn(&mut self, name: &str, value: &str, kind: Kind) {
        let marker = marker(name);
        let earlier = self.secrets.iter().find(|(_, secret)| secret.value == value);
        if earlier.is_some_and(|(_, secret)| secret.marker == marker && secret.kind >= kind) {
            return;
        }
        let serial = self.secrets.last_key_value().map_or(0, |(last, _)| last + 1);
        let earlier = earlier.map(|(&serial, _)| serial).and_then(|serial| self.secrets.remove(&serial));
        // Its runs all pass to the new serial. No later use of a value makes it less of a secret.
        let kind = earlier.as_ref().map_or(kind, |earlier| earlier.kind.max(kind));
        self.secrets.insert(serial, Secret { value: value.to_owned(), marker, kind });
        if earlier.is_some_and(|earlier| earlier.kind != kind) {
            self.url_passwords.retain(|serial| self.secrets.contains_key(&serial));
        }

        let private = private_part(value);
        let plain = if kind == Kind::UrlPassword { &mut self.url_passwords } else { &mut self.runs };
        plain.add_runs(private, serial);
        if private != value {
            plain.add_whole(value, serial);
            encodings(value).iter().for_each(|encoded| self.runs.add_whole(encoded, serial));
        }
        encodings(private).iter().for_each(|encoded| self.runs.add_runs(encoded, serial));
        for Letters { chars, .. } in Letters::readings(value) {
            self.wholes.insert(&chars, serial);
            if kind == Kind::UrlPassword {
                continue;
            }
            (1..=chars.len().min(RUN)).for_each(|count| self.beginnings.insert(&chars[..count], serial));
            // A short number would be found in every price and date.
            if chars.len() >= SHORTEST_PHONE_NUMBER && chars.iter().all(char::is_ascii_digit) {
                self.long_numbers.add_runs(value, serial);
            }
        }
    }

    /// A task begins: the secrets lose their names, and the oldest go if there are too many. Codes are counted apart.
    pub(super) fn begin(&mut self) {
        let (mut codes, mut others, mut dropped) = (0, 0, Vec::new());
        for (&serial, secret) in self.secrets.iter_mut().rev() {
            secret.marker = marker("secret");
            let (count, most) = match secret.kind {
                Kind::OneTimeCode => (&mut codes, MOST_CODES),
                Kind::Lasting | Kind::UrlPassword => (&mut others, MOST_SECRETS),
            };
            *count += 1;
            dropped.extend((*count > most).then_some(serial));
        }
        if dropped.is_empty() {
            return;
        }
        self.secrets.retain(|serial, _| !dropped.contains(serial));
        let is_kept = |serial| self.secrets.contains_key(&serial);
        for index in [&mut self.runs, &mut self.long_numbers, &mut self.url_passwords] {
            index.retain(is_kept);
        }
        self.wholes.retain(is_kept);
        self.beginnings.retain(is_kept);
    }

    /// From now on, the URL passwords that this text spells out are masked only in URLs and in their encodings.
    pub(super) fn excuse(&mut self, text: &str) {
        let spelt = |letters: &Letters| self.url_passwords.find(letters).map(|(_, serial)| serial).collect::<Vec<_>>();
        self.excused = Letters::readings(text).iter().flat_map(spelt).collect();
    }

    /// Whether this text is all of a secret, and nothing else.
    pub(super) fn is_whole(&self, text: &str) -> bool {
        self.whole(text).is_some()
    }

    fn whole(&self, text: &str) -> Option<Serial> {
        Letters::readings(text).iter().find_map(|letters| self.wholes.get(&letters.chars))
    }

    pub(super) fn latest_first(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.values().rev()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// In order, and none overlaps another.
    pub(super) fn find(&self, text: &str) -> Vec<Found<'_>> {
        let mut hits: Vec<(Range<usize>, Option<Serial>)> =
            url_password::passwords(text).map(|range| (range, None)).collect();
        if !self.is_empty() {
            hits.extend(self.hits(text).into_iter().map(|(range, serial)| (range, Some(serial))));
        }
        hits.sort_by_key(|(range, _)| range.start);
        // With the length and the secret of the longest hit in each.
        type Joined = (Range<usize>, Option<(usize, Serial)>);
        let mut joined: Vec<Joined> = Vec::new();
        for (range, serial) in hits {
            let own = serial.map(|serial| (range.len(), serial));
            match joined.last_mut().filter(|(last, _)| range.start < last.end) {
                Some((last, longest)) => (last.end, *longest) = (last.end.max(range.end), own.max(*longest)),
                None => joined.push((range, own)),
            }
        }
        let found = |(range, longest): Joined| {
            let whole = self.whole(&text[range.clone()]);
            let secret = whole.or(longest.map(|(_, serial)| serial)).and_then(|serial| self.secrets.get(&serial));
            Found { range, marker: secret.map_or(url_password::MARKER, |secret| &secret.marker) }
        };
        joined.into_iter().map(found).collect()
    }

    fn hits(&self, text: &str) -> Vec<(Range<usize>, Serial)> {
        let mut hits = Vec::new();
        for letters in Letters::readings(text) {
            hits.extend(self.runs.find(&letters));
            hits.extend(self.url_passwords.find(&letters).filter(|(_, serial)| !self.excused.contains(serial)));
            if !self.long_numbers.is_empty() {
                hits.extend(self.long_numbers.find(&letters.unpunctuated()));
            }
            hits.extend(text.match_indices(CUT).filter_map(|(cut, _)| self.beginning_before(cut, text, &letters)));
        }
        // A secret of nothing but dashes has no letters to be found by.
        if let Some(serial) = self.wholes.get(&[]) {
            let same = self.secrets.get(&serial).into_iter().flat_map(|secret| text.match_indices(&secret.value));
            hits.extend(same.map(|(at, value)| (at..at + value.len(), serial)));
        }
        hits
    }

    /// Drivers know no secrets, so one that shortens a text may keep only the start of one.
    fn beginning_before(&self, cut: usize, text: &str, letters: &Letters) -> Option<(Range<usize>, Serial)> {
        let end = letters.spans.partition_point(|span| span.start < cut);
        (end.saturating_sub(RUN)..end).find_map(|at| {
            let (serial, start) = (self.beginnings.get(&letters.chars[at..end])?, letters.spans[at].start);
            // Masking the last letters of another word would tell how the secret begins.
            let is_chance = end - at < 3 && text[..start].ends_with(char::is_alphanumeric);
            (!is_chance).then_some((start..cut, serial))
        })
    }
}

/// The part of a secret whose runs give it away. An e-mail address's domain, a link's origin and the label of an
/// `otpauth` link are all over an honest app, so they are masked only with the rest.
fn private_part(value: &str) -> &str {
    let address = || {
        let (name, domain) = value.split_once('@')?;
        let (_, top) = domain.rsplit_once('.')?;
        let is_domain = domain.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
            && top.chars().all(|c| c.is_ascii_alphabetic());
        // At least half of each run is then from the name.
        value.get(..RUN.max(name.len() + RUN / 2)).filter(|_| is_domain)
    };
    let link = || match value.split_once("://")? {
        ("otpauth", rest) => rest.split(['?', '&']).find_map(|pair| pair.strip_prefix("secret=")),
        ("http" | "https", rest) => Some(rest.split_once('/').filter(|(host, _)| !host.contains('@'))?.1),
        _ => None,
    };
    let part = if value.contains("://") { link() } else { address() };
    part.filter(|part| part.len() >= RUN && value.len() <= LONGEST_ADDRESS).unwrap_or(value)
}

pub const MOST_SECRETS: usize = 1_000;
const MOST_CODES: usize = 32;
const SHORTEST_PHONE_NUMBER: usize = 7;
/// In bytes. It bounds the time that comparing all of one can take at each letter of a text.
const LONGEST_ADDRESS: usize = 512;
