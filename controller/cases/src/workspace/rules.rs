//! A workspace's cases, and the overrides laid over them. The two are stored apart, so that reading a file again
//! keeps what was added to its cases.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use tapproof_screen::text::{fold_case, quote};
use tapproof_types::error::Error;

use super::Workspace;
use crate::{
    bad_input,
    case::{Assets, Case, Extraction, Request},
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Rules {
    /// The cases of each file, under its whole path.
    files: BTreeMap<String, Vec<Case>>,
    /// By case id.
    overrides: BTreeMap<String, Overrides>,
}

/// What is laid over a case. Each part of the request replaces the case's own; assets are added to those it has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overrides {
    pub request: Request,
    pub assets: Assets,
}

/// Which cases. With nothing set, all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each is an id, or an unambiguous start of one.
    pub ids: Vec<String>,
    /// Part of the name, feature, request or source line, in any case.
    pub keyword: Option<String>,
}

impl Workspace {
    /// Its cases, with their overrides.
    pub fn cases(&self) -> Result<Vec<Case>, Error> {
        Ok(self.read()?.rules.cases())
    }

    /// Puts a file's cases in place of those that it gave before, and returns them with their overrides.
    /// A file that gave none is refused, so that nobody goes on to run the old ones by mistake.
    pub fn import(&self, extraction: &Extraction) -> Result<Vec<Case>, Error> {
        extraction.check_not_empty()?;
        self.edit(|stored| {
            let rules = &mut stored.rules;
            // A file that has gone was renamed, and its cases move with it.
            let others = rules.files.iter().filter(|(file, _)| **file != extraction.origin && Path::new(file).exists());
            for (file, old) in others.flat_map(|(file, cases)| cases.iter().map(move |old| (file, old))) {
                let clashes =
                    |new: &Case| new.id == old.id && (&new.expected, &new.criteria) != (&old.expected, &old.criteria);
                if extraction.cases.iter().any(clashes) {
                    return Err(bad_input(format!("{file} has {} with another expectation", quote(&old.name)))
                        .hint("rename one of the two, remove it, or use another workspace"));
                }
            }
            for cases in rules.files.values_mut() {
                cases.retain(|old| extraction.cases.iter().all(|new| new.id != old.id));
            }
            rules.files.insert(extraction.origin.clone(), extraction.cases.clone());
            rules.files.retain(|_, cases| !cases.is_empty());
            Ok(extraction.cases.iter().map(|case| rules.overridden(case)).collect())
        })
    }

    /// A file's cases with their overrides, as [importing](Self::import) it would give them. It changes nothing.
    pub fn preview(&self, extraction: &Extraction) -> Result<Vec<Case>, Error> {
        extraction.check_not_empty()?;
        let rules = self.read()?.rules;
        Ok(extraction.cases.iter().map(|case| rules.overridden(case)).collect())
    }

    /// Lays overrides over each of the chosen cases, or over none if any is refused, and returns those cases.
    /// With `afresh`, their earlier overrides are dropped first.
    pub fn apply_overrides(
        &self,
        selection: &Selection,
        afresh: bool,
        mut overrides_of: impl FnMut(&Case) -> Result<Overrides, Error>,
    ) -> Result<Vec<Case>, Error> {
        self.edit(|stored| {
            let rules = &mut stored.rules;
            let chosen = selection.choose(rules.cases())?;
            for case in &chosen {
                let added = overrides_of(case)?;
                added.assets.check()?;
                let mut kept = rules.overrides.remove(&case.id).filter(|_| !afresh).unwrap_or_default();
                kept.request = added.request.or(&kept.request);
                kept.assets.append(&added.assets);
                rules.overrides.extend((kept != Overrides::default()).then(|| (case.id.clone(), kept)));
            }
            Ok(rules.cases().into_iter().filter(|case| chosen.iter().any(|own| own.id == case.id)).collect())
        })
    }

    /// Takes the chosen cases out, with their overrides, and returns them.
    pub fn remove(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        self.edit(|stored| {
            let rules = &mut stored.rules;
            let chosen = selection.choose(rules.cases())?;
            let stays = |id: &String| chosen.iter().all(|case| case.id != *id);
            rules.files.values_mut().for_each(|cases| cases.retain(|case| stays(&case.id)));
            rules.files.retain(|_, cases| !cases.is_empty());
            rules.overrides.retain(|id, _| stays(id));
            Ok(chosen)
        })
    }
}

impl Rules {
    fn cases(&self) -> Vec<Case> {
        self.files.values().flatten().map(|case| self.overridden(case)).collect()
    }

    fn overridden(&self, case: &Case) -> Case {
        let mut case = case.clone();
        if let Some(overrides) = self.overrides.get(&case.id) {
            case.request = overrides.request.or(&case.request);
            case.assets.append(&overrides.assets);
        }
        case
    }
}

impl Selection {
    /// The chosen ones among these, in their order. An id that is not there, and an empty choice, are errors.
    pub fn choose(&self, mut cases: Vec<Case>) -> Result<Vec<Case>, Error> {
        let names = |id: &str, case: &Case| !id.is_empty() && case.id.starts_with(&id.to_ascii_lowercase());
        for id in &self.ids {
            match cases.iter().filter(|case| names(id, case)).count() {
                1 => {}
                0 => return Err(bad_input(format!("no case has the id {}", quote(id))).hint(LIST)),
                count => {
                    return Err(bad_input(format!("{count} cases have an id that starts {}", quote(id))).hint(LIST));
                }
            }
        }
        cases.retain(|case| self.ids.is_empty() || self.ids.iter().any(|id| names(id, case)));
        if cases.is_empty() {
            return Err(bad_input("there are no cases").hint("`tapproof cases extract FILE --save` adds some"));
        }
        let Some(keyword) = &self.keyword else { return Ok(cases) };
        cases.retain(|case| {
            let texts = [&case.name, &case.feature, &case.request.to_string(), &case.source.quote];
            texts.iter().any(|text| fold_case(text).contains(&fold_case(keyword)))
        });
        if cases.is_empty() {
            return Err(bad_input(format!("no case mentions {}", quote(keyword))).hint(LIST));
        }
        Ok(cases)
    }
}

const LIST: &str = "`tapproof cases list` shows them";
