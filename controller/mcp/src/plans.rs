//! From a tool's arguments to a plan, with only the files and secrets that the operator has offered to assistants.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use tapproof_loader::{Files, Options, PlanError, files::LocalFiles, load_all_from_value, maestro};
use tapproof_plan::{
    Plan,
    policy::Risk,
    secret::Secrets,
    template::{self, Piece},
};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    arguments::Arguments,
    call::{bad_argument, blocking},
    omnipilot::OmniPilotArguments,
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
    /// One for each row of its `data`, and at least one.
    pub(crate) plans: Vec<Plan>,
    pub(crate) secrets: Secrets,
    /// It must be kept until the plan has been submitted.
    pub(crate) files: LocalFiles,
}

impl Draft {
    pub(crate) fn of_run_task(arguments: &Arguments, theirs: OmniPilotArguments) -> Self {
        let asks_for = Vec::from_iter(theirs.approve_ui.then_some(Risk::UiMutation));
        let mut draft = Self { keys: arguments.passed_on(), asks_for, names: Vec::new() };
        for (name, count) in [("max_steps", theirs.max_steps), ("max_duration_ms", theirs.max_duration_ms)] {
            let Some(count) = count else { continue };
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
        let mut keys = arguments.passed_on();
        keys.entry("steps").or_insert_with(|| tapproof_planner::opening_steps(true));
        // A goal may name a secret, which the loader would refuse there.
        if let Some(Value::String(goal)) = keys.get_mut("goal") {
            *goal = template::join(&[Piece::Text(goal)]);
        }
        Self { keys, asks_for: Vec::new(), names: Vec::new() }
    }

    /// One tap, and criteria. Waiting, and looking again after an empty read, are what any plan gets.
    pub(crate) fn of_click(arguments: &Arguments) -> Self {
        let mut keys = arguments.passed_on();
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
            let plans = match self.keys.contains_key("flow") {
                true => vec![load_flow(
                    self.keys,
                    Options { secrets: Vec::from_iter(settings.secrets.iter().cloned()), ..options },
                    &files,
                )?],
                false => load_all_from_value(&self.keys.into(), &options, &files)
                    .map_err(|error| explain(error, &self.names))?,
            };
            let names: BTreeSet<String> = plans.iter().flat_map(Secrets::needed_by).collect();
            Ok(Loaded { secrets: secrets_named(names, &settings)?, plans, files })
        })
        .await
    }
}

/// A Maestro flow, given as its text or as its file.
fn load_flow(keys: Map<String, Value>, options: Options, files: &LocalFiles) -> Result<Plan, Error> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        flow: String,
        goal: Option<String>,
        platform: Option<tapproof_types::device::Platform>,
        device_id: Option<String>,
        #[serde(default)]
        vars: Map<String, Value>,
    }
    let Keys { flow, goal, platform, device_id, vars } =
        serde_json::from_value(keys.into()).map_err(|error| bad_argument(format!("beside `flow`: {error}")))?;
    let vars = vars.into_iter().filter_map(|(name, value)| Some((name, template::text_of(&value)?))).collect();
    let file = match flow.contains('\n') {
        true => tapproof_loader::File { name: "flow".to_owned(), bytes: flow.into() },
        false => files.read(None, &flow).map_err(|cause| bad_argument(format!("flow: {cause}")))?,
    };
    Ok(maestro::load(&file.name, &file.bytes, &Options { goal, platform, device: device_id, vars, ..options }, files)?)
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
        match tapproof_client::secrets::value_of(&name) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(bad_argument(format!("the secret {name} has no value"))
                .hint(format!("the operator can set TAPPROOF_SECRET_{name} where the client starts `tapproof mcp`"))),
        }
    };
    names.into_iter().map(read).collect()
}
