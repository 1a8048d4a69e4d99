//! The credentials in an HTTP answer, such as the token that a login gives. The answer goes on record, so each becomes a
//! secret of its task: the record and the plan's code have a marker, and a request or a device gets the real value.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;
use tapproof_screen::mask::{Masker, secret_marker};

use super::Secrets;
use crate::{Action, Http, HttpAnswer, Plan, Step, password, script::lexer, template};

/// The answer as it may be kept. `masker` knows the task's secrets, and `step` is the index of the request.
pub fn withhold(mut answer: HttpAnswer, step: usize, masker: &mut Masker, credentials: &mut Secrets) -> HttpAnswer {
    let mut json = serde_json::from_str::<Value>(&answer.body).ok().filter(|json| json.is_object() || json.is_array());
    let original = json.clone();
    let mut texts: Vec<(bool, &mut String)> =
        answer.headers.iter_mut().map(|(name, text)| (is_telling(name), text)).collect();
    match &mut json {
        Some(json) => gather(json, "", false, &mut texts),
        None => texts.push((false, &mut answer.body)),
    }
    let mut count = 0;
    let mut keep = |value: &str| {
        // A flow's script may have had other answers in the same step.
        let name = loop {
            count += 1;
            let name = format!("{PREFIX}{}_{count}", step + 1);
            if credentials.get(&name).is_none() {
                break name;
            }
        };
        if is_searched(value) {
            masker.learn(&format!("secret.{name}"), value);
        }
        credentials.insert(name.clone(), value.to_owned());
        secret_marker(&name)
    };
    for (is_one, text) in texts.iter_mut().filter(|(_, text)| !text.trim().is_empty()) {
        if *is_one {
            **text = keep(text);
            continue;
        }
        let inside = |found: &Captures<'_>| match found.name("key").zip(found.name("value")) {
            Some((key, value)) if is_telling(key.as_str()) => format!("{}={}", key.as_str(), keep(value.as_str())),
            Some(_) => found[0].to_owned(),
            None => found.name("name").map_or("", |name| name.as_str()).to_owned() + &keep(&found["jwt"]),
        };
        // A server must not be able to pass its own text off as a marker.
        **text = INSIDE.replace_all(&text.replace('⟦', "["), inside).into_owned();
    }
    texts.into_iter().filter(|(is_one, _)| !is_one).for_each(|(_, text)| *text = masker.scrub(text));
    if let Some(mut json) = json {
        mask_the_rest(&mut json, masker);
        if Some(&json) != original.as_ref() {
            answer.body = json.to_string();
        }
    }
    answer
}

/// Whether a value of this plan's HTTP answers can reach a step on a device or a criterion. Nodes are given an
/// answer's credentials only then.
pub fn reach_devices(plan: &Plan) -> bool {
    // A flow's code may keep them anywhere.
    if plan.flow.is_some() {
        return plan.all_steps().any(Step::sends_requests);
    }
    let answers = plan.all_steps().filter(|step| matches!(step.action, Action::Http(_)));
    let mut carriers: BTreeSet<&str> = answers.flat_map(names_given_by).collect();
    if carriers.is_empty() {
        return false;
    }
    let mut open: Vec<_> = plan.all_steps().map(|step| (step, names_used_by(step))).collect();
    let uses_one =
        |used: &BTreeSet<String>, carriers: &BTreeSet<&str>| used.iter().any(|own| carriers.contains(&**own));
    // A loop can carry a value back to an earlier step, so one pass is not enough.
    for _ in 0..MOST_PASSES {
        let users: Vec<_> = open.extract_if(.., |(_, used)| uses_one(used, &carriers)).collect();
        if users.iter().any(|(step, _)| step.action.needs_device()) {
            return true;
        }
        if users.is_empty() {
            let shown = (&plan.success_criteria, plan.scope.as_ref().map(|scope| &scope.vars));
            return uses_one(&names_in(template::names(&shown)), &carriers);
        }
        carriers.extend(users.into_iter().flat_map(|(step, _)| names_given_by(step)));
    }
    true
}

fn names_given_by(step: &Step) -> Vec<&str> {
    match &step.action {
        Action::Http(Http { name, .. }) | Action::Repeat { name, .. } => Vec::from_iter(name.as_deref()),
        Action::Set { values } => values.keys().map(String::as_str).collect(),
        Action::Script { .. } => vec!["output"],
        _ => Vec::new(),
    }
}

fn names_used_by(step: &Step) -> BTreeSet<String> {
    let mut code = template::names(&(step.head(), step.scope.as_ref().map(|scope| &scope.vars)));
    if let Action::Script { code: script, .. } = &step.action {
        code.push(script.clone());
    }
    names_in(code)
}

/// Each piece of code may be a name by itself, and may use others.
fn names_in(code: Vec<String>) -> BTreeSet<String> {
    let used = code.iter().flat_map(|code| lexer::references(code)).map(|reference| reference.name.to_owned());
    used.chain(code.iter().cloned()).collect()
}

/// The credentials in a browser's saved state: cookies that look random, and what its storage keeps under a telling key.
pub fn of_state(state: &str) -> Vec<String> {
    let (mut open, mut found) = (Vec::from_iter(serde_json::from_str::<Value>(state).ok()), BTreeSet::new());
    let cookies = open.iter().filter_map(|state| state["cookies"].as_array()).flatten();
    found.extend(
        cookies.filter_map(|cookie| cookie["value"].as_str()).filter(|own| looks_random(own)).map(str::to_owned),
    );
    open.iter_mut().filter_map(Value::as_object_mut).for_each(|state| drop(state.remove("cookies")));
    while let Some(mut json) = open.pop() {
        let mut texts = Vec::new();
        gather(&mut json, "", false, &mut texts);
        for (is_one, text) in texts {
            // Storage holds only text, so an app keeps its JSON in that.
            match serde_json::from_str::<Value>(text).ok().filter(|inner| inner.is_object() || inner.is_array()) {
                Some(inner) => open.push(inner),
                None if is_one => found.extend([text.trim_matches('"').to_owned()]),
                None => found
                    .extend(INSIDE.captures_iter(text).filter_map(|own| Some(own.name("jwt")?.as_str().to_owned()))),
            }
        }
    }
    found.into_iter().filter(|own| is_searched(own)).take(MOST_OF_STATE).collect()
}

/// A short credential could stand anywhere by chance, so it is masked only where it is used.
pub fn is_searched(credential: &str) -> bool {
    credential.len() >= 12
}

pub fn has_marker(text: &str) -> bool {
    text.contains(&format!("⟦secret.{PREFIX}"))
}

/// Each string, with whether it is a credential. `key` is its own, and `is_below` says that a key above it names one.
fn gather<'j>(json: &'j mut Value, key: &str, is_below: bool, texts: &mut Vec<(bool, &'j mut String)>) {
    if json.is_number() && password::is_name_of_one(key) {
        *json = json.to_string().into();
    }
    let is_named = is_telling(key) || password::is_name_of_one(key) && json.as_str().is_some_and(is_digits);
    match json {
        Value::String(text) => texts.push((is_named || (is_below && looks_random(text)), text)),
        Value::Array(items) => items.iter_mut().for_each(|item| gather(item, key, is_below, texts)),
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| gather(item, key, is_below || is_named, texts)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Beside the token, a `session` may hold a user's name, address and dates.
fn looks_random(text: &str) -> bool {
    text.len() >= 16 && text.contains(|c: char| c.is_ascii_digit()) && !text.contains([' ', '@', ':'])
}

/// A secret may also come back as a key, or as a number if it is a PIN.
fn mask_the_rest(json: &mut Value, masker: &Masker) {
    match json {
        Value::Number(number) => {
            let (digits, masked) = (number.to_string(), masker.scrub(&number.to_string()));
            if masked != digits {
                *json = masked.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_the_rest(item, masker)),
        Value::Object(map) => {
            *map = std::mem::take(map)
                .into_iter()
                .map(|(key, item)| (masker.scrub(&key.replace('⟦', "[")), item))
                .collect();
            map.values_mut().for_each(|item| mask_the_rest(item, masker));
        }
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
}

/// Whether a key names a credential. Only its ending counts, since `token_type` and `password_rules` hold none.
fn is_telling(key: &str) -> bool {
    let letters: String = key.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    ENDINGS.split(' ').any(|ending| letters.trim_end_matches('s').ends_with(ending))
}

const ENDINGS: &str = "token secret password passwd passphrase passcode apikey accesskey secretkey privatekey \
                       authorization cookie credential jwt session sessionid";
const PREFIX: &str = "HTTP_";
const MOST_OF_STATE: usize = 32;
const MOST_PASSES: usize = 16;

/// A JSON Web Token, or a parameter of a form or a URL.
static INSIDE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?<name>(?-u:[\w.-]+=))?(?<jwt>(?-u:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))|(?<key>(?-u:[\w.-]+))=(?<value>[^&#;\s"'<>?]+)"#;
    Regex::new(pattern).expect("a valid regex")
});

#[cfg(test)]
mod tests {
    use super::*;

    /// The body as it is kept. It must give the server's own again once its markers are revealed.
    fn kept(body: &str) -> String {
        let (answer, mut credentials) =
            (HttpAnswer { body: body.to_owned(), ..HttpAnswer::default() }, Secrets::default());
        let kept = withhold(answer, 0, &mut Masker::default(), &mut credentials).body;
        assert_eq!(credentials.reveal(&kept).0.replace('"', ""), body.replace('"', ""));
        kept
    }

    #[test]
    fn a_token_is_withheld_wherever_an_answer_usually_has_one() {
        let (token, jwt) = ("9f8e7d6c5b4a39281706", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl");
        for (body, credential) in [
            (r#"{"accessToken":"X"}"#, token),
            (r#"{"tokens":{"access":"X"},"copy":"it is X"}"#, token),
            (r#"{"next":"https://a.example/in?lang=en&token=X"}"#, token),
            ("token_type=bearer&access_token=X", token),
            (r#"{"passcode":X}"#, "482913"),
            (r#"{"access":"X"}"#, jwt),
            ("id=X", jwt),
            ("X", jwt),
        ] {
            assert!(!kept(&body.replace('X', credential)).contains(credential), "{body}");
        }
        let plain =
            r#"{"session":{"user":"ada@example.com","from":"2027-01-01T10:00:00Z"},"max_tokens":9,"page":"?a=1"}"#;
        assert_eq!(kept(plain), plain);
    }
}
