//! Cases that a model offers for lines that the grammar skipped. A model may say what a line means, and may add
//! nothing: whatever a candidate names must stand in the file.

use serde::Deserialize;
use tapproof_plan::{Change, ChangeAction};
use tapproof_screen::text::{fold_case, has_words, quote};

use super::{Options, token::Lexer, vocabulary::Kind};
use crate::case::{Assets, Case, Effects, Extraction, Request, Skipped, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Candidate {
    line: usize,
    /// The words of that line from which it is made.
    quote: String,
    name: Option<String>,
    request: Option<String>,
    #[serde(default)]
    changes: Vec<Change>,
    status: Option<u16>,
    delay_ms: Option<u64>,
    #[serde(default)]
    drop: bool,
    #[serde(default)]
    expected: String,
}

/// Adds each candidate that is borne out in place of its skipped line, and lists the others as skipped.
pub(super) fn admit(extraction: &mut Extraction, file: &str, text: &str, options: &Options, lexer: &Lexer) {
    if options.candidates.is_empty() {
        return;
    }
    let (whole, mut refused, mut admitted) = (fold_case(text), Vec::new(), Vec::new());
    let requests = text.lines().filter(|line| line.contains('/')).flat_map(|line| lexer.tokens(line));
    let requests = requests.filter(|token| token.kind == Kind::Request);
    let requests: Vec<Request> = requests.filter_map(|token| Request::parse(token.inner()).ok()).collect();
    for offered in &options.candidates {
        let checked = Candidate::deserialize(offered).map_err(|error| error.to_string()).and_then(|candidate| {
            let source = text.lines().nth(candidate.line.wrapping_sub(1)).unwrap_or_default().trim();
            if !extraction.skipped.iter().any(|skipped| skipped.line == candidate.line) {
                return Err(format!("line {} was not skipped", candidate.line));
            }
            let source =
                Source { file: file.to_owned(), line: candidate.line, quote: source.to_owned(), by_model: true };
            candidate.case(source, &whole, &requests, &options.aliases)
        });
        match checked {
            Ok(case) => admitted.push(case),
            Err(why) => refused.push(Skipped {
                line: offered["line"].as_u64().and_then(|line| line.try_into().ok()).unwrap_or_default(),
                text: offered["quote"].as_str().unwrap_or_default().to_owned(),
                reason: format!("a candidate was refused: {why}"),
            }),
        }
    }
    extraction.skipped.retain(|skipped| admitted.iter().all(|case| case.source.line != skipped.line));
    extraction.skipped.extend(refused);
    extraction.cases.extend(admitted);
}

impl Candidate {
    /// `whole` is the file's text, folded, and `requests` are those that it names.
    fn case(self, source: Source, whole: &str, requests: &[Request], aliases: &[String]) -> Result<Case, String> {
        let Self { quote: quoted, name, request, changes, status, delay_ms, drop, expected, .. } = self;
        let line = fold_case(&source.quote);
        if fold_case(&quoted).is_empty() || !line.contains(&fold_case(&quoted)) {
            return Err("its quote is not on that line".to_owned());
        }
        if !whole.contains(&fold_case(&expected)) {
            return Err("its expectation is not in the file's own words".to_owned());
        }
        for Change { path, action, value } in &changes {
            let is_alias = aliases.iter().any(|alias| fold_case(alias) == fold_case(path));
            let mut names = path
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|name| name.contains(char::is_alphabetic));
            if !is_alias && !names.all(|name| has_words(&whole.replace('.', " "), &fold_case(name))) {
                return Err(format!("the file does not name the field {}", quote(path)));
            }
            let written = value.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            let is_sound = match (action, value) {
                (ChangeAction::Set, Some(value)) => !value.is_object() && !value.is_array(),
                (ChangeAction::LongText, Some(length)) => {
                    length.as_u64().is_some_and(|n| (1..=Change::LONGEST_TEXT).contains(&n))
                }
                (action, value) => !action.writes_value() && value.is_none(),
            };
            if !is_sound || written.is_some_and(|written| !line.contains(&fold_case(&written))) {
                return Err(format!("the line does not give this value, or `{action}` takes none such"));
            }
        }
        let request = request.as_deref().map(Request::parse).transpose()?.unwrap_or_default();
        if request != Request::default()
            && !requests.iter().any(|named| named.or(&request) == *named && request.or(named) == *named)
        {
            return Err(format!("the file does not name the request {request}; leave out what it does not say"));
        }
        let effects = Effects { changes, status, body: None, delay_ms, drop };
        effects.check()?;
        Ok(Case {
            id: String::new(),
            name: name.filter(|name| !name.trim().is_empty()).unwrap_or(quoted),
            feature: String::new(),
            request,
            effects,
            // A model's reading must not be what makes a case verified, so a reviewer decides.
            criteria: Vec::new(),
            expected,
            assets: Assets::default(),
            source,
        })
    }
}
