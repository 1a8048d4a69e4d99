//! Which tree each screenshot of a task shows. The viewer draws outlines and picks elements by a picture's tree, so a
//! picture is given its own or none, and a tree with no picture of its own is drawn bare.

use std::collections::HashMap;

use serde::Serialize;
use tapproof_judge::Entry;
use tapproof_protocol::{
    event::{Event, Fact},
    task::EvidenceKind,
};
use tapproof_types::ids::{DeviceId, Digest};

use crate::{Store, judging::parse_screen};

pub(super) struct Album<'e> {
    reads: Vec<KeptRead<'e>>,
    shots: Vec<Shot<'e>>,
}

/// One screen to draw. Its parts are evidence ids.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Frame<'e> {
    pub(super) picture: Option<&'e str>,
    screen: Option<&'e str>,
    /// The read whose marked elements are in the same places in `screen`.
    marks: Option<&'e str>,
}

/// A device between two touches. What was seen in one such stretch says nothing of another.
#[derive(Clone, Copy, PartialEq)]
struct Stretch<'e> {
    device: &'e DeviceId,
    touches: usize,
}

struct KeptRead<'e> {
    stretch: Stretch<'e>,
    step: Option<usize>,
    screen: &'e Digest,
    requested_ms: u64,
    at_ms: u64,
}

struct Shot<'e> {
    stretch: Stretch<'e>,
    picture: &'e Digest,
    screen: Option<&'e Digest>,
    after: &'e [usize],
    reads_before: usize,
    at_ms: u64,
}

impl<'e> Album<'e> {
    pub(super) fn of(entries: &[Entry<'e>]) -> Self {
        let (mut reads, mut shots, mut touches) = (Vec::new(), Vec::new(), HashMap::new());
        for &Entry { step, from, .. } in entries {
            let Some((device, &Event { ref fact, at_ms, .. })) = from else { continue };
            let touches: &mut usize = touches.entry(device).or_default();
            let stretch = Stretch { device, touches: *touches };
            match fact {
                Fact::Intent(_) => *touches += 1,
                Fact::Observed { screen, requested_ms, .. } => {
                    reads.push(KeptRead { stretch, step, screen: &screen.digest, requested_ms: *requested_ms, at_ms });
                }
                Fact::Evidence { kind: EvidenceKind::Screenshot, blob, screen, after, .. } => {
                    let (picture, screen) = (&blob.digest, screen.as_ref());
                    shots.push(Shot { stretch, picture, screen, after, reads_before: reads.len(), at_ms });
                }
                _ => {}
            }
        }
        for shot in &mut shots {
            shot.screen = shot.screen.or_else(|| proved_tree(shot, &reads));
        }
        Self { reads, shots }
    }

    /// The picture that was taken after a step.
    pub(super) fn after(&self, step: usize) -> Option<Frame<'e>> {
        self.shots.iter().rfind(|shot| shot.after.contains(&step)).map(Shot::frame)
    }

    /// The last picture of one device, or of any.
    pub(super) fn last(&self, device: Option<&DeviceId>) -> Option<Frame<'e>> {
        self.shots.iter().rfind(|shot| device.is_none_or(|id| id == shot.stretch.device)).map(Shot::frame)
    }

    /// A read of a step, or of the wait after the steps, with a picture if one shows the `marked` elements as it does.
    pub(super) fn showing(&self, store: &Store, step: Option<usize>, id: &'e str, marked: &[usize]) -> Frame<'e> {
        let pictured = |read: &KeptRead<'e>| {
            let shots = || self.shots.iter().rev().filter(|shot| shot.stretch == read.stretch);
            let is_alike =
                |shot: &&Shot<'e>| shot.screen.is_some_and(|own| has_in_place(store, own, read.screen, marked));
            shots().find(|shot| shot.screen == Some(read.screen)).or_else(|| shots().next().filter(is_alike))
        };
        let read = self.reads.iter().find(|read| read.step == step && read.screen.short() == id);
        let read = if step.is_some() { read } else { self.reads.iter().rfind(|read| read.screen.short() == id) };
        Frame { marks: Some(id), ..read.and_then(pictured).map_or(Frame::of_tree(id), Shot::frame) }
    }
}

impl<'e> Frame<'e> {
    pub(super) fn of_tree(id: &'e str) -> Self {
        Self { screen: Some(id), ..Self::default() }
    }
}

impl<'e> Shot<'e> {
    fn frame(&self) -> Frame<'e> {
        Frame { picture: Some(self.picture.short()), screen: self.screen.map(Digest::short), marks: None }
    }
}

/// For a picture from a node that did not say which tree it shows: that of the reads around it, if the device was not
/// touched between, and they agree or only one of them was made at the time.
fn proved_tree<'e>(shot: &Shot<'e>, reads: &[KeptRead<'e>]) -> Option<&'e Digest> {
    let untouched = |read: &&KeptRead<'e>| read.stretch == shot.stretch;
    let (before, after) = reads.split_at(shot.reads_before);
    let (before, after) = (before.last().filter(untouched), after.first().filter(untouched));
    if let Some((read, _)) = before.zip(after).filter(|(before, after)| before.screen == after.screen) {
        return Some(read.screen);
    }
    let before = before.filter(|read| shot.at_ms.saturating_sub(read.at_ms) <= LONGEST_SHOT_MS);
    let after = after.filter(|read| read.requested_ms.saturating_sub(shot.at_ms) <= AT_ONCE_MS);
    before.xor(after).map(|read| read.screen)
}

/// The two screens differ only elsewhere, as they do when a clock ticks.
fn has_in_place(store: &Store, one: &Digest, other: &Digest, marked: &[usize]) -> bool {
    let elements = |digest| Some(parse_screen(&store.blob(digest).ok()?)?.elements);
    elements(one).zip(elements(other)).is_some_and(|(one, other)| {
        let changes = one.iter().zip(&other).filter(|(one, other)| one != other).count();
        one.len() == other.len() && changes <= MOST_CHANGES && marked.iter().all(|&at| one.get(at) == other.get(at))
    })
}

/// A picture is recorded once it has been taken and encoded, this long after the read that came before it at most.
const LONGEST_SHOT_MS: u64 = 500;
const AT_ONCE_MS: u64 = 50;
const MOST_CHANGES: usize = 3;
