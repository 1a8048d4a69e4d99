//! The tools that read cases and tell a workspace about them. None of them needs the daemon.

use std::mem::take;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_cases::{
    case::{Assets, Case, Extraction, Request},
    extract::{self, Options},
    workspace::{self, Alias, Overrides, Page, PathKind, Selection, Workspace},
};
use tapproof_loader::{Files, NoFiles, files::LocalFiles};
use tapproof_screen::text::quote;
use tapproof_types::{
    device::Platform,
    error::Error,
    ids::{AppId, Digest},
};

use crate::{
    arguments::{Arguments, Object},
    call::{Answer, Call, bad_argument, blocking, reply},
    size::Size,
    tool::Tool,
};

pub(crate) fn tools() -> Vec<Tool> {
    vec![
        Tool::acting(
            "extract_cases",
            "Read response-test cases from plain text, Markdown, CSV or Gherkin, in English or Chinese, such as \
            'GET /api/cart: `total` is null -> shows \"N/A\"'. Gives `cases`, and `skipped` lines with the reason. For a \
            skipped line that you understand, call again with `candidates`. With no file or text, it lists the \
            workspace's cases, paths and aliases.",
            |call, arguments| Box::pin(extract(call, arguments)),
        )
        .takes::<Source>()
        .takes::<WhichWorkspace>()
        .takes::<Extract>(),
        Tool::acting(
            "apply_case_asset_overrides",
            "Give saved cases their request, or data to lay over the response before their changes. Assets are \
            added to those that they have, and outlast reading the file again.",
            |call, arguments| Box::pin(apply_overrides(call, arguments)),
        )
        .takes::<WhichWorkspace>()
        .takes::<ApplyOverrides>(),
        Tool::acting(
            "record_navigation_path",
            "Remember the steps that reach a page, for run_cases to use when it is given only target_page.",
            |call, arguments| Box::pin(record_path(call, arguments)),
        )
        .takes::<WhichWorkspace>()
        .takes::<RecordPath>(),
        Tool::acting(
            "record_field_alias",
            "Remember the word that cases use for a field of an app's responses. Runs put the path in its place.",
            |call, arguments| Box::pin(record_alias(call, arguments)),
        )
        .takes::<WhichWorkspace>()
        .takes::<RecordAlias>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Source {
    /// In a folder that the operator allows
    case_file: Option<String>,
    /// The cases themselves, in place of a file
    case_text: Option<String>,
    /// For skipped lines: [{line, quote, name, request, changes: [{path, action, value}], status, delay_ms, drop,
    /// expected}]. All of it must stand in the source; leave out a method or host that does not
    candidates: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichWorkspace {
    /// The named set of cases and knowledge; `default`
    workspace_id: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Extract {
    /// Keep the cases in the workspace, in place of this file's earlier ones
    save: bool,
    /// Cases and skipped lines to pass over, for the next page
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
struct ApplyOverrides {
    /// Ids of cases, from extract_cases
    rule_ids: Vec<String>,
    /// A path or URL
    api_override: Option<String>,
    host_override: Option<String>,
    method_override: Option<String>,
    /// The same by case id, or by the case's present path
    #[serde(default)]
    api_overrides: Object,
    /// By case id
    #[serde(default)]
    host_overrides: Object,
    /// By case id
    #[serde(default)]
    method_overrides: Object,
    /// [{field, value, action: upsert|replace|deep_merge}]
    #[serde(default)]
    patches: Vec<Value>,
    /// [{value, merge_path}]
    #[serde(default)]
    fixtures: Vec<Value>,
    /// [{value, strategy: merge_missing|replace_root}]
    #[serde(default)]
    mock_sources: Vec<Value>,
    /// First drop their earlier overrides
    #[serde(default)]
    reset: bool,
}

#[derive(Deserialize, JsonSchema)]
struct RecordPath {
    /// A package name, bundle id or URL
    app_id: String,
    /// The one that the steps are for
    #[schemars(with = "String", extend("enum" = Platform::WORDS))]
    platform: Platform,
    /// The page's name
    target_page: String,
    /// Steps, as in run_task; none forgets it
    path: Vec<Value>,
    /// What else the path depends on
    #[serde(default)]
    context: String,
    /// The steps make the page ask again, rather than lead to it
    #[serde(default)]
    trigger: bool,
}

#[derive(Deserialize, JsonSchema)]
struct RecordAlias {
    /// A package name, bundle id or URL
    app_id: String,
    /// The word in the cases
    alias: String,
    /// Its path; leave it out to forget the alias
    #[serde(default)]
    field: String,
    /// Only on this one
    #[schemars(with = "Option<String>", extend("enum" = Platform::WORDS))]
    platform: Option<Platform>,
}

pub(super) fn workspace(call: &Call<'_>, arguments: &Arguments) -> Result<Workspace, Error> {
    let WhichWorkspace { workspace_id } = arguments.read()?;
    Workspace::open(&call.server.home, workspace_id.as_deref().unwrap_or(workspace::DEFAULT))
}

/// What the call's file or text gives, if it has one.
pub(super) async fn extraction(
    call: &Call<'_>,
    arguments: &Arguments,
    workspace: &Workspace,
) -> Result<Option<Extraction>, Error> {
    let (limits, folders) = (call.server.limits, call.server.settings.folders.clone());
    let (Source { case_file, case_text, candidates }, workspace) = (arguments.read()?, workspace.clone());
    blocking(move || {
        let options = Options { limits, aliases: workspace.knowledge()?.alias_names(), candidates };
        match (case_file.as_deref(), case_text.as_deref()) {
            (Some(_), Some(_)) => Err(bad_argument("case_file and case_text conflict; give one")),
            (Some(path), None) => {
                let file = LocalFiles::within(&limits, &folders).read(None, path).map_err(|why| {
                    bad_argument(format!("case_file: {why}")).hint("give its content as case_text instead")
                })?;
                let whole = folders.first().and_then(|first| first.join(path).canonicalize().ok());
                let origin = whole.map_or(file.name.clone(), |whole| whole.display().to_string());
                Ok(Some(Extraction { origin, ..extract::from_bytes(&file.name, &file.bytes, &options)? }))
            }
            // Each text is a file of its own, so that saving one replaces no other's cases.
            (None, Some(text)) => {
                let origin = format!("case_text {}", Digest::of(text.as_bytes()).short());
                Ok(Some(Extraction { origin, ..extract::from_bytes("case_text", text.as_bytes(), &options)? }))
            }
            (None, None) if options.candidates.is_empty() => Ok(None),
            (None, None) => Err(bad_argument("candidates need the case_file or case_text that they quote")),
        }
    })
    .await
}

async fn extract(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let workspace = workspace(call, arguments)?;
    let Extract { save, offset } = arguments.read()?;
    let found = extraction(call, arguments, &workspace).await?;
    let answer = blocking(move || {
        let (cases, mut answer, longest) = match found {
            Some(found) => {
                let cases = if save { workspace.import(&found)? } else { found.cases };
                (cases, json!({"skipped": page(&found.skipped, offset), "saved": save}), found.skipped.len())
            }
            None => (workspace.cases()?, json!(workspace.knowledge()?), 0),
        };
        answer["cases"] = page(&cases, offset).iter().map(shown).collect();
        answer["total"] = cases.len().into();
        if let Some(next) = offset.checked_add(PAGE).filter(|next| *next < longest.max(cases.len())) {
            answer["next_offset"] = next.into();
        }
        Ok(answer)
    });
    Ok(reply(answer.await?, None).into())
}

async fn apply_overrides(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (workspace, mut asked) = (workspace(call, arguments)?, arguments.read::<ApplyOverrides>()?);
    let selection = Selection { ids: take(&mut asked.rule_ids), keyword: None };
    if selection.ids.is_empty() {
        return Err(bad_argument("rule_ids is empty"));
    }
    let lists =
        [("patches", &mut asked.patches), ("fixtures", &mut asked.fixtures), ("mock_sources", &mut asked.mock_sources)];
    let lists = Value::from_iter(lists.map(|(name, list)| (name, take(list))));
    let size = Size::of_all([&lists]);
    let (assets, settings) = (Assets::from_json(lists)?, call.server.settings.clone());
    let cases = blocking(move || {
        let chosen = selection.choose(workspace.cases()?)?;
        size.check_copies(chosen.len(), "cases", &settings)?;
        for (part, _, by_case) in asked.request_parts() {
            if let Some(key) = by_case.keys().find(|key| !chosen.iter().any(|case| is_named(case, key))) {
                return Err(bad_argument(format!("{part}_overrides: {} is none of the cases in rule_ids", quote(key))));
            }
        }
        workspace.apply_overrides(&selection, asked.reset, |case| {
            Ok(Overrides { request: asked.request_of(case)?, assets: assets.clone() })
        })
    });
    Ok(reply(json!({ "cases": Vec::from_iter(cases.await?.iter().map(shown)) }), None).into())
}

impl ApplyOverrides {
    /// Each part of a request, with its value for every case and those for single cases.
    fn request_parts(&self) -> [(&'static str, Option<&str>, &Object); 3] {
        [
            ("method", self.method_override.as_deref(), &self.method_overrides),
            ("host", self.host_override.as_deref(), &self.host_overrides),
            ("api", self.api_override.as_deref(), &self.api_overrides),
        ]
    }

    /// The parts of a request that are given for this case.
    fn request_of(&self, case: &Case) -> Result<Request, Error> {
        let mut request = Request::default();
        for (part, for_all, by_case) in self.request_parts() {
            let own = by_case.iter().find(|(key, _)| is_named(case, key)).map(|(_, value)| value.clone());
            let Some(given) = own.or(for_all.map(Value::from)) else { continue };
            let is_that_part = |own: &Request| match part {
                "method" => own.method.is_some() && own.host.is_none() && own.path.is_none(),
                "host" => {
                    own.host.is_some() && own.method.is_none() && own.path.as_deref().is_none_or(|path| path == "/")
                }
                _ => own.path.is_some(),
            };
            let own = given.as_str().and_then(|text| Request::parse(text).ok()).filter(is_that_part);
            let own = own.ok_or_else(|| bad_argument(format!("{part}_override: cannot be {given}")))?;
            request = request.or(&Request { path: own.path.filter(|_| part == "api"), ..own });
        }
        Ok(request)
    }
}

fn is_named(case: &Case, key: &str) -> bool {
    (!key.is_empty() && case.id.starts_with(key))
        || Request::parse(key).is_ok_and(|named| named.path.is_some() && named.path == case.request.path)
}

async fn record_path(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let RecordPath { app_id, platform, target_page, path, context, trigger } = arguments.read()?;
    let (workspace, app_id) = (workspace(call, arguments)?, app(&app_id)?);
    let plan = json!({"platform": platform, "app_id": app_id, "steps": path});
    let options = tapproof_loader::Options { limits: call.server.limits, ..tapproof_loader::Options::default() };
    let steps =
        if path.is_empty() { Vec::new() } else { tapproof_loader::load_value(&plan, &options, &NoFiles)?.steps };
    let page = Page { app_id, platform, name: target_page, context };
    let kind = if trigger { PathKind::Trigger } else { PathKind::Navigation };
    let changed = blocking(move || workspace.record_path(&page, kind, &steps)).await?;
    Ok(reply(json!({ "changed": changed }), None).into())
}

async fn record_alias(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let RecordAlias { app_id, alias, field, platform } = arguments.read()?;
    let (workspace, alias) = (workspace(call, arguments)?, Alias { app_id: app(&app_id)?, platform, alias, field });
    let changed = blocking(move || workspace.record_alias(&alias)).await?;
    Ok(reply(json!({ "changed": changed }), None).into())
}

fn app(app_id: &str) -> Result<AppId, Error> {
    app_id.parse().map_err(|error| bad_argument(format!("app_id: {error}")))
}

fn page<T>(all: &[T], offset: usize) -> &[T] {
    let rest = all.get(offset..).unwrap_or_default();
    &rest[..rest.len().min(PAGE)]
}

/// Assets can be large, and their author knows them.
fn shown(case: &Case) -> Value {
    let mut shown = json!(case);
    if !case.assets.is_empty() {
        shown["assets"] = true.into();
    }
    shown
}

const PAGE: usize = 50;
