//! Comparing two runs.

use insta::assert_snapshot;
use tapproof_store::diff::{Change, diff};

use crate::lab::{Lab, PASS, RENAMED, Run};

#[test]
fn a_renamed_id_is_found_at_the_step_that_failed_whichever_run_comes_first() {
    let lab = Lab::new();
    let (passing, failing) = (lab.run(PASS).task_id, lab.run(RENAMED).task_id);
    let found = diff(&lab.store, &failing, &passing).unwrap();
    assert_eq!(found, diff(&lab.store, &passing, &failing).unwrap());
    assert_snapshot!("renamed_id", found.to_string());
}

#[test]
fn a_criterion_that_stopped_holding_comes_with_the_text_that_changed() {
    let lab = Lab::new();
    let (passing, failing) = (lab.run(PASS).task_id, lab.run(Run { answer: "Try later", ..PASS }).task_id);
    let found = diff(&lab.store, &passing, &failing).unwrap();
    assert_eq!(found.parted.unwrap().place, "criterion 1");
    let changes = [Change::TextLost { text: "Order placed".into() }, Change::TextAdded { text: "Try later".into() }];
    assert_eq!(found.screens[0].changes, changes);
}

#[test]
fn like_runs_do_not_part() {
    let lab = Lab::new();
    let found = diff(&lab.store, &lab.run(PASS).task_id, &lab.run(PASS).task_id).unwrap();
    assert_eq!((found.parted, found.screens, found.same_plan), (None, vec![], true));
}
