//! Markdown and JUnit.

use std::{fs, process::Command};

use insta::assert_snapshot;
use tapproof_store::report::{Entry, junit, markdown};
use tapproof_types::error::{Code, Error};

use crate::lab::{DECLINED, Lab, NASTY, PASS, RENAMED, Run, entries};

/// A pass, a flaky pass, a failure, a task that proves nothing, and one that policy refused.
pub(crate) fn suite(lab: &Lab) -> Vec<Entry> {
    let flaky = Run { goal: "A guest can pay", device: "pixel-9", ..PASS };
    let mut entries = entries([&lab.run(PASS)]);
    entries.push(Entry::of(vec![lab.run(Run { answer: "Try later", ..flaky })], lab.run(flaky)));
    entries.push(lab.run(RENAMED).into());
    entries.push(lab.run(Run { goal: "Pay can be tapped", criteria: false, ..PASS }).into());
    let mut refused = lab.submit(Run { goal: "The bank's app opens", ..PASS });
    refused.stopped = Some(Error::new(Code::PolicyDenied, "com.shop is not an allowed app"));
    entries.push(lab.finish(refused).into());
    entries
}

pub(crate) fn nasty(lab: &Lab) -> Vec<Entry> {
    entries([&lab.run(Run { goal: NASTY, answer: &format!("Order {NASTY}"), ..PASS })])
}

pub(crate) fn doubted(lab: &Lab) -> Vec<Entry> {
    let doubts =
        [("write_refused", "POST /pay was answered 500", "ask the server"), ("app_error", "it threw", "fix the app")];
    let fact =
        |(kind, message, hint)| serde_json::json!({"type": "doubt", "kind": kind, "message": message, "hint": hint});
    entries([&lab.run_with(PASS, |facts| drop(facts.splice(12..12, doubts.map(fact))))])
}

#[test]
fn every_doubt_is_given_with_its_hint_and_a_criterion_that_was_not_checked_says_so() {
    let lab = Lab::new();
    let (doubted, mut record) = (doubted(&lab), entries([&lab.run(DECLINED)]).remove(0).attempts.remove(0));
    record.result.as_mut().unwrap().assertions[0].checked = false;
    let unchecked = [record.into()];
    for draw in [markdown, junit] {
        let page = draw(&doubted);
        assert!(page.contains("answered 500; ask the server") && page.contains("it threw; fix the app"), "{page}");
        let page = draw(&unchecked);
        assert!(page.contains("not checked") && !page.to_lowercase().contains("not met"), "{page}");
    }
}

#[test]
fn markdown_says_which_where_and_why() {
    let lab = Lab::new();
    assert_snapshot!("suite_markdown", markdown(&suite(&lab)));
    assert_snapshot!("task_markdown", markdown(&entries([&lab.run(DECLINED)])));
}

#[test]
fn junit_has_one_case_per_task_and_passes_only_the_verified() {
    assert_snapshot!("suite_junit", junit(&suite(&Lab::new())));
}

#[test]
fn markup_and_control_characters_stay_text() {
    let entries = nasty(&Lab::new());
    let (markdown, junit) = (markdown(&entries), junit(&entries));
    assert_snapshot!("nasty_title", markdown.lines().next().unwrap());
    for report in [&markdown, &junit] {
        assert!(!report.contains(['\0', '\u{1b}', '\u{202e}']), "{report}");
        assert!(!report.replace("\\<", "").contains("<img") && !report.contains("[[ATTACHMENT"), "{report}");
    }
}

#[test]
fn a_huge_suite_still_fits_in_a_pull_request_comment() {
    let lab = Lab::new();
    let failure = Entry::from(lab.run(Run { goal: &"long ".repeat(2000), ..DECLINED }));
    let report = markdown(&vec![failure; 1000]);
    assert!(report.len() < 65_536 && report.contains("more need attention") && report.contains("more are not listed"));
}

#[test]
#[ignore = "needs python3 with junitparser"]
fn junitparser_reads_the_same_verdicts() {
    let lab = Lab::new();
    let file = lab.home.path().join("junit.xml");
    fs::write(&file, junit(&[suite(&lab), nasty(&lab)].concat())).unwrap();
    let script = "import sys, junitparser as j; x = j.JUnitXml.fromfile(sys.argv[1]); \
        print(x.tests, x.failures, [c.is_passed for s in x for c in s], [c.name[:9] for s in x for c in s][-1])";
    let output = Command::new("python3").args(["-c", script]).arg(file).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(stdout, "6 4 [True, True, False, False, False, False] </script>\n", "{stderr}");
}
