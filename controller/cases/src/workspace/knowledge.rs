//! What a workspace remembers about apps: the steps that reach a page or make it ask again, and names for fields.
//! A look-up never crosses from one app, platform or context to another.

use serde::{Deserialize, Serialize};
use tapproof_plan::Step;
use tapproof_screen::text::{fold_case, quote};
use tapproof_types::{device::Platform, error::Error, ids::AppId};

use super::Workspace;
use crate::{bad_input, case::Case};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Knowledge {
    pub paths: Vec<KnownPath>,
    pub aliases: Vec<Alias>,
}

/// One page of one app on one platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub app_id: AppId,
    pub platform: Platform,
    #[serde(rename = "page")]
    pub name: String,
    /// What else the way there depends on, such as `signed in`. Empty for nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub context: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathKind {
    /// From the app's launch to the page.
    Navigation,
    /// On the page, whatever makes it send its request again.
    Trigger,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownPath {
    #[serde(flatten)]
    pub page: Page,
    pub kind: PathKind,
    pub steps: Vec<Step>,
}

/// The word that cases use for a field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alias {
    pub app_id: AppId,
    /// Nothing means every platform that has no alias of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    pub alias: String,
    pub field: String,
}

impl Workspace {
    pub fn knowledge(&self) -> Result<Knowledge, Error> {
        Ok(self.read()?.knowledge)
    }

    /// Replaces the page's path of this kind, or with no steps forgets it. Returns whether that changed anything.
    pub fn record_path(&self, page: &Page, kind: PathKind, steps: &[Step]) -> Result<bool, Error> {
        if fold_case(&page.name).is_empty() {
            return Err(bad_input("a path needs the name of its page"));
        }
        if steps.iter().any(|step| step.action.name() == "install_app") {
            return Err(bad_input("a path cannot install a build").hint("install it in the run that uses the path"));
        }
        self.edit(|stored| {
            let knowledge = &mut stored.knowledge;
            let is_new = knowledge.path(page, kind).unwrap_or_default() != steps;
            knowledge.paths.retain(|known| !known.is(page, kind));
            if !steps.is_empty() {
                knowledge.paths.push(KnownPath { page: page.clone(), kind, steps: steps.to_vec() });
            }
            Ok(is_new)
        })
    }

    /// Replaces what the alias stands for, or with an empty `field` forgets it. Returns whether that changed anything.
    pub fn record_alias(&self, alias: &Alias) -> Result<bool, Error> {
        let word = fold_case(&alias.alias);
        if word.is_empty() || word.chars().count() > LONGEST_ALIAS {
            return Err(bad_input(format!("{} cannot be an alias", quote(&alias.alias)))
                .hint(format!("give a name of up to {LONGEST_ALIAS} characters")));
        }
        if !alias.field.is_empty() {
            crate::case::check_field(&alias.field).map_err(bad_input)?;
        }
        self.edit(|stored| {
            let aliases = &mut stored.knowledge.aliases;
            let old = aliases.iter().position(|known| known.is(&alias.app_id, alias.platform, &word));
            let old = old.map(|place| aliases.remove(place).field).unwrap_or_default();
            aliases.extend(Some(alias.clone()).filter(|alias| !alias.field.is_empty()));
            Ok(old != alias.field)
        })
    }
}

impl Knowledge {
    pub fn path(&self, page: &Page, kind: PathKind) -> Option<&[Step]> {
        self.paths.iter().find(|known| known.is(page, kind)).map(|known| known.steps.as_slice())
    }

    /// The case as it runs on one app and platform: each field that is an alias there becomes its path.
    pub fn resolve(&self, case: &Case, app_id: &AppId, platform: Platform) -> Case {
        let mut case = case.clone();
        for field in case.fields_mut() {
            let word = fold_case(field);
            let known = |platform| self.aliases.iter().find(|known| known.is(app_id, platform, &word));
            if let Some(alias) = known(Some(platform)).or_else(|| known(None)) {
                field.clone_from(&alias.field);
            }
        }
        case
    }

    /// Every alias of every app, which a case file may use as the name of a field.
    pub fn alias_names(&self) -> Vec<String> {
        self.aliases.iter().map(|known| known.alias.clone()).collect()
    }
}

impl KnownPath {
    fn is(&self, page: &Page, kind: PathKind) -> bool {
        let own = &self.page;
        self.kind == kind
            && own.platform == page.platform
            && own.app_id.is_same_app(&page.app_id)
            && fold_case(&own.name) == fold_case(&page.name)
            && fold_case(&own.context) == fold_case(&page.context)
    }
}

impl Alias {
    fn is(&self, app_id: &AppId, platform: Option<Platform>, word: &str) -> bool {
        self.platform == platform && self.app_id.is_same_app(app_id) && fold_case(&self.alias) == word
    }
}

const LONGEST_ALIAS: usize = 80;
