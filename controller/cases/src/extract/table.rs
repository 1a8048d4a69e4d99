//! Tables: Markdown's, and CSV as spreadsheets save it. Each row becomes a title with steps and expectations, by the
//! names of its columns.

use std::sync::LazyLock;

use regex::Regex;
use tapproof_plan::ChangeAction;

use super::{
    line::{Line, Role, plain},
    pattern,
    scope::{declaration, method_fault},
    token::Lexer,
    vocabulary::Kind,
};
use crate::case::{PUNCTUATION, Request};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Name,
    Feature,
    Request,
    Field,
    Change,
    Value,
    Status,
    Delay,
    Steps,
    /// It holds the steps if no other column does.
    Description,
    Expected,
    Criteria,
    Enabled,
}

struct Row {
    line: Line,
    cells: Vec<String>,
}

/// The lines of a file that is one table; `None` if it is some other kind of text.
pub(super) fn delimited(text: &str, extension: &str, lexer: &Lexer) -> Option<Vec<Line>> {
    if matches!(extension, "md" | "markdown" | "feature") {
        return None;
    }
    let is_table = matches!(extension, "csv" | "tsv");
    let score = |rows: &[Row]| rows.iter().take(TITLE_ROWS).filter_map(|row| header(&row.cells)).map(known).max();
    // With no header to go by, the delimiter is the one that makes the most cells.
    let width = |rows: &[Row]| rows.iter().map(|row| row.cells.len()).sum::<usize>();
    let readings = b",;\t|".iter().filter(|&&delimiter| is_table || delimiter != b'|');
    let rows = readings.map(|&delimiter| records(text, delimiter)).max_by_key(|rows| (score(rows), width(rows)))?;
    (is_table || score(&rows).is_some()).then(|| {
        let mut lines = Vec::new();
        read(&rows, lexer, &mut lines);
        lines
    })
}

/// Reads the Markdown table that these lines start with, if they do, and returns how many lines it has.
pub(super) fn piped(lines: &[Line], lexer: &Lexer, out: &mut Vec<Line>) -> Option<usize> {
    let is_table = lines.first()?.quote.starts_with('|') || (lines[0].quote.contains('|') && is_rule(lines.get(1)?));
    let own = &lines[..lines.iter().take_while(|line| is_table && line.quote.contains('|')).count()];
    let rows = own.iter().filter(|line| !is_rule(line)).map(|line| Row { line: line.clone(), cells: cells(line) });
    read(&rows.collect::<Vec<_>>(), lexer, out);
    is_table.then_some(own.len())
}

pub(super) fn is_rule(line: &Line) -> bool {
    line.quote.contains('-') && line.quote.contains('|') && line.quote.chars().all(|c| "|-: \t".contains(c))
}

pub(super) fn cells(line: &Line) -> Vec<String> {
    static CELL: LazyLock<Regex> = LazyLock::new(|| pattern(r"((?:\\\||[^|])*)\|"));
    let row = format!("{}|", line.quote.strip_prefix('|').unwrap_or(&line.quote));
    CELL.captures_iter(&row).map(|cell| plain(&cell[1].replace(r"\|", "|"))).collect()
}

fn records(text: &str, delimiter: u8) -> Vec<Row> {
    // The reader takes a quote that is never closed to the end, without a word. Then this last row is missing.
    let text = &format!("{text}\n{LAST_ROW}");
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let row = |record: csv::StringRecord| {
        // A record's position is that of any empty lines before it.
        let position = record.position()?;
        let from = text.get(usize::try_from(position.byte()).ok()?..)?;
        let own = from.trim_start_matches('\n');
        let number = usize::try_from(position.line()).ok()? + from.len() - own.len();
        let quote = own.lines().next().unwrap_or_default().trim().into();
        let line = Line { number, quote, text: String::new(), indent: 0, depth: 0, role: Role::Prose };
        Some(Row { line, cells: record.iter().map(|cell| plain(unquoted(cell))).collect() })
    };
    let mut rows: Vec<Row> = reader.into_records().flatten().filter_map(row).collect();
    if rows.pop_if(|last| &*last.line.quote == LAST_ROW).is_none()
        && let Some(last) = rows.last_mut()
    {
        last.line.role = Role::Aside("a quote in it is never closed, so no row from here on is read");
    }
    rows.retain(|row| !row.line.quote.starts_with("sep="));
    rows
}

/// A cell without the `="..."` by which Excel is told to keep it as text.
fn unquoted(cell: &str) -> &str {
    cell.trim().strip_prefix("=\"").and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

fn read(rows: &[Row], lexer: &Lexer, out: &mut Vec<Line>) {
    let (mut columns, mut first) = (None::<Vec<Option<Column>>>, None);
    for Row { line, cells } in rows.iter().filter(|row| row.cells.iter().any(|cell| !cell.is_empty())) {
        let filled: Vec<&str> = cells.iter().map(String::as_str).filter(|cell| !cell.is_empty()).collect();
        match (&columns, header(cells)) {
            _ if matches!(line.role, Role::Aside(_)) => out.push(line.part(line.role, &line.quote)),
            // A header may come again, as at the top of each printed page.
            (None, Some(named)) => (columns, first) = (Some(named), Some(cells)),
            _ if first == Some(cells) => {}
            (Some(_), _) if filled[0].starts_with("# ") => {
                out.push(line.part(Role::Aside("it is a comment"), filled[0]))
            }
            (Some(columns), _) if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) => {
                out.push(
                    line.part(
                        Role::Aside("it has more cells than the header; quote those with a delimiter"),
                        &line.quote,
                    ),
                );
            }
            (Some(columns), _) => row(line, columns, cells, lexer, out),
            (None, None) => out.push(line.part(Role::Bullet, &filled.join(", "))),
        }
    }
}

fn row(line: &Line, columns: &[Option<Column>], cells: &[String], lexer: &Lexer, out: &mut Vec<Line>) {
    let all = |wanted: Column| {
        let own = columns.iter().zip(cells).filter(move |(column, _)| **column == Some(wanted));
        own.map(|(_, cell)| cell.as_str()).filter(|cell| !NOTHING.is_match(cell))
    };
    let one = |wanted| all(wanted).next().unwrap_or_default();
    let lines = |wanted, role| all(wanted).flat_map(move |cell| line.parts(role, cell));
    if let Some(reason) = all(Column::Enabled).find_map(why_not_enabled) {
        return out.push(line.part(Role::Aside(reason), &line.quote));
    }
    let requests: Vec<Request> = all(Column::Request).filter_map(|cell| declaration(cell, true, lexer)).collect();
    let is_read = |cell| method_fault(cell, true).is_none();
    let request = requests.iter().fold(Request::default(), |all, next| all.or(next));
    if requests.iter().any(|own| own.or(&request) != request) && all(Column::Request).all(is_read) {
        return out.push(line.part(Role::Aside("its cells give two methods, hosts or paths; keep one"), &line.quote));
    }
    out.extend(all(Column::Feature).take(1).map(|feature| line.part(Role::Feature, feature)));
    out.push(line.part(Role::Title, one(Column::Name)));
    out.extend(all(Column::Request).map(|cell| line.part(Role::Request, cell)));
    let condition = condition(one(Column::Field), one(Column::Change), one(Column::Value), lexer);
    let status = all(Column::Status).filter_map(status_code);
    let unit = |cell: &str| if cell.ends_with(|c: char| c.is_ascii_digit()) { " ms" } else { "" };
    let whole = status.filter(|&cell| cell != "200").map(|cell| format!("returns {cell}"));
    let delay = all(Column::Delay).filter(|&cell| cell != "0").map(|cell| format!("delay {cell}{}", unit(cell)));
    let parts: Vec<String> = condition.into_iter().chain(whole).chain(delay).collect();
    if DOUBTFUL.is_match(one(Column::Value)) {
        out.push(line.part(Role::Spoiler(DOUBT), &line.quote));
    }
    let is_doubtful = |cell: &str| DOUBTFUL.is_match(cell.trim_end_matches("ms").trim_end_matches("毫秒").trim_end());
    if all(Column::Delay).any(is_doubtful) {
        out.push(line.part(Role::Spoiler(DELAY_DOUBT), &line.quote));
    }
    out.extend(parts.iter().map(|part| line.part(Role::Condition, part)));
    let is_told = !parts.is_empty() && columns.contains(&Some(Column::Change));
    out.extend(lines(Column::Steps, Role::Step).filter(|_| !is_told));
    out.extend(lines(Column::Description, Role::Step).filter(|_| parts.is_empty() && one(Column::Steps).is_empty()));
    out.extend(lines(Column::Expected, Role::Expectation));
    out.extend(all(Column::Criteria).map(|cell| line.part(Role::Criteria, cell)));
    out.push(line.part(Role::End, ""));
}

/// A word that is neither a yes nor a no must not switch its row on.
fn why_not_enabled(cell: &str) -> Option<&'static str> {
    match cell.trim_end_matches(PUNCTUATION).trim_end_matches('\u{fe0f}') {
        word if ON.is_match(word) => None,
        word if OFF.is_match(word) => Some("it is switched off"),
        _ => Some("it is not clear whether it is enabled; write yes or no"),
    }
}

/// The cell from its code on, if it gives one. In a test plan, "Status" is as often whether the test passed.
fn status_code(cell: &str) -> Option<&str> {
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?i:http(?:/[0-9.]+)?|status|code|error|returns?|状态码|返回|[\s'`(（:：])*"));
    static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[1-5][0-9]{2}(?:[^0-9]|$)"));
    let code = Some(&cell[LEAD.find(cell)?.end()..]).filter(|code| *code == cell || CODE.is_match(code))?;
    let code = if code.contains(['(', '（']) { code } else { code.trim_end_matches(['`', '\'', ')', '）']) };
    code.starts_with(char::is_numeric).then(|| code.trim_end_matches(PUNCTUATION).trim_end_matches(".0"))
}

/// What the three cells say, as a sentence.
fn condition(field: &str, change: &str, value: &str, lexer: &Lexer) -> Option<String> {
    static SETS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?i:set(?: to| value)?|replace|=|设置值?|替换|修改|赋值)$"));
    static LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\[[^\]]*\]|[^,，、;；\n])+"));
    let marked = |name: regex::Match<'_>| match name.as_str().trim() {
        name if name.contains('`') || (name.contains([' ', '(', '（']) && !name.contains('[')) => {
            format!("field {name}")
        }
        name => format!("`{}`", name.trim_end_matches(PUNCTUATION).trim_matches(['"', '“', '”'])),
    };
    let fields = LIST.find_iter(field).map(marked).collect::<Vec<_>>().join(", ");
    let is_text = matches!(lexer.only(value), Some(Kind::Quoted | Kind::Code | Kind::Constant(_) | Kind::Act(_)));
    let written = if is_text { value.to_owned() } else { format!("`{value}`") };
    let said = match (change.replace('\n', ", "), value) {
        (change, "") if change.is_empty() => return (!fields.is_empty()).then_some(fields),
        (change, "") => change,
        (change, _) if change.is_empty() => written,
        (change, _) if SETS.is_match(&change) => {
            // Spreadsheets save `TRUE`, `FALSE` and `NULL` in capitals.
            let constant = ["true", "false", "null"].into_iter().find(|word| word.eq_ignore_ascii_case(value));
            format!("= `{}`", constant.unwrap_or(value.trim_matches('`')))
        }
        (change, _) if lexer.only(&change) == Some(Kind::Act(ChangeAction::LongText)) => {
            format!("{change} {value} characters")
        }
        (change, _) => format!("{change} {value}"),
    };
    let names_its_own =
        lexer.tokens(&said).first().is_some_and(|first| first.kind == Kind::Name || first.kind == Kind::Word);
    Some(match fields.is_empty() {
        true if names_its_own || !said.starts_with(|c: char| c.is_ascii_digit() || c == '`') => said,
        true => format!("returns {said}"),
        false => format!("{fields} is {said}"),
    })
}

/// The columns that a row names, if it is the header of a table of cases.
fn header(cells: &[String]) -> Option<Vec<Option<Column>>> {
    use Column::*;
    static NAMES: LazyLock<Vec<(Column, Regex)>> = LazyLock::new(|| {
        let names = [
            (
                Name,
                "(?:test)?(?:case)?(?:name|title)|(?:test)?case|test|scenario|summary|(?:测试)?用例(?:名称?|标题)?|名称|标题|(?:测试|异常)?场景|测试点",
            ),
            (Feature, "feature|module|section|(?:所属|功能)?模块|功能"),
            (
                Request,
                "(?:api|request)(?:url|path)?|endpoint|url|host|domain|(?:http|request)?method|(?:接口|请求)(?:地址|路径|url|方法|方式)?|方法|域名",
            ),
            (
                Field,
                "(?:json|response|target)?(?:field|key|property)s?(?:name|path)?|jsonpath|(?:异常|测试|响应|返回)?字段(?:名称?|路径)?",
            ),
            (
                Change,
                "(?:change|mutation|fault)s?(?:type)?|action|condition|mock|(?:异常|变更|变异|修改)(?:类型|方式|内容|情况)?|操作|条件",
            ),
            (Value, "(?:new|mock|test)?value|(?:异常|测试|新|取)?值"),
            (Status, "(?:http)?status(?:code)?|httpcode|(?:http)?状态码"),
            (Delay, "delayms|delay|延迟(?:ms|毫秒)?"),
            (
                Steps,
                "(?:test)?steps?|preconditions?|given|when|input|testdata|(?:操作|测试)?步骤(?:描述)?|前置条件|前提条件|输入|测试数据",
            ),
            (Description, "description|details|(?:用例)?描述|说明"),
            (Expected, "expect(?:ed|ations?)?(?:results?|behaviou?r|outcome)?|then|(?:预期|期望)(?:结果|表现)?"),
            (Criteria, "(?:success)?criteria|criterion|assert(?:ions?)?|checks?|断言|判定标准"),
            (Enabled, "enabled|active|(?:是否)?启用"),
        ];
        names.into_iter().map(|(column, names)| (column, pattern(&format!("^(?:{names})$")))).collect()
    });
    let name = |cell: &String| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let column = |name: &str| NAMES.iter().find(|(_, names)| names.is_match(name)).map(|(column, _)| *column);
    let mut columns: Vec<_> = cells.iter().map(|cell| column(&name(cell))).collect();
    // "Path" is the field's beside a column for the request, and otherwise the request's.
    if let Some(at) = cells.iter().position(|cell| matches!(name(cell).as_str(), "path" | "路径")) {
        columns[at] = Some(if columns.contains(&Some(Field)) { Request } else { Field });
    }
    let says_what = columns.iter().flatten().any(|column| !matches!(column, Request | Feature | Enabled));
    (known(columns.clone()) >= 2 && says_what).then_some(columns)
}

fn known(columns: Vec<Option<Column>>) -> usize {
    columns.into_iter().flatten().count()
}

static NOTHING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?i:[-—–/]*|n/?a|无)$"));
static ON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?i:y(?:es)?|true|1(?:\.0)?|on|enabled?|active|是|已?启用|[✓✔✅☑√])$"));
static OFF: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?i:no?|false|0(?:\.0)?|off|disabled?|inactive|skip|否|[禁停]用|[✗✘❌])$"));
/// A number as one country or another shows it, or a spreadsheet's error.
static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:-?[0-9][0-9.]*[,'\s][0-9][0-9.,'\s]*|-?[1-9][0-9]{0,2}(?:\.[0-9]{3})+|-?[０-９][０-９．.]*|#[A-Z/0]+[!?]|#N/A)$",
    )
});
const DOUBT: &str = "its value could be read in several ways; write 12000 or 1.5, or put it in backticks";
const DELAY_DOUBT: &str = "its delay could be read in several ways; write 3000 or 3 s";
/// No text file has this character.
const LAST_ROW: &str = "\0";
/// How far down a file's header may be.
const TITLE_ROWS: usize = 10;
