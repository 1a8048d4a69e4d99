//! Takes out of a transcript whatever tells whose device it was.
//!
//! On a screen everything goes unless the suite needs it, and alike texts get the same stand-in, so the checks see
//! the same differences. A driver's messages are what a bug report is for, so there only what looks personal goes.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use tapproof_screen::{Screen, short_id};
use tapproof_types::{device::DeviceInfo, ids::AppId};

use super::{
    Outcome, Transcript,
    demo::SEARCH,
    probe::SHOWING,
    transcript::{Answer, TYPE},
};

pub(super) fn scrub(mut transcript: Transcript, device: &DeviceInfo, hide: &dyn Fn(&str) -> String) -> Transcript {
    // A URL's path and query are no part of what the checks compare.
    transcript.app = transcript.app.identity().parse().unwrap_or(transcript.app);
    let Transcript { app, is_demo, screens, checks, capabilities, .. } = &mut transcript;
    let calls = checks.iter().map(|recorded| recorded.calls.iter());
    let typed = calls.map(|calls| calls.filter_map(|exchange| exchange.call.strip_prefix(TYPE)).collect()).collect();
    let mut names = Names { app, is_demo: *is_demo, typed, given: HashMap::new() };
    names.given.extend([device.id.to_string(), device.name.clone()].map(|name| (name, "device".to_owned())));
    screens.iter_mut().for_each(|screen| names.rename(screen));

    let mut messages: Vec<&mut String> = capabilities.iter_mut().filter_map(|listed| listed.note.as_mut()).collect();
    for screen in screens {
        messages.extend(screen.read_note.iter_mut().chain(&mut screen.limitations));
        messages.extend(screen.doubts.iter_mut().map(|doubt| &mut doubt.message));
        messages.extend(screen.crashes.iter_mut().map(|crash| &mut crash.detail));
    }
    for recorded in checks {
        if let Outcome::Failed(why) | Outcome::Skipped(why) = &mut recorded.check.outcome {
            why.truncate(why.find(SHOWING).unwrap_or(why.len()));
            messages.push(why);
        }
        for exchange in &mut recorded.calls {
            if let Answer::Error(error) | Answer::Unknown(error) = &mut exchange.answer {
                error.details = None;
                messages.extend([&mut error.message].into_iter().chain(&mut error.hint));
            }
        }
    }
    // The longest first, so that a text goes whole. The shortest are words that any message may have.
    let mut known: Vec<_> =
        names.given.iter().filter(|(real, _)| real.len() > 5 || **real == device.id.as_str()).collect();
    known.sort_by_key(|(real, _)| (std::cmp::Reverse(real.len()), *real));
    for message in messages {
        let plain = known.iter().fold(hide(message), |message, (real, stand_in)| message.replace(*real, stand_in));
        *message = PERSONAL.replace_all(&plain, "[removed]").into_owned();
    }
    transcript
}

struct Names<'a> {
    app: &'a AppId,
    is_demo: bool,
    /// All that each check typed.
    typed: Vec<String>,
    given: HashMap<String, String>,
}

impl Names<'_> {
    fn rename(&mut self, screen: &mut Screen) {
        let is_demo = self.is_demo && screen.app.as_ref().is_some_and(|front| front.app_id.is_same_app(self.app));
        if let Some(front) = &mut screen.app {
            self.rename_app(&mut front.app_id);
            front.activity.iter_mut().for_each(|activity| self.replace("page", activity));
        }
        for crash in &mut screen.crashes {
            if !crash.app_id.is_same_app(self.app) {
                crash.detail.clear();
            }
            self.rename_app(&mut crash.app_id);
        }
        (screen.failed_writes, screen.failed_reads, screen.errors) = Default::default();
        screen.pending.iter_mut().for_each(|work| work.request = None);
        let pending = screen.pending.iter_mut().map(|work| &mut work.name);
        let short_lived = screen.toasts.iter_mut().chain(pending).chain(&mut screen.obscured);
        short_lived.for_each(|text| self.replace("text", text));
        for element in &mut screen.elements {
            let is_own = |id: &&str| is_demo && (id.starts_with("home.") || id.starts_with("settings."));
            let own_id = element.identifier.as_deref().map(short_id).filter(is_own);
            let holds_typed = own_id == Some(SEARCH) && element.value.as_deref().is_some_and(|it| self.was_typed(it));
            if own_id.is_none() {
                element.identifier.iter_mut().for_each(|id| self.replace("id", id));
            }
            let texts = [&mut element.text, &mut element.label, &mut element.hint].into_iter();
            let texts = texts.chain((!holds_typed).then_some(&mut element.value));
            texts.flatten().for_each(|text| self.replace("text", text));
            element.key.iter_mut().for_each(|key| self.replace("key", key));
        }
    }

    /// Also when the field lost some of it, which is just what a report would be about.
    fn was_typed(&self, value: &str) -> bool {
        self.typed.iter().map(|typed| typed.chars()).any(|mut typed| value.chars().all(|c| typed.any(|it| it == c)))
    }

    fn rename_app(&mut self, app: &mut AppId) {
        let mut name = app.identity();
        if !app.is_same_app(self.app) {
            self.replace("app", &mut name);
        }
        *app = name.parse().unwrap_or_else(|_| self.app.clone());
    }

    fn replace(&mut self, kind: &str, text: &mut String) {
        if !text.trim().is_empty() {
            let number = self.given.len();
            *text = self.given.entry(std::mem::take(text)).or_insert_with(|| format!("{kind}-{number}")).clone();
        }
    }
}

static PERSONAL: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"[\w.+-]+@[\w-]+(\.[\w-]+)+",
        r"[a-z][a-z0-9+.-]*://\S+",
        r"/(Users|home)/[^/\s]+",
        r"\b\d{1,3}(\.\d{1,3}){3}\b",
        r"\b[[:xdigit:]]{2}(:[[:xdigit:]]{2}){5}\b",
        r"\b[[:xdigit:]][[:xdigit:]-]{23,}\b",
        // A phone, card or account number. An error code has eight digits at most.
        r"\+?\d([ -]?\d){8,}",
    ];
    Regex::new(&kinds.join("|")).expect("a valid regex")
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drivers_message_loses_what_is_personal_and_keeps_its_error_code() {
        let private =
            ["R5CT1", "Mei's phone", "mei@example.com", "+86 138 0013 8000", "10.0.0.7", "/Users/mei", "hunter2"];
        let error = json!({"code": "action_failed", "message": format!("error 10104001: {}", private.join(", "))});
        let calls = json!([{"call": "begin", "ms": 1, "answer": {"error": error}}]);
        let transcript = json!({
            "format": 1, "tapproof_version": "1", "platform": "ios", "kind": "physical", "app": "a.b", "is_demo": false,
            "capabilities": [], "screens": [], "checks": [{"name": "one", "outcome": "passed", "calls": calls}],
        });
        let device =
            json!({"id": private[0], "name": private[1], "platform": "ios", "kind": "physical", "status": "ready"});
        let (transcript, device) =
            (serde_json::from_value(transcript).unwrap(), serde_json::from_value(device).unwrap());
        let scrubbed = json!(scrub(transcript, &device, &|text| text.replace("hunter2", ""))).to_string();
        assert!(scrubbed.contains("error 10104001") && !private.iter().any(|it| scrubbed.contains(it)), "{scrubbed}");
    }
}
