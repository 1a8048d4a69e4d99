//! Checks a bundle from the outside in: signature, files, chains, seals, and last the verdict itself.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use tapproof_protocol::{
    event::{Event, Fact, read_chains, seal_message},
    task::{Placement, TaskRecord, TaskResult},
};
use tapproof_types::ids::{Blob, Digest, TaskId};

use super::{
    BundleError, EVENTS, PublicKey, RECORD, STATEMENT,
    archive::{Archive, WHOLE},
    blob_files, invalid,
    statement::{Envelope, Subject, predicate},
};
use crate::{ByteSize, judging};

/// What a sound bundle shows. Sound is not the same as passed: `result` has the task's own verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub task_id: TaskId,
    pub plan_digest: Digest,
    /// As judged just now, from the bundle's own observations.
    pub result: TaskResult,
    /// The controller that exported it.
    pub signed_by: PublicKey,
    pub sealed_by: Vec<Sealer>,
    /// Every one of those keys is known. Otherwise anyone could have made the bundle.
    pub trusted: bool,
    #[serde(default)]
    pub unknown_signers: Vec<PublicKey>,
    /// Events at the end that no node sealed, as when a node was lost. Never any in a verified task.
    pub unsealed_events: usize,
    pub files: usize,
}

/// A node that sealed some of the events. Only the key is proven; the name is the controller's word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealer {
    pub node: String,
    pub key: PublicKey,
}

/// The keys that a reader knows. A node's key vouches for its own events, and not for a bundle.
#[derive(Clone, Debug, Default)]
pub struct KnownKeys {
    pub controllers: Vec<PublicKey>,
    pub nodes: Vec<PublicKey>,
}

const DOCUMENT_BYTES: u64 = 16 << 20;
const EVENTS_BYTES: u64 = 64 << 20;
const ALL_READS_BYTES: u64 = 256 << 20;
const BLOB_BYTES: u64 = 4 << 30;

/// A bundle can be sound whoever signed it. Whether they are `known` is in the audit.
pub fn verify(path: &Path, known: &KnownKeys) -> Result<Audit, BundleError> {
    let mut archive = Archive::open(path)?;
    let envelope: Envelope = parse(STATEMENT, &archive.read(STATEMENT, DOCUMENT_BYTES)?)?;
    let (statement, signed_by) = envelope.open(&known.controllers).map_err(|why| invalid(STATEMENT, why))?;

    let record_json = archive.read(RECORD, DOCUMENT_BYTES)?;
    check_listed(&statement.subject, &Subject::new(RECORD, Digest::of(&record_json)))?;
    let record: TaskRecord = parse(RECORD, &record_json)?;
    // The chain and its seals are checked before the file's digest, because they can name the line.
    let lines = String::from_utf8(archive.read(EVENTS, EVENTS_BYTES)?).map_err(|why| invalid(EVENTS, why))?;
    let events = read_chains(&record.task_id, lines.split_terminator('\n')).map_err(|why| invalid(EVENTS, why))?;
    let (sealed_by, unsealed_events) = check_segments(&record, &events)?;
    check_listed(&statement.subject, &Subject::new(EVENTS, Digest::of(lines.as_bytes())))?;

    let blobs = blob_files(&events);
    let sizes = check_blobs(&mut archive, &statement.subject, &blobs)?;
    check_effort(&events, &sizes)?;
    check_nothing_else(&archive, &statement.subject)?;
    let result = judge_again(&mut archive, &record, &events, &blobs)?;
    if record.result.iter().chain([&result]).any(|result| result.verified) && unsealed_events > 0 {
        return Err(invalid(EVENTS, format!("no node sealed its last {unsealed_events} events")));
    }
    if statement.predicate != predicate(&record, &events) {
        return Err(invalid(STATEMENT, "its predicate does not say what the files say"));
    }
    let TaskRecord { task_id, plan_digest, .. } = record;
    let unknown_signers: Vec<PublicKey> = (Some(signed_by).filter(|key| !known.controllers.contains(key)).into_iter())
        .chain(sealed_by.iter().map(|sealer| sealer.key).filter(|key| !known.nodes.contains(key)))
        .collect();
    let (trusted, files) = (unknown_signers.is_empty(), statement.subject.len());
    Ok(Audit { task_id, plan_digest, result, signed_by, sealed_by, trusted, unknown_signers, unsealed_events, files })
}

fn parse<T: serde::de::DeserializeOwned>(name: &str, json: &[u8]) -> Result<T, BundleError> {
    serde_json::from_slice(json).map_err(|why| invalid(name, why))
}

fn check_listed(subjects: &[Subject], file: &Subject) -> Result<(), BundleError> {
    if subjects.contains(file) { Ok(()) } else { Err(invalid(&file.name, "it is not the file that was signed")) }
}

/// Binds each segment to this plan, to a device that was leased for it, and to the key that sealed it.
/// Gives the nodes, and how many events follow the last seal.
fn check_segments(record: &TaskRecord, events: &[Event]) -> Result<(Vec<Sealer>, usize), BundleError> {
    let (mut sealers, mut unsealed) = (Vec::<Sealer>::new(), 0);
    let mut placement: Option<&Placement> = None;
    for (line, event) in (1..).zip(events) {
        let place = || format!("{EVENTS} line {line}");
        unsealed += 1;
        match (&event.fact, placement) {
            (Fact::SegmentStarted { plan_digest, span, device, epoch }, None) => {
                if !record.is_plan_of(plan_digest, span) {
                    return Err(invalid(place(), "the node ran another plan than the task's"));
                }
                let is_it = |own: &&Placement| {
                    own.name == span.device
                        && own.device.id == device.id
                        && own.device.platform == device.platform
                        && own.epoch == *epoch
                };
                let unleased = || invalid(place(), format!("the node used {}, not the task's device", device.id));
                placement = Some(record.placements.iter().find(is_it).ok_or_else(unleased)?);
            }
            (Fact::SegmentStarted { .. }, Some(_)) | (_, None) => {
                return Err(invalid(place(), "a segment starts with `segment_started`, once"));
            }
            (Fact::Sealed { key, signature }, Some(Placement { node, .. })) => {
                let key: PublicKey = key.parse().map_err(|why| invalid(place(), why))?;
                let signature = HEXLOWER.decode(signature.as_bytes()).unwrap_or_default();
                if !event.prev.as_ref().is_some_and(|head| key.signed(&seal_message(head), &signature)) {
                    return Err(invalid(place(), format!("the seal does not match segment {}", event.segment)));
                }
                let sealer = Sealer { node: node.clone(), key };
                if !sealers.contains(&sealer) {
                    sealers.push(sealer);
                }
                (placement, unsealed) = (None, 0);
            }
            _ => {}
        }
    }
    Ok((sealers, unsealed))
}

/// The blobs must be those that the nodes named, whatever the controller signed. Gives their true sizes.
fn check_blobs(
    archive: &mut Archive,
    subjects: &[Subject],
    blobs: &[Subject],
) -> Result<HashMap<Digest, u64>, BundleError> {
    let mut sizes = HashMap::new();
    for blob in blobs {
        let Blob { digest, bytes } = archive.measure(&blob.name, BLOB_BYTES)?;
        if digest != blob.digest.sha256 {
            return Err(invalid(&blob.name, "it is not the file that the node recorded"));
        }
        sizes.insert(digest, bytes);
    }
    if subjects.get(2..) != Some(blobs) {
        return Err(invalid(STATEMENT, "it does not list the files that the events name"));
    }
    Ok(sizes)
}

/// The judge reads a screen, and may keep it, for every recorded read: a small zip could name one large screen without
/// end.
fn check_effort(events: &[Event], sizes: &HashMap<Digest, u64>) -> Result<(), BundleError> {
    let looks = events.iter().filter(|event| matches!(event.fact, Fact::Observed { .. }));
    if looks.filter_map(|look| sizes.get(&look.fact.blob()?.digest)).sum::<u64>() > ALL_READS_BYTES {
        return Err(invalid(
            EVENTS,
            format!("its screen reads add up to more than {} of screens", ByteSize(ALL_READS_BYTES)),
        ));
    }
    Ok(())
}

fn check_nothing_else(archive: &Archive, subjects: &[Subject]) -> Result<(), BundleError> {
    let listed: Vec<&str> = [STATEMENT].into_iter().chain(subjects.iter().map(|own| own.name.as_str())).collect();
    let (known, names) = (listed.iter().copied().collect::<HashSet<_>>(), archive.names());
    if let Some(added) = names.iter().find(|name| !known.contains(name.as_str())) {
        return Err(invalid(added, "it was added after signing"));
    }
    if let Some((moved, _)) = names.iter().zip(&listed).find(|(name, listed)| name != *listed) {
        return Err(invalid(moved, "it is not in the place where it was signed"));
    }
    if archive.has_stowaway { Err(invalid(WHOLE, "it has a comment, or bytes before or after it")) } else { Ok(()) }
}

/// Always by this version's judge: a bundle that claims another version does not escape judgement.
fn judge_again(
    archive: &mut Archive,
    record: &TaskRecord,
    events: &[Event],
    blobs: &[Subject],
) -> Result<TaskResult, BundleError> {
    let names: HashMap<_, _> = blobs.iter().map(|blob| (&blob.digest.sha256, &blob.name)).collect();
    let read = |digest: &Digest| {
        archive.read(names.get(digest)?, DOCUMENT_BYTES).ok().filter(|content| Digest::of(content) == *digest)
    };
    judging::confirm(record, events, read).map_err(|why| invalid(RECORD, why))
}
