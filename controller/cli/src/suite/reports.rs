//! The files that a run leaves for CI.

use std::path::PathBuf;

use clap::Args;
use tapproof_engine::client::Client;
use tapproof_evidence::report::{Entry, junit, markdown};
use tapproof_model::{error::Error, text::printable};

use super::job::Done;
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
        in_folder.chain(self.junit.clone()).try_for_each(|path| make_way_for(&path))
    }

    pub(super) async fn write(&self, done: &[Done], client: &Client) -> Result<(), Error> {
        let entries: Vec<Entry> = done.iter().map(|done| done.entry.clone()).collect();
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
