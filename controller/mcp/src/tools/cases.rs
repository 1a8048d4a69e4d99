//! The tools that read cases and tell a workspace about them. None of them needs the daemon.

use serde_json::{Value, json};
use tapproof_cases::{
    case::{Assets, Case, Extraction, Request},
    extract::{self, Options},
    workspace::{self, Alias, Overrides, Page, PathKind, Selection, Workspace},
};
use tapproof_engine::files::LocalFiles;
use tapproof_model::{
    device::Platform,
    error::Error,
    ids::AppId,
    ids::Digest,
    source::{self, Files, NoFiles},
    text::quote,
};

use crate::{
    arguments::{
        Arguments,
        Kind::{Flag, List, Map as Object, Text, Whole, Word},
        Parameter,
    },
    call::{Answer, Call, bad_argument, blocking, reply},
    catalog::Tool,
};

pub(crate) const TOOLS: &[Tool] = &[
    Tool {
        name: "extract_cases",
        about: "Read response-test cases from plain text, Markdown, CSV or Gherkin, in English or Chinese, such as \
            'GET /api/cart: `total` is null -> shows \"N/A\"'. Gives `cases`, and `skipped` lines with the reason. For a \
            skipped line that you understand, call again with `candidates`. With no file or text, it lists the \
            workspace's cases, paths and aliases.",
        parameters: &[
            SOURCE,
            WORKSPACE,
            &[
                Parameter::new("save", Flag, "Keep the cases in the workspace, in place of this file's earlier ones"),
                Parameter::new("offset", Whole, "Cases and skipped lines to pass over, for the next page"),
            ],
        ],
        acts: true,
        run: |call, arguments| Box::pin(extract(call, arguments)),
    },
    Tool {
        name: "apply_case_asset_overrides",
        about: "Give saved cases their request, or data to lay over the response before their changes. Assets are \
            added to those that they have, and outlast reading the file again.",
        parameters: &[
            WORKSPACE,
            &[
                Parameter::new("rule_ids", List(&Text), "Ids of cases, from extract_cases").required(),
                Parameter::new("api_override", Text, "A path or URL"),
                Parameter::new("host_override", Text, ""),
                Parameter::new("method_override", Text, ""),
                Parameter::new("api_overrides", Object, "The same by case id, or by the case's present path"),
                Parameter::new("host_overrides", Object, "By case id"),
                Parameter::new("method_overrides", Object, "By case id"),
                Parameter::new("patches", List(&Object), "[{field, value, action: upsert|replace|deep_merge}]"),
                Parameter::new("fixtures", List(&Object), "[{value, merge_path}]"),
                Parameter::new("mock_sources", List(&Object), "[{value, strategy: merge_missing|replace_root}]"),
                Parameter::new("reset", Flag, "First drop their earlier overrides"),
            ],
        ],
        acts: true,
        run: |call, arguments| Box::pin(apply_overrides(call, arguments)),
    },
    Tool {
        name: "record_navigation_path",
        about: "Remember the steps that reach a page, for run_cases to use when it is given only target_page.",
        parameters: &[
            WORKSPACE,
            &[
                APP,
                Parameter::new("platform", Word(Platform::WORDS), "The one that the steps are for").required(),
                Parameter::new("target_page", Text, "The page's name").required(),
                Parameter::new("path", List(&Object), "Steps, as in run_task; none forgets it").required(),
                Parameter::new("context", Text, "What else the path depends on"),
                Parameter::new("trigger", Flag, "The steps make the page ask again, rather than lead to it"),
            ],
        ],
        acts: true,
        run: |call, arguments| Box::pin(record_path(call, arguments)),
    },
    Tool {
        name: "record_field_alias",
        about: "Remember the word that cases use for a field of an app's responses. Runs put the path in its place.",
        parameters: &[
            WORKSPACE,
            &[
                APP,
                Parameter::new("alias", Text, "The word in the cases").required(),
                Parameter::new("field", Text, "Its path; leave it out to forget the alias"),
                Parameter::new("platform", Word(Platform::WORDS), "Only on this one"),
            ],
        ],
        acts: true,
        run: |call, arguments| Box::pin(record_alias(call, arguments)),
    },
];

/// The parameters that [`extraction`] reads.
pub(super) const SOURCE: &[Parameter] = &[
    Parameter::new("case_file", Text, "In a folder that the operator allows"),
    Parameter::new("case_text", Text, "The cases themselves, in place of a file"),
    Parameter::new(
        "candidates",
        List(&Object),
        "For skipped lines: [{line, quote, name, request, changes: [{path, action, value}], status, delay_ms, drop, \
         expected}]. All of it must stand in the source; leave out a method or host that does not",
    ),
];

/// The parameter that [`workspace()`] reads.
pub(super) const WORKSPACE: &[Parameter] =
    &[Parameter::new("workspace_id", Text, "The named set of cases and knowledge; `default`")];

const APP: Parameter = Parameter::new("app_id", Text, "A package name, bundle id or URL").required();

pub(super) fn workspace(call: &Call<'_>, arguments: &Arguments) -> Result<Workspace, Error> {
    Workspace::open(&call.server.home, arguments.text("workspace_id").unwrap_or(workspace::DEFAULT))
}

/// What the call's file or text gives, if it has one.
pub(super) async fn extraction(
    call: &Call<'_>,
    arguments: &Arguments,
    workspace: &Workspace,
) -> Result<Option<Extraction>, Error> {
    let (limits, folders) = (call.server.limits, call.server.settings.folders.clone());
    let (arguments, workspace) = (arguments.clone(), workspace.clone());
    blocking(move || {
        let candidates = items(&arguments, "candidates");
        let options = Options { limits, aliases: workspace.knowledge()?.alias_names(), candidates };
        match (arguments.text("case_file"), arguments.text("case_text")) {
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
    let (found, save) = (extraction(call, arguments, &workspace).await?, arguments.flag("save"));
    let offset = arguments.count("offset").unwrap_or(0);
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
    let (workspace, arguments) = (workspace(call, arguments)?, arguments.clone());
    let ids = items(&arguments, "rule_ids").iter().map(|id| id.as_str().unwrap_or_default().to_owned()).collect();
    let selection = Selection { ids, keyword: None };
    if selection.ids.is_empty() {
        return Err(bad_argument("rule_ids is empty"));
    }
    let lists = ASSETS.map(|name| (name, items(&arguments, name)));
    let assets = Assets::from_json(Value::from_iter(lists))?;
    let settings = call.server.settings.clone();
    let cases = blocking(move || {
        let chosen = selection.choose(workspace.cases()?)?;
        arguments.check_copies(&ASSETS, chosen.len(), "cases", &settings)?;
        for name in ["api_overrides", "host_overrides", "method_overrides"] {
            let mut keys = arguments.get(name).and_then(Value::as_object).into_iter().flatten().map(|(key, _)| key);
            if let Some(key) = keys.find(|key| !chosen.iter().any(|case| is_named(case, key))) {
                return Err(bad_argument(format!("{name}: {} is none of the cases in rule_ids", quote(key))));
            }
        }
        workspace.apply_overrides(&selection, arguments.flag("reset"), |case| {
            Ok(Overrides { request: request_of(case, &arguments)?, assets: assets.clone() })
        })
    });
    Ok(reply(json!({ "cases": Vec::from_iter(cases.await?.iter().map(shown)) }), None).into())
}

/// The parts of a request that the arguments give for this case.
fn request_of(case: &Case, arguments: &Arguments) -> Result<Request, Error> {
    let mut request = Request::default();
    for part in ["method", "host", "api"] {
        let by_case = arguments.get(&format!("{part}_overrides")).and_then(Value::as_object);
        let own = by_case.into_iter().flatten().find(|(key, _)| is_named(case, key)).map(|(_, value)| value);
        let Some(given) = own.or(arguments.get(&format!("{part}_override"))) else { continue };
        let is_that_part = |own: &Request| match part {
            "method" => own.method.is_some() && own.host.is_none() && own.path.is_none(),
            "host" => own.host.is_some() && own.method.is_none() && own.path.as_deref().is_none_or(|path| path == "/"),
            _ => own.path.is_some(),
        };
        let own = given.as_str().and_then(|text| Request::parse(text).ok()).filter(is_that_part);
        let own = own.ok_or_else(|| bad_argument(format!("{part}_override: cannot be {given}")))?;
        request = request.or(&Request { path: own.path.filter(|_| part == "api"), ..own });
    }
    Ok(request)
}

fn is_named(case: &Case, key: &str) -> bool {
    (!key.is_empty() && case.id.starts_with(key))
        || Request::parse(key).is_ok_and(|named| named.path.is_some() && named.path == case.request.path)
}

async fn record_path(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (workspace, app_id) = (workspace(call, arguments)?, app(arguments)?);
    let platform = arguments.device().platform.ok_or_else(|| bad_argument("a path needs its `platform`"))?;
    let plan = json!({"platform": platform, "app_id": app_id, "steps": arguments.get("path")});
    let options = source::Options { limits: call.server.limits, ..source::Options::default() };
    let forgets = items(arguments, "path").is_empty();
    let steps = if forgets { Vec::new() } else { source::load_value(&plan, &options, &NoFiles)?.steps };
    let text = |name| arguments.text(name).unwrap_or_default().to_owned();
    let page = Page { app_id, platform, name: text("target_page"), context: text("context") };
    let kind = if arguments.flag("trigger") { PathKind::Trigger } else { PathKind::Navigation };
    let changed = blocking(move || workspace.record_path(&page, kind, &steps)).await?;
    Ok(reply(json!({ "changed": changed }), None).into())
}

async fn record_alias(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (workspace, text) = (workspace(call, arguments)?, |name| arguments.text(name).unwrap_or_default().to_owned());
    let platform = arguments.device().platform;
    let alias = Alias { app_id: app(arguments)?, platform, alias: text("alias"), field: text("field") };
    let changed = blocking(move || workspace.record_alias(&alias)).await?;
    Ok(reply(json!({ "changed": changed }), None).into())
}

fn app(arguments: &Arguments) -> Result<AppId, Error> {
    arguments.text("app_id").unwrap_or_default().parse().map_err(|error| bad_argument(format!("app_id: {error}")))
}

fn items(arguments: &Arguments, name: &str) -> Vec<Value> {
    arguments.get(name).and_then(Value::as_array).cloned().unwrap_or_default()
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

const ASSETS: [&str; 3] = ["patches", "fixtures", "mock_sources"];
const PAGE: usize = 50;
