//! An app's entries in a simulator's unified log. They are read when asked for, so no stream is left running.

use jiff::Timestamp;
use serde_json::Value;
use tapproof_driver::Undelivered;
use tapproof_types::{device::LogEntry, error::Error, ids::AppId};

use super::Simulator;

impl Simulator {
    pub(crate) async fn logs(&mut self, app: &AppId, since: Timestamp, limit: usize) -> Result<Vec<LogEntry>, Error> {
        if !self.folders.contains_key(app) {
            let bundle = self.bundle(app).await.map_err(Undelivered::into_error)?;
            self.folders.insert(app.clone(), format!("/{}/", bundle.file_name().unwrap_or_default().display()));
        }
        // A predicate quotes a string as JSON does.
        let predicate = format!("processImagePath CONTAINS {}", Value::from(self.folders[app].as_str()));
        let start = since.strftime("%Y-%m-%d %H:%M:%S%z").to_string();
        let show = ["log", "show", "--style", "ndjson", "--info", "--start", &start, "--predicate", &predicate];
        let lines = self.simctl("spawn", show).await.map_err(Undelivered::into_error)?;
        let mut entries: Vec<LogEntry> = lines.lines().rev().filter_map(entry).take(limit).collect();
        entries.reverse();
        Ok(entries)
    }
}

fn entry(line: &str) -> Option<LogEntry> {
    let event: Value = serde_json::from_str(line).ok()?;
    let level = match event["messageType"].as_str()? {
        "Debug" => "debug",
        "Error" | "Fault" => "error",
        _ => "info",
    };
    let process = event["processImagePath"].as_str().and_then(|path| path.rsplit('/').next());
    let tag = event["subsystem"].as_str().filter(|subsystem| !subsystem.is_empty()).or(process);
    Some(LogEntry {
        timestamp: event["timestamp"].as_str()?.parse().ok()?,
        level: level.to_owned(),
        tag: tag.unwrap_or_default().to_owned(),
        message: event["eventMessage"].as_str()?.to_owned(),
    })
}
