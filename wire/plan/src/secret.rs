//! Secrets, which travel beside a plan and live only in memory.

pub mod credentials;
pub mod url;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_screen::mask::{LONGEST_SECRET, MOST_SECRETS, Masker, secret_markers};
use tapproof_types::error::{Code, Error};

use crate::{Action, Plan, Step, template};

/// Values by the `NAME` of `${secret.NAME}` and `${totp.NAME}`. It serialises for the link and the daemon's
/// socket; nothing that holds one may be written to disk.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// The names that a plan uses.
    pub fn needed_by(plan: &Plan) -> Vec<String> {
        Self::needed_where(plan, |_| true)
    }

    /// The secrets that the plan uses outside `http` steps. No node sees those that only `http` steps use.
    pub fn needed_on_devices(plan: &Plan) -> Vec<String> {
        Self::needed_where(plan, |step| !matches!(step.action, Action::Http(_)))
    }

    fn needed_where(plan: &Plan, counts: impl Fn(&Step) -> bool) -> Vec<String> {
        let Plan { success_criteria, app_id, devices, also_apps, dismiss, redact, flow, .. } = plan;
        let steps: Vec<Step> = plan.all_steps().filter(|step| counts(step)).map(Step::head).collect();
        Self::named_in(&(steps, success_criteria, app_id, devices, also_apps, dismiss, redact, flow))
    }

    /// The names that part of a plan uses.
    pub fn named_in(part: &impl Serialize) -> Vec<String> {
        let mut names: Vec<String> =
            template::names(part).iter().filter_map(|name| Some(template::secret_in(name)?.to_owned())).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Tells a device's masker to hide these secrets, as those of this plan.
    pub fn mask_with(&self, masker: &mut Masker, plan: &Plan) -> Result<(), Error> {
        let refuse = |message| Err(Error::new(Code::InvalidRequest, message));
        if self.0.len() > MOST_SECRETS {
            return refuse(format!("a plan can have at most {MOST_SECRETS} secrets and URL passwords"));
        }
        let in_urls = if self.is_empty() { BTreeSet::new() } else { Self::only_in_urls(plan) };
        for (name, value) in self.iter() {
            let learn = if in_urls.contains(name) { Masker::learn_url_password } else { Masker::learn };
            if !learn(masker, &format!("secret.{name}"), value) {
                return refuse(format!(
                    "the secret {name} is too long to be masked: it has over {LONGEST_SECRET} bytes"
                ));
            }
        }
        masker.excuse(|| url::words_of(plan));
        Ok(())
    }

    /// The text with the value of each of these secrets in place of its marker, and the names of those that it had.
    pub fn reveal(&self, text: &str) -> (String, Vec<&str>) {
        let (mut revealed, mut names, mut done) = (String::new(), Vec::new(), 0);
        for (place, name) in secret_markers(text) {
            let Some((name, value)) = self.0.get_key_value(name) else { continue };
            revealed.extend([&text[done..place.start], value]);
            names.push(name.as_str());
            done = place.end;
        }
        (revealed + &text[done..], names)
    }

    /// The same for each string in a value.
    pub fn reveal_in(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.reveal(text).0.into(),
            Value::Array(items) => items.iter().map(|item| self.reveal_in(item)).collect(),
            Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), self.reveal_in(item))).collect(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }

    pub fn insert(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    /// Keeps a value under the first of these names that no other value has, and returns that name.
    pub fn insert_under_free_name(&mut self, mut names: impl Iterator<Item = String>, value: &str) -> Option<String> {
        let name = names.find(|name| self.get(name).is_none_or(|own| own == value))?;
        self.insert(name.clone(), value.to_owned());
        Some(name)
    }

    pub fn add(&mut self, more: &Self) {
        self.0.extend(more.0.clone());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// `STEM`, `STEM_2`, `STEM_3` and so on, for secrets that nobody has named.
pub fn numbered_names(stem: &str) -> impl Iterator<Item = String> {
    std::iter::once(stem.to_owned()).chain((2..).map(move |number| format!("{stem}_{number}")))
}

impl FromIterator<(String, String)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}
