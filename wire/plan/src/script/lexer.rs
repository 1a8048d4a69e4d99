//! As much reading of JavaScript as it takes to find where a `${...}` ends and which names it uses.

/// A name, with the members that follow it, as in `order.json.total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub chain: &'a str,
    /// The code may give this name a meaning itself, or only ask whether it has one.
    pub may_be_local: bool,
}

/// The length of the code that `text` starts with, up to the `}` that closes it.
pub fn length_of_code(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (at, token) in tokens(text) {
        match token {
            "{" => depth += 1,
            "}" if depth == 0 => return Some(at),
            "}" => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The names that stand by themselves in the code, which are not those of members.
pub fn references(code: &str) -> Vec<Reference<'_>> {
    let tokens: Vec<(usize, &str)> = tokens(code).collect();
    let token = |at: usize| tokens.get(at).map_or("", |(_, token)| *token);
    let can_declare = tokens.iter().any(|(_, token)| matches!(*token, "=>" | "{"));
    let mut found = Vec::new();
    for (at, &(start, name)) in tokens.iter().enumerate() {
        let before = at.checked_sub(1).map_or("", token);
        if name.starts_with('`') {
            // Any word in a template literal may be in one of its own `${...}`.
            let words = name.split(|c| !is_in_name(c)).filter(|word| is_name(word));
            found.extend(words.map(|name| Reference { name, chain: name, may_be_local: true }));
        } else if is_name(name) && before != "." {
            let mut last = at;
            while token(last + 1) == "." && is_name(token(last + 2)) {
                last += 2;
            }
            let chain = &code[start..tokens[last].0 + token(last).len()];
            found.push(Reference { name, chain, may_be_local: can_declare || before == "typeof" });
        }
    }
    found
}

/// The script with the test of each `while` and `for (;;)` storing its own line in the global `name`.
pub(super) fn with_loop_lines(code: &str, name: &str) -> String {
    let tokens: Vec<(usize, &str)> = tokens(code).collect();
    let token = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map_or("", |(_, token)| *token);
    let (mut marked, mut copied, mut line) = (String::new(), 0, 1);
    // For each open bracket, whether it is a `for`'s whose test is still to come.
    let mut open = Vec::new();
    for (at, &(start, own)) in tokens.iter().enumerate() {
        let keyword = if token(at.checked_sub(2)) == "." { "" } else { token(at.checked_sub(1)) };
        let next = token(Some(at + 1));
        let starts_test = match own {
            "(" | "[" | "{" => {
                open.push(own == "(" && keyword == "for");
                own == "(" && keyword == "while" && next != ")"
            }
            ")" | "]" | "}" => {
                open.pop();
                false
            }
            ";" => open.last_mut().is_some_and(std::mem::take),
            _ => false,
        };
        if starts_test {
            line += code[copied..start].matches('\n').count();
            marked.extend([&code[copied..=start], &format!("{name} = {line}"), if next == ";" { "" } else { "," }]);
            copied = start + 1;
        }
    }
    marked + &code[copied..]
}

/// Each with its place. A string, a regex, a word and a number are one token each, and comments are none.
fn tokens(code: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut at, mut last) = (0, "");
    std::iter::from_fn(move || {
        loop {
            let rest = code[at..].trim_start();
            at = code.len() - rest.len();
            let first = rest.chars().next()?;
            let follows_value = last.ends_with(|c| is_in_name(c) || ")]}'\"`".contains(c)) && last != "return";
            let length = match first {
                '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
                '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
                '/' if !follows_value => {
                    let end = length_of_quoted(rest);
                    end + length_of_word(&rest[end..])
                }
                '\'' | '"' | '`' => length_of_quoted(rest),
                '.' if rest.starts_with("...") => 3,
                '=' if rest.starts_with("=>") => 2,
                first => length_of_word(rest).max(first.len_utf8()),
            };
            let (start, token) = (at, &rest[..length]);
            at += length;
            if !token.starts_with("//") && !token.starts_with("/*") {
                last = token;
                return Some((start, token));
            }
        }
    })
}

/// Of a string or a regex, whose first character also ends it. One that never ends takes the rest.
fn length_of_quoted(text: &str) -> usize {
    let (mut bytes, mut is_in_class) = (text.bytes().enumerate(), false);
    let quote = bytes.next().map(|(_, quote)| quote);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'[' | b']' if quote == Some(b'/') => is_in_class = byte == b'[',
            _ if Some(byte) == quote && !is_in_class => return at + 1,
            _ => {}
        }
    }
    text.len()
}

fn length_of_word(text: &str) -> usize {
    text.find(|c| !is_in_name(c)).unwrap_or(text.len())
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| is_in_name(c) && !c.is_numeric())
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}
