//! `cases path` and `cases alias`: what a workspace is told about an app.

use clap::Args;
use serde_json::json;
use tapproof_cases::workspace::{self, Knowledge, KnownPath, Page, PathKind};
use tapproof_loader::{NoFiles, Options, load_value};
use tapproof_types::{device::Platform, error::Error, ids::AppId};

use super::WorkspaceChoice;
use crate::{
    answer::{Answer, table},
    context::Context,
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Path {
    /// The page's name
    page: String,
    /// A package name, a bundle id or a URL
    #[arg(long)]
    app: AppId,
    #[arg(long, short, ignore_case = true, value_parser = one_of::<Platform>(Platform::WORDS))]
    platform: Platform,
    /// What else the way there depends on, such as "signed in"
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    context: String,
    /// A step in YAML or JSON (repeatable)
    #[arg(long = "step", value_name = "STEP", allow_hyphen_values = true, required_unless_present = "forget")]
    steps: Vec<String>,
    /// The steps make the page send its request again, rather than lead to it
    #[arg(long)]
    trigger: bool,
    /// Forget the path
    #[arg(long, conflicts_with = "steps")]
    forget: bool,
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

#[derive(Args)]
pub(crate) struct Alias {
    /// The word that cases use
    alias: String,
    /// The field's path in the response
    #[arg(required_unless_present = "forget")]
    field: Option<String>,
    /// A package name, a bundle id or a URL
    #[arg(long)]
    app: AppId,
    /// Only on this platform
    #[arg(long, short, ignore_case = true, value_parser = one_of::<Platform>(Platform::WORDS))]
    platform: Option<Platform>,
    /// Forget the alias
    #[arg(long, conflicts_with = "field")]
    forget: bool,
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

impl Path {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let Self { page: name, app, platform, context: when, steps, trigger, forget, workspace } = self;
        let (limits, app_id) = (context.settings.section("limits")?, Some(app.to_string()));
        let options = Options { limits, platform: Some(platform), app: app_id, steps, ..Options::default() };
        let steps = if forget { Vec::new() } else { load_value(&json!({}), &options, &NoFiles)?.steps };
        let page = Page { app_id: app, platform, name, context: when };
        let kind = if trigger { PathKind::Trigger } else { PathKind::Navigation };
        Ok(recorded(workspace.open(context)?.record_path(&page, kind, &steps)?, forget))
    }
}

impl Alias {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let Self { alias, field, app, platform, forget, workspace } = self;
        let alias = workspace::Alias { app_id: app, platform, alias, field: field.unwrap_or_default() };
        Ok(recorded(workspace.open(context)?.record_alias(&alias)?, forget))
    }
}

fn recorded(changed: bool, forget: bool) -> Answer {
    let text = match (changed, forget) {
        (true, false) => "remembered",
        (true, true) => "forgotten",
        (false, false) => "it was known already",
        (false, true) => "it was not known",
    };
    Answer::new(json!({ "changed": changed }), text)
}

/// One table of paths and one of aliases, where there are any.
pub(super) fn tables(Knowledge { paths, aliases }: &Knowledge) -> impl Iterator<Item = String> {
    let path = |KnownPath { page, kind, steps }: &KnownPath| {
        let context = if page.context.is_empty() { String::new() } else { format!(" ({})", page.context) };
        let kind = if *kind == PathKind::Trigger { "trigger" } else { "navigation" };
        let steps = steps.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        [format!("{}{context}", page.name), page.app_id.to_string(), page.platform.to_string(), kind.to_owned(), steps]
    };
    let alias = |known: &workspace::Alias| {
        let platform = known.platform.map_or("any", Platform::as_str);
        [known.alias.clone(), known.app_id.to_string(), platform.to_owned(), known.field.clone()]
    };
    let paths =
        (!paths.is_empty()).then(|| table(["PAGE", "APP", "PLATFORM", "KIND", "STEPS"], paths.iter().map(path)));
    let aliases =
        (!aliases.is_empty()).then(|| table(["ALIAS", "APP", "PLATFORM", "FIELD"], aliases.iter().map(alias)));
    paths.into_iter().chain(aliases)
}
