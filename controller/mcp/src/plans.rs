//! From a tool's arguments to a plan, with only the files and secrets that the operator has offered to assistants.

use serde_json::{Map, Value, json};
use tapproof_engine::files::LocalFiles;
use tapproof_model::{
    error::Error,
    plan::Plan,
    policy::Risk,
    secret::Secrets,
    source::{Options, PlanError, load_value},
    template::{self, Piece},
    text::printable,
};

use crate::{
    arguments::Arguments,
    call::{bad_argument, blocking},
    server::{McpSettings, Server},
};

/// A plan as the loader reads it.
pub(crate) struct Draft {
    keys: Map<String, Value>,
    asks_for: Vec<Risk>,
    /// Places in the plan that the caller knows by another name, so that an error names what it wrote.
    names: Vec<(String, String)>,
}

pub(crate) struct Loaded {
    pub(crate) plan: Plan,
    pub(crate) secrets: Secrets,
    /// It must be kept until the plan has been submitted.
    pub(crate) files: LocalFiles,
}

impl Draft {
    pub(crate) fn of_run_task(arguments: &Arguments) -> Self {
        let asks_for = Vec::from_iter(arguments.flag("approve_ui").then_some(Risk::UiMutation));
        let mut draft = Self { keys: arguments.of_plan(), asks_for, names: Vec::new() };
        for name in ["max_steps", "max_duration_ms"] {
            let Some(count) = arguments.count(name) else { continue };
            // Budgets that are no map are the loader's to refuse.
            if let Value::Object(budgets) = draft.keys.entry("budgets").or_insert_with(|| json!({})) {
                budgets.insert(name.to_owned(), count.into());
                draft.names.push((format!("budgets.{name}"), name.to_owned()));
            }
        }
        draft
    }

    /// What a planner starts from.
    pub(crate) fn of_goal(arguments: &Arguments) -> Self {
        let mut keys = arguments.of_plan();
        keys.entry("steps").or_insert_with(|| tapproof_planner::opening_steps(true));
        // A goal may name a secret, which the loader would refuse there.
        if let Some(Value::String(goal)) = keys.get_mut("goal") {
            *goal = template::join(&[Piece::Text(goal)]);
        }
        Self { keys, asks_for: Vec::new(), names: Vec::new() }
    }

    /// One tap, and criteria. Waiting, and looking again after an empty read, are what any plan gets.
    pub(crate) fn of_click(arguments: &Arguments) -> Self {
        let mut keys = arguments.of_plan();
        let mut names = vec![("steps[0].tap.target".to_owned(), "target".to_owned())];
        let tap = json!([{"tap": {"target": keys.remove("target")}}]);
        let mut criteria = Vec::new();
        for (list, outcome) in [("all", "present"), ("absent", "absent"), ("any", "present")] {
            let items = match keys.remove(list) {
                Some(Value::Array(items)) => items,
                one => Vec::from_iter(one),
            };
            let mut checks = Vec::new();
            for (index, item) in items.into_iter().enumerate() {
                let (subject, field) = if item.is_object() { ("element", "selector") } else { ("text", "text") };
                let check = format!("{subject}_{outcome}");
                let place = match list {
                    "any" => format!("success_criteria[{}].any_of[{index}]", criteria.len()),
                    _ => format!("success_criteria[{}]", criteria.len() + index),
                };
                names.push((format!("{place}.{check}.{field}"), format!("{list}[{index}]")));
                checks.push(json!({check: {field: item}}));
            }
            match list {
                "any" if !checks.is_empty() => criteria.push(json!({ "any_of": checks })),
                _ => criteria.extend(checks),
            }
        }
        keys.extend([("steps".to_owned(), tap), ("success_criteria".to_owned(), criteria.into())]);
        Self { keys, asks_for: Vec::new(), names }
    }

    pub(crate) async fn load(self, server: &Server) -> Result<Loaded, Error> {
        let (limits, settings) = (server.limits, server.settings.clone());
        blocking(move || {
            let files = LocalFiles::within(&limits, &settings.folders).max_build_bytes(settings.max_build_bytes);
            let options = Options { limits, approved_risks: self.asks_for, ..Options::default() };
            let plan = load_value(&self.keys.into(), &options, &files).map_err(|error| explain(error, &self.names))?;
            Ok(Loaded { secrets: secrets_named(Secrets::needed_by(&plan), &settings)?, plan, files })
        })
        .await
    }
}

fn explain(error: PlanError, names: &[(String, String)]) -> Error {
    let rename = |(place, name): &(String, String)| Some(format!("{name}{}", error.path.strip_prefix(place)?));
    match names.iter().find_map(rename) {
        Some(path) => Error { message: printable(&format!("{path}: {}", error.cause)), ..error.into() },
        None => error.into(),
    }
}

/// A name that is not offered gets the same answer whether or not it is set.
pub(crate) fn secrets_named(names: impl IntoIterator<Item = String>, settings: &McpSettings) -> Result<Secrets, Error> {
    let read = |name: String| {
        if !settings.secrets.contains(&name) {
            let offered = Vec::from_iter(settings.secrets.iter().map(String::as_str)).join(", ");
            return Err(bad_argument(format!("the secret {name} is not offered to assistants"))
                .hint(format!("the operator can add it to `mcp.secrets`, which is now [{offered}]")));
        }
        match tapproof_engine::secrets::value_of(&name) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(bad_argument(format!("the secret {name} has no value"))
                .hint(format!("the operator can set TAPPROOF_SECRET_{name} where the client starts `tapproof mcp`"))),
        }
    };
    names.into_iter().map(read).collect()
}
