//! Files on their way in and out: the chooser that a page has opened, and its downloads.

use std::{collections::HashMap, time::Instant};

use serde_json::{Value, json};

use super::State;
use crate::{
    cdp::{BROWSER, Cdp, text},
    pending::Work,
};

#[derive(Default)]
pub(crate) struct Files {
    pub(crate) chooser: Option<Chooser>,
    /// The names of the downloads under way, by id.
    names: HashMap<String, String>,
    /// Until a read takes them.
    pub(crate) ended: Vec<Ended>,
    /// How many bytes the task's downloads have had, apart from those under way.
    pub(crate) bytes: u64,
}

#[derive(Clone)]
pub(crate) struct Chooser {
    pub(crate) session: String,
    pub(crate) input: Value,
    pub(crate) takes_several: bool,
}

pub(crate) struct Ended {
    /// Also the name of its file.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) bytes: u64,
    pub(crate) is_whole: bool,
}

impl Files {
    pub(super) fn opened(&mut self, session: &str, params: &Value) {
        let (input, takes_several) = (params["backendNodeId"].clone(), params["mode"] == "selectMultiple");
        self.chooser = Some(Chooser { session: session.to_owned(), input, takes_several });
    }
}

impl State {
    /// A download is the work of the input that began it.
    pub(super) fn downloading(&mut self, cdp: &Cdp, params: &Value, now: Instant) {
        let (id, files) = (text(&params["guid"]), &mut self.files);
        let bytes = params["receivedBytes"].as_f64().unwrap_or_default() as u64;
        if let Some(name) = params["suggestedFilename"].as_str() {
            files.names.insert(id.to_owned(), name.to_owned());
            let shown = tapproof_screen::Work::named(format!("the download of {name}"));
            self.pending.begin(id, Work { shown, ..Work::default() }, now);
        } else if params["state"] != "inProgress" {
            let ended = |name| Ended { id: id.to_owned(), name, bytes, is_whole: params["state"] == "completed" };
            files.ended.extend(files.names.remove(id).map(ended));
            files.bytes += bytes;
            return self.pending.end(id, now);
        }
        if files.bytes + bytes > MOST_BYTES || files.names.len() + files.ended.len() > MOST_AT_ONCE {
            cdp.post(BROWSER, "Browser.cancelDownload", json!({"guid": id, "browserContextId": self.context}));
        }
    }
}

/// For one task.
const MOST_BYTES: u64 = 1 << 30;
const MOST_AT_ONCE: usize = 32;
