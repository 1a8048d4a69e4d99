//! The files that a run leaves for CI.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_client::{
    Client,
    suite::{JobResult, Shard},
};
use tapproof_screen::text::printable;
use tapproof_store::report::{junit, markdown};
use tapproof_types::error::Error;

use super::shards::Results;
use crate::answer::{explain, make_way_for, save, tell};

#[derive(Args, Default)]
pub(crate) struct Reports {
    /// Write a JUnit report to this file, with a test case for each task
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Write report.html, junit.xml and summary.md in this folder
    #[arg(long = "report", value_name = "DIR")]
    pub(crate) folder: Option<PathBuf>,
}

impl Reports {
    pub(crate) fn are_asked_for(&self) -> bool {
        self.junit.is_some() || self.folder.is_some()
    }

    pub(crate) fn make_way(&self) -> Result<(), Error> {
        let in_folder = self.folder.iter().flat_map(|folder| [HTML, JUNIT, MARKDOWN].map(|name| folder.join(name)));
        // One that cannot be written does not leave the others in place.
        let outcomes: Vec<_> = in_folder.chain(self.junit.clone()).map(|path| make_way_for(&path)).collect();
        outcomes.into_iter().collect()
    }

    /// Only a shard writes this file, so any other run leaves one of that name alone.
    pub(super) fn make_way_for_results(&self) -> Result<(), Error> {
        self.folder.iter().try_for_each(|folder| make_way_for(&folder.join(RESULTS)))
    }

    pub(super) async fn write(
        &self,
        results: &[JobResult],
        shard: Option<&Shard>,
        client: &Client,
    ) -> Result<(), Error> {
        self.write_texts(results)?;
        let Some(folder) = &self.folder else { return Ok(()) };
        if let Some(shard) = shard {
            save(&folder.join(RESULTS), json!(Results::new(shard.clone(), results.to_vec())).to_string().as_bytes())?;
        }
        // Only this one needs the daemon, and losing that must not cost the run its verdicts.
        match client.html_report(results.iter().map(|own| own.entry.line.clone()).collect()).await {
            Ok(page) => self.write_page(&page)?,
            Err(error) => tell(&format!("warning: {HTML} was not written: {}", explain(&error))),
        }
        Ok(())
    }

    pub(super) fn write_texts(&self, results: &[JobResult]) -> Result<(), Error> {
        let entries = results.iter().filter(|_| self.are_asked_for()).map(|own| own.entry.clone());
        let entries = Vec::from_iter(entries);
        for path in self.folder.iter().map(|folder| folder.join(JUNIT)).chain(self.junit.clone()) {
            save(&path, junit(&entries).as_bytes())?;
        }
        self.folder.iter().try_for_each(|folder| save(&folder.join(MARKDOWN), markdown(&entries).as_bytes()))
    }

    pub(super) fn write_page(&self, page: &str) -> Result<(), Error> {
        let Some(path) = self.folder.as_ref().map(|folder| folder.join(HTML)) else { return Ok(()) };
        save(&path, page.as_bytes())?;
        tell(&format!("report: {}", printable(&path.display().to_string())));
        Ok(())
    }
}

pub(super) const HTML: &str = "report.html";
pub(super) const RESULTS: &str = "results.json";
const JUNIT: &str = "junit.xml";
const MARKDOWN: &str = "summary.md";
