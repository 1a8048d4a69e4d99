//! The settings in force: the defaults, then `config.toml`, then variables, then flags.

use std::{collections::BTreeSet, ffi::OsString};

use figment::{Figment, providers::Serialized};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_plan::policy::Policy;
use tapproof_screen::text::printable;
use tapproof_types::url_password::hide_passwords;

use crate::{
    ConfigError, DEFAULT_TOML, Home,
    key::{Key, Origin, dotted},
    layer::{Layer, Origins},
    schema::{Schema, entries},
};

/// Every key is known and has its default's type. It serialises, so that a client can show its own to a daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    values: Value,
    origins: Origins,
    policy: Policy,
}

impl Settings {
    /// A flag is a dotted key and its value. A string given for a key of another type is read as a variable's is.
    pub fn load(home: &Home, flags: &[(&str, Value)]) -> Result<Self, ConfigError> {
        Self::layered(DEFAULT_TOML, home, std::env::vars_os().collect(), flags)
    }

    fn layered(
        defaults: &str,
        home: &Home,
        mut variables: Vec<(OsString, OsString)>,
        flags: &[(&str, Value)],
    ) -> Result<Self, ConfigError> {
        let schema = Schema::new(defaults)?;
        let mut layers = Vec::from_iter(Layer::file(&home.config_file(), &schema)?);
        variables.sort();
        for (name, value) in &variables {
            layers.extend(Layer::variable(name, value, &schema)?);
        }
        for (key, value) in flags {
            layers.push(Layer::flag(key, value.clone(), &schema)?);
        }
        let (mut merged, mut origins) = (Figment::from(Serialized::defaults(&schema.defaults)), Origins::default());
        for layer in layers {
            merged = merged.merge(Serialized::defaults(layer.values));
            origins.0.extend(layer.origins.0);
        }
        let values = merged.extract().map_err(|error| ConfigError::at("the settings", error.kind))?;
        let unchecked = Self { values, origins, policy: Policy::default() };
        Ok(Self { policy: unchecked.section("policy")?, ..unchecked })
    }

    /// Reads a section, or with a dotted name something inside one, as its owner's type.
    pub fn section<T: DeserializeOwned>(&self, name: &str) -> Result<T, ConfigError> {
        let key: Vec<String> = name.split('.').map(str::to_owned).collect();
        let explain = |error: figment::Error| {
            let key = [&key[..], &error.path].concat();
            let problem = format!("`{}`: {}", dotted(&key), printable(&error.kind.to_string()));
            ConfigError::at(self.origins.of(&key), problem)
        };
        figment::value::Value::serialize(self.value(&key)).map_err(explain)?.deserialize().map_err(explain)
    }

    pub fn policy(&self) -> Policy {
        self.policy.clone()
    }

    /// Whether nothing but the defaults gives this setting.
    pub fn is_unset(&self, name: &str) -> bool {
        matches!(self.origins.of(&Vec::from_iter(name.split('.').map(str::to_owned))), Origin::Default)
    }

    /// The names of the environment's variables that set something here.
    pub fn variables(&self) -> Vec<&str> {
        let origins = self.origins.0.iter().map(|(_, origin)| origin);
        origins.filter_map(|origin| if let Origin::Variable(name) = origin { Some(&**name) } else { None }).collect()
    }

    /// A line for each key whose value differs, with ours first:
    /// `mock.devices is 2 (from TAPPROOF_MOCK__DEVICES), not 1 (from the defaults)`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        self.differences_under(&[], other)
    }

    fn differences_under(&self, key: &Key, other: &Self) -> Vec<String> {
        let (ours, theirs) = (self.value(key), other.value(key));
        if ours == theirs {
            return Vec::new();
        }
        if !(ours.is_object() && theirs.is_object()) {
            return vec![format!("{} is {}, not {}", dotted(key), self.describe(key), other.describe(key))];
        }
        let names: BTreeSet<&String> = entries(ours).chain(entries(theirs)).map(|(name, _)| name).collect();
        let inside = |name| self.differences_under(&[key, std::slice::from_ref(name)].concat(), other);
        names.into_iter().flat_map(inside).collect()
    }

    fn describe(&self, key: &Key) -> String {
        match self.value(key) {
            Value::Null => "unset".to_owned(),
            value => format!("{} (from {})", printable(&hide_passwords(&value.to_string())), self.origins.of(key)),
        }
    }

    pub(crate) fn evidence_dir(&self) -> Option<&str> {
        self.values["evidence"]["dir"].as_str().filter(|dir| !dir.is_empty())
    }

    /// Null where there is none.
    fn value(&self, key: &Key) -> &Value {
        key.iter().fold(&self.values, |table, name| &table[name])
    }
}

#[cfg(test)]
mod tests;
