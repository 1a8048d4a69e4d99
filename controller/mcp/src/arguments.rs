//! A tool's arguments. They are declared as structs, from which come both its schema and the check of what a client
//! sends. A field's comment is its description, and a tool may take several structs, so that tools can share some.
//!
//! Schemas keep to what every client takes: each property has one type, each array has `items`, and nothing refers
//! to anything else.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;
use tapproof_loader::Shape;
use tapproof_screen::text::{nearest, printable, quote, shorten};
use tapproof_types::error::Error;

use crate::{
    call::bad_argument,
    json_text::{JsonText, shape_of},
    server::McpSettings,
};

/// Arguments that fit their tool. A null is the same as leaving one out.
#[derive(Clone)]
pub(crate) struct Arguments {
    signature: &'static Signature,
    given: Object,
}

/// What one tool takes.
pub(crate) struct Signature {
    pub(crate) tool: &'static str,
    pub(crate) parameters: Vec<Parameter>,
    /// One for each struct that the tool reads, so that a bad argument is refused before anything is done.
    pub(crate) checks: Vec<Check>,
}

type Check = fn(&Arguments) -> Result<(), Error>;

/// One field of such a struct.
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) schema: Value,
    pub(crate) is_required: bool,
    /// False for another tool's name for something, which is taken but costs no room in the schema.
    pub(crate) is_listed: bool,
    /// The plan loader or a run's order checks it, and takes more spellings than its schema can list.
    is_passed_on: bool,
    shape: Shape,
}

pub(crate) type Object = Map<String, Value>;

/// Its schema says text, which is the usual one.
#[derive(JsonSchema)]
#[schemars(extend("format" = SELECTOR))]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct TextOrSelector(String);

impl Arguments {
    pub(crate) fn check(
        signature: &'static Signature,
        mut given: Object,
        settings: &McpSettings,
    ) -> Result<Self, Error> {
        given.retain(|_, value| !value.is_null());
        let mut json_text = JsonText::new(settings, &given);
        for (name, value) in &mut given {
            let parameter = signature.parameter(name).ok_or_else(|| signature.unknown(name))?;
            json_text.read_argument(name, parameter.shape, value)?;
            if parameter.is_passed_on {
                continue;
            }
            if *value == "" {
                return Err(parameter.refuse(value));
            }
            // Some clients write every number with a point.
            if let Some(whole) =
                value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && *number >= 0.0)
            {
                *value = (whole as u64).into();
            }
        }
        let is_missing = |parameter: &&Parameter| parameter.is_required && !given.contains_key(&parameter.name);
        if let Some(Parameter { name, schema, .. }) = signature.parameters.iter().find(is_missing) {
            let about = schema["description"].as_str().unwrap_or_default();
            return Err(
                bad_argument(format!("{} needs `{name}`", signature.tool)).hint(format!("add `{name}`: {about}"))
            );
        }
        let arguments = Self { signature, given };
        signature.checks.iter().try_for_each(|check| check(&arguments))?;
        Ok(arguments)
    }

    /// Sends a call that takes a device and has not chosen one to the usual one.
    pub(crate) fn or_on(mut self, usual: &Object) -> Self {
        let has_chosen = ["device_id", "devices", "labels"].iter().any(|name| self.given.contains_key(*name))
            || self.given.get("platform").is_some_and(|platform| Some(platform) != usual.get("platform"));
        if !has_chosen && usual.keys().all(|name| self.signature.parameter(name).is_some()) {
            self.given.extend(usual.clone());
        }
        self
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.given).map_err(|error| {
            let whole_argument = match Vec::from_iter(error.path())[..] {
                [Segment::Map { key }] => self.signature.parameter(key).zip(self.given.get(key)),
                _ => None,
            };
            match whole_argument {
                Some((parameter, value)) => parameter.refuse(value),
                None => bad_argument(printable(&shorten(&error.to_string(), LONGEST_ERROR))),
            }
        })
    }

    /// Those that the plan loader or a run's order checks.
    pub(crate) fn passed_on(&self) -> Object {
        let names = self.signature.parameters.iter().filter(|known| known.is_passed_on).map(|known| &known.name);
        names.filter_map(|name| Some((name.clone(), self.given.get(name)?.clone()))).collect()
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.signature.tool == other.signature.tool && self.given == other.given
    }
}

impl Signature {
    pub(crate) fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.is_listed)
    }

    fn unknown(&self, name: &str) -> Error {
        let names: Vec<&str> = self.listed().map(|parameter| parameter.name.as_str()).collect();
        let hint = match nearest(name, names.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if names.is_empty() => "it takes none".to_owned(),
            None => format!("use one of: {}", names.join(", ")),
        };
        bad_argument(format!("{} has no argument {}", self.tool, quote(name))).hint(hint)
    }
}

impl Parameter {
    pub(crate) fn all_of<T: JsonSchema>(is_passed_on: bool) -> Vec<Self> {
        let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
        let whole = generator.into_root_schema_for::<T>().to_value();
        let parameter = |(name, derived): (&String, &Value)| Self {
            name: name.clone(),
            schema: described(derived),
            is_required: whole["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|required| required == name)),
            is_listed: true,
            is_passed_on,
            shape: shape(name, derived, is_passed_on),
        };
        whole["properties"].as_object().into_iter().flatten().map(parameter).collect()
    }

    fn refuse(&self, value: &Value) -> Error {
        let wanted = match (self.schema["enum"].as_array(), type_of(&self.schema)) {
            (Some(words), _) => {
                format!("one of: {}", Vec::from_iter(words.iter().filter_map(Value::as_str)).join(", "))
            }
            (None, "string") => "a string that is not empty".to_owned(),
            (None, "integer") => "a whole number, 0 or more".to_owned(),
            (None, "boolean") => "true or false".to_owned(),
            (None, other) => format!("an {other}"),
        };
        let found = value.as_str().map_or_else(|| quote(&value.to_string()).trim_matches('"').into(), quote);
        bad_argument(format!("{}: cannot be {found}", self.name)).hint(format!("give {wanted}"))
    }
}

fn described(derived: &Value) -> Value {
    let mut schema = portable(derived);
    if let Some(description) = derived["description"].as_str() {
        schema["description"] = description.replace('\n', " ").into();
    }
    schema
}

/// A derived schema without its nulls, formats and defaults, and without the fields of any object inside it.
fn portable(derived: &Value) -> Value {
    match (type_of(derived), derived["enum"].as_array()) {
        ("object", _) => json!({"type": "object", "additionalProperties": true}),
        ("array", _) => json!({"type": "array", "items": portable(&derived["items"])}),
        (scalar, Some(words)) => {
            json!({"type": scalar, "enum": Vec::from_iter(words.iter().filter(|word| !word.is_null()))})
        }
        (scalar, None) => json!({ "type": scalar }),
    }
}

/// An `Option` lists null second. A value that may be anything is usually an object.
fn type_of(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("object")
}

/// Where JSON that was sent as text is looked for.
fn shape(name: &str, derived: &Value, is_passed_on: bool) -> Shape {
    let items = &derived["items"];
    match type_of(derived) {
        "string" if is_passed_on => shape_of(name),
        "string" => Shape::Text,
        "array" if type_of(items) == "string" && items["format"] != SELECTOR => Shape::Texts,
        "object" if shape_of(name) == Shape::Texts => Shape::Texts,
        "array" | "object" => Shape::Nested,
        _ => Shape::Scalar,
    }
}

const SELECTOR: &str = "text-or-selector";
/// serde quotes whatever it could not read.
const LONGEST_ERROR: usize = 600;
