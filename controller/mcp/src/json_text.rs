//! Lists, objects, numbers and flags that a client sent as JSON text, read as what they spell.
//!
//! Several clients do that to some arguments, and models do it further in. Taken as one text, a list of what must be
//! absent would be absent from every screen. Where only text can stand, as under `text`, nothing is read.

use serde_json::{Map, Value};
use tapproof_loader::Shape;
use tapproof_screen::text::quote;
use tapproof_types::{device::Platform, error::Error};

use crate::{call::bad_argument, server::McpSettings, size::Size};

/// It reads the arguments of one call, which together are held to the limits of a request.
pub(crate) struct JsonText<'a> {
    settings: &'a McpSettings,
    read: Size,
    /// The way to the value in hand: `steps`, `[2]`, `.tap`.
    path: Vec<String>,
}

impl<'a> JsonText<'a> {
    pub(crate) fn new(settings: &'a McpSettings, arguments: &Map<String, Value>) -> Self {
        Self { settings, read: Size::of_values(arguments), path: Vec::new() }
    }

    pub(crate) fn read_argument(&mut self, name: &str, shape: Shape, value: &mut Value) -> Result<(), Error> {
        self.path = vec![name.to_owned()];
        self.read(name, shape, value)
    }

    fn read(&mut self, key: &str, shape: Shape, value: &mut Value) -> Result<(), Error> {
        while let Some(spelt) = value.as_str().map(|text| self.spelt(text, shape)).transpose()?.flatten() {
            *value = spelt;
        }
        match (shape, value) {
            (Shape::Short | Shape::Nested, Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.read_inner(format!("[{index}]"), "", Shape::Short, item)?;
                }
            }
            (Shape::Short | Shape::Nested, Value::Object(keys)) => {
                for (inner, item) in keys.iter_mut().filter(|(inner, _)| inner.len() <= LONGEST_KEY) {
                    self.read_inner(format!(".{inner}"), inner, shape_inside(key, inner), item)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_inner(&mut self, way: String, key: &str, shape: Shape, value: &mut Value) -> Result<(), Error> {
        self.path.push(way);
        self.read(key, shape, value)?;
        self.path.pop();
        Ok(())
    }

    /// `None` if the text stands for itself.
    fn spelt(&mut self, text: &str, shape: Shape) -> Result<Option<Value>, Error> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let is_json = match shape {
            Shape::Text => false,
            // Its reader refuses what else it cannot use, and may take `2s` or `${count}`.
            Shape::Scalar => return Ok(text.parse().map(Value::Bool).or(text.parse().map(Value::Number)).ok()),
            Shape::Short => opens_as_json(text),
            Shape::Texts | Shape::Nested => text.starts_with(['[', '{']) || opens_as_json(text),
        };
        if !is_json {
            return Ok(None);
        }
        let place = || tapproof_screen::text::printable(&self.path.concat());
        self.read.add(&Size::of(text.as_bytes()), self.path.len());
        if let Some(excess) = self.read.excess(self.settings) {
            return Err(bad_argument(format!("{}: with its JSON text read, the request {excess}", place())));
        }
        serde_json::from_str(text).map(Some).map_err(|error| {
            bad_argument(format!("{}: {} looks like JSON, but is not: {error}", place(), quote(text)))
                .hint(r#"send a real list or object; a text that looks so goes inside one, as in ["TEXT"] or {"text": "TEXT"}"#)
        })
    }
}

/// For a key that no parameter describes.
pub(crate) fn shape_of(key: &str) -> Shape {
    let beyond_plans = || BEYOND_PLANS.iter().find(|(_, keys)| keys.contains(&key)).map(|(shape, _)| *shape);
    let of_platform = || (Platform::WORDS.contains(&key) || key == "default").then_some(Shape::Short);
    Shape::of_key(key).or_else(beyond_plans).or_else(of_platform).unwrap_or(Shape::Text)
}

fn shape_inside(outer: &str, key: &str) -> Shape {
    match outer {
        "devices" => Shape::Short,
        "stage_budgets" => Shape::Scalar,
        _ => shape_of(key),
    }
}

/// Whether text that could be a name on a screen is rather a list or object, sound or not. `[Edit]`, `[1]`, `{{name}}`
/// and `[object Object]` are names.
fn opens_as_json(text: &str) -> bool {
    // It may have been made into text twice.
    let text = text.strip_prefix('"').unwrap_or(text);
    let in_lists = text.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
    let in_object = in_lists.strip_prefix('{').map(str::trim_start);
    let first = in_object.unwrap_or(in_lists);
    let is_bare_key = || first.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_').starts_with(':');
    let is_empty = || first.starts_with([']', '}']) && first.chars().all(|c| "[]{}, \"".contains(c));
    text.starts_with(['[', '{'])
        && (first.starts_with(['"', '\'', '“', '\\']) || is_empty() || (in_object.is_some() && is_bare_key()))
}

/// The keys of lanes, of autodevice-mcp's steps and of candidate cases that take more than text.
const BEYOND_PLANS: [(Shape, &[&str]); 4] = [
    (Shape::Texts, &["any_text"]),
    (Shape::Short, &["locator", "before", "after", "assert_after", "assertions", "target_page_assertions"]),
    (Shape::Nested, &["navigation_path", "request_trigger_path"]),
    (
        Shape::Scalar,
        &[
            "line",
            "limit",
            "resolve",
            "seconds",
            "duration",
            "wait_seconds",
            "wait_after",
            "resolve_timeout_seconds",
            "x1",
            "y1",
            "x2",
            "y2",
            "x_percent",
            "y_percent",
            "x1_percent",
            "y1_percent",
            "x2_percent",
            "y2_percent",
        ],
    ),
];

/// No key that takes more than text is longer.
const LONGEST_KEY: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_brackets_is_text_and_a_list_or_object_is_not_however_broken() {
        let names =
            ["[Edit]", "[1]", "{{name}}", "{name}", "[object Object]", "[ ] Milk", "[[Home]]", "\"Hi\"", "a [\"b\"]"];
        assert_eq!(names.into_iter().find(|name| opens_as_json(name)), None);
        let json = [
            "[]",
            "{ }",
            "[{}]",
            "[{}, {}]",
            "[\"a\"]",
            "[ \"a",
            "['a']",
            "{\"id\":",
            "{id: a}",
            "[{'a': 1}]",
            r#""[\"a\"]""#,
        ];
        assert_eq!(json.into_iter().find(|text| !opens_as_json(text)), None);
    }
}
