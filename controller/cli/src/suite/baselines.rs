//! `--update-baselines`: the pictures of tasks that went through become the baselines beside their plans.

use std::{collections::HashSet, path::Path};

use tapproof_client::{Client, suite::JobResult};
use tapproof_screen::text::printable;
use tapproof_types::{error::Error, status::Status};

use crate::answer::{save, tell};

pub(super) async fn update(done: &[JobResult], client: &Client) -> Result<(), Error> {
    let results = done.iter().filter_map(|done| done.entry.record()?.result.as_ref());
    let mut written = HashSet::new();
    for result in results.filter(|result| result.status == Status::Completed) {
        let is_asked = |check: &tapproof_plan::Check| {
            check.leaves().iter().any(|leaf| leaf.baseline().is_some_and(|own| own.update))
        };
        let asked = result.assertions.iter().filter(|own| is_asked(&own.assertion.check));
        for pictures in
            asked.filter_map(|own| own.pictures.as_ref()).filter(|own| !own.is_match && written.insert(&own.file))
        {
            save(Path::new(&pictures.file), &client.evidence(&result.task_id, &pictures.actual).await?.bytes)?;
            tell(&format!("wrote {}", printable(&pictures.file)));
        }
    }
    Ok(())
}
