//! Puts lines together into cases: which steps are one case, whose expectation a line is, and what names each.

mod said;

use tapproof_loader::Limits;
use tapproof_types::error::Error;

use self::said::{Said, interpret};
use super::{
    MOST_BYTES, MOST_CASES,
    condition::{Unread, merge},
    criteria,
    gherkin::IGNORED,
    line::{Line, Role},
    scope::Scopes,
    sentence::Statement,
    token::Lexer,
};
use crate::{
    bad_input,
    case::{Assets, Case, Effects, Extraction, Request, Skipped, Source},
};

struct Gatherer<'a> {
    lexer: &'a Lexer,
    scopes: Scopes,
    drafts: Vec<Draft<'a>>,
    skipped: Vec<Skipped>,
    /// Bytes of text, since one line may be copied for each of very many cases or cells.
    copied: usize,
}

/// A case, or several that differ only in their effects, while its lines are still coming.
struct Draft<'a> {
    line: &'a Line,
    name: String,
    feature: String,
    request: Request,
    called: Option<String>,
    alternatives: Vec<Effects>,
    expected: Vec<String>,
    criteria: Vec<&'a Line>,
    /// A line under it was not understood, and may have been part of the expectation.
    is_partial: bool,
    /// The line without which it would be wrong.
    spoiled_by: Option<usize>,
}

/// Which of a section's drafts later lines add to.
#[derive(Default)]
struct Open {
    /// The first that has no expectation yet.
    waiting: usize,
    /// Those that the last line gave an expectation to.
    expecting: Option<usize>,
    /// The one that further steps are part of.
    steps: Option<usize>,
    /// A step that was not understood, before there was a draft for it to spoil.
    spoiler: Option<usize>,
    /// The indent of a line since the last case that gave none. What stands under it is no case's either.
    stray: Option<usize>,
}

pub(super) fn gather(file: &str, lines: &[Line], lexer: &Lexer, limits: &Limits) -> Result<Extraction, Error> {
    let mut gatherer =
        Gatherer { lexer, scopes: Scopes::default(), drafts: Vec::new(), skipped: Vec::new(), copied: 0 };
    gatherer.scopes.enter(0, "");
    let is_head = |line: &Line| matches!(line.role, Role::Heading(_) | Role::Feature | Role::Title | Role::End);
    let mut count = 0;
    for section in lines.chunk_by(|_, next| !is_head(next)) {
        let (head, first) = (section.first().filter(|first| is_head(first)), gatherer.drafts.len());
        gatherer.section(head, &section[usize::from(head.is_some())..]);
        gatherer.check_room()?;
        count += gatherer.drafts[first..].iter().map(|draft| draft.alternatives.len()).sum::<usize>();
        if count > MOST_CASES {
            return Err(bad_input(format!("it has more than {MOST_CASES} cases")).hint("split the file"));
        }
    }
    let mut cases = Vec::new();
    for draft in std::mem::take(&mut gatherer.drafts) {
        gatherer.copied += draft.bytes() * draft.alternatives.len();
        gatherer.check_room()?;
        match draft.cases(file, &gatherer.scopes, limits) {
            Ok(more) => cases.extend(more),
            Err(reason) => gatherer.skip(draft.line, reason),
        }
    }
    Ok(Extraction { cases, skipped: gatherer.skipped, ..Extraction::default() })
}

impl<'a> Gatherer<'a> {
    fn section(&mut self, head: Option<&'a Line>, body: &'a [Line]) {
        match head.map(|head| (head.role, &head.text)) {
            Some((Role::Heading(level), text)) => self.scopes.enter(level, text),
            Some((Role::Feature, text)) => self.scopes.enter(TITLE - 1, text),
            Some((Role::Title, text)) => self.scopes.enter(TITLE, text),
            Some(_) => self.scopes.leave(TITLE - 1),
            None => {}
        }
        let is_one_test = head.is_some_and(|head| matches!(head.role, Role::Title | Role::Heading(4..)));
        let mut lines = interpret(head, body, is_one_test, self.lexer);
        // One test's only request is its own, wherever in it that stands.
        let has_path = |(_, said): &&(&Line, Said)| matches!(said, Said::Request(Request { path: Some(_), .. }));
        if is_one_test && lines.iter().filter(has_path).count() <= 1 {
            lines.sort_by_key(|(_, said)| !matches!(said, Said::Request(_)));
        }
        let (first, skipped) = (self.drafts.len(), self.skipped.len());
        let mut open = Open { waiting: first, ..Open::default() };
        for (line, said) in lines {
            self.take(line, said, first, &mut open);
            if self.copied > MOST_BYTES {
                return;
            }
        }
        // A scenario may go on to further cases after its first outcome, and its tag holds for them all.
        if let Some(tag) = body.iter().find(|line| line.role == Role::Spoiler(IGNORED)) {
            self.drafts[first..].iter_mut().for_each(|draft| draft.spoiled_by = Some(tag.number));
        }
        let is_named = is_one_test || open.steps.is_some() || open.expecting.is_some();
        match (head.filter(|head| head.role != Role::End), &mut self.drafts[first..]) {
            (Some(head), [only]) if is_named && !head.text.is_empty() || std::ptr::eq(head, only.line) => {
                only.name.clone_from(&head.text);
                only.feature =
                    self.scopes.headings().skip(1).find(|own| !own.is_empty()).unwrap_or_default().to_owned();
                self.copied += only.feature.len();
            }
            (Some(head), []) if head.role == Role::Title && self.skipped.len() == skipped => self.skip(head, NO_CHANGE),
            _ => {}
        }
    }

    /// `first` is the first draft of this section.
    fn take(&mut self, line: &'a Line, said: Said, first: usize, open: &mut Open) {
        // The drafts of the line that this one stands under, or carries on from.
        let above = self.drafts[first..].last().map(|last| last.line).filter(|above| continues(line, above));
        let own = above
            .map(|above| self.drafts.iter().rposition(|own| own.line.number != above.number).map_or(0, |at| at + 1));
        let is_orphan = open.stray.is_some_and(|indent| line.indent > indent);
        let own = own.map(|own| own.max(first)).filter(|_| open.steps.is_none() && open.stray.is_none());
        let is_listed = matches!(line.role, Role::Prose | Role::Bullet | Role::Numbered);
        if is_listed && own.is_none() && !is_orphan && matches!(said, Said::Nothing | Said::Unread { .. }) {
            open.stray = Some(line.indent).filter(|_| open.steps.is_none());
        }
        let expecting = open.expecting.take();
        match (said, own) {
            (Said::Statements { statements, is_step }, _) => {
                for statement in statements {
                    self.statement(line, statement, is_step, open);
                }
            }
            (Said::Request(request), Some(own)) if line.role == Role::Request => {
                self.scopes.mention(&request, &line.quote);
                let base =
                    |draft: &Draft<'_>| if request.path.is_some() { Request::default() } else { draft.request.clone() };
                for draft in &mut self.drafts[own..] {
                    draft.request = self.scopes.request_of(&request.or(&base(draft)));
                }
            }
            (Said::Request(request), _) => self.scopes.declare(&request, &line.quote),
            (Said::Misspelt { request, reason }, _) => {
                self.skip(line, reason);
                self.scopes.declare(&request, &line.quote);
            }
            (Said::Expectation | Said::Criteria, _) | (Said::Nothing, Some(_)) => {
                let waiting = Some(open.waiting).filter(|&waiting| waiting < self.drafts.len());
                let is_unbroken = open.spoiler.is_none() && open.stray.is_none();
                let last = (first..self.drafts.len()).next_back().filter(|_| is_unbroken);
                let Some(from) = own.or(expecting).or(waiting).or(last).filter(|_| !is_orphan) else {
                    // A scenario that goes on after its first outcome is not proved by that one.
                    self.drafts[first..].iter_mut().for_each(|draft| draft.is_partial |= open.spoiler.is_some());
                    return self.skip(line, "there is no change that it could be the outcome of");
                };
                self.copied += line.text.len() * self.drafts[from..].len();
                if self.copied > MOST_BYTES {
                    return;
                }
                for draft in &mut self.drafts[from..] {
                    match (line.role, draft.expected.last_mut()) {
                        (Role::Criteria, _) => draft.criteria.push(line),
                        (Role::Prose, Some(cut)) if own.is_some() => *cut = format!("{cut} {}", line.text),
                        _ => draft.expected.push(line.text.clone()),
                    }
                }
                *open = Open { waiting: self.drafts.len(), expecting: Some(from), ..Open::default() };
            }
            (Said::Nothing, None) => {
                let is_step = matches!(line.role, Role::Step);
                self.skip(
                    line,
                    if is_step { "it is no change; a run's path says what to do on the device" } else { NO_CHANGE },
                );
                // What is expected after this step is not the outcome of the case before it.
                open.spoiler = open.spoiler.or(Some(line.number).filter(|_| expecting.is_some() && is_step));
            }
            (Said::Unread { reason, spoils }, _) => {
                self.skip(line, reason);
                let under = own.or(expecting).unwrap_or(self.drafts.len());
                self.drafts[under..]
                    .iter_mut()
                    .for_each(|draft| draft.is_partial |= !matches!(line.role, Role::Aside(_)));
                match open.steps.or(expecting.filter(|_| matches!(line.role, Role::Spoiler(_)))).filter(|_| spoils) {
                    Some(at) => self.drafts[at].spoiled_by = Some(line.number),
                    None if spoils => open.spoiler = Some(line.number),
                    None => open.expecting = expecting.filter(|_| matches!(line.role, Role::Aside(_))),
                }
            }
        }
    }

    fn statement(&mut self, line: &'a Line, statement: Statement, is_step: bool, open: &mut Open) {
        let Statement { name, condition, expected } = statement;
        // A step with an outcome of its own is the last of its case.
        let (steps, goes_on) = (open.steps.filter(|_| is_step), is_step && expected.is_empty());
        (open.steps, open.stray) = (goes_on.then_some(steps.unwrap_or(self.drafts.len())), None);
        self.scopes.mention(&condition.request, condition.called.as_deref().unwrap_or_default());
        let called = condition.called.filter(|_| condition.request.path.is_none());
        if let Some(draft) = steps.map(|at| &mut self.drafts[at]) {
            let (own, known) = (&condition.request, &draft.request);
            let agrees = own.or(known) == known.or(own) && (called.is_none() || called == draft.called);
            let merged = merge(&draft.alternatives, &condition.alternatives).and_then(|merged| {
                merged.iter().try_for_each(Effects::check).map_err(Unread::Unclear)?;
                if agrees {
                    Ok(merged)
                } else {
                    Err(Unread::unclear("a case is about one request, and this is another"))
                }
            });
            draft.expected.extend(Some(expected).filter(|expected| !expected.is_empty()));
            match merged {
                Ok(merged) => (draft.alternatives, draft.request) = (merged, known.or(own)),
                Err(unread) => {
                    draft.spoiled_by = Some(line.number);
                    self.skip(line, said::reason(unread));
                }
            }
            return;
        }
        if is_step || !expected.is_empty() {
            open.waiting = self.drafts.len() + usize::from(!is_step);
        }
        let feature = self.scopes.headings().find(|own| !own.is_empty()).unwrap_or_default().to_owned();
        self.copied += feature.len();
        self.drafts.push(Draft {
            line,
            name,
            feature,
            request: self.scopes.request_of(&condition.request),
            called,
            alternatives: condition.alternatives,
            expected: Vec::from_iter(Some(expected).filter(|expected| !expected.is_empty())),
            criteria: Vec::new(),
            is_partial: false,
            spoiled_by: open.spoiler.take().filter(|_| is_step),
        });
    }

    fn skip(&mut self, line: &Line, reason: impl Into<String>) {
        let is_composed = line.text.is_empty() || line.role == Role::Condition;
        let text = if is_composed { line.quote.to_string() } else { line.text.clone() };
        self.copied += text.len();
        self.skipped.push(Skipped { line: line.number, text, reason: reason.into() });
    }

    fn check_room(&self) -> Result<(), Error> {
        if self.copied <= MOST_BYTES {
            return Ok(());
        }
        Err(bad_input(format!("its cases and skipped lines have over {} MiB of text in all", MOST_BYTES >> 20))
            .hint("shorten its longest lines, or split the file"))
    }
}

impl Draft<'_> {
    /// How much of the file's text each of its cases holds.
    fn bytes(&self) -> usize {
        let texts = [&self.name, &self.feature].into_iter().chain(&self.expected);
        let texts = texts.chain(self.criteria.iter().map(|line| &line.text));
        self.line.quote.len() + texts.map(String::len).sum::<usize>()
    }

    fn cases(&self, file: &str, scopes: &Scopes, limits: &Limits) -> Result<Vec<Case>, String> {
        if let Some(line) = self.spoiled_by {
            return Err(format!("its case would be wrong without line {line}"));
        }
        let expected = self.expected.join("; ");
        let mut criteria = if self.is_partial { Vec::new() } else { criteria::of_expectation(&expected) };
        for given in &self.criteria {
            let new = criteria::given(&given.text, limits)?.into_iter().filter(|new| !criteria.contains(new));
            criteria.extend(new.collect::<Vec<_>>());
        }
        let request = scopes.settle(self.request.clone(), self.called.as_deref());
        let case = |effects: &Effects| Case {
            id: String::new(),
            name: if self.alternatives.len() > 1 { format!("{} ({effects})", self.name) } else { self.name.clone() },
            feature: self.feature.clone(),
            request: request.clone(),
            effects: effects.clone(),
            expected: expected.clone(),
            criteria: criteria.clone(),
            assets: Assets::default(),
            source: Source {
                file: file.to_owned(),
                line: self.line.number,
                quote: self.line.quote.to_string(),
                by_model: false,
            },
        };
        Ok(self.alternatives.iter().map(case).collect())
    }
}

/// Whether a line is nested under another, or is the rest of a sentence that was wrapped.
fn continues(line: &Line, above: &Line) -> bool {
    const WRAPPED_AT: usize = 70;
    let is_cut = above.quote.chars().count() >= WRAPPED_AT
        && !above.quote.ends_with(['.', '。', '|'])
        && !line.text.starts_with(char::is_uppercase);
    let is_joined = above.quote.ends_with([',', '，', ':', '：'])
        || ["and ", "but ", "且", "并"].iter().any(|word| line.text.starts_with(word));
    line.indent > above.indent || (line.role == Role::Prose && line.number == above.number + 1 && (is_cut || is_joined))
}

/// The level of a title, which is below every heading.
const TITLE: usize = 8;
const NO_CHANGE: &str = "it names no change to a response";
