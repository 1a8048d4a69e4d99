//! Gherkin, in English and Chinese: a file of it, or a few steps in the middle of other text. Each scenario, and
//! each row of an outline's examples, becomes a title with steps and expectations.

use std::sync::LazyLock;

use regex::Regex;
use tapproof_types::error::Error;

use super::{
    MOST_BYTES, MOST_CASES,
    line::{Line, Role},
    pattern, table,
    token::Lexer,
    vocabulary::Kind,
};
use crate::bad_input;

pub(super) struct Gherkin<'a> {
    lexer: &'a Lexer,
    background: Vec<Line>,
    /// At most this much text has been made of the scenarios so far.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Keyword {
    Feature,
    Rule,
    Background,
    Scenario,
    Examples,
    Given,
    When,
    Then,
    And,
}

#[derive(Default)]
struct Scenario {
    /// None for a background.
    title: Option<Line>,
    steps: Vec<Line>,
    examples: Vec<Examples>,
}

struct Examples {
    /// The header comes first.
    rows: Vec<Line>,
    is_ignored: bool,
}

impl<'a> Gherkin<'a> {
    pub(super) fn new(lexer: &'a Lexer) -> Self {
        Self { lexer, background: Vec::new(), bytes: 0 }
    }

    /// `kind` is a file's extension, or a fence's language.
    pub(super) fn is_whole_file(lines: &[Line], kind: &str) -> bool {
        let mut said = lines.iter().filter(|line| !line.text.is_empty() && !line.text.starts_with(['#', '@']));
        let mut keywords = said.by_ref().map(|line| keyword(line).map(|(keyword, _)| keyword));
        matches!(kind, "feature" | "gherkin" | "cucumber")
            || (!matches!(kind, "md" | "markdown")
                && keywords.next() == Some(Some(Keyword::Feature))
                && keywords.any(|keyword| keyword == Some(Keyword::Then)))
    }

    /// One `When` by itself is an ordinary sentence.
    pub(super) fn starts(lines: &[Line]) -> bool {
        use Keyword::*;
        let at = |place: usize| lines.get(place).and_then(keyword).map(|(keyword, _)| keyword);
        matches!(
            (at(0), at(1)),
            (Some(Feature | Background | Scenario), _)
                | (Some(Given), Some(When))
                | (Some(Given | When), Some(Then | And))
        )
    }

    /// Reads to the end if `is_whole`, else as far as the lines are Gherkin, and returns how many that was.
    pub(super) fn read(&mut self, lines: &[Line], is_whole: bool, out: &mut Vec<Line>) -> Result<usize, Error> {
        let (mut scenario, mut is_ignored, mut at) = (None::<Scenario>, false, 0);
        // A tag holds for all that stands under the keyword after it.
        let (mut is_feature_ignored, mut is_rule_ignored) = (false, false);
        while let Some(line) = lines.get(at) {
            let mut used = 1;
            match (keyword(line), &mut scenario) {
                (Some((found @ (Keyword::Feature | Keyword::Rule), name)), _) => {
                    self.finish(scenario.take(), out)?;
                    self.background.retain(|_| found == Keyword::Rule);
                    is_rule_ignored = std::mem::take(&mut is_ignored);
                    if found == Keyword::Feature {
                        is_feature_ignored = is_rule_ignored;
                    }
                    out.push(line.part(Role::Heading(if found == Keyword::Rule { 3 } else { 2 }), name));
                }
                (Some((found @ (Keyword::Background | Keyword::Scenario), name)), _) => {
                    self.finish(scenario.take(), out)?;
                    let title = (found == Keyword::Scenario).then(|| line.part(Role::Title, name));
                    let is_inherited = title.is_some() && (is_feature_ignored || is_rule_ignored);
                    let ignored = (std::mem::take(&mut is_ignored) || is_inherited)
                        .then(|| line.part(Role::Spoiler(IGNORED), &line.text));
                    scenario = Some(Scenario { title, steps: Vec::from_iter(ignored), ..Scenario::default() });
                }
                (Some((Keyword::Examples, _)), Some(scenario)) => {
                    scenario.examples.push(Examples { rows: Vec::new(), is_ignored: std::mem::take(&mut is_ignored) });
                }
                (Some((found, text)), Some(scenario)) => {
                    let last = scenario.steps.last().map(|last| last.role).filter(|_| found == Keyword::And);
                    let expects = found == Keyword::Then || last == Some(Role::Expectation);
                    let step = line.part(if expects { Role::Expectation } else { Role::Step }, text);
                    scenario.steps.push(Line { indent: 0, ..step });
                }
                (Some(_), None) if Self::starts(&lines[at..]) => {
                    (scenario, used) =
                        (Some(Scenario { title: Some(line.part(Role::Title, "")), ..Scenario::default() }), 0);
                }
                _ if line.text.starts_with('@') => is_ignored |= IGNORING_TAG.is_match(&line.text),
                _ if line.text.is_empty() || (line.text.starts_with('#') && (is_whole || line.indent > 0)) => {}
                (None, Some(scenario)) if line.text.starts_with('|') && !scenario.steps.is_empty() => {
                    used = self.table(&lines[at..], scenario);
                }
                (None, Some(scenario)) if line.text.starts_with("\"\"\"") => {
                    scenario.steps.push(
                        line.part(Role::Spoiler("a doc string is not read; give it as a mock source"), &line.text),
                    );
                    used += lines[at + 1..].iter().take_while(|own| !own.text.starts_with("\"\"\"")).count() + 1;
                }
                (_, Some(scenario)) if is_whole => {
                    let role =
                        if scenario.steps.is_empty() { Role::Aside(DESCRIPTION) } else { Role::Spoiler(NO_STEP) };
                    let place = if scenario.steps.is_empty() { &mut *out } else { &mut scenario.steps };
                    place.push(line.part(role, &line.text));
                }
                (_, None) if is_whole => out.push(line.clone()),
                _ => break,
            }
            at += used;
        }
        self.finish(scenario, out)?;
        Ok(at)
    }

    /// Takes the examples of an outline, or a step's own table of changes.
    fn table(&self, lines: &[Line], scenario: &mut Scenario) -> usize {
        let rows = &lines[..lines.iter().take_while(|line| line.text.starts_with('|')).count()];
        if let Some(examples) = scenario.examples.last_mut() {
            examples.rows.extend(rows.iter().filter(|row| !table::is_rule(row)).cloned());
            return rows.len();
        }
        let mut read = Vec::new();
        table::piped(rows, self.lexer, &mut read);
        read.retain(|line| matches!(line.role, Role::Step | Role::Condition | Role::Spoiler(_)));
        if read.is_empty() || scenario.steps.last().is_some_and(|last| last.role == Role::Expectation) {
            read = vec![rows[0].part(Role::Spoiler("only a table of fields and changes is read"), &rows[0].text)];
        }
        scenario.steps.extend(read);
        rows.len()
    }

    fn finish(&mut self, scenario: Option<Scenario>, out: &mut Vec<Line>) -> Result<(), Error> {
        let Some(Scenario { title, steps, examples }) = scenario else { return Ok(()) };
        let Some(title) = title else {
            self.background.extend(steps);
            return Ok(());
        };
        // With no steps, its title may head text that is not Gherkin.
        let end = (!steps.is_empty()).then(|| title.part(Role::End, ""));
        let lines = || std::iter::once(&title).chain(&self.background).chain(&steps).chain(&end);
        let rows = examples.iter().filter_map(|own| Some((own.rows.split_first()?, own.is_ignored)));
        let rows: Vec<_> = rows
            .flat_map(|((header, rows), is_ignored)| rows.iter().map(move |row| (header, row, is_ignored)))
            .collect();
        let text: usize = lines().map(|line| line.text.len()).sum();
        let slots: usize = lines().map(|line| line.text.matches('<').count()).sum();
        let filled = rows.iter().map(|(header, row, _)| text + header.quote.len() + slots * row.quote.len());
        self.bytes += filled.sum::<usize>().max(text);
        let too_much = |what: &str| {
            bad_input(format!("line {}: the scenarios so far have {what} in all", title.number)).hint("split the file")
        };
        if out.len() + rows.len().max(1) * lines().count() > MOST_CASES * 20 {
            return Err(too_much("too many steps"));
        }
        if self.bytes > MOST_BYTES {
            return Err(too_much(&format!("over {} MiB of text", MOST_BYTES >> 20)));
        }
        if rows.is_empty() {
            out.extend(lines().cloned());
        }
        for (header, row, is_ignored) in rows {
            if is_ignored {
                out.push(row.part(Role::Aside(IGNORED_EXAMPLE), &row.text));
                continue;
            }
            let values: Vec<_> = table::cells(header).into_iter().zip(table::cells(row)).collect();
            out.extend(lines().map(|line| self.filled(line, &values, row)));
        }
        Ok(())
    }

    /// A step that uses an example belongs to that example's line.
    fn filled(&self, line: &Line, values: &[(String, String)], row: &Line) -> Line {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(["“]?)<([^<>]+)>(["”]?)"#));
        let text = PLACEHOLDER.replace_all(&line.text, |found: &regex::Captures<'_>| {
            let Some((_, value)) = values.iter().find(|(name, _)| *name == found[2]) else {
                return found[0].to_owned();
            };
            // Outlines quote every placeholder, also one that stands for `null` or `missing`.
            let is_action = line.role == Role::Step && matches!(self.lexer.only(value), Some(Kind::Act(_)));
            if is_action { value.clone() } else { format!("{}{value}{}", &found[1], &found[3]) }
        });
        let place = if text == line.text { line } else { row };
        Line { number: place.number, quote: place.quote.clone(), ..line.part(line.role, &text) }
    }
}

fn keyword(line: &Line) -> Option<(Keyword, &str)> {
    static KEYWORDS: LazyLock<Vec<(Keyword, Regex)>> = LazyLock::new(|| {
        let block = |words: &str| pattern(&format!(r"^(?i:{words})\s*[:：]\s*"));
        let step = |english: &str, chinese: &str| pattern(&format!(r"^(?:(?i:{english})[\s:]|(?:{chinese})[:：]?)\s*"));
        vec![
            (Keyword::Feature, block("feature|功能")),
            (Keyword::Rule, block("rule|规则")),
            (Keyword::Background, block("background|背景")),
            (Keyword::Scenario, block("scenario(?: outline| template)?|example|(?:场景|剧本)(?:大纲)?")),
            (Keyword::Examples, block("examples|scenarios|例子|示例")),
            (Keyword::Given, step("given", "假如|假设|假定")),
            (Keyword::When, step("when", "当")),
            (Keyword::Then, step("then", "那么")),
            (Keyword::And, step("and|but", "而且|并且|同时|但是")),
        ]
    });
    let found =
        KEYWORDS.iter().find_map(|(keyword, words)| Some((*keyword, &line.text[words.find(&line.text)?.end()..])));
    found.or_else(|| (line.quote.starts_with("* ") && line.indent > 0).then_some((Keyword::And, line.text.as_str())))
}

static IGNORING_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)@(?:ignored?|skip|disabled)(?:\s|$)"));
pub(super) const IGNORED: &str = "its scenario is tagged to be left out";
const IGNORED_EXAMPLE: &str = "its examples are tagged to be left out";
const DESCRIPTION: &str = "it is a scenario's description";
const NO_STEP: &str = "it does not start as a step does";
