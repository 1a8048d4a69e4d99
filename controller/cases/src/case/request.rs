//! The request that a case is about, as far as its author said. Nothing that was left out is guessed here.

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_plan::traffic::UrlPattern;
use tapproof_screen::text::{nearest, quote};

/// A part that is missing is `pending_capture`: each lane settles it from its own traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// In capitals.
    pub method: Option<String>,
    /// In lower case, with its port if one was written.
    pub host: Option<String>,
    /// It starts with `/`, and `*` stands for anything. A query follows if one was written.
    pub path: Option<String>,
}

impl Request {
    /// Reads `GET https://shop.test/api/cart`, where any of method, scheme, host and path may be left out.
    /// A placeholder (`{id}`, `:id`, `<id>`) becomes `*`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (method, url) = split_method(text);
        let unfit = |why: &str| format!("{} is not a request: {why}", quote(text));
        if url.contains(char::is_whitespace) || text.is_empty() {
            return Err(unfit("write it as GET https://host/path, or with some of that left out"));
        }
        let url = without_placeholders(url.split('#').next().unwrap_or_default());
        if !url.is_empty() {
            url.parse::<UrlPattern>().map_err(|why| unfit(&why))?;
        }
        let url = url.split_once("://").filter(|(scheme, _)| !scheme.contains('/')).map_or(&*url, |(_, rest)| rest);
        let (host, path) = url.split_at(url.find('/').unwrap_or(url.len()));
        if METHODS.contains(&host) {
            return Err(unfit("write one method, then a space, then the path"));
        }
        // In `api/cart`, `api` is no host.
        let (host, path) = match host.contains(['.', ':', '*']) || host == "localhost" || path.is_empty() {
            true => (host, path.to_owned()),
            false => ("", format!("/{}", url.trim_start_matches('/'))),
        };
        Ok(Self {
            method: method.map(str::to_owned),
            host: Some(host.to_lowercase()).filter(|host| !host.is_empty() && host != "*"),
            path: Some(path).filter(|path| !path.is_empty()),
        })
    }

    /// The method that a word is, or is a slip for.
    pub(crate) fn nearest_method(word: &str) -> Option<String> {
        nearest(word, METHODS.map(str::to_lowercase).iter().map(String::as_str)).map(str::to_uppercase)
    }

    /// Whether it lacks its method, host or path.
    pub fn is_pending(&self) -> bool {
        self.method.is_none() || self.host.is_none() || self.path.is_none()
    }

    /// The [pattern](UrlPattern) that matches whatever it could mean.
    pub fn pattern(&self) -> String {
        match (&self.host, &self.path) {
            (None, None) => "*".to_owned(),
            (host, path) => [host, path].into_iter().flatten().map(String::as_str).collect(),
        }
    }

    /// Itself, with the parts that it lacks taken from `other`.
    pub fn or(&self, other: &Self) -> Self {
        let part = |own: &Option<String>, other: &Option<String>| own.as_ref().or(other.as_ref()).cloned();
        Self {
            method: part(&self.method, &other.method),
            host: part(&self.host, &other.host),
            path: part(&self.path, &other.path),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.method.iter().try_for_each(|method| write!(f, "{method} "))?;
        f.write_str(&self.pattern())
    }
}

/// The method that a text starts with, in any letter case and with any punctuation after it, and the rest.
fn split_method(text: &str) -> (Option<&'static str>, &str) {
    let (word, after) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let rest = after.trim_start_matches(PUNCTUATION);
    // `get.shop.test` and `post:8080` are hosts, and `post/7` is a path.
    let is_apart = rest.is_empty()
        || rest.starts_with(char::is_whitespace)
        || (rest != after && (rest.starts_with('/') || rest.starts_with("http://") || rest.starts_with("https://")));
    match METHODS.into_iter().find(|method| is_apart && method.eq_ignore_ascii_case(word)) {
        Some(method) => (Some(method), rest.trim_start()),
        None => (None, text),
    }
}

fn without_placeholders(url: &str) -> String {
    static PLACEHOLDER: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"\$?\{+[^{}]*\}+|<[^<>]*>|(/):[A-Za-z_][A-Za-z0-9_]*").expect("a valid regex")
    });
    PLACEHOLDER.replace_all(url, "${1}*").into_owned()
}

/// What people type after a word without meaning it as part of the word.
pub(crate) const PUNCTUATION: [char; 12] = ['.', ',', ':', ';', '!', '。', '．', '，', '、', '：', '；', '！'];
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
