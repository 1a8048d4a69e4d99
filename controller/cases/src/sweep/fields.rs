//! What a sweep tries: the fields of the JSON that a plan's requests got, and the changes that fit each.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    sync::LazyLock,
};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_plan::{
    Action, Change, ChangeAction, Check, Intercept, Plan,
    traffic::{Address, Exchange, FieldPath, Part, redact::HIDDEN, spell},
};
use tapproof_types::error::Error;

use crate::{
    bad_input,
    case::{check_field, literal},
    variant::led_by,
};

/// Which of the possible trials to make. An empty list narrows nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Narrowing {
    /// Patterns of the requests to watch.
    pub urls: Vec<String>,
    /// Paths of the fields to try, with all that is inside them.
    pub fields: Vec<String>,
    pub skipped_fields: Vec<String>,
    pub changes: Vec<ChangeAction>,
}

/// One change to one field of one request's response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub method: String,
    /// Without its query.
    pub url: String,
    /// A field in a list stands for that field of every item.
    pub path: String,
    pub action: ChangeAction,
}

pub(super) struct Survey<'a> {
    narrowing: &'a Narrowing,
    only: Vec<FieldPath>,
    skipped: Vec<FieldPath>,
    /// By method, URL and path: the order in which it was met, and what fits any of its values.
    fields: HashMap<(String, String, String), (usize, BTreeSet<ChangeAction>)>,
    has_json: bool,
    limitations: BTreeSet<String>,
}

/// One body, and the places in it that the narrowing names.
struct Walk<'a> {
    method: &'a str,
    url: &'a str,
    only: HashSet<Vec<Part>>,
    skipped: HashSet<Vec<Part>>,
}

impl Trial {
    /// The changes that a sweep makes.
    pub const CHANGES: [&str; 11] = [
        "missing",
        "empty",
        "empty_array",
        "empty_object",
        "long_text",
        "emoji",
        "special_char",
        "image_unreachable",
        "null",
        "wrong_type",
        "huge_number",
    ];

    /// The plan, with this change in force from its start.
    pub(super) fn plan(&self, plan: &Plan) -> Plan {
        let changes = vec![Change::new(literal(&self.path), self.action)];
        let intercept =
            Intercept { url: literal(&self.url), method: Some(self.method.clone()), changes, ..Intercept::default() };
        let mut plan = led_by([Action::Intercept(intercept)], format!("{}, with {self}", plan.goal), plan, super::TAG);
        plan.success_criteria.push(self.was_applied().into());
        plan
    }

    pub(super) fn was_applied(&self) -> Check {
        Check::ResponseChanged { url: literal(&self.url), method: Some(self.method.clone()) }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Address::parse(&self.url).map_or(self.url.as_str(), |address| address.path);
        write!(f, "{} {} in {} {path}", self.path, self.action, self.method)
    }
}

impl<'a> Survey<'a> {
    pub(super) fn new(narrowing: &'a Narrowing) -> Result<Self, Error> {
        let parse = |paths: &[String]| {
            let parse = |path: &String| check_field(path).and_then(|()| path.parse()).map_err(bad_input);
            paths.iter().map(parse).collect::<Result<Vec<_>, _>>()
        };
        let (only, skipped) = (parse(&narrowing.fields)?, parse(&narrowing.skipped_fields)?);
        Ok(Self { narrowing, only, skipped, fields: HashMap::new(), has_json: false, limitations: BTreeSet::new() })
    }

    pub(super) fn add(&mut self, exchange: &Exchange, body: Option<&Value>) {
        let Some(address) = Address::parse(&exchange.url) else { return };
        let url = Address { query: "", ..address }.url().replace(HIDDEN, "*");
        let why_not = match (body, &exchange.fault) {
            (_, Some(fault)) => fault.to_string(),
            (None, None) => return,
            _ if exchange.is_changed() => "the plan changes it itself".to_owned(),
            _ if !exchange.status.is_some_and(|status| (200..300).contains(&status)) => "it failed as it is".to_owned(),
            (Some(body), None) if body["_truncated"] == true => "its body is past proxy.recorded_body_bytes".to_owned(),
            (Some(body), None) => {
                let places = |paths: &[FieldPath]| paths.iter().flat_map(|path| path.places(body)).collect();
                let walk = Walk {
                    method: &exchange.method,
                    url: &url,
                    only: places(&self.only),
                    skipped: places(&self.skipped),
                };
                self.has_json = true;
                return self.walk(&walk, body, &mut Vec::new(), "$", self.only.is_empty());
            }
        };
        self.limitations.insert(format!("{} {url} was not swept: {why_not}", exchange.method));
    }

    /// The trials, and the limitations. A sweep with nothing to try is an error, since it would find nothing.
    pub(super) fn finish(self) -> Result<(Vec<Trial>, Vec<String>), Error> {
        let ordered: BTreeMap<_, _> =
            self.fields.into_iter().map(|(field, (turn, actions))| (turn, (field, actions))).collect();
        let is_wanted =
            |action: &ChangeAction| self.narrowing.changes.is_empty() || self.narrowing.changes.contains(action);
        let trials = ordered.into_values().flat_map(|((method, url, path), actions)| {
            let trial = move |action| Trial { method: method.clone(), url: url.clone(), path: path.clone(), action };
            actions.into_iter().filter(is_wanted).map(trial)
        });
        let (trials, limitations) = (Vec::from_iter(trials), Vec::from_iter(self.limitations));
        match (trials.is_empty(), self.has_json) {
            (false, _) => Ok((trials, limitations)),
            (true, true) => {
                Err(bad_input("no field of the plan's JSON is left to try").hint("check --field, --skip and --change"))
            }
            (true, false) => {
                Err(bad_input([&["the plan's requests got no JSON".to_owned()], &limitations[..]].concat().join("\n"))
                    .hint("name the API's host with --url, and check that the app asks again rather than using what it has cached"))
            }
        }
    }

    /// `path` is `place` with `[*]` for each index.
    fn walk(&mut self, walk: &Walk<'_>, value: &Value, place: &mut Vec<Part>, path: &str, is_chosen: bool) {
        let is_chosen = is_chosen || walk.only.contains(place);
        if walk.skipped.contains(place) || path.len() > LONGEST_PATH {
            return;
        }
        if is_chosen {
            let (field, turn) = ((walk.method.to_owned(), walk.url.to_owned(), path.to_owned()), self.fields.len());
            self.fields.entry(field).or_insert((turn, BTreeSet::new())).1.extend(fitting(place.last(), value));
        }
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (Part::Index(index), item));
        let members = value.as_object().into_iter().flatten().map(|(key, item)| (Part::Key(key.clone()), item));
        for (part, inner) in items.chain(members) {
            let step = match &part {
                Part::Key(key) if !key.contains(HIDDEN) => spell(std::slice::from_ref(&part))[1..].to_owned(),
                Part::Key(_) | Part::Index(_) => "[*]".to_owned(),
            };
            place.push(part);
            self.walk(walk, inner, place, &format!("{path}{step}"), is_chosen);
            place.pop();
        }
    }
}

/// The changes that would alter this value, and that a server could plausibly make to it.
fn fitting(name: Option<&Part>, value: &Value) -> Vec<ChangeAction> {
    use ChangeAction::*;
    static PICTURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\.(?:png|jpe?g|gif|webp|svg|avif)(?:\?|$)|(?:ima?ge?|pic|photo|avatar|icon|logo|cover|thumb).* (?:https?:)?/")
            .expect("a valid regex")
    });
    let key = if let Some(Part::Key(key)) = name { Some(key.as_str()) } else { None };
    let mut actions = match value {
        Value::String(text) => {
            let is_picture = PICTURE.is_match(&format!("{} {text}", key.unwrap_or_default()));
            let special = (!text.is_empty()).then_some(Empty).into_iter().chain(is_picture.then_some(ImageUnreachable));
            special.chain([LongText, Emoji, SpecialChar]).collect()
        }
        Value::Number(_) => vec![HugeNumber],
        Value::Array(items) if !items.is_empty() => vec![EmptyArray],
        Value::Object(members) if !members.is_empty() => vec![EmptyObject],
        _ => Vec::new(),
    };
    // A body is not a field, nor is a row of a list: the fields in them are.
    let is_field = key.is_some() || (name.is_some() && !value.is_object() && !value.is_array());
    actions.retain(|&action| is_field || (name.is_none() && action == EmptyArray));
    actions.extend(key.map(|_| Missing));
    actions.extend([Null, WrongType].into_iter().filter(|_| is_field && !value.is_null()));
    actions
}

/// In bytes. A plan takes no longer one.
const LONGEST_PATH: usize = 1000;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trials(narrowing: &Narrowing, body: &Value) -> Result<Vec<String>, Error> {
        let mut survey = Survey::new(narrowing)?;
        let url = "https://shop.test/api/cart?page=2".to_owned();
        survey.add(
            &Exchange { method: "GET".into(), url, status: Some(200), server_status: Some(200), ..Exchange::default() },
            Some(body),
        );
        let (trials, _) = survey.finish()?;
        assert!(
            trials
                .iter()
                .all(|trial| trial.url == "https://shop.test/api/cart"
                    && Trial::CHANGES.contains(&trial.action.as_str()))
        );
        let field = |own: &[Trial]| {
            format!("{}:{}", own[0].path, String::from_iter(own.iter().map(|trial| format!(" {}", trial.action))))
        };
        Ok(trials.chunk_by(|a, b| a.path == b.path).map(field).collect())
    }

    fn cart() -> Value {
        json!({"items": [{"unit price": 3, "note": null}, {"unit price": 4, "icon": "/i/1"}], "ids": [7], "meta": {}})
    }

    #[test]
    fn each_field_gets_the_changes_that_would_alter_it() {
        let wanted = [
            "$.items: missing empty_array null wrong_type",
            "$.items[*]['unit price']: missing null wrong_type huge_number",
            "$.items[*].note: missing",
            "$.items[*].icon: missing empty long_text emoji special_char image_unreachable null wrong_type",
            "$.ids: missing empty_array null wrong_type",
            "$.ids[*]: null wrong_type huge_number",
            "$.meta: missing null wrong_type",
        ];
        assert_eq!(trials(&Narrowing::default(), &cart()).unwrap(), wanted);
    }

    #[test]
    fn narrowing_leaves_some_and_never_silently_none() {
        let (fields, skipped_fields) = (vec!["items".into()], vec!["icon".into()]);
        let narrowing = Narrowing { fields, skipped_fields, changes: vec![ChangeAction::Null], urls: Vec::new() };
        assert_eq!(trials(&narrowing, &cart()).unwrap(), ["$.items: null", "$.items[*]['unit price']: null"]);
        assert!(trials(&narrowing, &json!({"itmes": 1})).unwrap_err().message.contains("no field"));
        let marker = json!({"_truncated": true, "_original_bytes": 1});
        assert!(trials(&Narrowing::default(), &marker).unwrap_err().message.contains("recorded_body_bytes"));
    }
}
