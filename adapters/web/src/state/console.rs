//! Console messages, uncaught errors and the browser's own complaints, as log entries.

use serde_json::Value;
use tapproof_screen::text::shorten;
use tapproof_types::device::LogEntry;

use super::State;
use crate::cdp::text;

impl State {
    pub(super) fn log(&mut self, params: &Value) {
        let (level, tag, message) = if let Some(thrown) = params.get("exceptionDetails") {
            let what = thrown.get("exception").map(shown).unwrap_or_default();
            ("error", "exception", format!("{} {what}", text(&thrown["text"])))
        } else if let Some(entry) = params.get("entry") {
            let url = text(&entry["url"]).split(['?', '#']).next().unwrap_or_default();
            if url.ends_with("/favicon.ico") {
                return;
            }
            (text(&entry["level"]), text(&entry["source"]), format!("{} {url}", text(&entry["text"])))
        } else {
            let words: Vec<String> = params["args"].as_array().into_iter().flatten().map(shown).collect();
            (text(&params["type"]), "console", words.join(" "))
        };
        let message = shorten(&message, MAX_MESSAGE);
        let level = match level {
            "error" | "assert" => "error",
            "warning" => "warn",
            "debug" | "verbose" | "trace" => "debug",
            _ => "info",
        };
        if self.logs.len() == MAX_ENTRIES {
            self.logs.pop_front();
        }
        self.logs.push_back(LogEntry {
            timestamp: jiff::Timestamp::now(),
            level: level.to_owned(),
            tag: tag.to_owned(),
            message: message.trim_end().to_owned(),
        });
    }
}

/// A JavaScript value, about as a console shows it.
pub(super) fn shown(value: &Value) -> String {
    match (&value["value"], value["preview"]["properties"].as_array()) {
        (Value::String(string), _) => string.clone(),
        (Value::Null, Some(properties)) if value["subtype"] != "error" => {
            let field = |field: &Value| format!("{}: {}", text(&field["name"]), text(&field["value"]));
            format!("{{{}}}", properties.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        (Value::Null, _) => {
            let name = ["description", "subtype", "type"].iter().find_map(|key| value[key].as_str());
            name.unwrap_or_default().to_owned()
        }
        (other, _) => other.to_string(),
    }
}

const MAX_ENTRIES: usize = 2000;
const MAX_MESSAGE: usize = 8192;
