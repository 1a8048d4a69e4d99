//! Finds the password in a URL, as in `https://user:password@host`, by its place alone, and hides it.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;

/// What stands for a password that is no known secret.
pub const MARKER: &str = "⟦url_password⟧";

/// The text with a marker for the password of each URL in it.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    replace(text, |password| is_literal(password).then(|| MARKER.to_owned()))
}

/// The same with a star for each character, for a line whose columns must stay as they are.
pub fn star_passwords(line: &str) -> Cow<'_, str> {
    replace(line, |password| is_literal(password).then(|| "*".repeat(password.chars().count())))
}

/// Where the passwords stand that are spelt out.
pub fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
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

/// It is neither a marker nor the name of a secret.
pub fn is_literal(password: &str) -> bool {
    let is_marker = password.starts_with('⟦') && password.ends_with('⟧');
    !is_marker && secret_in(password).is_none()
}

/// The `NAME` of `${secret.NAME}`.
pub fn secret_in(password: &str) -> Option<&str> {
    password.strip_prefix("${secret.")?.strip_suffix('}').filter(|name| !name.contains('}'))
}

/// The text with each password for which `with` has a replacement replaced.
pub fn replace(text: &str, mut with: impl FnMut(&str) -> Option<String>) -> Cow<'_, str> {
    let (mut replaced, mut done) = (String::new(), 0);
    for place in places(text) {
        if let Some(new) = with(&text[place.clone()]) {
            replaced.extend([&text[done..place.start], &new]);
            done = place.end;
        }
    }
    if done == 0 { text.into() } else { (replaced + &text[done..]).into() }
}

/// What ends a text that was cut short.
pub const CUT: &str = " …(cut)";

/// A URL as it stands or as JSON has it, and one inside another's query. Neither search passes a slash, so each
/// character of a text is read a bounded number of times.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let plain = format!(r#":(?:\\*/){{2}}[^\s/?#:"<>\\\[]*:([^\s/?#"<>\\]+)(?:@|{})"#, regex::escape(CUT));
    let escaped = r#"(?:[^\s%&/?#"<>\\]|%[013-9A-Fa-f][0-9A-Fa-f]|%2[0-9A-Ea-e])"#;
    Regex::new(&format!("{plain}|%3[Aa]%2[Ff]%2[Ff]{escaped}*?%3[Aa]({escaped}+)%40")).expect("a valid regex")
});
