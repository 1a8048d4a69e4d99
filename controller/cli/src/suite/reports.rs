//! The files that a run leaves for CI.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use tapproof_client::Client;
use tapproof_screen::text::printable;
use tapproof_store::report::{Entry, junit, markdown};
use tapproof_types::error::Error;

use super::job::{Done, Job};
use crate::answer::{explain, make_way_for, save, tell};

#[derive(Args, Default)]
pub(super) struct Reports {
    /// Write a JUnit report to this file, with a test case for each task
    #[arg(long, value_name = "FILE")]
    pub(super) junit: Option<PathBuf>,
    /// Write report.html, junit.xml and summary.md in this folder
    #[arg(long = "report", value_name = "DIR")]
    pub(super) folder: Option<PathBuf>,
}

impl Reports {
    pub(super) fn make_way(&self) -> Result<(), Error> {
        let in_folder = self.folder.iter().flat_map(|folder| [HTML, JUNIT, MARKDOWN].map(|name| folder.join(name)));
        // One that cannot be written does not leave the others in place.
        let outcomes: Vec<_> = in_folder.chain(self.junit.clone()).map(|path| make_way_for(&path)).collect();
        outcomes.into_iter().collect()
    }

    pub(super) async fn write(&self, done: &[Done], not_run: &[Job], client: &Client) -> Result<(), Error> {
        let ran = done.iter().map(|done| (done.job.place, done.entry.clone()));
        let by_place: BTreeMap<_, _> = ran.chain(not_run.iter().map(|job| (job.place, job.not_run().into()))).collect();
        let entries: Vec<Entry> = by_place.into_values().collect();
        for path in self.folder.iter().map(|folder| folder.join(JUNIT)).chain(self.junit.clone()) {
            save(&path, junit(&entries).as_bytes())?;
        }
        let Some(folder) = &self.folder else { return Ok(()) };
        save(&folder.join(MARKDOWN), markdown(&entries).as_bytes())?;
        // Only this one needs the daemon, and losing that must not cost the run its verdicts.
        match client.html_report(&entries).await {
            Ok(page) => {
                save(&folder.join(HTML), page.as_bytes())?;
                tell(&format!("report: {}", printable(&folder.join(HTML).display().to_string())));
            }
            Err(error) => tell(&format!("warning: {HTML} was not written: {}", explain(&error))),
        }
        Ok(())
    }
}

const HTML: &str = "report.html";
const JUNIT: &str = "junit.xml";
const MARKDOWN: &str = "summary.md";
