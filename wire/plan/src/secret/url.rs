//! The password in a URL, as in `https://user:password@host`. It is a secret though nobody declared it one.
//!
//! A plan's own are moved into its [`Secrets`] before the plan is stored, and put back on the node. Any other is
//! known by its place alone, and hidden.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_screen::mask::secret_markers;
use tapproof_types::{
    ids::AppId,
    url_password::{MARKER, hide_passwords, is_literal, replace, secret_in},
};

use super::{Secrets, numbered_names};
use crate::{
    Action, Plan,
    template::{self, Piece, REGEX_KEYS},
};

impl Secrets {
    /// Takes the passwords out of a plan's URLs, and leaves `${secret.URL_PASSWORD}`, then `_2` and so on.
    pub fn take_url_passwords(&mut self, plan: &mut Plan) {
        plan.goal = hide_passwords(&plan.goal).into_owned();
        self.take_url_passwords_in(plan);
    }

    /// The same for parts of plans.
    pub fn take_url_passwords_in<T: Serialize + DeserializeOwned>(&mut self, part: &mut T) {
        let (used, mut named) = (Self::named_in(part), BTreeMap::<String, String>::new());
        let mut names = numbered_names(NAME).filter(|name| used.binary_search(name).is_err());
        let taken = rewrite(&*part, |password| {
            let text = |piece| if let Piece::Text(text) = piece { Some(text) } else { None };
            let pieces = template::pieces(password).ok().filter(|_| is_literal(password))?;
            let value: String = pieces.into_iter().map(text).collect::<Option<_>>()?;
            if !named.contains_key(&value) {
                // The plans of a suite share their secrets, and most often their password.
                let name = self.insert_under_free_name(&mut names, &value)?;
                named.insert(value.clone(), name);
            }
            Some(format!("${{secret.{}}}", named[&value]))
        });
        if let Some(taken) = taken {
            *part = taken;
        }
    }

    /// Part of a plan, with the real password wherever a URL names a secret for one. It is still a template.
    pub fn with_url_passwords<T: Clone + Serialize + DeserializeOwned>(&self, written: &T) -> T {
        let real = |password: &str| Some(template::join(&[Piece::Text(&self.as_password(secret_in(password)?)?)]));
        rewrite(written, real).unwrap_or_else(|| written.clone())
    }

    /// The same for an app as the plan names it, or as the record of its launch does.
    pub fn app_with_password(&self, app: AppId) -> AppId {
        let real = replace(app.as_str(), |password| {
            let marked = || secret_markers(password).find(|(place, _)| place.len() == password.len());
            self.as_password(secret_in(password).or_else(|| Some(marked()?.1))?)
        });
        real.parse().unwrap_or(app)
    }

    /// The secrets that a plan uses only as passwords in URLs, and never types.
    pub fn only_in_urls(plan: &Plan) -> BTreeSet<String> {
        let Some(without) = rewrite(plan, |password| secret_in(password).map(|_| MARKER.to_owned())) else {
            return BTreeSet::new();
        };
        let typing = plan.all_steps().filter(|step| matches!(step.action, Action::InputText { .. }));
        let typed = Self::named_in(&typing.collect::<Vec<_>>());
        let elsewhere: BTreeSet<String> = Self::needed_on_devices(&without).into_iter().chain(typed).collect();
        Self::needed_on_devices(plan).into_iter().filter(|name| !elsewhere.contains(name)).collect()
    }

    /// The secret as a URL's password, with the characters escaped that would end the password early.
    fn as_password(&self, name: &str) -> Option<String> {
        let spelt = |c: char| match c {
            c if c.is_whitespace() || c.is_control() || "/?#\\\"<>".contains(c) => {
                c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
            }
            c => c.to_string(),
        };
        Some(self.get(name)?.chars().map(spelt).collect())
    }
}

/// All that a plan itself says, apart from its goal and the names that it fills in.
pub fn words_of(plan: &Plan) -> String {
    let (mut words, mut value) = (String::new(), serde_json::to_value(plan).unwrap_or_default());
    value["goal"].take();
    each_text(&mut value, &mut |text| {
        for piece in template::pieces(text).unwrap_or_default() {
            if let Piece::Text(text) = piece {
                words.extend([text, "\0"]);
            }
        }
    });
    words
}

/// Whether `${name}` is the whole password of a URL wherever this template has it.
pub fn is_only_password(template: &str, name: &str) -> bool {
    let placeholder = format!("${{{name}}}");
    !replace(template, |password| (password == placeholder).then(String::new)).contains(&placeholder)
}

/// `None` if no password in the item was replaced.
fn rewrite<T: Serialize + DeserializeOwned>(item: &T, mut with: impl FnMut(&str) -> Option<String>) -> Option<T> {
    let (mut value, mut is_changed) = (serde_json::to_value(item).ok()?, false);
    each_text(&mut value, &mut |text| {
        if let Cow::Owned(new) = replace(text, &mut with) {
            (*text, is_changed) = (new, true);
        }
    });
    is_changed.then(|| serde_json::from_value(value).ok())?
}

/// A regex is left out: what stands in the place of a password there is a pattern for one.
fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(map) => {
            let texts = map.iter_mut().filter(|(key, _)| !REGEX_KEYS.contains(&key.as_str()));
            texts.for_each(|(_, item)| each_text(item, visit));
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

const NAME: &str = "URL_PASSWORD";
