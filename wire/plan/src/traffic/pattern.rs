//! Which requests a step or criterion names. The proxy and the judge match with the same code.

use std::{borrow::Cow, str::FromStr};

use crate::policy::fits_wildcards;

/// `https://host:port/path?key=value`, where all but one of host and path may be left out, and `*` stands for any
/// run of characters. What is left out matches anything.
#[derive(Clone, Debug, PartialEq)]
pub struct UrlPattern {
    secure: Option<bool>,
    host: String,
    port: Option<u16>,
    path: String,
    query: Vec<(String, String)>,
}

/// Where a request goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address<'a> {
    pub secure: bool,
    /// An IPv6 address keeps its brackets.
    pub host: &'a str,
    pub port: u16,
    pub path: &'a str,
    pub query: &'a str,
}

impl UrlPattern {
    pub fn matches(&self, address: &Address<'_>) -> bool {
        let has = |(key, value): &(String, String)| {
            pairs(address.query).any(|pair| pair.0 == **key && fits_wildcards(value, &pair.1))
        };
        self.secure.is_none_or(|secure| secure == address.secure)
            && self.names_host(address.host, address.port)
            && fits_wildcards(&self.path, &decoded(address.path))
            && self.query.iter().all(has)
    }

    /// Whether it could match a request inside a TLS connection to this host.
    pub fn decrypts(&self, host: &str, port: u16) -> bool {
        self.secure != Some(false) && self.names_host(host, port)
    }

    /// Whether the pattern matches any host.
    pub fn is_for_any_host(&self) -> bool {
        self.host == "*"
    }

    /// Whether it asks for this query value in particular, which is then no secret from the plan's readers.
    pub(super) fn spells(&self, key: &str, value: &str) -> bool {
        self.query.iter().any(|(own, wanted)| own == key && wanted != "*" && fits_wildcards(wanted, value))
    }

    /// The pairs of a query that these patterns ask about, with no value that one of them does not spell out.
    pub fn named_part<'p>(patterns: impl Iterator<Item = &'p Self> + Clone, query: &str) -> String {
        let mut named = url::form_urlencoded::Serializer::new(String::new());
        for (key, value) in pairs(query) {
            if patterns.clone().any(|pattern| pattern.spells(&key, &value)) {
                named.append_pair(&key, &value);
            } else if patterns.clone().any(|pattern| pattern.query.iter().any(|(own, _)| *own == key)) {
                named.append_pair(&key, "");
            }
        }
        named.finish()
    }

    pub fn names_host(&self, host: &str, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && fits_wildcards(&self.host, &host.trim_end_matches('.').to_ascii_lowercase())
    }
}

impl FromStr for UrlPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().split('#').next().unwrap_or_default();
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (secure, rest) = match text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
            Some((scheme, rest)) => match scheme.to_ascii_lowercase().as_str() {
                "https" | "wss" => (Some(true), rest),
                "http" | "ws" => (Some(false), rest),
                "*" => (None, rest),
                _ => return Err(format!("the proxy sees http and https, not `{scheme}`")),
            },
            None if text.is_empty() => return Err("it has neither a host nor a path".to_owned()),
            None => (None, text),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = split_port(authority);
        let port =
            port.filter(|&port| port != "*").map(|port| port.parse().map_err(|_| format!("`{port}` is not a port")));
        // As other tools' globs have it, `**/cart` is that path at any depth of any host.
        let at_any_depth = authority == "**" && !path.is_empty();
        let host = match host {
            "" | "**" => "*".to_owned(),
            _ if host.contains('*') => host.to_ascii_lowercase(),
            _ => url::Host::parse(host).map_err(|_| format!("`{host}` is not a host"))?.to_string(),
        };
        let path = if path.is_empty() || at_any_depth { format!("*{}", decoded(path)) } else { decoded(path).into() };
        let query = pairs(query).map(|(key, value)| (key.into_owned(), value.into_owned())).collect();
        Ok(Self { secure, host: host.trim_end_matches('.').to_owned(), port: port.transpose()?, path, query })
    }
}

impl<'a> Address<'a> {
    /// Takes apart the URL of an [exchange](super::Exchange).
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
        let (secure, (host, port)) = (scheme == "https", split_port(authority));
        let port = port.map_or(Some(default_port(secure)), |port| port.parse().ok())?;
        Some(Self { secure, host, port, path, query })
    }

    /// `https://host`, with the port unless it is the usual one.
    pub fn origin(&self) -> String {
        let scheme = if self.secure { "https" } else { "http" };
        let port = if self.port == default_port(self.secure) { String::new() } else { format!(":{}", self.port) };
        format!("{scheme}://{}{port}", self.host)
    }

    pub fn url(&self) -> String {
        format!("{}{}{}{}", self.origin(), self.path, if self.query.is_empty() { "" } else { "?" }, self.query)
    }
}

fn default_port(secure: bool) -> u16 {
    if secure { 443 } else { 80 }
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (authority, None),
    }
}

pub(super) fn pairs(query: &str) -> url::form_urlencoded::Parse<'_> {
    url::form_urlencoded::parse(query.as_bytes())
}

/// A path without its percent signs, so that `/搜索` is the same however it is written.
pub(super) fn decoded(path: &str) -> Cow<'_, str> {
    if !path.contains('%') {
        return path.into();
    }
    let protected = path.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    pairs(&protected).map(|(text, _)| text).collect::<String>().into()
}
