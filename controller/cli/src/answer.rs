//! What a command has to say, and the one place where that is printed.
//!
//! A command returns an [`Answer`] or an error and prints neither, so stdout carries exactly one document under
//! `--json`. Whatever it tells along the way goes to stderr through [`tell`].

use std::{
    borrow::Cow,
    fs,
    io::{self, Read, Write},
    path::Path,
};

use serde::Serialize;
use serde_json::{Value, json};
use tapproof_screen::text::printable;
pub(crate) use tapproof_store::report::duration;
use tapproof_types::{
    error::{Code, Error},
    url_password::hide_passwords,
};

pub(crate) struct Answer {
    json: Option<Value>,
    text: String,
    is_whole: bool,
    exit_code: u8,
}

impl Answer {
    /// `text` is for people. The caller has made it printable. Its long lines are [cut](abridged).
    pub(crate) fn new(json: impl Serialize, text: impl Into<String>) -> Self {
        let json = serde_json::to_value(json).expect("an answer has only string keys");
        Self { json: Some(json), text: text.into(), is_whole: false, exit_code: 0 }
    }

    /// An answer that prints nothing, for a command that has used stdout for something else.
    pub(crate) fn silent() -> Self {
        Self { json: None, text: String::new(), is_whole: false, exit_code: 0 }
    }

    /// Marks the text as a document, which a program may read or a person save.
    pub(crate) fn whole(self) -> Self {
        Self { is_whole: true, ..self }
    }

    pub(crate) fn exit_code(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }

    /// Prints it, and returns the exit code.
    pub(crate) fn print(&self, as_json: bool) -> u8 {
        let document = match &self.json {
            Some(json) if as_json => &format!("{json:#}"),
            _ if self.is_whole => self.text.trim_end_matches('\n'),
            _ => &with_short_lines(self.text.trim_end_matches('\n')),
        };
        if document.is_empty() {
            return self.exit_code;
        }
        let mut stdout = io::stdout().lock();
        match writeln!(stdout, "{document}").and_then(|()| stdout.flush()) {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                tell(&format!("error: cannot write to stdout: {error}"));
                Error::new(Code::Internal, "").exit_code()
            }
            _ => self.exit_code,
        }
    }
}

/// Prints an error that is a command's whole answer, and returns the exit code.
pub(crate) fn print_error(error: &Error, as_json: bool) -> u8 {
    if as_json {
        Answer::new(json!({ "error": error }), "").print(true);
    } else {
        tell(&format!("{} {}", console::style("error:").for_stderr().red().bold(), explain(error)));
    }
    error.exit_code()
}

/// An error's message and hint, on as many lines as they need.
pub(crate) fn explain(error: &Error) -> String {
    let hint = error.hint.iter().map(|hint| format!("\n  hint: {}", indented(hint, 8)));
    std::iter::once(indented(&error.message, 0)).chain(hint).collect()
}

/// Printable text that keeps its line breaks. Lines after the first are indented, so none can pose as ours.
pub(crate) fn indented(text: &str, by: usize) -> String {
    abridged(text, 4 * LONGEST_LINE).lines().map(printable).collect::<Vec<_>>().join(&format!("\n{:by$}", ""))
}

/// Writes a line to stderr. Nobody may be listening there, which is no reason to stop.
pub(crate) fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{}", with_short_lines(&hide_passwords(line)));
}

fn with_short_lines(text: &str) -> String {
    text.split('\n').map(|line| abridged(line, LONGEST_LINE)).collect::<Vec<_>>().join("\n")
}

/// A goal or a page's text can be of any length. Past `longest` characters its middle is left out, since the end of a
/// line often says what was found.
fn abridged(text: &str, longest: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= longest {
        return text.into();
    }
    let (head, tail) = (longest / 2, longest / 4);
    let (start, end): (String, String) =
        (text.chars().take(head).collect(), text.chars().skip(length - tail).collect());
    format!("{start} …({} characters cut)… {end}", length - head - tail).into()
}

/// Writes a file that the user named, making its folders.
pub(crate) fn save(path: &Path, content: &[u8]) -> Result<(), Error> {
    let folders = path.parent().map_or(Ok(()), fs::create_dir_all);
    folders
        .and_then(|()| fs::write(path, content))
        .map_err(|error| bad_input(format!("cannot write {}: {error}", path.display())))
}

/// Finds out before the run that a report cannot be written, and leaves no old one to pass for this run's.
pub(crate) fn make_way_for(report: &Path) -> Result<(), Error> {
    save(report, b"")?;
    if report.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let _ = fs::remove_file(report);
    }
    Ok(())
}

/// The text of a file that the user named, however it was saved.
pub(crate) fn load(path: &Path) -> Result<String, Error> {
    const LARGEST: u64 = 64 << 20;
    let mut bytes = Vec::new();
    let cannot = |why: String| bad_input(format!("cannot read {}: {why}", path.display()));
    let read = fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|error| cannot(error.to_string()))? as u64 > LARGEST {
        return Err(cannot(format!("it is over the limit of {} MiB", LARGEST >> 20)));
    }
    Ok(tapproof_types::saved::lossy_text(&bytes))
}

pub(crate) fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

/// Columns under a heading. Every cell is made printable.
pub(crate) fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| abridged(&printable(&cell), LONGEST_LINE / 2).into_owned()));
    let rows: Vec<[String; N]> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| console::measure_text_width(&row[at])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = row.iter().zip(widths);
        let padded = padded.map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `1 plan`, `3 plans`
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The longest line, in characters.
const LONGEST_LINE: usize = 2000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_lines_up_wide_text_and_spells_out_escapes() {
        let rows = [["设置".to_owned(), "a".to_owned()], ["\x1b[2J".to_owned(), String::new()]];
        assert_eq!(table(["NAME", "NOTE"], rows), "NAME       NOTE\n设置       a\n\\u{1b}[2J");
    }

    #[test]
    fn an_error_keeps_its_lines_and_loses_its_escapes() {
        let error = bad_input("no match\n  closest: \x07bell").hint("look again");
        assert_eq!(explain(&error), "no match\n  closest: \\u{7}bell\n  hint: look again");
    }
}
