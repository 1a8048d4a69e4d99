//! Tables: a plan's `data`, and the file of a `repeat`'s `each`. A file is CSV as a spreadsheet saves it.

use std::collections::{BTreeMap, HashMap};

use csv::{ReaderBuilder, StringRecord};
use tapproof_plan::{password, template::is_name};
use tapproof_screen::text::quote;
use tapproof_types::saved;

use super::{
    tree::{Node, Read, short},
    vocabulary::Kind,
    walk::{Context, Reader},
};

/// Each cell under the name of its column, in the order of the columns.
pub(super) type Row = Vec<(String, String)>;

impl Reader<'_> {
    /// A file's name, or a list of maps.
    pub(super) fn rows(&self, node: &Node, cx: &Context) -> Read<Vec<Row>> {
        let rows = if node.text().is_some() {
            self.rows_of_file(node, cx)?
        } else {
            node.items().iter().map(row).collect::<Read<_>>()?
        };
        match rows.len() {
            0 => Err(node.error("there are no rows")),
            1..=MOST_ROWS => Ok(rows),
            _ => Err(node.error(format!("there are more than {MOST_ROWS} rows"))),
        }
    }

    fn rows_of_file(&self, node: &Node, cx: &Context) -> Read<Vec<Row>> {
        let path: String = self.read(Kind::Literal, node, cx)?;
        let unreadable = |cause: String| node.error(format!("cannot read {}: {cause}", quote(&path)));
        let file = self.files.read(node.place.file(), &path).map_err(unreadable)?;
        if file.bytes.starts_with(b"PK\x03\x04") {
            return Err(unreadable("it is a workbook".to_owned()).hint("save it as CSV UTF-8"));
        }
        let text = saved::text(&file.bytes).map_err(|error| unreadable(error.to_string()))?;
        self.room.take(text.len(), &node.place)?;
        parse(&text).map_err(|(line, cause)| node.error(format!("{}:{line}: {cause}", file.name)))
    }
}

/// What to call each row's task: its first cell that is no password, with its number where that is not enough.
pub(super) fn labels(rows: &[Row]) -> Vec<String> {
    let first = |row: &Row| {
        let shown = row.iter().find(|(column, cell)| !password::is_name_of_one(column) && !cell.trim().is_empty());
        shown.map(|(_, cell)| short(cell.trim().lines().next().unwrap_or_default()))
    };
    let mut counts = HashMap::<Option<String>, usize>::new();
    rows.iter().for_each(|row| *counts.entry(first(row)).or_default() += 1);
    let label = |(number, row): (usize, &Row)| match first(row) {
        Some(cell) if counts[&Some(cell.clone())] == 1 => cell,
        Some(cell) => format!("{cell}, row {number}"),
        None => format!("row {number}"),
    };
    (1..).zip(rows).map(label).collect()
}

fn row(node: &Node) -> Read<Row> {
    let pairs = node.pairs().ok_or_else(|| node.not("a row: a map of names to values"))?;
    let cell = |pair: &super::tree::Pair| {
        let name = column(&pair.key).map_err(|cause| pair.place.error(cause))?;
        let text = if pair.value.is_null() { Some("") } else { pair.value.text() };
        Ok((name, text.ok_or_else(|| pair.value.not("text"))?.to_owned()))
    };
    pairs.iter().map(cell).collect()
}

/// An error has its line.
fn parse(text: &str) -> Result<Vec<Row>, (u64, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Excel takes a first line such as `sep=;` for the separator.
    let named = text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n')).filter(|(own, _)| own.len() == 1);
    let (text, lines_before) = named.map_or((&text[..], 0), |(_, rest)| (rest, 1));
    // No column's name has any of these in it.
    let heading = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let separator = named.map_or(heading, |(own, _)| own).bytes().find(|byte| b",;\t|".contains(byte));
    let is_padded = separator.is_some_and(|own| heading.contains(&format!("{} ", char::from(own))));
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(separator.unwrap_or(b'\x1f'));
    // The reader takes a quote that is never closed to the end, without a word. Then this last row is inside its cell.
    let text = format!("{text}\n{LAST_ROW}");

    let (mut columns, mut rows) = (None::<Vec<Option<String>>>, Vec::new());
    let mut header = StringRecord::new();
    for record in reader.from_reader(text.as_bytes()).records().take(2 * MOST_ROWS) {
        let mut record = record.map_err(|error| (1, error.to_string()))?;
        let line = lines_before + line_of(&record, &text);
        let at = |cause: String| (line, cause);
        if record.iter().eq([LAST_ROW]) {
            return Ok(rows);
        }
        if record.as_slice().ends_with(LAST_ROW) {
            return Err(at("a quote in this row is never closed".to_owned()));
        }
        if is_padded {
            if record.iter().any(|cell| cell.starts_with(' ') && cell.trim_start().starts_with('"')) {
                return Err(at("a quote counts only straight after the separator; delete the space".to_owned()));
            }
            record.trim();
        }
        let is_markdown_rule = separator == Some(b'|')
            && record.as_slice().contains("---")
            && record.as_slice().chars().all(|c| "-: ".contains(c));
        // Files that were joined have their header more than once.
        let is_header_again = header.len() > 1 && record == header;
        if is_markdown_rule || is_header_again || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let Some(columns) = &columns else {
            let at = |cause: String| at(format!("{cause}; {NO_TITLE}"));
            let names = record.iter().map(|name| (!name.trim().is_empty()).then(|| column(name)).transpose());
            let names = columns.insert(names.collect::<Result<_, _>>().map_err(at)?);
            let mut seen = BTreeMap::new();
            if let Some(twice) = names.iter().flatten().find(|name| seen.insert(*name, ()).is_some()) {
                return Err(at(format!("two columns are named `{twice}`")));
            }
            header = record;
            continue;
        };
        let has_name = |place: usize| columns.get(place).is_some_and(Option::is_some);
        if let Some((_, stray)) =
            record.iter().enumerate().find(|(place, cell)| !has_name(*place) && !cell.trim().is_empty())
        {
            let title = if rows.is_empty() { format!(", and {NO_TITLE}") } else { String::new() };
            return Err(at(format!(
                "{} is in no named column; a cell with the separator in it needs quotes{title}",
                quote(stray)
            )));
        }
        if let Some(missing) = columns.iter().skip(record.len()).flatten().next() {
            return Err(at(format!("the row has no cell for `{missing}`")));
        }
        rows.push(
            columns.iter().zip(&record).filter_map(|(name, cell)| Some((name.clone()?, cell.to_owned()))).collect(),
        );
    }
    Err((1, format!("there are more than {MOST_ROWS} rows")))
}

/// A record's own position is that of any empty lines before it.
fn line_of(record: &StringRecord, text: &str) -> u64 {
    let Some(position) = record.position() else { return 1 };
    let from = text.as_bytes().get(position.byte() as usize..).unwrap_or_default();
    position.line() + from.iter().take_while(|&&byte| byte == b'\n').count() as u64
}

/// `First Name` is the variable `First_Name`.
fn column(heading: &str) -> Result<String, String> {
    let name = heading.split_whitespace().collect::<Vec<_>>().join("_");
    if is_name(&name) {
        return Ok(name);
    }
    Err(format!("`{}` cannot name a column, which takes letters, digits, spaces, `_` and `-`", short(heading)))
}

const MOST_ROWS: usize = 10_000;
/// No text file has this character.
const LAST_ROW: &str = "\0";
const NO_TITLE: &str = "the first row must name the columns, with no title above it";
