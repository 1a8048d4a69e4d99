//! Takes credentials and personal data out of recorded traffic and logs. A body keeps its keys, shape and JSON types, so
//! that its fields can still be listed. Only what came from the app or its server is redacted, never our own fields.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Address, Exchange, UrlPattern, pattern};
use crate::{ids::Digest, mask::Masker, secret::url::hide_passwords};

/// What stands in place of hidden text. A hidden number is 0.
pub const HIDDEN: &str = "***REDACTED***";

/// The backslashes before a quote that lies some five strings deep.
const OVERWRAPPED: &str = r"\\\\\\\\\\\\\\\";

pub struct Redactor<'a> {
    /// It knows the task's secrets.
    pub masker: &'a Masker,
    /// Further keys to hide, from the settings.
    pub keys: &'a [String],
    /// The plan's patterns. A query value that one of them spells out stays, since the judge must find it.
    pub patterns: &'a [UrlPattern],
}

impl Redactor<'_> {
    pub fn exchange(&self, exchange: &mut Exchange) {
        exchange.url = self.url(&exchange.url);
        for change in &mut exchange.changes {
            let keys =
                change.path.split(['.', '[', ']', '\'']).filter(|key| !key.bytes().all(|byte| byte.is_ascii_digit()));
            let (hidden, key) = keys.fold((false, ""), |(hidden, above), key| (hidden || self.hides(above, key), key));
            // What an action makes up is nobody's secret, and is the point of the record.
            let after = change.after.as_mut().filter(|_| change.action.writes_value() || !change.applied);
            change.before.iter_mut().chain(after).for_each(|value| self.walk(value, key, hidden, 0));
            for value in change.before.iter_mut().chain(&mut change.after) {
                let most = if depth(value) > DEEPEST_VALUE { 0 } else { LONGEST_VALUE };
                *value = bounded(value.take(), most);
            }
            std::iter::once(&mut change.path).chain(&mut change.candidates).for_each(|path| *path = self.text(path));
        }
        exchange.fault.iter_mut().for_each(|fault| fault.message = self.masker.scrub(&fault.message));
    }

    pub fn body(&self, body: &mut Value) {
        self.walk(body, "", false, 0);
    }

    /// One message of an app's log. JSON in which there is nothing to hide keeps its spelling.
    pub fn log(&self, message: &str) -> String {
        let Ok(before @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(message) else {
            return self.text(message);
        };
        let mut after = before.clone();
        self.body(&mut after);
        if after == before { self.text(message) } else { self.masker.scrub(&after.to_string()) }
    }

    /// `level` counts the lists, maps and strings around the value.
    fn walk(&self, value: &mut Value, key: &str, hidden: bool, level: usize) {
        match value {
            Value::String(text) if (hidden || level > DEEPEST_TEXT) && !text.is_empty() => HIDDEN.clone_into(text),
            Value::String(text) => match serde_json::from_str(text) {
                // Some APIs wrap JSON in a string.
                Ok(mut inner @ (Value::Object(_) | Value::Array(_))) => {
                    self.walk(&mut inner, key, false, level + 1);
                    // Each wrapping doubles the backslashes, so a few dozen could fill the memory.
                    let is_overwrapped = |own: &String| own.contains(OVERWRAPPED);
                    *text = Some(inner.to_string()).filter(|own| !is_overwrapped(own)).unwrap_or(HIDDEN.to_owned());
                }
                _ => *text = self.text(text),
            },
            Value::Number(number) => {
                let digits = number.to_string();
                if hidden || self.masker.scrub(&digits) != digits {
                    *value = 0.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, key, hidden, level + 1)),
            Value::Object(map) => {
                for (name, mut item) in std::mem::take(map) {
                    self.walk(&mut item, &name, hidden || self.hides(key, &name), level + 1);
                    let shown = self.text(&name);
                    map.insert(if map.contains_key(&shown) { format!("{shown}{}", map.len()) } else { shown }, item);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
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

/// The value, or if its JSON is longer than `most` bytes, a marker with that length and its SHA-256.
pub fn bounded(value: Value, most: usize) -> Value {
    let json = value.to_string();
    if json.len() <= most {
        return value;
    }
    json!({"_truncated": true, "_original_bytes": json.len(), "_sha256": Digest::of(json.as_bytes())})
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// `userID`, `user_id` and `User-Id` are each `user` and `id`.
fn words(key: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Z]?[a-z]+|[A-Z]+|[^\x00-\x7f]+").expect("a valid regex"));
    WORD.find_iter(key).map(|word| word.as_str().to_lowercase()).collect()
}

/// Of a value before or after a change, which stands in the event itself.
const LONGEST_VALUE: usize = 2048;
/// An event that nests too deep could not be read back.
const DEEPEST_VALUE: usize = 16;
/// The parser's own bound on nesting starts afresh in each wrapped string, so it does not protect the stack.
const DEEPEST_TEXT: usize = 128;

/// These tell wherever they stand in a key, however it is divided into words.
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
