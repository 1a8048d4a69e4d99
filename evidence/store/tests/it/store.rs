//! Saving, finding and checking tasks.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tapproof_protocol::task::TaskRecord;
use tapproof_store::{Filter, Page, Store, StoreError};
use tapproof_types::{
    error::{Code, Error},
    ids::Blob,
    status::Status,
};

use crate::lab::{DECLINED, Lab, PASS, Run, edit, id};

fn everything_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> = paths
        .flat_map(|path| [if path.is_dir() { everything_under(&path) } else { vec![] }, vec![path]].concat())
        .collect();
    all.sort();
    all
}

#[test]
fn a_finished_task_is_read_back_by_a_later_process_and_by_nobody_else() {
    let lab = Lab::new();
    let record = lab.run(PASS);
    assert!(record.result.as_ref().unwrap().verified, "{record:?}");
    let lab = lab.reopened(|_| {});
    assert_eq!(lab.store.checked(&record.task_id).unwrap(), record);
    for path in everything_under(&lab.home.path().join("evidence")) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn the_queue_keeps_its_order_and_loses_only_what_finishes() {
    let lab = Lab::new();
    let mut records: Vec<_> = (0..11).map(|_| lab.submit(PASS)).collect();
    records[0].status = Status::AwaitingApproval;
    lab.store.save(&records[0]).unwrap();
    lab.finish(records.remove(4));
    assert_eq!(lab.reopened(|_| {}).store.unfinished().unwrap(), records);
}

#[test]
fn an_index_that_is_gone_damaged_or_stale_is_rebuilt() {
    let mishaps: [fn(&Path); 5] = [
        |home| fs::remove_dir_all(home.join("index")).unwrap(),
        |home| fs::write(home.join("index/conf"), [7; 300]).unwrap(),
        |home| fs::write(home.join("index/db"), [7; 5000]).unwrap(),
        |home| fs::write(home.join("index/snap.00000000000FFFFF"), [7; 100]).unwrap(),
        |home| {
            let elsewhere = Store::open(&home.join("other"), &home.join("index")).unwrap();
            assert!(elsewhere.unfinished().unwrap().is_empty());
        },
    ];
    let mut lab = Lab::new();
    let (_, queued) = (lab.run(PASS), lab.submit(PASS));
    for mishap in mishaps {
        lab = lab.reopened(mishap);
        assert_eq!(lab.listed(&Filter::default()), ["task-2", "task-1"]);
        assert_eq!(lab.store.unfinished().unwrap(), std::slice::from_ref(&queued));
    }
}

#[test]
fn opening_and_listing_read_no_finished_task_even_after_a_kill_inside_sled() {
    let lab = Lab::new();
    let file = lab.file(&lab.run(PASS), "task.json");
    let lab = lab.reopened(|home| {
        fs::write(file, "a scan would drop this task").unwrap();
        fs::write(home.join("index/snap.00000000000FFFFF.generating"), "").unwrap();
    });
    assert_eq!(lab.listed(&Filter::default()), ["task-1"]);
}

#[test]
fn one_damaged_record_hides_no_other() {
    let lab = Lab::new();
    let (file, sound) = (lab.file(&lab.submit(PASS), "task.json"), lab.submit(PASS));
    let lab = lab.reopened(|_| fs::write(file, "{").unwrap());
    assert_eq!(lab.store.unfinished().unwrap(), [sound]);
    assert!(matches!(lab.store.load(&id("task-1")), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_record_that_cannot_be_read_for_a_while_keeps_its_place_and_its_key() {
    let lab = Lab::new();
    let keyed = TaskRecord { idempotency_key: Some("pay".into()), ..lab.submit(PASS) };
    lab.store.save(&keyed).unwrap();
    let (file, aside) = (lab.file(&keyed, "task.json"), lab.home.path().join("aside"));
    let block = || fs::rename(&file, &aside).and_then(|()| fs::create_dir(&file)).unwrap();
    let unblock = || fs::remove_dir(&file).and_then(|()| fs::rename(&aside, &file)).unwrap();

    let lab = lab.reopened(|_| block());
    assert!(lab.store.unfinished().unwrap().is_empty());
    assert!(matches!(lab.store.by_idempotency_key("pay"), Err(StoreError::Io { .. })));
    unblock();
    assert_eq!(lab.store.by_idempotency_key("pay").unwrap().as_ref(), Some(&keyed));

    let finished = lab.finish(keyed);
    let lab = lab.reopened(|home| {
        block();
        fs::remove_dir_all(home.join("index")).unwrap();
    });
    assert_eq!(lab.reopened(|_| unblock()).store.by_idempotency_key("pay").unwrap(), Some(finished));
}

#[test]
fn a_folder_has_one_holder() {
    let lab = Lab::new();
    let second = Store::open(&lab.home.path().join("evidence"), &lab.home.path().join("other"));
    assert!(matches!(second, Err(StoreError::Locked(_))));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("format"), "2\n").unwrap();
    let refused = Store::open(home.path(), &home.path().join("index"));
    assert!(matches!(refused, Err(StoreError::NewerFormat { found: 2, .. })));
    assert_eq!(everything_under(home.path()), [home.path().join("format")]);
}

#[test]
fn tasks_are_filtered_and_paged_newest_first() {
    let lab = Lab::new();
    let runs = [PASS, DECLINED, Run { device: "pixel-9", ..PASS }, Run { criteria: false, ..PASS }];
    let records = runs.map(|run| lab.run(run));
    let mut tagged = lab.submit(PASS);
    tagged.spec.tags = ["smoke".to_owned()].into();
    lab.store.save(&tagged).unwrap();

    let filters = [
        (serde_json::json!({"status": "completed"}), "4 3 1"),
        (serde_json::json!({"status": "running"}), ""),
        (serde_json::json!({"verified": true}), "3 1"),
        (serde_json::json!({"verified": false, "tag": "checkout"}), "4 2"),
        (serde_json::json!({"tag": "smoke"}), "5"),
        (serde_json::json!({"tag": "smok"}), ""),
        (serde_json::json!({"device": "pixel-9"}), "3"),
        (serde_json::json!({"device": "rack/pixel-7", "status": "failed"}), "2"),
        (serde_json::json!({"device": "desk/pixel-7"}), ""),
        (serde_json::json!({"since": records[3].created_at}), "5 4"),
    ];
    for (filter, numbers) in filters {
        assert_eq!(lab.listed(&crate::lab::from(filter.clone())).join(" ").replace("task-", ""), numbers, "{filter}");
    }

    let page = |before| lab.store.list(&Filter::default(), &Page { limit: 2, before }).unwrap();
    let first = page(None);
    lab.submit(PASS);
    let second = page(first.next);
    assert_eq!([&second.tasks[0].task_id, &second.tasks[1].task_id], [&id("task-3"), &id("task-2")]);
    let last = page(second.next);
    assert_eq!((last.tasks.len(), last.next), (1, None));
}

#[test]
fn a_task_is_found_by_prefix_or_key() {
    let lab = Lab::new();
    let ran = lab.run(PASS);
    let keyed = TaskRecord { task_id: id("task-10"), idempotency_key: Some("pay".into()), ..lab.submit(PASS) };
    lab.store.save(&keyed).unwrap();

    assert_eq!(lab.store.resolve("task-1").unwrap(), ran.task_id);
    assert_eq!(lab.store.resolve("TASK-2").unwrap(), id("task-2"));
    assert!(matches!(lab.store.resolve("task"), Err(StoreError::AmbiguousTask(_))));
    assert!(matches!(lab.store.resolve("../x"), Err(StoreError::NoSuchTask(_))));
    assert_eq!(lab.store.by_idempotency_key("pay").unwrap(), Some(keyed));
    assert_eq!(lab.store.by_idempotency_key("pa").unwrap(), None);
}

#[test]
fn a_torn_last_line_is_dropped_and_can_be_sent_again() {
    let lab = Lab::new();
    let (record, lines) = lab.start(PASS);
    let file = lab.file(&record, "events.jsonl");
    lab.store.append_events(&record.task_id, &lines[..3]).unwrap();
    let lab =
        lab.reopened(|_| fs::File::options().append(true).open(&file).unwrap().write_all(b"{\"torn\xff").unwrap());
    assert_eq!(lab.store.event_lines(&record.task_id).unwrap(), lines[..3]);
    lab.store.append_events(&record.task_id, &lines[3..]).unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), lines.join("\n") + "\n");
    assert!(matches!(lab.store.append_events(&record.task_id, &["a\nb".into()]), Err(StoreError::NotOneLine(_))));
    assert!(matches!(lab.store.append_events(&id("nobody"), &lines), Err(StoreError::NoSuchTask(_))));
}

#[test]
fn a_blob_is_checked_when_read_and_mended_when_stored_again() {
    let lab = Lab::new();
    let mut writer = lab.store.blob_writer().unwrap();
    writer.write_all(b"in ").and_then(|()| writer.write_all(b"pieces")).unwrap();
    let digest = Blob::of(b"in pieces").digest;
    assert!(!lab.store.has_blob(&digest));
    assert_eq!(writer.finish().unwrap(), Blob::of(b"in pieces"));

    edit(&lab.store.blob_path(&digest), "pieces", "pisces");
    assert!(matches!(lab.store.blob(&digest), Err(StoreError::Damaged { .. })));
    lab.store.put_blob(b"in pieces").unwrap();
    assert_eq!(lab.store.blob(&digest).unwrap(), b"in pieces");
}

#[test]
fn an_edited_plan_event_or_screen_is_refused() {
    let edits = [
        ("task.json", "Order placed", "Order declined", "its plan has changed"),
        ("events.jsonl", "\"x\":200", "\"x\":201", "event 11 of segment 0 does not follow"),
    ];
    for (name, old, new, told) in edits {
        let lab = Lab::new();
        let record = lab.run(DECLINED);
        edit(&lab.file(&record, name), old, new);
        let refusal = lab.store.checked(&record.task_id).unwrap_err().to_string();
        assert!(refusal.contains(told), "{refusal}");
    }

    let lab = Lab::new();
    let record = lab.run(PASS);
    edit(&lab.store.blob_path(&record.result.unwrap().evidence[0].sha256), "Your cart", "Our cart");
    assert!(matches!(lab.store.checked(&record.task_id), Err(StoreError::Altered { .. })));
}

#[test]
fn edited_wording_is_not_shown() {
    let lab = Lab::new();
    let record = lab.run(DECLINED);
    edit(&lab.file(&record, "task.json"), "\"summary\":\"failed", "\"summary\":\"all is well");
    assert_eq!(lab.store.checked(&record.task_id).unwrap(), record);
}

#[test]
fn a_task_is_judged_again_whatever_version_it_names_and_two_verdicts_that_differ_verify_nothing() {
    let lab = Lab::new();
    let (failed, passed) = (lab.run(DECLINED), lab.run(PASS));
    for version in [0, 2, tapproof_judge::JUDGE_VERSION, 91] {
        lab.store.save(&crate::lab::restated(&passed, Status::Completed, version)).unwrap();
        assert_eq!(lab.store.checked(&passed.task_id).unwrap(), passed);

        for (record, stored) in [(&failed, Status::Completed), (&passed, Status::Failed)] {
            let restated = crate::lab::restated(record, stored, version);
            lab.store.save(&restated).unwrap();
            let result = lab.store.checked(&record.task_id).unwrap().result.unwrap();
            assert_eq!((result.status, result.verified), (record.status, false));
            assert_eq!(result.doubts.last().unwrap().kind.as_str(), "verdict_differs");
            let both = result.verdicts.unwrap();
            assert_eq!((both.stored.status, both.stored.judge_version), (stored, version));
            assert_eq!((both.current.status, both.current.verified), (record.status, record == &passed));
            assert_eq!(lab.store.load(&record.task_id).unwrap(), restated);
        }
        assert_eq!(lab.store.check().unwrap().damage.len(), if version == 2 { 0 } else { 2 });
    }
}

#[test]
fn a_record_that_was_edited_to_say_verified_is_not_listed_or_indexed_so() {
    let lab = Lab::new();
    let (failed, passed) = (lab.run(DECLINED), lab.run(PASS));
    let is_verified = |lab: &Lab, task_id| lab.store.listed(task_id).unwrap().result.unwrap().verified;
    let forged = serde_json::to_vec(&crate::lab::restated(&failed, Status::Completed, 1)).unwrap();
    fs::write(lab.file(&failed, "task.json"), forged).unwrap();
    assert!(!is_verified(&lab, &failed.task_id) && is_verified(&lab, &passed.task_id));

    let verified = Filter { verified: Some(true), ..Filter::default() };
    lab.store.pin(&failed.task_id, true).unwrap();
    assert_eq!(lab.listed(&verified), ["task-2"]);
    let lab = lab.reopened(|home| fs::remove_dir_all(home.join("index")).unwrap());
    assert_eq!(lab.listed(&verified), ["task-2"]);

    assert!(is_verified(&lab, &passed.task_id));
    fs::remove_file(lab.store.blob_path(&passed.result.as_ref().unwrap().evidence[0].sha256)).unwrap();
    assert!(!is_verified(&lab, &passed.task_id));
    assert_eq!(lab.listed(&verified), [""; 0]);
}

#[test]
fn late_evidence_is_kept_and_changes_no_verdict() {
    let lab = Lab::new();
    let (mut record, lines) = lab.start(PASS);
    lab.store.append_events(&record.task_id, &lines[..7]).unwrap();
    assert!(matches!(lab.store.checked(&record.task_id), Err(StoreError::Unfinished { .. })));
    record.stopped = Some(Error::new(Code::NodeUnreachable, "rack is out of reach"));
    let record = lab.finish(record);
    lines[7..].chunks(4).for_each(|late| lab.store.append_events(&record.task_id, late).unwrap());

    assert_eq!(lab.store.event_lines(&record.task_id).unwrap(), lines);
    assert_eq!(lab.store.checked(&record.task_id).unwrap().result, record.result);
    assert_eq!(record.status, Status::Inconclusive);
}
