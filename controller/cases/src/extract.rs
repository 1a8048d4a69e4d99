//! Cases from the files in which people write them: plain text, Markdown, tables, workbooks, numbered steps and Gherkin, in
//! English and Chinese.
//!
//! Every format becomes the same [lines](line::Line), which `gather` puts together into cases. One grammar reads the
//! words (`token`, `sentence`, `condition`). It accounts for each of them, or the line is skipped with the reason:
//! a case that says something other than its author did is worse than none.

mod candidate;
mod condition;
mod criteria;
mod document;
mod gather;
mod gherkin;
mod line;
mod scope;
mod sentence;
mod table;
mod token;
mod vocabulary;
mod workbook;

use std::{fs, io::Read, path::Path};

use serde_json::Value;
use tapproof_loader::Limits;
use tapproof_screen::text::fold;
use tapproof_types::{error::Error, ids::Digest, saved};

use self::token::Lexer;
use crate::{
    bad_input,
    case::{Case, Extraction},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub limits: Limits,
    /// Words that stand for fields, and so need no backticks.
    pub aliases: Vec<String>,
    /// What a model made of lines that were not understood. Each is kept only if it quotes the source.
    pub candidates: Vec<Value>,
}

pub fn from_file(path: &Path, options: &Options) -> Result<Extraction, Error> {
    // UTF-16 takes twice the room, and a little more shows that the limit is passed.
    let enough = (options.limits.plan_bytes as u64)
        .saturating_mul(if is_workbook(path) { workbook::MARKUP as u64 } else { 2 })
        .saturating_add(4);
    let mut bytes = Vec::new();
    let origin = fs::File::open(path)
        .and_then(|file| file.take(enough).read_to_end(&mut bytes))
        .and_then(|_| std::path::absolute(path))
        .map_err(|error| bad_input(format!("cannot read {}: {error}", path.display())))?;
    let origin = origin.canonicalize().unwrap_or(origin).display().to_string();
    Ok(Extraction { origin, ..from_bytes(&path.display().to_string(), &bytes, options)? })
}

/// `name` is each case's file. Its extension is a hint at the format.
pub fn from_bytes(name: &str, bytes: &[u8], options: &Options) -> Result<Extraction, Error> {
    let in_file = |error: Error| Error { message: format!("{name}: {error}"), ..error };
    let extension = Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut extraction = Extraction { origin: name.to_owned(), ..Extraction::default() };
    if is_workbook(Path::new(name)) {
        let sheets = workbook::sheets(bytes, options.limits.plan_bytes).map_err(|why| in_file(bad_input(why)))?;
        for (sheet, text) in &sheets {
            let place = if sheets.len() == 1 { name.to_owned() } else { format!("{name}[{sheet}]") };
            let Extraction { cases, skipped, .. } = from_text(&place, text, "csv", options).map_err(in_file)?;
            extraction.cases.extend(cases);
            extraction.skipped.extend(skipped);
        }
    } else {
        let text = decode(bytes, options.limits.plan_bytes).map_err(in_file)?;
        extraction =
            Extraction { origin: extraction.origin, ..from_text(name, &text, &extension, options).map_err(in_file)? };
    }
    give_ids(&mut extraction.cases);
    Ok(extraction)
}

fn is_workbook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"))
}

fn from_text(name: &str, text: &str, extension: &str, options: &Options) -> Result<Extraction, Error> {
    let lexer = Lexer::new(&options.aliases);
    let lines = match table::delimited(text, extension, &lexer) {
        Some(lines) => lines,
        None => document::read(text, extension, &lexer)?,
    };
    let mut extraction = gather::gather(name, &lines, &lexer, &options.limits)?;
    candidate::admit(&mut extraction, name, text, options, &lexer);
    extraction.cases.sort_by_key(|case| case.source.line);
    extraction.skipped.sort_by_key(|skipped| skipped.line);
    extraction.skipped.dedup();
    Ok(extraction)
}

/// The text, with `\n` for every line end.
fn decode(bytes: &[u8], most: usize) -> Result<String, Error> {
    let too_large = || {
        bad_input(format!("the file is over the limit of {most} bytes")).hint("split it, or raise limits.plan_bytes")
    };
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(bad_input("it is a workbook, a word processor's document or an archive")
            .hint("save the sheet as .xlsx or CSV, or the document as text"));
    }
    if bytes.len().saturating_sub(2) / 2 > most {
        return Err(too_large());
    }
    let text = saved::text(bytes).map_err(|error| bad_input(error.to_string()))?;
    if text.len() > most {
        return Err(too_large());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Cases that would share an id are told apart by their order.
fn give_ids(cases: &mut [Case]) {
    let mut seen = std::collections::HashMap::new();
    for case in cases {
        let identity = format!("{}\n{}\n{}\n{}", fold(&case.feature), fold(&case.name), case.request, case.effects);
        let turn = seen.entry(identity.clone()).and_modify(|turn| *turn += 1).or_insert(0);
        case.id = Digest::of(format!("{identity}\n{turn}").as_bytes()).short().to_owned();
    }
}

/// The regex of a pattern in this module's own source.
fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a valid regex")
}

/// Outlines and lists of alternatives multiply, so a small file could otherwise make any number.
const MOST_CASES: usize = 10_000;
/// They multiply its text too, as backgrounds do.
const MOST_BYTES: usize = 64 << 20;
