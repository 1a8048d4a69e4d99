//! A person's or a model's decision on a record that the judge had no criteria for. It never makes one `verified`,
//! overrules no verdict, and cannot rescue a record whose page or change was not proved.

use jiff::Timestamp;
use serde::Deserialize;
use tapproof_screen::text::quote;
use tapproof_types::error::Error;

use super::{Ledger, Outcome, Reviewed};
use crate::{bad_input, redact::redacted};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Review {
    /// A record's id.
    #[serde(alias = "run_id")]
    pub id: String,
    pub status: Outcome,
    #[serde(default, alias = "note", alias = "conclusion")]
    pub review_note: String,
    /// Whoever the caller says decided; else the caller.
    #[serde(default)]
    pub reviewer: Option<String>,
}

impl Ledger {
    pub(super) fn review(&mut self, review: &Review, through: &str) -> Result<(), Error> {
        let Review { id, status, review_note, reviewer } = review;
        let open = self.records.iter().filter(|record| record.is_reviewable()).map(|record| record.id.as_str());
        let open = match open.take(20).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "this run has nothing to review".to_owned(),
            open => format!("these can be reviewed: {open}"),
        };
        let refused = |why: String| Err(bad_input(why).hint(&open));
        let Some(record) = self.records.iter_mut().find(|record| record.id.eq_ignore_ascii_case(id)) else {
            return refused(format!("run {} has no record {}", self.session_id, quote(id)));
        };
        if !matches!(status, Outcome::Passed | Outcome::Failed | Outcome::NeedsCheck) {
            return Err(bad_input(format!("a review cannot say `{status}`")).hint("use passed, failed or needs_check"));
        }
        if !record.is_reviewable() {
            return refused(format!("{id} is {}, which no review can change: {}", record.status, record.reason));
        }
        if *status == Outcome::Passed && record.screenshot().is_none() {
            return refused(format!("{id} has no screenshot, so nothing shows that it passed"));
        }
        let reviewer = reviewer.as_deref().filter(|name| !name.is_empty()).unwrap_or(through);
        if review_note.len() + reviewer.len() > LONGEST_NOTE {
            return Err(bad_input(format!("the note and reviewer of {id} are over {LONGEST_NOTE} bytes")));
        }
        let (review_note, reviewer, through) = (redacted(review_note), reviewer.to_owned(), through.to_owned());
        record.status = *status;
        record.reviews.push(Reviewed {
            status: *status,
            review_note,
            reviewer,
            through,
            reviewed_at: Timestamp::now(),
        });
        let (lane, id) = (record.lane_id.clone(), record.id.clone());
        self.note("case_reviewed", Some(&lane), &id, None);
        Ok(())
    }
}

const LONGEST_NOTE: usize = 4000;
