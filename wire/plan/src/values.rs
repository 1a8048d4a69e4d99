//! What `${...}` stands for at one point of a task: its variables, and what its expressions last came to.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_screen::mask::marker;

use crate::{
    password,
    script::{Variables, lexer},
    template::{self, TemplateError},
};

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Values {
    pub(crate) variables: Arc<Variables>,
    /// The values of the expressions of the latest step that had any, by their code.
    pub(crate) expressions: Arc<Variables>,
    pub(crate) conditions: Arc<BTreeMap<String, Truth>>,
    /// The [weight](template::weight) of all the variables.
    pub(crate) weight: usize,
}

/// How the expression of an `assert` or a condition came out.
#[derive(Clone, Debug, PartialEq)]
pub struct Truth {
    pub holds: bool,
    /// `it is false; order.status is 500`
    pub message: String,
}

impl Values {
    /// A secret is its marker here.
    pub fn text(&self, name: &str) -> Option<String> {
        if template::secret_in(name).is_some() {
            return Some(marker(name));
        }
        template::text_of(self.get(name)?)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.variables.get(name).or_else(|| self.expressions.get(name)).map(|value| &**value)
    }

    pub fn truth(&self, expression: &str) -> Option<&Truth> {
        self.conditions.get(expression)
    }

    /// A step or criterion as the record knows it: with its values, and markers where secrets go.
    pub fn fill<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T, TemplateError> {
        template::fill(item, |name| self.text(name))
    }

    /// The same for JSON, in which a string that is just one `${...}` takes the type of its value.
    pub fn fill_json(&self, json: &Value) -> Result<Value, TemplateError> {
        template::fill_json(json, &mut |name| self.get(name).cloned().or_else(|| Some(self.text(name)?.into())))
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.weight = self.weight.saturating_add(template::weight(&value));
        let old = Arc::make_mut(&mut self.variables).insert(name.to_owned(), Arc::new(value));
        self.weight = self.weight.saturating_sub(old.map_or(0, |old| template::weight(&old)));
    }

    pub(crate) fn only_variables(&self) -> Self {
        Self { variables: self.variables.clone(), weight: self.weight, ..Self::default() }
    }
}

impl Truth {
    /// The message gives the plain values that the expression names.
    pub(crate) fn new(holds: bool, expression: &str, variables: &Variables) -> Self {
        let mut parts = vec![format!("it is {holds}")];
        for reference in lexer::references(expression) {
            let member = |value: &'_ Value, name: &str| value.get(name.trim()).cloned();
            let mut members = reference.chain.split('.').skip(1);
            let value = variables.get(reference.name).and_then(|value| match members.next() {
                Some(first) => members.try_fold(member(value, first)?, |value, name| member(&value, name)),
                None => Some((**value).clone()),
            });
            let part = value.map(|value| format!("{} is {}", reference.chain, brief_of(reference.chain, &value)));
            parts.extend(part.filter(|part| parts.len() <= MOST_NAMED && !parts.contains(part)));
        }
        Self { holds, message: parts.join("; ") }
    }
}

/// A named value as a message shows it.
pub(crate) fn brief_of(name: &str, value: &Value) -> String {
    if password::is_name_of_one(name) { password::MARKER.to_owned() } else { brief(value) }
}

/// The value's JSON without passwords, cut to fit a message.
pub(crate) fn brief(value: &Value) -> String {
    let mut shown = value.clone();
    password::hide_in(&mut shown);
    let json = shown.to_string();
    json.char_indices().nth(LONGEST_SHOWN).map_or_else(|| json.clone(), |(end, _)| format!("{}…", &json[..end]))
}

const MOST_NAMED: usize = 4;
const LONGEST_SHOWN: usize = 120;
