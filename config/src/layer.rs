//! The sources of settings: `config.toml`, a variable, a flag. Each becomes a checked layer that knows where every
//! one of its values was written.

use std::{ffi::OsStr, fs::File, io, io::Read, path::Path};

use figment::{
    Figment,
    providers::{Format, Toml},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_screen::text::printable;
use tapproof_types::saved;
use toml_edit::{ImDocument, TableLike};

use crate::{
    ConfigError,
    key::{Key, Origin, dotted},
    schema::Schema,
};

pub(crate) struct Layer {
    pub(crate) values: Value,
    pub(crate) origins: Origins,
}

/// In the order in which they were applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Origins(pub(crate) Vec<(Vec<String>, Origin)>);

impl Layer {
    /// `None` when there is no such file.
    pub(crate) fn file(path: &Path, schema: &Schema) -> Result<Option<Self>, ConfigError> {
        let text = match read_text(path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            Err(cause) => return Err(ConfigError::io(path, "read the settings", cause)),
        };
        let place = |span: Option<std::ops::Range<usize>>| {
            let before = text.bytes().take(span.map_or(0, |span| span.start));
            Origin::File { path: path.display().to_string(), line: 1 + before.filter(|&byte| byte == b'\n').count() }
        };
        let document = ImDocument::parse(text.as_str()).map_err(|error| {
            let cause = printable(&error.message().trim().replace('\n', "; "));
            let at = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(text.bytes().take(at).filter(|&byte| byte == b'\n').count());
            let hint = line.and_then(saved::lookalike_hint).map(str::to_owned);
            ConfigError { hint, ..ConfigError::at(place(error.span()), format!("this is not TOML: {cause}")) }
        })?;
        let mut origins = Origins::default();
        each_key(document.as_table(), &[], &mut |key, name| origins.0.push((key.to_vec(), place(name.span()))));
        let values = Figment::from(Toml::string(&text)).extract();
        let values = values.map_err(|error| ConfigError::at(path.display(), error.kind))?;
        schema.check(&[], &values, &|key| origins.of(key))?;
        Ok(Some(Self { values, origins }))
    }

    /// `None` unless the name has the form `TAPPROOF_SECTION__KEY`.
    pub(crate) fn variable(name: &OsStr, value: &OsStr, schema: &Schema) -> Result<Option<Self>, ConfigError> {
        let name = name.to_string_lossy();
        let is_setting = |rest: &&str| rest.contains("__") && !rest.starts_with("SECRET_");
        let Some(rest) = name.strip_prefix("TAPPROOF_").filter(is_setting) else { return Ok(None) };
        let key: Vec<String> = rest.split("__").map(str::to_ascii_lowercase).collect();
        let origin = Origin::Variable(printable(&name));
        // Whoever launches a client chooses its environment, and that need not be the operator.
        if let Some(setting) = schema.operator_only(&key) {
            return Err(ConfigError::at(origin, format!("`{}` cannot be set from the environment", dotted(setting)))
                .hint("unset the variable, and put the setting in config.toml in the home"));
        }
        let text = value.to_str().ok_or_else(|| ConfigError::at(&origin, "its value is not UTF-8"))?;
        // A file with CRLF that a shell has read leaves a CR, which would become part of a name or path.
        Self::one(key, text.trim_end_matches(['\r', '\n']).into(), origin, schema).map(Some)
    }

    pub(crate) fn flag(dotted: &str, value: Value, schema: &Schema) -> Result<Self, ConfigError> {
        Self::one(dotted.split('.').map(str::to_owned).collect(), value, Origin::Flag, schema)
    }

    fn one(key: Vec<String>, value: Value, origin: Origin, schema: &Schema) -> Result<Self, ConfigError> {
        let value = match value {
            Value::String(text) => schema.read_text(&key, &text, &origin)?,
            typed => typed,
        };
        schema.check(&key, &value, &|_| origin.clone())?;
        let values = key.iter().rev().fold(value, |inner, name| json!({ name: inner }));
        Ok(Self { values, origins: Origins(vec![(key, origin)]) })
    }
}

impl Origins {
    /// Where this key, or else the list or table that holds it, was last set.
    pub(crate) fn of(&self, key: &Key) -> Origin {
        // A section's header sets none of its keys.
        let sets = |set: &Key| set == key || (set.len() > 1 && key.starts_with(set));
        self.0.iter().rev().find(|(set, _)| sets(set)).map_or(Origin::Default, |(_, origin)| origin.clone())
    }
}

/// Tables before what they hold.
fn each_key(table: &dyn TableLike, parent: &Key, visit: &mut dyn FnMut(&Key, &toml_edit::Key)) {
    for (name, item) in table.iter().filter_map(|(name, _)| table.get_key_value(name)) {
        let key = [parent, &[name.get().to_owned()]].concat();
        visit(&key, name);
        if let Some(inner) = item.as_table_like() {
            each_key(inner, &key, visit);
        }
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(saved::text(&bytes).map_err(io::Error::other)?.replace("\r\n", "\n").replace('\r', "\n"))
}

const MAX_FILE_BYTES: usize = 1 << 20;
