//! Which settings there are and what type each has, read from `default.toml` itself.
//!
//! A table takes keys of the user's choosing when it lies below a section and is empty, or when its header is
//! followed by the comment `# free keys`. A key or header that is followed by `# operator only` cannot be set by a variable.

use figment::{
    Figment,
    providers::{Format, Toml},
};
use serde_json::Value;
use tapproof_screen::text::nearest;

use crate::{
    ConfigError,
    key::{Key, Origin, dotted},
};

pub(crate) struct Schema {
    pub(crate) defaults: Value,
    marked_free: Vec<String>,
    operator_only: Vec<Vec<String>>,
}

impl Schema {
    pub(crate) fn new(toml: &str) -> Result<Self, ConfigError> {
        let defaults = Figment::from(Toml::string(toml)).extract();
        let marked = |line: &str| {
            let header = line.trim().strip_suffix("# free keys")?.trim();
            Some(header.strip_prefix('[')?.strip_suffix(']')?.to_owned())
        };
        let (mut operator_only, mut table) = (Vec::new(), "");
        for line in toml.lines() {
            let header = line.strip_prefix('[').and_then(|rest| Some(rest.split_once(']')?.0));
            table = header.unwrap_or(table);
            if line.ends_with("# operator only") {
                let name = line.split_once(" = ").filter(|_| header.is_none()).map(|(name, _)| name);
                operator_only.push(table.split('.').chain(name).map(str::to_owned).collect());
            }
        }
        Ok(Self {
            operator_only,
            defaults: defaults.map_err(|error| ConfigError::at(Origin::Default, error.kind))?,
            marked_free: toml.lines().filter_map(marked).collect(),
        })
    }

    /// The setting that only the operator may change, if a value for this key would be one or could hold one.
    pub(crate) fn operator_only(&self, key: &Key) -> Option<&Key> {
        self.operator_only.iter().find(|own| key.starts_with(own) || own.starts_with(key)).map(Vec::as_slice)
    }

    /// Checks `value`, which is meant for `key`, and everything inside it.
    pub(crate) fn check(
        &self,
        key: &Key,
        value: &Value,
        origin_of: &dyn Fn(&Key) -> Origin,
    ) -> Result<(), ConfigError> {
        let Some(default) = self.default_of(key, &origin_of(key))? else { return Ok(()) };
        match (default, value) {
            (Value::Object(_), Value::Object(table)) => table.iter().try_for_each(|(name, inner)| {
                self.check(&[key, std::slice::from_ref(name)].concat(), inner, origin_of)
            }),
            (Value::Number(default), Value::Number(_)) if default.is_f64() => Ok(()),
            _ if kind(default) == kind(value) => Ok(()),
            _ => {
                let problem = format!("`{}` should be {}, not {}", dotted(key), kind(default), kind(value));
                let error = ConfigError::at(origin_of(key), problem);
                Err(if default.is_object() { error } else { error.hint(format!("its default is {default}")) })
            }
        }
    }

    /// What text from a variable or flag means for this key. Text that fits no type stays text, for `check` to refuse.
    pub(crate) fn read_text(&self, key: &Key, text: &str, origin: &Origin) -> Result<Value, ConfigError> {
        let as_toml = || Figment::from(Toml::string(&format!("value = {text}"))).extract_inner("value").ok();
        let read = match self.default_of(key, origin)? {
            Some(Value::String(_)) => None,
            Some(Value::Bool(_)) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Some(true.into()),
                "false" | "no" | "off" | "0" => Some(false.into()),
                _ => None,
            },
            Some(Value::Array(_)) if !text.trim_start().starts_with('[') => {
                Some(text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
            }
            _ => as_toml(),
        };
        Ok(read.unwrap_or_else(|| text.into()))
    }

    /// `None` for a key of the user's choosing.
    fn default_of(&self, key: &Key, origin: &Origin) -> Result<Option<&Value>, ConfigError> {
        let mut found = &self.defaults;
        for (depth, name) in key.iter().enumerate() {
            let is_empty_subtable = depth > 1 && found.as_object().is_some_and(|table| table.is_empty());
            found = match found.get(name) {
                Some(inner) => inner,
                None if is_empty_subtable || self.marked_free.contains(&dotted(&key[..depth])) => return Ok(None),
                None => return Err(self.unknown(&key[..=depth], found, origin)),
            };
        }
        Ok(Some(found))
    }

    fn unknown(&self, key: &Key, table: &Value, origin: &Origin) -> ConfigError {
        let error = ConfigError::at(origin, format!("there is no setting `{}`", dotted(key)));
        let Some((name, parent)) = key.split_last() else { return error };
        let known: Vec<&str> = entries(table).map(|(name, _)| name.as_str()).collect();
        if let Some(near) = nearest(name, known.iter().copied()) {
            return error.hint(format!("did you mean `{}`?", dotted(&[parent, &[near.to_owned()]].concat())));
        }
        let elsewhere = entries(&self.defaults).filter(|(_, section)| section.get(name).is_some());
        let elsewhere: Vec<String> = elsewhere.map(|(section, _)| format!("[{section}]")).collect();
        match (elsewhere.is_empty(), known.is_empty()) {
            (false, _) => error.hint(format!("`{name}` belongs under {}", elsewhere.join(" or "))),
            (true, false) => error.hint(format!("the choices there are {}", known.join(", "))),
            (true, true) => error,
        }
    }
}

pub(crate) fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "true or false",
        Value::Number(number) if number.is_f64() => "a decimal number",
        Value::Number(_) => "a whole number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    }
}
