//! Takes credentials and personal data out of recorded traffic and logs. A body keeps its keys, shape and JSON types, so
//! that its fields can still be listed. Only what came from the app or its server is redacted, never our own fields.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde_json::{Number, Value, json};
use tapproof_screen::mask::Masker;
use tapproof_types::{
    ids::{Digest, Hasher},
    url_password::hide_passwords,
};

use super::{
    Address, Exchange, UrlPattern,
    json::{Json, Kind},
    pattern,
};
use crate::template::depth;

/// What stands in place of hidden text. A hidden number is 0.
pub const HIDDEN: &str = "***REDACTED***";

/// The backslashes before a quote that lies some five strings deep.
const OVERWRAPPED: &str = r"\\\\\\\\\\\\\\\";

pub struct Redactor<'a> {
    /// The masker that knows the task's secrets.
    pub masker: &'a Masker,
    /// Further keys to hide, from the settings.
    pub keys: &'a [String],
    /// The plan's patterns. A query value that one of them spells out stays, since the judge must find it.
    pub patterns: &'a [UrlPattern],
    /// Each `request_body` of the plan, with its values filled in.
    pub request_bodies: &'a [Value],
}

impl Redactor<'_> {
    pub fn exchange(&self, exchange: &mut Exchange) {
        exchange.url = self.url(&exchange.url);
        exchange.request_body.iter_mut().for_each(|body| self.request_body(body));
        for change in &mut exchange.changes {
            let keys =
                change.path.split(['.', '[', ']', '\'']).filter(|key| !key.bytes().all(|byte| byte.is_ascii_digit()));
            let (hidden, key) = keys.fold((false, ""), |(hidden, above), key| (hidden || self.hides(above, key), key));
            // What an action makes up is nobody's secret, and is the point of the record.
            let after = change.after.as_mut().filter(|_| change.action.writes_value() || !change.applied);
            change.before.iter_mut().chain(after).for_each(|value| self.value(value, key, hidden));
            for value in change.before.iter_mut().chain(&mut change.after) {
                let most = if depth(value) > DEEPEST_VALUE { 0 } else { LONGEST_VALUE };
                *value = bounded(value.take(), most);
            }
            std::iter::once(&mut change.path).chain(&mut change.candidates).for_each(|path| *path = self.text(path));
        }
        exchange.fault.iter_mut().for_each(|fault| fault.message = self.masker.scrub(&fault.message));
    }

    /// A value that one of the plan's `request_body` has too stays, since the judge must find it.
    fn request_body(&self, body: &mut Value) {
        fn is_spelt(value: &Value, part: &Value) -> bool {
            match part {
                Value::Array(items) => items.iter().any(|item| is_spelt(value, item)),
                Value::Object(map) => map.values().any(|item| is_spelt(value, item)),
                scalar => super::subset::has(value, scalar),
            }
        }
        match body {
            Value::Array(items) => items.iter_mut().for_each(|item| self.request_body(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.request_body(item)),
            scalar => {
                let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
                *scalar =
                    Some(self.masker.scrub(&text)).filter(|masked| *masked != text).map_or(scalar.take(), Value::from);
                if !self.request_bodies.iter().any(|part| is_spelt(scalar, part)) {
                    *scalar = HIDDEN.into();
                }
            }
        }
    }

    pub fn body(&self, body: &mut Value) {
        self.value(body, "", false);
    }

    /// Redacts one message of an app's log. JSON in which there is nothing to hide keeps its spelling.
    pub fn log(&self, message: &str) -> String {
        let Ok(before @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(message) else {
            return self.text(message);
        };
        let mut after = before.clone();
        self.body(&mut after);
        if after == before { self.text(message) } else { self.masker.scrub(&after.to_string()) }
    }

    /// A body as it is recorded: compact JSON, or if that is longer than `most` bytes, a [marker](bounded).
    pub fn recorded(&self, body: Json<'_>, most: usize) -> String {
        let mut copy = Redaction::new(self, most);
        copy.write(body, "", false, 0);
        copy.finish()
    }

    fn value(&self, value: &mut Value, key: &str, hidden: bool) {
        let (text, mut copy) = (value.to_string(), Redaction::new(self, usize::MAX));
        if let Some(json) = Json::parse(&text) {
            copy.write(json, key, hidden, 0);
        }
        *value = serde_json::from_str(&copy.finish()).unwrap_or_else(|_| HIDDEN.into());
    }

    /// Whether everything under this key, which is itself under `above`, is to be hidden.
    fn hides(&self, above: &str, key: &str) -> bool {
        let (words, above) = (words(key), words(above));
        let joined = words.concat();
        let has = |words: &[String], list: &[&str]| {
            words.iter().any(|word| list.contains(&word.as_str()) || list.contains(&word.trim_end_matches('s')))
        };
        // A product's name is harmless, and a customer's is not.
        let of_a_person = has(&words, PEOPLE) || (words.len() == 1 && has(&above, PEOPLE));
        TELLING_PARTS.iter().any(|part| joined.contains(part))
            || has(&words, TELLING_WORDS)
            || (of_a_person && has(&words, &["name", "id", "no", "number"]))
            || (words.len() == 1 && has(&words, &["user", "account"]))
            || self.keys.iter().any(|listed| self::words(listed).concat() == joined)
    }

    /// Text without the task's secrets, and without what looks like a credential or a way to reach someone.
    fn text(&self, text: &str) -> String {
        let text = self.masker.scrub(text);
        let text = IN_A_URL.replace_all(&text, format!("${{1}}{HIDDEN}"));
        TELLING_TEXT.replace_all(&text, HIDDEN).into_owned()
    }

    fn url(&self, url: &str) -> String {
        let url = &hide_passwords(url);
        let Some(address) = Address::parse(url) else { return self.text(url) };
        let path = pattern::decoded(address.path);
        let path = Some(self.text(&path)).filter(|shown| *shown != path).map(|shown| shown.replace('?', "%3F"));
        let pair = |pair: &str| match (pair.split_once('='), pattern::pairs(pair).next()) {
            (_, Some((key, value))) if self.patterns.iter().any(|own| own.spells(&key, &value)) => {
                self.masker.scrub(pair)
            }
            (Some((key, "")), _) => format!("{}=", self.text(key)),
            (Some((key, _)), _) => format!("{}={HIDDEN}", self.text(key)),
            (None, _) => HIDDEN.to_owned(),
        };
        let query = address.query.split('&').filter(|pair| !pair.is_empty()).map(pair).collect::<Vec<_>>().join("&");
        let host = self.masker.scrub(address.host);
        Address { host: &host, path: path.as_deref().unwrap_or(address.path), query: &query, ..address }.url()
    }
}

/// A redacted copy of one body, which is written as the body is read.
struct Redaction<'a> {
    redactor: &'a Redactor<'a>,
    most: usize,
    text: String,
    /// The hash and length of what was dropped from `text` once that grew longer than `most`.
    overflow: Option<(Hasher, usize)>,
    /// A cache, by the key above and the key itself. A list repeats the same few, and working one out takes several
    /// regexes.
    keys: HashMap<(String, String), Key>,
}

#[derive(Clone)]
struct Key {
    /// What stands in its place, if it must not show itself.
    shown: Option<String>,
    hides: bool,
}

impl<'a> Redaction<'a> {
    fn new(redactor: &'a Redactor<'a>, most: usize) -> Self {
        Self { redactor, most, text: String::new(), overflow: None, keys: HashMap::new() }
    }

    /// Gives the value's length. `level` counts the lists and maps around it.
    fn write(&mut self, value: Json<'_>, key: &str, hidden: bool, level: usize) -> usize {
        let brackets = match value.kind() {
            Kind::Array if level < Json::DEEPEST => ["[", "]"],
            Kind::Object if level < Json::DEEPEST => ["{", "}"],
            _ => {
                let shown = self.leaf(value, key, hidden, level);
                self.push(&shown);
                return value.length();
            }
        };
        self.push(brackets[0]);
        let mut has_altered_key = false;
        let length = value.members(|member| {
            self.push(if member.index == 0 { "" } else { "," });
            let Some(name) = member.key.map(|name| readable(name).unwrap_or(Cow::Borrowed(HIDDEN))) else {
                return self.write(member.value, key, hidden, level + 1);
            };
            let Key { shown, hides } = self.key(key, &name);
            // Keys that were hidden alike must still differ.
            let shown = shown.map(|shown| match std::mem::replace(&mut has_altered_key, true) {
                true => format!("{shown}{}", member.index),
                false => shown,
            });
            self.push(&quoted(shown.as_deref().unwrap_or(&name)));
            self.push(":");
            // It is looked at again for each key under it.
            let above = &name[..name.floor_char_boundary(LONGEST_KEY)];
            self.write(member.value, above, hidden || hides, level + 1)
        });
        self.push(brackets[1]);
        length
    }

    fn leaf<'t>(&self, value: Json<'t>, key: &str, hidden: bool, level: usize) -> Cow<'t, str> {
        let masker = self.redactor.masker;
        match value.kind() {
            Kind::Word => value.text().into(),
            Kind::Number => {
                let digits = value.text().parse::<Number>().ok().filter(|_| !hidden).map(|number| number.to_string());
                digits.filter(|own| !masker.is_watchful() || masker.scrub(own) == *own).map_or("0".into(), Cow::Owned)
            }
            Kind::String => match readable(value).filter(|text| !hidden || text.is_empty()) {
                Some(text) => quoted(&self.string(&text, key, level)).into(),
                None => quoted(HIDDEN).into(),
            },
            Kind::Array | Kind::Object => quoted(HIDDEN).into(),
        }
    }

    /// Some APIs wrap JSON in a string.
    fn string(&self, text: &str, key: &str, level: usize) -> String {
        let wrapped = text.trim_start().starts_with(['[', '{']).then(|| Json::parse(text)).flatten();
        let Some(wrapped) = wrapped else { return self.redactor.text(text) };
        let mut copy = Redaction::new(self.redactor, usize::MAX);
        copy.write(wrapped, key, false, level + LEVELS_OF_A_WRAPPING);
        // Each wrapping doubles the backslashes, so a few dozen could fill the memory.
        Some(copy.finish()).filter(|own| !own.contains(OVERWRAPPED)).unwrap_or_else(|| HIDDEN.to_owned())
    }

    fn key(&mut self, above: &str, name: &str) -> Key {
        let redactor = self.redactor;
        // A key that is too long to read may be any.
        let work_out = || Key {
            shown: Some(redactor.text(name)).filter(|shown| shown != name || name == HIDDEN),
            hides: name == HIDDEN || redactor.hides(above, name),
        };
        if name.len() > LONGEST_KEY {
            return work_out();
        }
        if self.keys.len() == REMEMBERED_KEYS {
            self.keys.clear();
        }
        self.keys.entry((above.to_owned(), name.to_owned())).or_insert_with(work_out).clone()
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > self.most {
            self.let_go();
        }
    }

    fn let_go(&mut self) {
        let (hasher, length) = self.overflow.get_or_insert_default();
        hasher.update(self.text.as_bytes());
        *length += self.text.len();
        self.text.clear();
    }

    fn finish(mut self) -> String {
        if self.overflow.is_some() {
            self.let_go();
        }
        self.overflow.map_or(self.text, |(hasher, length)| marker(length, hasher.finish()).to_string())
    }
}

/// What a string says, unless it is too long to be searched for what must not show.
fn readable(string: Json<'_>) -> Option<Cow<'_, str>> {
    (string.length() <= LONGEST_TEXT).then(|| string.string()).flatten()
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("any text can be a JSON string")
}

/// The value, or if its JSON is longer than `most` bytes, a marker with that length and its SHA-256.
pub fn bounded(value: Value, most: usize) -> Value {
    let json = value.to_string();
    if json.len() <= most {
        return value;
    }
    marker(json.len(), Digest::of(json.as_bytes()))
}

/// A value before or after a change, as it stands in an exchange. One that is too long for that is never parsed, and
/// so never redacted. Its marker has no digest, against which a guess at a secret could be checked.
pub fn field_value(json: &str) -> Value {
    let parsed = (json.len() <= LONGEST_VALUE).then(|| serde_json::from_str(json).ok()).flatten();
    parsed.unwrap_or_else(|| json!({"_truncated": true, "_original_bytes": json.len()}))
}

fn marker(length: usize, digest: Digest) -> Value {
    json!({"_truncated": true, "_original_bytes": length, "_sha256": digest})
}

/// `userID`, `user_id` and `User-Id` are each `user` and `id`.
fn words(key: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Z]?[a-z]+|[A-Z]+|[^\x00-\x7f]+").expect("a valid regex"));
    WORD.find_iter(key).map(|word| word.as_str().to_lowercase()).collect()
}

/// The size limit for a value before or after a change, which is stored in the event itself.
const LONGEST_VALUE: usize = 2048;
/// An event that nests too deep could not be read back.
const DEEPEST_VALUE: usize = 16;
/// Each wrapping holds a copy of its text while that is read, so few are allowed.
const LEVELS_OF_A_WRAPPING: usize = 16;
/// The longest text, in bytes. Searching a text takes several copies of it.
const LONGEST_TEXT: usize = 1 << 20;
/// The longest key, in bytes, that is remembered or that affects the keys under it.
const LONGEST_KEY: usize = 128;
const REMEMBERED_KEYS: usize = 1024;

/// These mark a key as private wherever they stand in it, however it is divided into words.
const TELLING_PARTS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "authorization",
    "cookie",
    "session",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "signature",
    "username",
    "nickname",
    "firstname",
    "lastname",
    "fullname",
    "realname",
    "surname",
    "userid",
    "openid",
    "unionid",
    "deviceid",
    "email",
    "telephone",
    "phonenumber",
    "address",
    "birth",
    "passport",
    "idcard",
    "cardnumber",
    "creditcard",
    "密码",
    "手机",
    "电话",
    "邮箱",
    "地址",
    "姓名",
    "身份证",
];
const TELLING_WORDS: &[&str] = &[
    "auth", "pwd", "pass", "pin", "otp", "jwt", "csrf", "xsrf", "sid", "uid", "did", "udid", "imei", "oaid", "idfa",
    "idfv", "ip", "phone", "mobile", "tel", "ssn", "iban", "cvv", "cvc", "dob",
];
const PEOPLE: &[&str] = &[
    "user",
    "account",
    "customer",
    "member",
    "owner",
    "contact",
    "profile",
    "recipient",
    "receiver",
    "buyer",
    "patient",
    "person",
    "device",
];

/// Query values. The password in front of a host is the masker's to find.
static IN_A_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([?&#;][A-Za-z0-9_.%\[\]-]+=)[^\s&#@"'<>]*"#).expect("a valid regex"));

/// E-mail addresses, JSON web tokens, bearer tokens, private keys, well-known API keys and telephone numbers.
static TELLING_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"[A-Za-z0-9._%+-]+@[A-Za-z][A-Za-z0-9-]*(?:\.[A-Za-z0-9-]+)+",
        r"eyJ[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]*",
        r"(?:Bearer|Basic) [A-Za-z0-9._~+/=-]{16,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*",
        r"(?-u:\b)(?:[sr]k[_-](?:live|test|proj)[_-]|gh[pousr]_|xox[abp]-|AKIA|AIza)[A-Za-z0-9_-]{12,}",
        r"\+[0-9][0-9 ()-]{8,16}[0-9]|(?-u:\b)1[3-9][0-9]{9}(?-u:\b)",
    ];
    Regex::new(&kinds.join("|")).expect("a valid regex")
});
