//! Secrets, which travel beside a plan and live only in memory.

pub mod credentials;
pub mod url;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_screen::mask::{LONGEST_SECRET, MOST_SECRETS, Masker};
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
        let mut parts = text.split("⟦secret.");
        let (mut revealed, mut names) = (parts.next().unwrap_or_default().to_owned(), Vec::new());
        for part in parts {
            match part.split_once('⟧').and_then(|(name, rest)| Some((self.0.get_key_value(name)?, rest))) {
                Some(((name, value), rest)) => {
                    revealed.extend([value, rest]);
                    names.push(name.as_str());
                }
                None => revealed.extend(["⟦secret.", part]),
            }
        }
        (revealed, names)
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
