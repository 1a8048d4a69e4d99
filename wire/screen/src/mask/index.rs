//! Finds runs of many secrets in one pass, in a time that grows with the text and not with the secrets.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Range,
};

use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER};

use super::letters::Letters;

/// Stands for one secret. A later secret has a higher one.
pub(super) type Serial = usize;

#[derive(Clone, Default)]
pub(super) struct Index {
    runs: Table,
    /// The lengths of the runs that start with these letters. A shorter run than this is padded with NUL.
    lengths: HashMap<[char; OPENING], BTreeSet<usize>>,
    has_short_runs: bool,
}

/// Secrets by the hash of some of their letters. Where two have the same letters, the later one has the place.
#[derive(Clone, Default)]
pub(super) struct Table(HashMap<u64, Serial>);

impl Index {
    /// Adds every [`RUN`] characters in a row of a text, or all of a shorter one.
    pub(super) fn add_runs(&mut self, text: &str, serial: Serial) {
        let edges: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        for Letters { chars, spans } in Letters::readings(text) {
            let place = |byte: usize| spans.partition_point(|span| span.start < byte);
            for run in edges.windows(edges.len().min(RUN + 1)) {
                // A run that is mostly spaces and dashes would be found by chance, so it takes in more letters.
                let start = place(run[0]).min(chars.len().saturating_sub(FEWEST_LETTERS));
                let end = place(run[run.len() - 1]).max(start + FEWEST_LETTERS).min(chars.len());
                self.add(&chars[start..end], serial);
            }
        }
    }

    pub(super) fn add_whole(&mut self, text: &str, serial: Serial) {
        Letters::readings(text).iter().for_each(|letters| self.add(&letters.chars, serial));
    }

    fn add(&mut self, run: &[char], serial: Serial) {
        if !run.is_empty() {
            self.runs.insert(run, serial);
            self.lengths.entry(opening(run)).or_default().insert(run.len());
            self.has_short_runs |= run.len() < OPENING;
        }
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(Serial) -> bool) {
        self.runs.retain(is_kept);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.0.is_empty()
    }

    /// At each letter, the bytes of the longest run that starts there.
    pub(super) fn find<'a>(&'a self, letters: &'a Letters) -> impl Iterator<Item = (Range<usize>, Serial)> + 'a {
        let shortest = if self.has_short_runs { 1 } else { OPENING };
        (0..if self.is_empty() { 0 } else { letters.chars.len() }).filter_map(move |at| {
            let rest = &letters.chars[at..];
            let openings =
                (shortest..=OPENING).rev().filter_map(|count| self.lengths.get(&opening(rest.get(..count)?)));
            openings.flat_map(|lengths| lengths.iter().rev()).find_map(|&length| {
                let serial = self.runs.get(rest.get(..length)?)?;
                Some((letters.spans[at].start..letters.spans[at + length - 1].end, serial))
            })
        })
    }
}

impl Table {
    pub(super) fn insert(&mut self, letters: &[char], serial: Serial) {
        self.0.insert(hash(letters), serial);
    }

    pub(super) fn get(&self, letters: &[char]) -> Option<Serial> {
        self.0.get(&hash(letters)).copied()
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(Serial) -> bool) {
        self.0.retain(|_, serial| is_kept(*serial));
    }
}

/// A text in hex, and in both alphabets of base64: alone, and at each of the three places that it can have in a longer
/// text. One that is too short to tell from chance is left out.
pub(super) fn encodings(text: &str) -> BTreeSet<String> {
    let inside = (0..3).map(|before: usize| {
        let encoded = BASE64_NOPAD.encode(&[&[0; 2][..before], text.as_bytes()].concat());
        // A character at either end may have bits of the bytes beside it.
        encoded.get((before * 8).div_ceil(6)..(before + text.len()) * 8 / 6).unwrap_or_default().to_owned()
    });
    let base64 = inside.chain([BASE64.encode(text.as_bytes())]);
    let both = base64.flat_map(|standard| [standard.replace('+', "-").replace('/', "_"), standard]);
    let hex = Some(HEXLOWER.encode(text.as_bytes())).filter(|hex| hex.len() >= FEWEST_LETTERS);
    both.filter(|encoded| encoded.len() >= SHORTEST_BASE64).chain(hex).collect()
}

fn opening(run: &[char]) -> [char; OPENING] {
    std::array::from_fn(|at| run.get(at).copied().unwrap_or_default())
}

fn hash(letters: &[char]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(letters)
}

/// This many characters in a row of a secret are masked wherever they stand.
pub(super) const RUN: usize = 12;
const FEWEST_LETTERS: usize = 8;
const SHORTEST_BASE64: usize = 6;
const OPENING: usize = 3;
