//! Secrets, which travel beside a plan and live only in memory.

pub mod url;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{plan::Plan, template};

/// Values by the `NAME` of `${secret.NAME}` and `${totp.NAME}`. It serialises for the link and the daemon's
/// socket; nothing that holds one may be written to disk.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// The names that a plan uses.
    pub fn needed_by(plan: &Plan) -> Vec<String> {
        let Plan { steps, success_criteria, app_id, devices, also_apps, dismiss, redact, .. } = plan;
        Self::named_in(&(steps, success_criteria, app_id, devices, also_apps, dismiss, redact))
    }

    /// The names that part of a plan uses.
    pub fn named_in(part: &impl Serialize) -> Vec<String> {
        let mut names: Vec<String> = template::names(part)
            .iter()
            .filter_map(|name| Some(name.strip_prefix("secret.").or(name.strip_prefix("totp."))?.to_owned()))
            .collect();
        names.sort();
        names.dedup();
        names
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
