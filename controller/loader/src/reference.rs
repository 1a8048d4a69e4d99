//! The vocabulary for others to read: a JSON Schema for editors, and a page of text for language models.

use serde_json::{Map, Value, json};
use tapproof_plan::{ChangeAction, Chord, Key};
use tapproof_types::device::Platform;

use super::vocabulary::{
    ANY_STEP, AT_POINT, CHANGE, CRITERIA, DEVICE, Field, Kind, LONGEST_MS, MANY, PLACEMENT, PLAN, POINT_ON, SELECTOR,
    STEPS, Term, VIEWPORT,
};

/// A JSON Schema (draft 7) for plan files. It has the documented spellings; the loader takes more, and checks more.
pub fn schema() -> Value {
    let mut schema = object(PLAN, true);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "tapproof plan".into();
    schema["patternProperties"] = json!({r"^(x-|\$schema$)": {}});
    let mut selector = object(SELECTOR, true);
    selector["minProperties"] = 1.into();
    schema["definitions"] = json!({
        "text": {"type": ["string", "number", "boolean"]},
        "variable": {"type": "string", "pattern": r"\$\{"},
        "selector": {"anyOf": [defined("text"), selector]},
        "target": {"anyOf": [defined("selector"), object(AT_POINT, true)]},
        "step": terms(STEPS),
        "criterion": terms(CRITERIA),
    });
    for field in common_fields() {
        schema["definitions"][format!("key.{}", field.name)] = described(field);
    }
    schema
}

/// The whole language in a few lines.
pub fn cheat_sheet() -> String {
    let lines = |terms: &[Term]| {
        let line = |term: &Term| format!("{}{}: {}\n", term.name, braced(term.own), term.about);
        terms.iter().map(line).collect::<String>()
    };
    format!(
        "Write a step or criterion as \"NAME\", {{NAME: main}} or {{NAME: {{fields}}}}. * is the main field, ! is required. \
         Selector keys may stand among the fields: {{tap: {{id: ok, optional: true}}}}.\n\
         STEPS, of which those on a device also take {}:\n{}\
         CRITERIA, which also take {}:\n{}\
         A selector is the element's whole text, or {}; it must match one element. \
         A target is a selector or {{point: {{x, y}}, within}}, 0 to 1000 across the screen or that element.\n\
         A change is {{path, action {}, value}}.\n\
         ${{name}} comes from vars, data, capture, set or as; ${{secret.NAME}} is for typed text, criteria and http, \
         ${{totp.NAME}} for typed text. Anything else in ${{}} is JavaScript, with unique(), fake.name() and output.\n\
         To be verified, a criterion must become true through the last input.",
        braced(ANY_STEP),
        lines(STEPS),
        braced(PLACEMENT),
        lines(CRITERIA),
        braced(SELECTOR),
        ChangeAction::WORDS.join("|"),
    )
}

/// Every step with its fields, and nothing of what they mean, for a tool's schema.
pub fn steps_in_brief() -> String {
    format!("{}. Most take {}.", signatures(STEPS), names(ANY_STEP))
}

/// The same for criteria and selectors.
pub fn criteria_in_brief() -> String {
    format!(
        "Criteria: {}.\nA target or selector is an element's whole text, or {}, and must match one element. \
         A target may be {{point:{{x,y}},within}}, 0 to 1000.",
        signatures(CRITERIA),
        names(SELECTOR)
    )
}

/// What each field of a step or criterion means, or each key of a `selector`, a `change` or a `plan`.
pub fn fields_of(name: &str) -> Option<String> {
    let fields: Vec<&Field> = match name {
        "selector" => SELECTOR.iter().collect(),
        "change" => CHANGE.iter().collect(),
        "plan" => PLAN.iter().collect(),
        _ => STEPS.iter().chain(CRITERIA).find(|term| term.name == name)?.fields().collect(),
    };
    let line = |field: &Field| {
        let words = match field.kind {
            Kind::Word(words) | Kind::List(&Kind::Word(words)) => format!(" ({})", words.join("|")),
            _ => String::new(),
        };
        format!("{}{}: {}{words}", field.name, mark(field), field.about)
    };
    Some(fields.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn signatures(terms: &[Term]) -> String {
    terms.iter().map(|term| format!("{}{}", term.name, names(term.own))).collect::<Vec<_>>().join(" ")
}

fn names(fields: &[Field]) -> String {
    let names: Vec<String> = fields.iter().map(|field| format!("{}{}", field.name, mark(field))).collect();
    if names.is_empty() { String::new() } else { format!("{{{}}}", names.join(",")) }
}

fn mark(field: &Field) -> &'static str {
    match (field.main, field.required) {
        (true, _) => "*",
        (false, true) => "!",
        (false, false) => "",
    }
}

fn braced(fields: &[Field]) -> String {
    let entry = |field: &Field| {
        let mark = mark(field);
        match field.kind {
            Kind::Word(words) if field.main => format!("{}{mark} {}", field.name, words.join("|")),
            Kind::Chord => format!("{}{mark} {}|page_down|f5|ctrl+a|...", field.name, Key::WORDS.join("|")),
            _ => format!("{}{mark}", field.name),
        }
    };
    if fields.is_empty() {
        String::new()
    } else {
        format!("{{{}}}", fields.iter().map(entry).collect::<Vec<_>>().join(", "))
    }
}

fn terms(terms: &[Term]) -> Value {
    let bare = terms.iter().filter(|term| !term.own.iter().any(|field| field.required));
    let mut forms = vec![json!({"enum": bare.map(|term| term.name).collect::<Vec<_>>()})];
    for term in terms {
        let mut long = term_fields(term);
        let main = term.main().map(|field| of_kind(field.kind));
        let values: Vec<Value> = [long.clone(), json!({"type": "null"})].into_iter().chain(main).collect();
        let mut short = object(term.fields(), false);
        short["properties"][term.name] = json!({"description": term.about, "anyOf": values});
        short["required"] = json!([term.name]);
        long["properties"]["type"] = json!({"const": term.name, "description": term.about});
        long["required"].as_array_mut().into_iter().for_each(|required| required.push("type".into()));
        forms.extend([short, long]);
    }
    json!({"anyOf": forms})
}

/// A term's fields, beside which may stand the keys of its selector.
fn term_fields(term: &Term) -> Value {
    let gatherer = term.gatherer();
    let gathered: &[&[Field]] = match gatherer.map(|field| field.kind) {
        Some(Kind::Selector) => &[SELECTOR],
        Some(Kind::Target) => &[SELECTOR, &[POINT_ON]],
        _ => &[],
    };
    let mut schema = object(gathered.iter().copied().flatten().chain(term.fields()), false);
    let required =
        term.own.iter().filter(|field| field.required && gatherer.is_none_or(|other| other.name != field.name));
    schema["required"] = required.map(|field| field.name).collect();
    schema
}

fn object<'f>(fields: impl IntoIterator<Item = &'f Field>, with_required: bool) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for field in fields {
        let is_common = common_fields().any(|common| (common.name, common.about) == (field.name, field.about));
        let property = if is_common { defined(&format!("key.{}", field.name)) } else { described(field) };
        properties.insert(field.name.to_owned(), property);
        required.extend((with_required && field.required).then_some(field.name));
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Those that most terms take, and that are therefore defined once.
fn common_fields() -> impl Iterator<Item = &'static Field> {
    SELECTOR.iter().chain(ANY_STEP).chain([&POINT_ON])
}

fn described(field: &Field) -> Value {
    let mut schema = of_kind(field.kind);
    schema["description"] = field.about.into();
    schema
}

fn of_kind(kind: Kind) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, defined("variable")]});
    let one_or_many = |item: Value| json!({"anyOf": [{"type": "array", "items": item}, item]});
    let map_of = |value: Value| json!({"type": "object", "additionalProperties": value});
    let or_by_platform = |value: Value| {
        let mut map = map_of(value.clone());
        map["propertyNames"] = json!({"enum": ([Platform::WORDS, &["default"]].concat())});
        json!({"anyOf": [value, map]})
    };
    let text = defined("text");
    match kind {
        Kind::Flag => or_variable(json!({"type": "boolean"})),
        Kind::Whole(least, most) => or_variable(json!({"type": "integer", "minimum": least, "maximum": most})),
        Kind::Number(least, most) => or_variable(json!({"type": "number", "minimum": least, "maximum": most})),
        Kind::Millis(least) => json!({"anyOf": [
            {"type": "integer", "minimum": least, "maximum": LONGEST_MS},
            {"type": "string", "pattern": "^[0-9.]+ ?(ms|s|m|min|h)$"},
            defined("variable"),
        ]}),
        Kind::Word(words) => or_variable(json!({"enum": words})),
        Kind::Literal
        | Kind::Name
        | Kind::Text
        | Kind::AnyText
        | Kind::Typed
        | Kind::Regex
        | Kind::Url
        | Kind::UrlPattern
        | Kind::PagePattern
        | Kind::Digest
        | Kind::FieldPath
        | Kind::Expression
        | Kind::Code
        | Kind::Locale => text,
        Kind::Count => of_kind(Kind::Whole(0, MANY)),
        Kind::Condition => one_or_many(json!({"anyOf": [defined("criterion"), text]})),
        Kind::Assignments => json!({"type": "object", "minProperties": 1}),
        Kind::Items => json!({"type": ["array", "string"]}),
        Kind::Rows => json!({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]}),
        Kind::Chord => json!({"anyOf": [{"enum": Chord::words()}, text]}),
        Kind::App => or_by_platform(text),
        Kind::Build => or_by_platform(one_or_many(text)),
        Kind::Files => one_or_many(text),
        Kind::Viewport => json!({"anyOf": [{"type": "string"}, object(VIEWPORT, true)]}),
        Kind::Selector => defined("selector"),
        Kind::Target => defined("target"),
        Kind::Labels => json!({"anyOf": [one_or_many(text.clone()), map_of(text)]}),
        Kind::Json => json!({}),
        Kind::Change => {
            let mut change = object(CHANGE, false);
            change["properties"]["action"]["anyOf"]
                .as_array_mut()
                .into_iter()
                .for_each(|forms| forms.push(json!({"type": "null"})));
            change["required"] = json!(["path"]);
            change
        }
        Kind::Env => map_of(text),
        Kind::Permissions => {
            json!({"anyOf": [one_or_many(text), map_of(or_variable(json!({"enum": ["allow", "deny", true, false]})))]})
        }
        Kind::Extras => map_of(json!({"type": ["string", "number", "boolean"]})),
        Kind::Payload => json!({"type": "object"}),
        Kind::List(item) => one_or_many(of_kind(*item)),
        Kind::Record(fields) => object(fields, true),
        Kind::Criteria => one_or_many(defined("criterion")),
        Kind::Steps => one_or_many(defined("step")),
        Kind::Vars => map_of(json!({"anyOf": [text, map_of(text.clone())]})),
        Kind::Devices => map_of(json!({"anyOf": [object(DEVICE, true), {"enum": Platform::WORDS}]})),
    }
}

fn defined(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}
