//! Criteria from an expectation. There are some only if they say all that it does, since a case that meets its
//! criteria is called verified.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;
use tapproof_loader::{Limits, NoFiles, Options, load_value};
use tapproof_plan::{Check, Criterion};
use tapproof_screen::text::fold;

use super::pattern;
use crate::case::literal;

/// The criteria of an expectation that is only about quoted texts, and about the app not crashing, which every
/// task checks. Otherwise none.
pub(super) fn of_expectation(expected: &str) -> Vec<Criterion> {
    let mut texts = QUOTED.find_iter(expected).map(|quoted| {
        let mut inner = quoted.as_str().chars();
        inner.next().and(inner.next_back());
        inner.as_str()
    });
    if expected.contains(SLOT) {
        return Vec::new();
    }
    let skeleton = QUOTED.replace_all(expected, SLOT).to_lowercase();
    let (mut criteria, mut last, mut was_bare) = (Vec::new(), None, false);
    let clauses = CONTRAST.split(&skeleton).flat_map(|part| part.split(SENTENCE_ENDS).flat_map(clauses_of).enumerate());
    for (place, (place_in_sentence, clause)) in clauses {
        let clause = SUBJECT.replace(clause, "");
        let is_bare = ONLY_TEXTS.is_match(&clause);
        let follows_bare = std::mem::replace(&mut was_bare, is_bare) && place_in_sentence > 0;
        let is_present = match &*clause {
            clause if SURVIVES.is_match(clause) => {
                last = None;
                continue;
            }
            clause if ABSENT.is_match(clause) => false,
            clause if PRESENT.is_match(clause) => true,
            // `shows "A" and "B"`. In `does not show "A" but "B"` the verb does not carry on.
            _ if is_bare && place > 0 && last.is_some() => last == Some(true),
            _ => return Vec::new(),
        };
        let own: Vec<&str> = texts.by_ref().take(clause.matches(SLOT).count()).collect();
        // In `shows "A", "B" and "C" are not shown`, "B" could go with either verb.
        let has_two_verbs = follows_bare && last != Some(is_present) && MAY_END_A_LIST.is_match(&clause);
        // In `shows "A", "B" or "C"`, "A" could be one of the choices.
        let has_open_choice = is_bare && is_present && own.len() > 1;
        if has_two_verbs || has_open_choice || own.iter().any(|text| fold(text).is_empty()) {
            return Vec::new();
        }
        last = Some(is_present);
        let mut checks = Vec::from_iter(own.iter().map(|text| match is_present {
            true => Criterion::from(Check::TextPresent { text: literal(text), exact: false, scroll: false }),
            false => Criterion::from(Check::TextAbsent { text: literal(text), within: None, scroll: None }),
        }));
        if is_present && checks.len() > 1 {
            checks = vec![Check::AnyOf { criteria: checks }.into()];
        }
        criteria.extend(checks);
    }
    criteria
}

/// Each with its place in the sentence.
fn clauses_of(sentence: &str) -> impl Iterator<Item = (usize, &str)> {
    CLAUSE_END.split(sentence).map(str::trim).filter(|clause| !clause.is_empty()).enumerate()
}

/// Criteria that are given as such: in the same words, or as a plan has them.
pub(super) fn given(text: &str, limits: &Limits) -> Result<Vec<Criterion>, String> {
    let in_words = of_expectation(text);
    if !in_words.is_empty() {
        return Ok(in_words);
    }
    let options = Options { limits: *limits, criteria: vec![text.to_owned()], ..Options::default() };
    let plan = load_value(&json!({}), &options, &NoFiles);
    plan.map(|plan| plan.success_criteria).map_err(|error| format!("its criteria cannot be read: {}", error.cause))
}

/// A whole clause, in which `@` is one quoted text or several joined by "or".
fn clause(forms: &[&str]) -> Regex {
    let texts = format!(
        r"(?:(?:the|an?) )?(?:(?:text|message|words?|文案|文字|文本)\s*)?{SLOT}(?:\s*(?:or|nor|/|或者?)\s*{SLOT})*"
    );
    pattern(&format!("^(?:{})$", forms.join("|").replace('@', &texts).replace(' ', r"\s+")))
}

/// Stands for a quoted text.
const SLOT: &str = "\u{fffc}";
const SENTENCE_ENDS: [char; 7] = [';', '.', '!', '；', '。', '！', '\n'];

static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""[^"]+"|“[^”]+”|「[^」]+」|『[^』]+』|`[^`]+`|‘[^’]+’|(?-u:\B)'[^']+'"#));
static CONTRAST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\b)but(?-u:\b)|但是?"));
static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,，、]|(?-u:\b)and(?-u:\b)|并且?|而?且|同时|和"));
static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:verify|check|ensure)(?: that)?\s+|验证|检查|确认)?(?:(?:(?:the )?(?:page|app|screen|ui|user)|it|i|we)\s+|(?:页面|界面|app|应用|客户端|用户)[上中]?\s*)?",
    )
});
static PRESENT: LazyLock<Regex> = LazyLock::new(|| {
    clause(&[
        r"(?:(?:should|must|will|can) )?(?:still )?(?:shows?|displays?|sees?|says?|reads?|contains?):?\s*@",
        "@ (?:(?:is|are|should be|must be) (?:still )?(?:shown|displayed|visible)|(?:should )?appears?)",
        r"(?:应[该当]?|需要?|会|仍然?|能)?(?:显示|展示|提示|出现|看到)为?[:：]?\s*@",
    ])
});
static ABSENT: LazyLock<Regex> = LazyLock::new(|| {
    clause(&[
        r"(?:(?:does|do|should|must|will) not|(?:does|do|should|must|wo)n['’]t|never|not) (?:shows?|displays?|sees?|says?|contains?) @",
        "(?:shows |there is )?no @(?: (?:is )?(?:shown|displayed|appears))?",
        "@ (?:(?:is|are) not|isn['’]t|(?:should|must) not be) (?:shown|displayed|visible)",
        r"(?:不(?:应[该当]?|会|能|得|再)?(?:显示|展示|提示|出现)|没有|看不到)\s*@",
    ])
});
static SURVIVES: LazyLock<Regex> = LazyLock::new(|| {
    clause(&[
        "(?:(?:does|should|must|will) not|(?:does|should|must|wo)n['’]t|no|never) (?:crash(?:es)?|hangs?|go blank|blank screen)(?: n?or (?:crash|hang|go blank|blank screen))?",
        "(?:(?:不(?:应[该当]?|会|能|得)?|无|没有)(?:崩溃|闪退|白屏|crash))+",
    ])
});
static ONLY_TEXTS: LazyLock<Regex> = LazyLock::new(|| clause(&["@"]));
static MAY_END_A_LIST: LazyLock<Regex> = LazyLock::new(|| clause(&["@ (?:are|should|must|appear)(?: .*)?"]));
