//! What a scalar's text means for each kind of field, and whether that value makes sense.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use tapproof_plan::{
    Chord,
    template::{self, Piece, is_name},
    traffic::{FieldPath, PagePattern, UrlPattern},
};
use tapproof_screen::text::{fold, quote};
use tapproof_types::{
    device::Platform,
    ids::{AppId, Digest},
};

use super::{
    tree::{Node, Read, same_word},
    vocabulary::{Kind, LONGEST_MS, MANY, WORD_ALIASES},
};

/// `pieces` is the node's text with its variables filled in; the names that are left are for the node to fill.
pub(super) fn read(kind: Kind, pieces: &[Piece<'_>], node: &Node, platform: Option<Platform>) -> Read<Value> {
    let late = pieces.iter().find_map(|piece| if let Piece::Name(name) = piece { Some(name) } else { None });
    let text = sample(pieces);
    let wrong = || node.error(format!("expected {}, found {}", wanted(kind), quote(&text)));
    let template = |sound: bool| if sound { Ok(template::join(pieces).into()) } else { Err(wrong()) };
    let number = || text.trim().parse::<f64>().ok();
    match (kind, late) {
        (Kind::Text | Kind::Literal | Kind::Regex, _) if fold(&text).is_empty() => {
            Err(node.error("the text is empty").hint("white space, icons and invisible marks do not count as text"))
        }
        (Kind::Text | Kind::AnyText | Kind::Typed | Kind::Regex, _)
        | (Kind::Url | Kind::Locale | Kind::UrlPattern | Kind::PagePattern | Kind::FieldPath | Kind::Count, Some(_)) => {
            template(true)
        }
        (Kind::UrlPattern, None) => {
            let hint = "write it as https://host/path, host/path or /path, where `*` stands for anything";
            text.parse::<UrlPattern>()
                .map_err(|why| node.error(format!("the URL cannot be used: {why}")).hint(hint))?;
            template(true)
        }
        (Kind::PagePattern, None) => {
            let hint = "write it as https://host/path, /path?key=value or #/route, where `*` stands for anything";
            text.parse::<PagePattern>()
                .map_err(|why| node.error(format!("the URL cannot be used: {why}")).hint(hint))?;
            template(true)
        }
        (Kind::Digest, None) => {
            text.trim().to_lowercase().parse::<Digest>().map(|own| own.as_str().into()).map_err(|_| wrong())
        }
        (Kind::FieldPath, None) => {
            let hint = "write it as items[0].price, or as JSONPath: $.items[*].price";
            text.parse::<FieldPath>()
                .map_err(|why| node.error(format!("the path cannot be used: {why}")).hint(hint))?;
            template(true)
        }
        (Kind::Url, None) => template(url::Url::parse(&text).is_ok()),
        (Kind::Locale, None) if LOCALE.is_match(&text) => Ok(text.replace('_', "-").into()),
        (Kind::App, None) if platform == Some(Platform::Web) && !is_web_url(&text) => {
            let error = node.error(format!("on the web an app is an http or https URL, and {} is not", quote(&text)));
            Err(error.hint("write it in full, as in http://localhost:8080/"))
        }
        (Kind::App, _) => template(template::join(pieces).parse::<AppId>().is_ok()),
        (_, Some(name)) => {
            Err(node.error(format!("`${{{name}}}` has no value until the plan runs, too late for this field")))
        }
        (Kind::Literal, None) => Ok(text.as_str().into()),
        (Kind::Name, None) if is_name(&text) => Ok(text.as_str().into()),
        (Kind::Flag, None) => match word(&text, &["true", "yes", "on", "false", "no", "off"]) {
            Some(word) => Ok(matches!(word, "true" | "yes" | "on").into()),
            None => Err(wrong()),
        },
        (Kind::Word(words), None) => {
            let unknown =
                || node.error(format!("unknown value {}", quote(&text))).suggest(&text, words.iter().copied());
            word(&text, words).map(Value::from).ok_or_else(unknown)
        }
        (Kind::Chord, None) => match Chord::read(&text, |part| word(part, &Chord::words())) {
            Ok(chord) => Ok(chord.to_string().into()),
            Err("") => Err(wrong()),
            Err(part) => Err(node.error(format!("unknown key {}", quote(part))).suggest(part, Chord::words())),
        },
        (Kind::Whole(least, most), None) => number().and_then(|number| whole(number, least, most)).ok_or_else(wrong),
        (Kind::Count, None) => number().and_then(|number| whole(number, 0, MANY)).ok_or_else(wrong),
        (Kind::Millis(least), None) => millis(&text).and_then(|ms| whole(ms, least, LONGEST_MS)).ok_or_else(wrong),
        (Kind::Number(least, most), None) => {
            number().filter(|number| (least..=most).contains(number)).map(Value::from).ok_or_else(wrong)
        }
        _ => Err(wrong()),
    }
}

/// With a letter in place of each late value, the rest can still be checked.
pub(super) fn sample(pieces: &[Piece<'_>]) -> String {
    pieces.iter().map(|piece| if let Piece::Text(text) = piece { *text } else { "x" }).collect()
}

/// What a field of this kind holds, to follow "expected".
pub(super) fn wanted(kind: Kind) -> String {
    match kind {
        Kind::Flag => "true or false".to_owned(),
        Kind::Whole(least, most) => format!("a whole number from {least} to {most}"),
        Kind::Count => wanted(Kind::Whole(0, MANY)),
        Kind::Number(least, most) => format!("a number from {least} to {most}"),
        Kind::Millis(least) => format!("a time from {least} ms to 24 h, such as 500 or 2s"),
        Kind::Word(words) => format!("one of {}", words.join(", ")),
        Kind::Chord => "a key such as enter, f5 or ctrl+s".to_owned(),
        Kind::Name => "a name of letters, digits, `_` and `-`".to_owned(),
        Kind::Url => "a URL with its scheme, such as https://example.com/".to_owned(),
        Kind::Digest => "a SHA-256 of 64 hexadecimal digits".to_owned(),
        Kind::Locale => "a language tag such as de or pt-BR".to_owned(),
        Kind::App => "an app id with no spaces, not starting with `-`".to_owned(),
        _ => "text".to_owned(),
    }
}

pub(super) fn word(written: &str, words: &[&'static str]) -> Option<&'static str> {
    let aliases = WORD_ALIASES.iter().filter(|(_, word)| words.contains(word)).copied();
    let mut spellings = words.iter().map(|&word| (word, word)).chain(aliases);
    spellings.find(|(spelling, _)| same_word(written, spelling)).map(|(_, word)| word)
}

pub(super) fn platform(written: &str) -> Option<Platform> {
    word(written, Platform::WORDS)?.parse().ok()
}

fn whole(number: f64, least: u64, most: u64) -> Option<Value> {
    (number.fract() == 0.0 && (least as f64..=most as f64).contains(&number)).then(|| (number as u64).into())
}

/// A bare number is milliseconds, and is not rounded: `wait: 1.5` was meant as seconds.
fn millis(text: &str) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let with_unit = || Some((humantime::parse_duration(&text).ok()?.as_secs_f64() * 1e3).round());
    text.parse().ok().or_else(with_unit)
}

fn is_web_url(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

static LOCALE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,8}$").expect("a valid regex"));
