//! A `.env` file as people save it.
//!
//! It is only read: nothing in it enters this process's environment, and `$NAME` in it is plain text. The usual
//! libraries fill that in, which would let a file that came with a folder copy the environment's key into a URL.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use tapproof_model::{
    error::{Code, Error},
    saved::lossy_text,
};

pub(crate) type Variables = HashMap<String, String>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// `NAME=value` or `export NAME=value`, with the name as it is written.
    Usual,
    /// Also in small letters, and as `cmd`, PowerShell or YAML has it. Such a line may be another program's.
    Any,
}

/// Nothing, where there is no such file; a folder of that name is some Python's.
pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let mut read = || -> io::Result<usize> { File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes) };
    match path.is_file().then(&mut read) {
        Some(Err(error)) => Err(Error::new(Code::InvalidRequest, format!("cannot read {}: {error}", path.display()))),
        _ => Ok(lossy_text(&bytes)),
    }
}

/// A line that is no assignment is passed over, since the file is often some other program's too.
pub(crate) fn parse(text: &str, spelling: Spelling) -> Variables {
    let assignment = if spelling == Spelling::Usual { usual_assignment } else { any_assignment };
    let mut variables = Variables::new();
    let mut lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).peekable();
    while let Some(line) = lines.next() {
        let Some((written, value)) = assignment(line) else { continue };
        let name = if spelling == Spelling::Usual { written.to_owned() } else { written.to_ascii_uppercase() };
        let closing = QUOTES.iter().find_map(|&(open, close)| Some((close, value.strip_prefix(open)?)));
        let mut value = closing.map_or_else(|| without_comment(value), |(_, rest)| rest).to_owned();
        match closing {
            Some((close, _)) => {
                while let Some(more) = lines.next_if(|next| !value.contains(close) && assignment(next).is_none()) {
                    value += more;
                }
                value.truncate(value.find(close).unwrap_or(value.len()));
            }
            // A long key that was copied from a narrow window has line breaks in it.
            None if name.ends_with("_API_KEY") => {
                while let Some(more) = lines.next_if(|next| is_word(without_comment(next), "-")) {
                    value += without_comment(more);
                }
            }
            None => {}
        }
        // A name in small letters may be another program's, so it gives way to the one in capitals.
        if name == written || variables.get(&name).is_none_or(String::is_empty) {
            variables.insert(name, value);
        }
    }
    variables
}

fn usual_assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    is_word(name.trim(), "").then(|| (name.trim(), value.trim()))
}

fn any_assignment(line: &str) -> Option<(&str, &str)> {
    let line = ["export ", "set ", "$env:"].iter().find_map(|word| after(line, word)).map_or(line, |rest| {
        let rest = rest.trim_start();
        rest.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(rest)
    });
    // After any other name, a colon is more likely part of a URL or of prose.
    let is_ours = ["ANTHROPIC_", "OPENAI_", "LLM_"].iter().any(|start| after(line, start).is_some());
    let (name, value) = line.split_once(|c: char| c == '=' || (c == ':' && is_ours))?;
    is_word(name.trim(), "").then(|| (name.trim(), value.trim()))
}

/// What follows `start`, in any letter case.
fn after<'t>(text: &'t str, start: &str) -> Option<&'t str> {
    text.split_at_checked(start.len()).filter(|(own, _)| own.eq_ignore_ascii_case(start)).map(|(_, rest)| rest)
}

fn without_comment(value: &str) -> &str {
    let starts_comment = |&(at, _): &(usize, &str)| at == 0 || value[..at].ends_with(char::is_whitespace);
    value.match_indices('#').find(starts_comment).map_or(value, |(at, _)| value[..at].trim_end())
}

fn is_word(text: &str, also: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || also.contains(c))
}

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
const MAX_BYTES: u64 = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_the_same_however_it_was_pasted() {
        let spellings = [
            "OPENAI_API_KEY=sk-abc_def",
            "export OPENAI_API_KEY = 'sk-abc_def'  # mine",
            "OPENAI_API_KEY=“sk-abc_def”",
            "OPENAI_API_KEY=\"sk-a\nbc_def\"",
            "OPENAI_API_KEY=\"sk-abc_def",
            "OPENAI_API_KEY=sk-a\n  bc_\ndef # mine\n\nstray",
            "OPENAI_API_KEY=\nsk-abc_def",
            "openai_api_key=sk-abc_def",
            "OPENAI_API_KEY=\nopenai_api_key=sk-abc_def",
            "OPENAI_API_KEY=sk-abc_def\nopenai_api_key=another",
            "OPENAI_API_KEY: sk-abc_def",
            "set OPENAI_API_KEY=sk-abc_def",
            "SET \"OPENAI_API_KEY=sk-abc_def\"",
            "$env:OPENAI_API_KEY = \"sk-abc_def\"",
            "OPENAI_API_KEY=old\nOPENAI_API_KEY=sk-abc_def",
        ];
        for (spelling, ending) in spellings.iter().flat_map(|own| ["\n", "\r\n", "\r"].map(|ending| (own, ending))) {
            let read = parse(
                &format!("# it's ours\nnot an assignment\n{spelling}\nNEXT=a#b\n").replace('\n', ending),
                Spelling::Any,
            );
            assert_eq!((&*read["OPENAI_API_KEY"], &*read["NEXT"]), ("sk-abc_def", "a#b"), "{spelling:?} {ending:?}");
        }
    }

    #[test]
    fn nothing_is_filled_in_from_the_environment() {
        assert_eq!(
            parse("URL=\"http://127.0.0.1/${PATH}$PATH\"", Spelling::Usual)["URL"],
            "http://127.0.0.1/${PATH}$PATH"
        );
    }
}
