//! A tool's parameters, from which come both its schema and the check of what a client sends.
//!
//! Schemas keep to what every client takes: each property has one type, each array has `items`, and nothing refers
//! to anything else.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tapproof_model::{
    device::Platform,
    error::Error,
    plan::DeviceRequest,
    source::Shape,
    text::{nearest, quote},
};

use crate::{
    call::bad_argument,
    catalog::Tool,
    json_text::{JsonText, shape_of},
    server::McpSettings,
    size::Size,
};

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    kind: Kind,
    about: &'static str,
    pub(crate) required: bool,
    /// The plan loader checks it, and takes more spellings than its schema can list.
    of_plan: bool,
    /// Another tool's name for something, which is taken but costs no room in the schema.
    pub(crate) is_unlisted: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Whole,
    Flag,
    Word(&'static [&'static str]),
    Map,
    /// Its schema says text, which is the usual one.
    TextOrSelector,
    List(&'static Kind),
}

/// Arguments that fit their tool. A null is the same as leaving one out.
#[derive(Clone)]
pub(crate) struct Arguments {
    pub(crate) tool: &'static Tool,
    given: Map<String, Value>,
}

impl Parameter {
    pub(crate) const fn new(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, kind, about, required: false, of_plan: false, is_unlisted: false }
    }

    pub(crate) const fn of_plan(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { of_plan: true, ..Self::new(name, kind, about) }
    }

    /// Whoever reads them checks them, as for [`Self::of_plan`].
    pub(crate) const fn unlisted<const N: usize>(names: [&'static str; N]) -> [Self; N] {
        let mut all = [Self { is_unlisted: true, ..Self::of_plan("", Kind::Text, "") }; N];
        let mut at = 0;
        while at < N {
            all[at].name = names[at];
            at += 1;
        }
        all
    }

    pub(crate) const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub(crate) const fn unlist(self) -> Self {
        Self { is_unlisted: true, ..self }
    }

    fn shape(&self) -> Shape {
        match self.kind {
            Kind::Text if self.of_plan => shape_of(self.name),
            Kind::Text | Kind::Word(_) => Shape::Text,
            Kind::Whole | Kind::Flag => Shape::Scalar,
            Kind::TextOrSelector => Shape::Short,
            Kind::List(Kind::Text | Kind::Word(_)) => Shape::Texts,
            Kind::Map if shape_of(self.name) == Shape::Texts => Shape::Texts,
            Kind::Map | Kind::List(_) => Shape::Nested,
        }
    }

    pub(crate) fn schema(&self) -> Value {
        let mut schema = self.kind.schema();
        if !self.about.is_empty() {
            schema["description"] = self.about.into();
        }
        schema
    }
}

impl Kind {
    fn schema(self) -> Value {
        match self {
            Self::Text | Self::TextOrSelector => json!({"type": "string"}),
            Self::Whole => json!({"type": "integer"}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Word(words) => json!({"type": "string", "enum": words}),
            Self::Map => json!({"type": "object", "additionalProperties": true}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
        }
    }

    /// What to give instead, if this value will not do.
    fn objection(self, value: &Value) -> Option<String> {
        let (fits, wanted) = match self {
            Self::Text => (value.as_str().is_some_and(|text| !text.is_empty()), "a string that is not empty".into()),
            Self::Whole => (whole(value).is_some(), "a whole number, 0 or more".into()),
            Self::Flag => (value.is_boolean(), "true or false".into()),
            Self::Word(words) => {
                (value.as_str().is_some_and(|word| words.contains(&word)), format!("one of: {}", words.join(", ")))
            }
            Self::Map => (value.is_object(), "an object".into()),
            Self::TextOrSelector => (value.is_string() || value.is_object(), "text or a selector".into()),
            Self::List(_) => (value.is_array(), "an array".into()),
        };
        (!fits).then_some(wanted)
    }
}

impl Arguments {
    pub(crate) fn check(
        tool: &'static Tool,
        mut given: Map<String, Value>,
        settings: &McpSettings,
    ) -> Result<Self, Error> {
        given.retain(|_, value| !value.is_null());
        let mut json_text = JsonText::new(settings, &given);
        for (name, value) in &mut given {
            let parameter = tool.parameters().find(|known| known.name == name).ok_or_else(|| unknown(tool, name))?;
            json_text.read_argument(name, parameter.shape(), value)?;
            if let Some(wanted) = parameter.kind.objection(value).filter(|_| !parameter.of_plan) {
                let found = value.as_str().map_or_else(|| quote(&value.to_string()).trim_matches('"').into(), quote);
                return Err(bad_argument(format!("{name}: cannot be {found}")).hint(format!("give {wanted}")));
            }
        }
        match tool.parameters().find(|parameter| parameter.required && !given.contains_key(parameter.name)) {
            Some(Parameter { name, about, .. }) => {
                Err(bad_argument(format!("{} needs `{name}`", tool.name)).hint(format!("add `{name}`: {about}")))
            }
            None => Ok(Self { tool, given }),
        }
    }

    /// Sends a call that takes a device and has not chosen one to the usual one.
    pub(crate) fn or_on(mut self, usual: &Map<String, Value>) -> Self {
        let has_chosen = ["device_id", "devices", "labels"].iter().any(|name| self.given.contains_key(*name))
            || self.get("platform").is_some_and(|platform| Some(platform) != usual.get("platform"));
        if !has_chosen && usual.keys().all(|name| self.tool.parameters().any(|known| known.name == name)) {
            self.given.extend(usual.clone());
        }
        self
    }

    /// Moves a text to the name by which it is read, from another that it may be given under.
    pub(crate) fn renamed(mut self, from: &str, to: &str) -> Result<Self, Error> {
        let Some(value) = self.given.remove(from).filter(|value| value != "") else { return Ok(self) };
        if !value.is_string() || self.given.insert(to.to_owned(), value.clone()).is_some_and(|other| other != value) {
            return Err(bad_argument(format!("`{from}` must be text, and the same as `{to}` if both are given")));
        }
        Ok(self)
    }

    /// Refuses a call that has these arguments copied for each of so many `things`, if the copies are more than a
    /// request may hold.
    pub(crate) fn check_copies(
        &self,
        names: &[&str],
        copies: usize,
        things: &str,
        settings: &McpSettings,
    ) -> Result<(), Error> {
        let mut size = Size::default();
        names
            .iter()
            .filter_map(|name| self.get(name))
            .for_each(|value| size.add(&Size::of(value.to_string().as_bytes()), 0));
        size.times(copies).excess(settings).map_or(Ok(()), |excess| {
            Err(bad_argument(format!("counted once for each of its {copies} {things}, the request {excess}")))
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.given.get(name)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    pub(crate) fn count(&self, name: &str) -> Option<usize> {
        whole(self.get(name)?).map(|count| count.try_into().unwrap_or(usize::MAX))
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    /// Those that the plan loader checks.
    pub(crate) fn of_plan(&self) -> Map<String, Value> {
        let names = self.tool.parameters().filter(|parameter| parameter.of_plan).map(|parameter| parameter.name);
        names.filter_map(|name| Some((name.to_owned(), self.get(name)?.clone()))).collect()
    }

    pub(crate) fn device(&self) -> DeviceRequest {
        let platform: Option<Platform> =
            self.get("platform").and_then(|word| serde_json::from_value(word.clone()).ok());
        DeviceRequest { platform, device_id: self.text("device_id").map(str::to_owned), ..DeviceRequest::default() }
    }

    pub(crate) fn wait(&self, settings: &McpSettings, default: Duration) -> Duration {
        self.get("wait_ms").and_then(whole).map_or(default, Duration::from_millis).min(settings.max_wait)
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.tool.name == other.tool.name && self.given == other.given
    }
}

/// Some clients write every number with a point.
fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|n| n as u64))
}

fn unknown(tool: &Tool, name: &str) -> Error {
    let names: Vec<&str> = tool.listed().map(|parameter| parameter.name).collect();
    let hint = match nearest(name, names.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if names.is_empty() => "it takes none".to_owned(),
        None => format!("use one of: {}", names.join(", ")),
    };
    bad_argument(format!("{} has no argument {}", tool.name, quote(name))).hint(hint)
}
