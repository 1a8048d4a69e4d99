//! Data that is laid over a response before a case's own changes, so that the field to be broken is there.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_plan::{Change, ChangeAction};
use tapproof_types::error::Error;

use super::check_field;
use crate::bad_input;

/// They are applied in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Assets {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mock_sources: Vec<MockSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fixtures: Vec<Fixture>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patches: Vec<Patch>,
}

/// A whole body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MockSource {
    #[serde(alias = "payload", alias = "body")]
    value: Value,
    #[serde(default)]
    strategy: Strategy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    #[default]
    MergeMissing,
    #[serde(alias = "root_replace")]
    ReplaceRoot,
}

/// An object to merge in, at the root unless a path is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixture {
    value: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merge_path: Option<String>,
}

/// One field's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    #[serde(alias = "path")]
    field: String,
    value: Value,
    #[serde(default)]
    action: PatchAction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PatchAction {
    #[default]
    Upsert,
    Replace,
    DeepMerge,
}

impl Assets {
    /// Reads `{mock_sources, fixtures, patches}`, each a list.
    pub fn from_json(assets: Value) -> Result<Self, Error> {
        serde_json::from_value(assets).map_err(|error| {
            bad_input(format!("the assets cannot be read: {error}")).hint(
                "give lists: patches [{field, value, action}], fixtures [{value, merge_path}], \
                 mock_sources [{value, strategy}]",
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds those that it does not have, so that a call which is repeated changes nothing.
    pub(crate) fn append(&mut self, other: &Self) {
        fn append<T: Clone + PartialEq>(own: &mut Vec<T>, other: &[T]) {
            own.retain(|old| !other.contains(old));
            own.extend_from_slice(other);
        }
        append(&mut self.mock_sources, &other.mock_sources);
        append(&mut self.fixtures, &other.fixtures);
        append(&mut self.patches, &other.patches);
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.compile().1.iter().try_for_each(|change| {
            check_field(&change.path).map_err(bad_input)?;
            let merges = matches!(change.action, ChangeAction::Merge | ChangeAction::MergeMissing);
            if merges && !change.value.as_ref().is_some_and(Value::is_object) {
                return Err(bad_input(format!("only an object can be merged into {}", change.path))
                    .hint("a patch with `upsert`, or a mock source with `replace_root`, takes any value"));
            }
            Ok(())
        })
    }

    /// The body to send in place of the server's, if any, and the changes to make to it.
    pub(super) fn compile(&self) -> (Option<Value>, Vec<Change>) {
        let change =
            |path: &str, action, value: &Value| Change { value: Some(value.clone()), ..Change::new(path, action) };
        let (mut body, mut changes) = (None, Vec::new());
        for MockSource { value, strategy } in &self.mock_sources {
            match strategy {
                Strategy::MergeMissing => changes.push(change(ROOT, ChangeAction::MergeMissing, value)),
                Strategy::ReplaceRoot => (body, changes) = (Some(value.clone()), Vec::new()),
            }
        }
        for Fixture { value, merge_path } in &self.fixtures {
            changes.push(change(merge_path.as_deref().unwrap_or(ROOT), ChangeAction::Merge, value));
        }
        for Patch { field, value, action } in &self.patches {
            let action = match action {
                PatchAction::Upsert => ChangeAction::Upsert,
                PatchAction::Replace => ChangeAction::Set,
                PatchAction::DeepMerge => ChangeAction::Merge,
            };
            changes.push(change(field, action, value));
        }
        (body, changes)
    }

    pub(super) fn fields_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let of_fixtures = self.fixtures.iter_mut().filter_map(|fixture| fixture.merge_path.as_mut());
        of_fixtures.chain(self.patches.iter_mut().map(|patch| &mut patch.field))
    }
}

const ROOT: &str = "$";
