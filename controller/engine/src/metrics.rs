//! Counts of what the engine has done since it started, and their Prometheus text.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use tapproof_client::api::{Device, EngineStatus, Node};
use tapproof_protocol::task::TaskRecord;
use tapproof_types::{device::DeviceStatus, status::Status};

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) submitted: u64,
    pub(crate) evidence_bytes: u64,
    finished: BTreeMap<Status, u64>,
    verified: u64,
    waits: Histogram,
    runs: Histogram,
}

#[derive(Default)]
struct Histogram {
    /// For each of the `BOUNDS`, how many samples took at most that long.
    within: [u64; BOUNDS.len()],
    count: u64,
    sum: f64,
}

impl Metrics {
    pub(crate) fn count_finished(&mut self, record: &TaskRecord) {
        *self.finished.entry(record.status).or_default() += 1;
        self.verified += u64::from(record.result.as_ref().is_some_and(|result| result.verified));
        if let Some(started_at) = record.started_at {
            self.waits.add(started_at.duration_since(record.created_at).try_into().unwrap_or_default());
            self.runs.add(record.updated_at.duration_since(started_at).try_into().unwrap_or_default());
        }
    }

    pub(crate) fn render(&self, status: &EngineStatus, nodes: &[Node], devices: &[Device]) -> String {
        let plain = |value: u64| vec![(String::new(), value as f64)];
        let labelled = |label: &str, word: &str, value: u64| (format!("{{{label}=\"{word}\"}}"), value as f64);
        let finished = Status::ALL.iter().filter(|status| status.is_final());
        let finished = finished.map(|end| labelled("status", end.as_str(), *self.finished.get(end).unwrap_or(&0)));
        let unfinished =
            [("queued", status.queued), ("awaiting_approval", status.awaiting_approval), ("running", status.running)];
        let unfinished = unfinished.map(|(word, count)| labelled("status", word, count as u64));
        let nodes = [true, false].map(|connected| {
            let count = nodes.iter().filter(|node| node.connected == connected).count();
            labelled("connected", &connected.to_string(), count as u64)
        });
        let devices = DeviceStatus::ALL.iter().map(|&status| {
            let count = devices.iter().filter(|device| device.info.status == status).count();
            labelled("status", status.as_str(), count as u64)
        });
        let families = [
            ("tasks_submitted_total", "counter", "Tasks admitted.", plain(self.submitted)),
            ("tasks_finished_total", "counter", "Tasks ended, by status.", finished.collect()),
            ("tasks_verified_total", "counter", "Tasks that ended verified.", plain(self.verified)),
            ("evidence_bytes_total", "counter", "Bytes of blobs received.", plain(self.evidence_bytes)),
            ("tasks", "gauge", "Unfinished tasks, by status.", unfinished.to_vec()),
            ("leases", "gauge", "Devices in use or held.", plain(status.leases.len() as u64)),
            ("nodes", "gauge", "Trusted nodes.", nodes.to_vec()),
            ("devices", "gauge", "Devices of connected nodes, by status.", devices.collect()),
            ("task_wait_seconds", "histogram", "From submission to lease.", self.waits.samples()),
            ("task_run_seconds", "histogram", "From lease to verdict.", self.runs.samples()),
        ];
        let mut text = String::new();
        for (name, kind, help, samples) in families {
            let _ = writeln!(text, "# HELP tapproof_{name} {help}\n# TYPE tapproof_{name} {kind}");
            for (suffix, value) in samples {
                let _ = writeln!(text, "tapproof_{name}{suffix} {value}");
            }
        }
        text
    }
}

impl Histogram {
    fn add(&mut self, took: Duration) {
        let seconds = took.as_secs_f64();
        for (within, bound) in self.within.iter_mut().zip(BOUNDS) {
            *within += u64::from(seconds <= bound);
        }
        self.count += 1;
        self.sum += seconds;
    }

    fn samples(&self) -> Vec<(String, f64)> {
        let buckets = BOUNDS.iter().map(f64::to_string).zip(self.within).chain([("+Inf".to_owned(), self.count)]);
        let buckets = buckets.map(|(bound, count)| (format!("_bucket{{le=\"{bound}\"}}"), count as f64));
        buckets.chain([("_sum".to_owned(), self.sum), ("_count".to_owned(), self.count as f64)]).collect()
    }
}

const BOUNDS: [f64; 8] = [0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0];
