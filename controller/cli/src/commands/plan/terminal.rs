//! The person at the terminal while a model plans: what they are told on stderr, and asked on stdin.

use std::io::{self, IsTerminal, Write};

use serde_json::json;
use tapproof_plan::{Criterion, Step};
use tapproof_planner::{Consent, Operator, Proposal};
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};

use crate::answer::{bad_input, tell};

pub(crate) struct Terminal {
    /// `--confirm`: someone will answer, also if stdin is a pipe.
    pub(crate) confirms: bool,
}

impl Terminal {
    pub(super) fn show_criteria(&self, Proposal { proposed, reason }: &Proposal<Vec<Criterion>>) {
        self.tell(&format!("proposed criteria: {reason}"));
        proposed.iter().for_each(|criterion| self.tell(&format!("  {criterion}")));
    }

    /// Whether the criteria that were just shown are accepted.
    pub(super) fn review(&self, criteria: &[Criterion]) -> Result<(), Error> {
        if !self.confirms && !io::stdin().is_terminal() {
            return Err(bad_input("nobody is there to accept the proposed criteria, so nothing was done")
                .hint("give criteria with --assert-text or --assert, or pass --accept-criteria")
                .details(json!({ "proposed": criteria })));
        }
        match ask("Judge the run by these? [y/N]").as_deref() {
            Some("y" | "yes") => Ok(()),
            _ => Err(Error::new(Code::Cancelled, "the criteria were not accepted, so nothing was done")
                .hint("give your own with --assert-text or --assert")),
        }
    }
}

impl Operator for Terminal {
    fn tell(&self, news: &str) {
        tell(&format!("  {}", printable(news)));
    }

    fn consent(&self, _: &Step) -> Consent {
        if !self.confirms {
            return Consent::Yes;
        }
        loop {
            match ask("  Do it? [y]es, [n]o, [q]uit:").as_deref() {
                Some("y" | "yes") => return Consent::Yes,
                Some("n" | "no") => return Consent::No,
                Some("q" | "quit") | None => return Consent::Quit,
                Some(_) => {}
            }
        }
    }
}

/// Returns `None` once stdin has ended.
fn ask(question: &str) -> Option<String> {
    let _ = write!(io::stderr(), "  {question} ");
    let answer = io::stdin().lines().next()?.ok()?;
    if !io::stdin().is_terminal() {
        tell(&printable(&answer));
    }
    Some(answer.trim().to_lowercase())
}
