//! A `.env` file of `NAME=value` lines.
//!
//! It is only read: nothing in it enters this process's environment, and `$NAME` in it is plain text. The usual
//! libraries fill that in, which would let a file that came with a folder copy the environment's key into a URL.

use std::{collections::HashMap, fs::File, io::Read, path::Path};

use tapproof_types::{
    error::{Code, Error},
    saved,
};

pub(crate) type Variables = HashMap<String, String>;

/// Gives no variables if there is no such file. A folder of that name is a Python environment, and is ignored.
pub(crate) fn read(path: &Path) -> Result<Variables, Error> {
    let unread = |why: String| Error::new(Code::InvalidRequest, format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    if path.is_file() {
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unread(error.to_string()))? > MAX_BYTES {
            return Err(unread("it is larger than 1 MiB".to_owned()));
        }
    }
    // The line is never quoted, since it may hold a key.
    parse(&saved::text(&bytes).map_err(|error| unread(error.to_string()))?).map_err(|line| {
        unread(format!("line {line} is not NAME=value")).hint("put each value on one line, and start a comment with #")
    })
}

/// The error is the number of the first line that is no assignment, comment or blank.
fn parse(text: &str) -> Result<Variables, usize> {
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !is_comment(line));
    lines.map(|(number, line)| assignment(line).ok_or(number)).collect()
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, rest) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let (name, start) = (name.trim(), rest.trim_start());
    let value = match start.chars().next() {
        Some(quote @ ('"' | '\'')) => start[1..].split_once(quote).filter(|(_, after)| is_comment(after.trim()))?.0,
        _ => rest.split(" #").next()?.split("\t#").next()?.trim(),
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| (name.to_owned(), value.to_owned()))
}

fn is_comment(text: &str) -> bool {
    text.is_empty() || text.starts_with('#')
}

const MAX_BYTES: usize = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_be_exported_quoted_and_commented() {
        for line in ["KEY=a#b", "export KEY = 'a#b'  # mine", "KEY=\"a#b\"", "KEY=a#b # mine", "KEY=old\r\nKEY=a#b"] {
            let read = parse(&format!("# it's ours\r\n\r\n{line}\r\nEMPTY= # later\r\n")).unwrap();
            assert_eq!((&*read["KEY"], &*read["EMPTY"]), ("a#b", ""), "{line}");
        }
    }

    #[test]
    fn any_other_line_is_refused_by_its_number() {
        for line in ["KEY: a", "set KEY=a", "$env:KEY = \"a\"", "KEY=\"a\nb\"", "KEY='a' b", "sk-the-rest", "=a"] {
            assert_eq!(parse(&format!("# ours\nFIRST=1\n{line}\n")), Err(3), "{line}");
        }
    }

    #[test]
    fn nothing_is_filled_in_from_the_environment() {
        assert_eq!(parse("URL=\"http://127.0.0.1/${PATH}$PATH\"").unwrap()["URL"], "http://127.0.0.1/${PATH}$PATH");
    }
}
