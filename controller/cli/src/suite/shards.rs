//! A suite that is split over several CI jobs: which plans are a shard's, and putting the shards' results together.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tapproof_client::suite::{JobResult, Shard};
use tapproof_store::report::{Line, Outcome, merged_html, view::without_passwords, wall_ms};
use tapproof_types::{error::Error, ids::Hasher, status::Status};

use super::{
    reports::{HTML, RESULTS, Reports},
    summary,
};
use crate::{
    answer::{Answer, bad_input},
    plans::Loaded,
};

/// `results.json`
#[derive(Serialize, Deserialize)]
pub(super) struct Results {
    format: u64,
    shard: Shard,
    plans: Vec<JobResult>,
}

impl Results {
    /// CI systems publish it with the reports, so it shows no password that they hide.
    pub(super) fn new(shard: Shard, mut plans: Vec<JobResult>) -> Self {
        for record in plans.iter_mut().flat_map(|own| &mut own.entry.attempts) {
            record.spec = without_passwords(record);
        }
        Self { format: FORMAT, shard, plans }
    }
}

pub(super) fn parse(text: &str) -> Result<(usize, usize), String> {
    let read = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
    let fits = |&(number, count): &(usize, usize)| (1..=count).contains(&number) && count <= MOST_SHARDS;
    read.filter(fits).ok_or(format!("write it as I/N, where I is from 1 to N and N at most {MOST_SHARDS}"))
}

/// Deals the plans out in turn, so that each job decides alike with no word from the others.
pub(super) fn keep((number, count): (usize, usize), plans: &mut Vec<Loaded>) -> Shard {
    let mut whole = Hasher::default();
    for rows in plans.chunk_by(|a, b| a.source == b.source) {
        let source = rows[0].source.as_deref().unwrap_or_default();
        // Each job may have its checkout in another folder, with other line ends, and give other variables.
        let text = tapproof_types::saved::lossy_text(&fs::read(source).unwrap_or_default()).replace('\r', "");
        whole.update(json!([source.rsplit('/').next(), rows.len(), text]).to_string().as_bytes());
    }
    let mut places = 0..;
    plans.retain(|_| places.next().is_some_and(|place| place % count == number - 1));
    Shard { number, count, whole: whole.finish() }
}

/// A shard that is missing has a line of its own, which does not pass.
pub(crate) fn merge(folders: &[PathBuf], reports: &Reports) -> Result<Answer, Error> {
    let is_an_input = |out: &PathBuf| {
        folders.iter().any(|own| own.canonicalize().ok().is_some_and(|own| out.canonicalize().ok() == Some(own)))
    };
    if reports.folder.as_ref().is_some_and(is_an_input) {
        return Err(bad_input("--report names the folder of a shard, whose own report would be lost"));
    }
    reports.make_way()?;
    let (mut shards, mut first) = (BTreeMap::new(), None);
    for folder in folders {
        let Results { shard, plans, .. } = read(folder.join(RESULTS))?;
        let (known, whence): &(Shard, _) = first.get_or_insert((shard.clone(), folder));
        if (known.count, &known.whole) != (shard.count, &shard.whole) {
            return Err(bad_input(format!(
                "{} and {} are shards of different suites",
                whence.display(),
                folder.display()
            )));
        }
        if shards.insert(shard.number, plans).is_some() {
            return Err(bad_input(format!("shard {}/{} is given twice", shard.number, shard.count)));
        }
    }
    let count = first.map_or(0, |(shard, _)| shard.count);
    let missing = Vec::from_iter((1..=count).filter(|number| !shards.contains_key(number)));
    let mut results: Vec<JobResult> = shards.into_values().flatten().collect();
    results.sort_by_key(|own| own.place);
    results.extend(missing.into_iter().map(|number| {
        let line =
            Line::new(format!("Shard {number}/{count}"), Status::Cancelled, "its results were not given".to_owned());
        JobResult { place: 0, is_row: false, entry: Line { outcome: Outcome::NotRun, ..line }.into(), error: None }
    }));
    let lines = Vec::from_iter(results.iter().map(|own| own.entry.line.clone()));
    reports.write_texts(&results)?;
    if reports.folder.is_some() {
        let pages = folders.iter().filter_map(|folder| fs::read_to_string(folder.join(HTML)).ok());
        reports.write_page(&merged_html(&lines, pages))?;
    }
    summary::answer(&results, None, &[], Duration::from_millis(wall_ms(lines.iter())))
}

fn read(path: PathBuf) -> Result<Results, Error> {
    let cannot = |why: String| {
        bad_input(format!("cannot read {}: {why}", path.display()))
            .hint("`tapproof run --shard I/N --report DIR` writes it")
    };
    let bytes = fs::read(&path).map_err(|error| cannot(error.to_string()))?;
    let read: Results =
        serde_json::from_str(&tapproof_types::saved::lossy_text(&bytes)).map_err(|error| cannot(error.to_string()))?;
    match read.format {
        FORMAT => parse(&format!("{}/{}", read.shard.number, read.shard.count)).map(|_| read).map_err(cannot),
        other => Err(cannot(format!("it has format {other}, and this tapproof reads {FORMAT}"))),
    }
}

const FORMAT: u64 = 1;
const MOST_SHARDS: usize = 1000;
