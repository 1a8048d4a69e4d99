//! A simulator's crash reports, which macOS writes into one folder with those of every other program.

use std::{
    collections::HashSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde_json::Value;
use tapproof_screen::Crash;
use tapproof_types::ids::DeviceId;

use crate::IosSettings;

pub(crate) struct Reports {
    folder: PathBuf,
    udid: DeviceId,
    seen: HashSet<PathBuf>,
}

impl Reports {
    pub(crate) fn new(settings: &IosSettings, udid: DeviceId) -> Self {
        let folder = match settings.crash_reports_dir.as_str() {
            "" => std::env::home_dir().unwrap_or_default().join("Library/Logs/DiagnosticReports"),
            folder => folder.into(),
        };
        Self { seen: reports_in(&folder).collect(), folder, udid }
    }

    /// Gives each crash once.
    pub(crate) fn new_since(&mut self, since: Timestamp) -> Vec<Crash> {
        let mut crashes = Vec::new();
        for path in reports_in(&self.folder) {
            if self.seen.contains(&path) {
                continue;
            }
            // One that cannot be read yet may be half written.
            let Some((header, body)) = read(&path) else { continue };
            self.seen.insert(path);
            let is_ours = ["procPath", "coalitionName"]
                .iter()
                .any(|key| body[key].as_str().is_some_and(|text| text.contains(self.udid.as_str())));
            // A report can arrive during the task after the one that crashed.
            let time = body["captureTime"].as_str().map(|time| Timestamp::strptime("%F %T%.f %z", time));
            if is_ours && !matches!(time, Some(Ok(time)) if time < since) {
                crashes.extend(crash(&header, &body));
            }
        }
        crashes
    }
}

fn reports_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "ips"))
}

/// A report is one line of JSON and then a body, which for a crash is JSON too.
fn read(path: &Path) -> Option<(Value, Value)> {
    let mut text = String::new();
    fs::File::open(path).ok()?.take(MAX_REPORT).read_to_string(&mut text).ok()?;
    let (header, body) = text.split_once('\n')?;
    let header: Value = serde_json::from_str(header).ok()?;
    let body = if header["bug_type"] == CRASH { serde_json::from_str(body).ok()? } else { Value::Null };
    Some((header, body))
}

fn crash(header: &Value, body: &Value) -> Option<Crash> {
    let exception = [&body["exception"]["type"], &body["exception"]["signal"], &body["termination"]["indicator"]];
    let mut lines = vec![exception.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")];
    let thread = &body["threads"][body["faultingThread"].as_u64().unwrap_or_default() as usize];
    let frames = thread["frames"].as_array().into_iter().flatten().filter_map(|frame| frame["symbol"].as_str());
    lines.extend(frames.take(20).map(|symbol| format!("  at {symbol}")));
    Some(Crash { app_id: header["bundleID"].as_str()?.parse().ok()?, hang: false, detail: lines.join("\n") })
}

const CRASH: &str = "309";
const MAX_REPORT: u64 = 8 << 20;
