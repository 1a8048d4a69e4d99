//! A canonical plan as YAML in its short forms, which loads as the same plan.

use serde_json::{Map, Value, json};
use tapproof_plan::{Action, BuildKind, Plan, Scope, Step};
use tapproof_screen::text::printable;

use super::{
    form::Table,
    vars::literal,
    vocabulary::{DEVICE, Field, Kind, PLAN, SELECTOR},
    walk::SPLITS_JOINT,
};

/// Keys at their defaults are left out. A build is named by the path that its plan gave, a script's code is
/// written out, and a `set` gives code the variables that it had.
pub fn to_yaml(plan: &Plan) -> String {
    let defaults = json!(Plan::default());
    let mut written = record(PLAN.iter(), &json!(standing_alone(plan)));
    written.retain(|key, value| defaults[key] != *value);
    let mut yaml = String::new();
    for (key, value) in &written {
        yaml += &match value {
            Value::Array(items) if matches!(key.as_str(), "setup" | "steps" | "success_criteria" | "teardown") => {
                format!("{key}:\n{}", block(items, 1))
            }
            Value::Object(devices) if key == "devices" => {
                format!("{key}:\n{}", devices.iter().map(|pair| format!("  {}\n", entry(pair))).collect::<String>())
            }
            _ => entry((key, value)) + "\n",
        };
    }
    yaml
}

fn standing_alone(plan: &Plan) -> Plan {
    let setting = |scope: &Option<Box<Scope>>| {
        let vars = scope.iter().flat_map(|scope| &scope.vars);
        let values: Map<_, _> = vars.map(|(name, template)| (name.clone(), template.as_str().into())).collect();
        (!values.is_empty()).then(|| Step::from(Action::Set { values }))
    };
    let mut plan = plan.clone();
    plan.change_each_list(&mut |steps| {
        *steps =
            std::mem::take(steps).into_iter().flat_map(|step| setting(&step.scope).into_iter().chain([step])).collect();
    });
    plan.change_each_step(&mut |step| {
        if let Action::Script { file, .. } = &mut step.action {
            *file = None;
        }
    });
    plan.steps.extend(setting(&plan.scope));
    plan.budgets.max_steps = plan.budgets.max_steps.max(plan.steps.len());
    plan
}

/// The fields that a canonical record has, in the vocabulary's order and each in its short form.
fn record<'f>(fields: impl Iterator<Item = &'f Field>, value: &Value) -> Map<String, Value> {
    fields.filter_map(|field| Some((field.name.to_owned(), shorten(field.kind, value.get(field.name)?)))).collect()
}

fn shorten(kind: Kind, value: &Value) -> Value {
    match (kind, value) {
        (Kind::Literal, Value::String(text)) => literal(text).into(),
        (Kind::Files, Value::Array(files)) => match &files[..] {
            [file] => file["path"].clone(),
            several => several.iter().map(|file| file["path"].clone()).collect(),
        },
        (Kind::Viewport, _) => {
            json!({"width": value["width"], "height": value["height"], "mouse": value["mouse"] == true})
        }
        (Kind::Labels, _) => shorten(Kind::List(&Kind::Literal), value),
        (Kind::List(item), Value::Array(items)) => items.iter().map(|value| shorten(*item, value)).collect(),
        (Kind::Steps, Value::Array(items)) => items.iter().map(|value| term(Table::Steps, value)).collect(),
        (Kind::Criteria | Kind::Condition, Value::Array(items)) => {
            items.iter().map(|value| term(Table::Criteria, value)).collect()
        }
        (Kind::Devices, Value::Object(devices)) => {
            devices.iter().map(|(name, device)| (name.clone(), record(DEVICE.iter(), device))).collect()
        }
        (Kind::Selector | Kind::Target, Value::Object(keys)) if !keys.contains_key("point") => match keys.get("text") {
            Some(text) if keys.len() == 1 => text.clone(),
            _ => record(SELECTOR.iter(), value).into(),
        },
        _ => value.clone(),
    }
}

fn term(table: Table, value: &Value) -> Value {
    let Some(term) = value["type"].as_str().and_then(|name| table.find(name)) else { return value.clone() };
    let mut fields = record(term.fields(), value);
    if value["kind"] == BuildKind::Splits.as_str() {
        fields["path"] = value["path"].as_str().unwrap_or_default().split(SPLITS_JOINT).collect();
    }
    let main = term.main().filter(|_| fields.len() == 1).and_then(|main| fields.get(main.name));
    let is_own = |key: &String| term.fields().any(|field| field.name == key);
    match main {
        _ if fields.is_empty() => term.name.into(),
        Some(values) if term.main().is_some_and(|main| matches!(main.kind, Kind::Assignments)) => {
            json!({term.name: values})
        }
        // Such a key would be taken for the term's, not its selector's.
        Some(Value::Object(selector)) if selector.keys().any(is_own) => json!({term.name: fields}),
        Some(main) => json!({term.name: main}),
        None => json!({term.name: fields}),
    }
}

/// Steps or criteria, one to a line.
fn block(items: &[Value], depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let line = |item: &Value| match item.as_object().and_then(|map| map.iter().next()) {
        Some((name, Value::Array(inner))) => format!("{indent}- {name}:\n{}", block(inner, depth + 2)),
        Some(pair) => format!("{indent}- {}\n", entry(pair)),
        None => format!("{indent}- {}\n", flow(item)),
    };
    items.iter().map(line).collect()
}

fn entry((key, value): (&String, &Value)) -> String {
    format!("{}: {}", scalar(key), flow(value))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => format!("{{{}}}", map.iter().map(entry).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}

/// Plain where every YAML reader takes it for this text, else in double quotes.
fn scalar(text: &str) -> String {
    let plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && text.chars().all(|c| c.is_alphanumeric() || " _-./:=()".contains(c))
        && !["null", "true", "false", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
    if plain {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        c if c == '\u{feff}' || printable(&c.to_string()) != c.to_string() => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
