//! The password in a URL, as in `https://user:password@host`. It is a secret though nobody declared it one.
//!
//! A plan's own are moved into its [`Secrets`] before the plan is stored, and put back on the node. Any other is
//! known by its place alone, and hidden.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Secrets;
use crate::{
    ids::AppId,
    plan::{Action, Plan},
    template::{self, Piece, REGEX_KEYS},
    text::CUT,
};

/// What stands for a password that is no known secret.
pub const MARKER: &str = "⟦url_password⟧";

/// The text with a marker for the password of each URL in it.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    replace(text, |password| is_literal(password).then(|| MARKER.to_owned()))
}

/// The same with a star for each character, for a line whose columns must stay as they are.
pub(crate) fn star_passwords(line: &str) -> Cow<'_, str> {
    replace(line, |password| is_literal(password).then(|| "*".repeat(password.chars().count())))
}

impl Secrets {
    /// Takes the passwords out of a plan's URLs, and leaves `${secret.URL_PASSWORD}`, then `_2` and so on.
    pub fn take_url_passwords(&mut self, plan: &mut Plan) {
        plan.goal = hide_passwords(&plan.goal).into_owned();
        let (used, mut named) = (Self::needed_by(plan), BTreeMap::<String, String>::new());
        let mut names = std::iter::once(NAME.to_owned()).chain((2..).map(|number| format!("{NAME}_{number}")));
        let taken = rewrite(&*plan, |password| {
            let text = |piece| if let Piece::Text(text) = piece { Some(text) } else { None };
            let pieces = template::pieces(password).ok().filter(|_| is_literal(password))?;
            let value: String = pieces.into_iter().map(text).collect::<Option<_>>()?;
            if !named.contains_key(&value) {
                let name = names.find(|name| used.binary_search(name).is_err() && self.get(name).is_none())?;
                self.0.insert(name.clone(), value.clone());
                named.insert(value.clone(), name);
            }
            Some(format!("${{secret.{}}}", named[&value]))
        });
        if let Some(taken) = taken {
            *plan = taken;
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
            self.as_password(secret_in(password).or_else(|| password.strip_prefix("⟦secret.")?.strip_suffix('⟧'))?)
        });
        real.parse().unwrap_or(app)
    }

    /// The secrets that a plan uses only as passwords in URLs, and never types.
    pub fn only_in_urls(plan: &Plan) -> BTreeSet<String> {
        let Some(without) = rewrite(plan, |password| secret_in(password).map(|_| MARKER.to_owned())) else {
            return BTreeSet::new();
        };
        let typing = plan.steps.iter().filter(|step| matches!(step.action, Action::InputText { .. }));
        let typed = Self::named_in(&typing.collect::<Vec<_>>());
        let elsewhere: BTreeSet<String> = Self::needed_by(&without).into_iter().chain(typed).collect();
        Self::needed_by(plan).into_iter().filter(|name| !elsewhere.contains(name)).collect()
    }

    /// With the characters escaped that would end the password early.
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
pub(crate) fn words_of(plan: &Plan) -> String {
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
pub(crate) fn is_only_password(template: &str, name: &str) -> bool {
    let placeholder = format!("${{{name}}}");
    !replace(template, |password| (password == placeholder).then(String::new)).contains(&placeholder)
}

/// Where the passwords stand that are spelt out.
pub(crate) fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    places(text).filter(|place| is_literal(&text[place.clone()]))
}

fn places(text: &str) -> impl Iterator<Item = Range<usize>> {
    let may_have_one = text.contains('@') || text.contains("%40") || text.contains(CUT);
    may_have_one.then(|| PASSWORD.captures_iter(text)).into_iter().flatten().filter_map(|found| {
        let password = found.get(1).or(found.get(2))?;
        // In `http://host:80,ann@shop.example`, and in `http://host:80` before a cut, that is a port.
        let after_digits = password.as_str().trim_start_matches(|c: char| c.is_ascii_digit());
        let is_port = match after_digits {
            "" => found[0].ends_with(CUT),
            rest => rest.len() < password.len() && rest.starts_with([',', ';', '\'', ')', '|']),
        };
        (!is_port).then(|| password.range())
    })
}

fn is_literal(password: &str) -> bool {
    let is_marker = password.starts_with('⟦') && password.ends_with('⟧');
    !is_marker && secret_in(password).is_none()
}

/// The `NAME` of `${secret.NAME}`.
fn secret_in(password: &str) -> Option<&str> {
    password.strip_prefix("${secret.")?.strip_suffix('}').filter(|name| !name.contains('}'))
}

fn replace(text: &str, mut with: impl FnMut(&str) -> Option<String>) -> Cow<'_, str> {
    let (mut replaced, mut done) = (String::new(), 0);
    for place in places(text) {
        if let Some(new) = with(&text[place.clone()]) {
            replaced.extend([&text[done..place.start], &new]);
            done = place.end;
        }
    }
    if done == 0 { text.into() } else { (replaced + &text[done..]).into() }
}

/// Nothing, if no password in it was replaced.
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

/// A URL as it stands or as JSON has it, and one inside another's query. Neither search passes a slash, so each
/// character of a text is read a bounded number of times.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let plain = format!(r#":(?:\\*/){{2}}[^\s/?#:"<>\\\[]*:([^\s/?#"<>\\]+)(?:@|{})"#, regex::escape(CUT));
    let escaped = r#"(?:[^\s%&/?#"<>\\]|%[013-9A-Fa-f][0-9A-Fa-f]|%2[0-9A-Ea-e])"#;
    Regex::new(&format!("{plain}|%3[Aa]%2[Ff]%2[Ff]{escaped}*?%3[Aa]({escaped}+)%40")).expect("a valid regex")
});
