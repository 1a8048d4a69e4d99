//! One line of a case file, whatever its format: where it stood, what it says, and the part that its layout or its
//! label gives it.

use std::{rc::Rc, sync::LazyLock};

use regex::{Captures, Regex};

use super::pattern;

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) number: usize,
    /// The source line as it was written. Its parts share it, since a long line may have very many.
    pub(super) quote: Rc<str>,
    /// Without its list marker, label and emphasis.
    pub(super) text: String,
    pub(super) indent: usize,
    /// Its indent as it was written, which the items under a label do not keep.
    pub(super) depth: usize,
    pub(super) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Heading(usize),
    /// What the next title stands under, in place of a heading.
    Feature,
    /// It names one test: a scenario, a row, `Case 3:`.
    Title,
    /// The test that a title began is over.
    End,
    Prose,
    Bullet,
    /// A case in a numbered list, or a step of one.
    Numbered,
    /// With its neighbours, it makes one case.
    Step,
    /// A step that must be a change, as a cell of a table's column of changes must.
    Condition,
    Expectation,
    Criteria,
    Request,
    /// It is not read, for this reason.
    Aside(&'static str),
    /// It is not read, and without it the case that it is part of would be wrong.
    Spoiler(&'static str),
}

impl Line {
    /// A line of text, which may be an item of a list.
    pub(super) fn new(number: usize, raw: &str) -> Self {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"^(?:[-*+–]\s+|[•·●○▪◦]\s*|(?<number>(?:[0-9]+(?:\.[0-9]+)*[.)]|[0-9]+(?:\.[0-9]+)+|[a-z]\))\s+|[0-9]+[、）．]\s*|[(（][0-9]+[)）]\s*|[①-⑳]\s*|(?i:step|步骤)\s*[0-9]+\s*[:：.、]?\s*)|(?<tight>[0-9]+[.)])[^0-9\s])",
            )
        });
        static CHECKBOX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\[[ xX]\]\s+"));
        let unquoted = raw.trim_start_matches(|c: char| c.is_whitespace() || c == '>');
        let width = |c: char| if matches!(c, '\t' | '\u{3000}') { 4 } else { 1 };
        let indent = raw[..raw.len() - unquoted.len()].chars().map(width).sum();
        let (role, text) = match MARKER.captures(unquoted) {
            Some(marker) => match (marker.name("tight"), marker.name("number")) {
                (Some(number), _) | (_, Some(number)) => (Role::Numbered, &unquoted[number.end()..]),
                (None, None) => (Role::Bullet, &unquoted[marker.get_match().end()..]),
            },
            None => (Role::Prose, unquoted),
        };
        Self { number, quote: raw.trim().into(), text: plain(&CHECKBOX.replace(text, "")), indent, depth: indent, role }
    }

    /// Another part of the same source line.
    pub(super) fn part(&self, role: Role, text: &str) -> Self {
        Self { quote: Rc::clone(&self.quote), text: text.trim().to_owned(), role, ..*self }
    }

    /// The parts of a cell or a labelled line, which may hold several lines, or `1. ... 2. ...` on one.
    pub(super) fn parts(&self, role: Role, text: &str) -> Vec<Self> {
        static NEXT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[\s;；。][2-9](?:\.\s|[、）．]|\.(?<first>[^0-9\s]))"));
        let is_list = Self::new(0, text).role == Role::Numbered && !text.contains('\n');
        let text = if is_list { NEXT.replace_all(text, "\n$first") } else { text.into() };
        let pieces = text.lines().map(|piece| Self::new(0, piece).text).filter(|piece| !piece.is_empty());
        pieces.map(|piece| self.part(role, &piece)).collect()
    }
}

/// The part that a label gives to what follows it, and the rest of its line. `alone` allows one with no colon.
pub(super) fn label(text: &str, alone: bool) -> Option<(Role, &str)> {
    static LABELS: LazyLock<Vec<(Role, Regex)>> = LazyLock::new(|| {
        let label = |words: &str| pattern(&format!(r"^[【\[]?(?i:{words})\s*(?:[】\]]\s*[:：]?|[:：]|$)\s*"));
        vec![
            (
                Role::Title,
                pattern(
                    r"^(?i:(?:test case|test|case|tc|(?:测试)?用例|场景)[-_ #]*[0-9]+(?:[-.][0-9]+)*(?:\s*[:：.、)-]|\s|$))\s*",
                ),
            ),
            (Role::Title, label("test case|case|test|title|(?:测试)?用例(?:名称|标题)?")),
            (
                Role::Step,
                label("(?:test )?steps?|preconditions?|set-?up|mock|前置条件|前提(?:条件)?|(?:操作|测试)?步骤"),
            ),
            (
                Role::Expectation,
                label("expect(?:ed|s|ation)?(?: results?| behaviou?r| outcome)?|(?:预期|期望)(?:结果|表现)?"),
            ),
            (Role::Criteria, label("(?:success )?criteria|assert(?:ions?)?|断言|判定标准")),
            (
                Role::Aside("a base path is not put before others; write each in full"),
                pattern(r"^(?i:base[ _]?url)\s*[:：]\s*\S*[^/\s]/[^/\s`]"),
            ),
            (
                Role::Request,
                label(
                    "api|endpoint|request|(?:base |api |request )?url|host|method|(?:接口|请求)(?:地址|路径|方法|方式)?|域名",
                ),
            ),
            (
                Role::Aside("it is a note"),
                label("notes?|priority|owner|author|actual(?: results?)?|备注|优先级|负责人|实际结果"),
            ),
        ]
    });
    LABELS.iter().find_map(|(role, label)| {
        let found = label.find(text)?;
        let is_marked = found.as_str().contains([':', '：', '】', ']']) || found.as_str().contains(char::is_numeric);
        let is_heading = alone && matches!(role, Role::Step | Role::Expectation | Role::Criteria);
        (is_marked || is_heading).then(|| (*role, &text[found.end()..]))
    })
}

/// Text without Markdown's emphasis, links and escapes, or marks that cannot be seen. Code is left as it is, and
/// so are the joiners that are part of an emoji or of a word's spelling.
pub(super) fn plain(text: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?<keep>`[^`]*`|://\S*|/\*\*|[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Arabic}\p{Mn}][\u{200c}\u{200d}])|\*\*|\\(?<escaped>[_*\[\]|<>#$.-])|\[(?<link>[^\]]+)\]\([^)\s]+\)|</?(?<code>code)>|</?(?:b|strong|em)>|(?<newline><br\s*/?>)|[\u{200b}-\u{200f}\u{202a}-\u{202e}\u{2060}\u{feff}\u{ad}]",
        )
    });
    let kept = |found: &Captures<'_>| match ["keep", "escaped", "link"].iter().find_map(|name| found.name(name)) {
        Some(kept) => kept.as_str().to_owned(),
        None if found.name("code").is_some() => "`".to_owned(),
        None => found.name("newline").map_or("", |_| "\n").to_owned(),
    };
    MARKUP.replace_all(text, kept).trim().to_owned()
}
