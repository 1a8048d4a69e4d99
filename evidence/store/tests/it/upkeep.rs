//! `gc` and `check`.

use std::{
    fs::{self, File},
    thread,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use tapproof_protocol::task::TaskRecord;
use tapproof_store::{ByteSize, Collected, Filter, Retention};
use tapproof_types::{ids::Digest, status::Status};

use crate::lab::{self, DECLINED, Lab, PASS, edit};

const EVERYTHING: Retention = Retention { max_age: Some(Duration::ZERO), max_size: None, dry_run: false };

fn blobs(record: &TaskRecord) -> Vec<Digest> {
    record.result.iter().flat_map(|result| &result.evidence).map(|own| own.sha256.clone()).collect()
}

fn backdate(lab: &Lab, digests: &[Digest]) {
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    digests.iter().for_each(|digest| File::open(lab.store.blob_path(digest)).unwrap().set_modified(yesterday).unwrap());
}

#[test]
fn old_tasks_go_with_the_blobs_that_only_they_need() {
    let lab = Lab::new();
    let (old, pinned, mut recent, queued) = (lab.run(DECLINED), lab.run(PASS), lab.run(PASS), lab.submit(PASS));
    recent.updated_at = Timestamp::now();
    lab.store.save(&recent).unwrap();
    lab.store.pin(&pinned.task_id, true).unwrap();
    assert!(lab.store.pin(&queued.task_id, true).is_err());
    backdate(&lab, &blobs(&old));

    let month = Retention { max_age: Some(Duration::from_secs(30 * 86_400)), ..Retention::default() };
    let foretold = lab.store.gc(&Retention { dry_run: true, ..month }, &[]).unwrap();
    assert_eq!(lab.store.checked(&old.task_id).unwrap(), old);
    assert_eq!(lab.store.gc(&month, &[]).unwrap(), foretold);
    assert!(matches!(foretold, Collected { removed_tasks: 1, removed_blobs: 3, kept_tasks: 3, .. }), "{foretold:?}");

    let lab = lab.reopened(|_| {});
    assert_eq!(lab.listed(&Filter::default()), ["task-4", "task-3", "task-2"]);
    assert_eq!(lab.store.check().unwrap().damage, []);
    lab.store.pin(&pinned.task_id, false).unwrap();
    assert_eq!(lab.store.gc(&month, &[]).unwrap().removed_tasks, 1);
}

#[test]
fn a_size_limit_takes_the_oldest_and_no_more_than_it_must() {
    let lab = Lab::new();
    [PASS; 3].into_iter().for_each(|run| backdate(&lab, &blobs(&lab.run(run))));
    let limit = ByteSize(lab.store.gc(&Retention::default(), &[]).unwrap().kept.0 - 1);
    assert!(lab.store.gc(&Retention { max_size: Some(limit), ..Retention::default() }, &[]).unwrap().kept <= limit);
    assert_eq!(lab.listed(&Filter::default()), ["task-3", "task-2"]);
}

#[test]
fn a_blob_that_a_running_task_was_promised_outlives_its_last_owner() {
    let lab = Lab::new();
    let old = blobs(&lab.run(PASS));
    backdate(&lab, &old);
    let started_at = Some(Timestamp::now());
    lab.store.save(&TaskRecord { status: Status::Running, started_at, ..lab.submit(PASS) }).unwrap();
    assert!(lab.store.has_blob(&old[0]));

    assert_eq!(lab.store.gc(&EVERYTHING, &[]).unwrap().removed_blobs, old.len() - 1);
    assert!(lab.store.blob(&old[0]).is_ok());
}

#[test]
fn a_blob_of_no_task_waits_a_while_for_one() {
    let lab = Lab::new();
    let [fresh, abandoned] = [b"a build", b"a relic"].map(|content| lab.store.put_blob(content).unwrap().digest);
    backdate(&lab, std::slice::from_ref(&abandoned));
    lab.store.gc(&EVERYTHING, &[]).unwrap();
    assert_eq!((lab.store.has_blob(&fresh), lab.store.has_blob(&abandoned)), (true, false));
}

#[test]
fn a_task_that_cannot_be_read_keeps_its_blobs() {
    let lab = Lab::new();
    let record = lab.run(PASS);
    backdate(&lab, &blobs(&record));
    fs::write(lab.file(&record, "task.json"), "{").unwrap();
    edit(&lab.file(&record, "events.jsonl"), "\"seq\":2,", "");
    assert_eq!(lab.store.gc(&EVERYTHING, &[]).unwrap().freed, ByteSize(0));
}

#[test]
fn tasks_that_run_during_gc_keep_all_their_evidence() {
    let lab = Lab::new();
    let store = &lab.store;
    thread::scope(|scope| {
        let runner = scope.spawn(|| {
            for number in 0..12 {
                let (record, lines) = lab::start(store, TaskRecord { pinned: true, ..lab::queued(number, PASS) }, PASS);
                store.append_events(&record.task_id, &lines).unwrap();
                let record = lab::finish(store, record);
                assert!(record.result.as_ref().unwrap().verified);
                assert!(blobs(&record).iter().all(|digest| store.blob(digest).is_ok()));
                store.pin(&record.task_id, false).unwrap();
            }
        });
        while !runner.is_finished() {
            store.gc(&EVERYTHING, &[]).unwrap();
            thread::yield_now();
        }
    });
}

#[test]
fn check_names_each_damaged_task_and_mends_the_index() {
    let lab = Lab::new();
    let [sound, edited, hollow, headless, deleted] = [PASS, PASS, DECLINED, PASS, PASS].map(|run| lab.run(run));
    edit(&lab.file(&edited, "task.json"), "\"verified\":true", "\"verified\":false");
    let rotten = blobs(&hollow).into_iter().find(|digest| !blobs(&sound).contains(digest)).unwrap();
    fs::write(lab.store.blob_path(&rotten), "rot").unwrap();
    fs::remove_file(lab.file(&headless, "task.json")).unwrap();
    fs::remove_dir_all(lab.store.task_dir(&deleted.task_id)).unwrap();
    fs::write(lab.home.path().join("evidence/traces/README"), "not a task").unwrap();

    let damage = lab.store.check().unwrap().damage;
    let damaged: Vec<_> = damage.iter().map(|own| own.task_id.clone()).collect();
    assert_eq!(damaged, [None, Some(edited.task_id), Some(hollow.task_id), Some(headless.task_id)], "{damage:?}");
    assert!(damage[2].message.contains(rotten.short()));
    assert!(!lab.store.has_blob(&rotten));
    assert_eq!(lab.listed(&Filter::default()), ["task-3", "task-2", "task-1"]);
}

#[test]
fn the_index_shrinks_when_most_tasks_are_removed_and_still_finds_the_rest() {
    let lab = Lab::new();
    let kept = lab.submit(PASS);
    for number in 100..400 {
        let mut record = lab::queued(number, PASS);
        (record.status, record.source) = (Status::Cancelled, Some("long".repeat(2000)));
        lab.store.save(&record).unwrap();
    }
    let size = |lab: &Lab| bytes_in(&lab.home.path().join("index"));
    let before = size(&lab);
    assert_eq!(lab.store.gc(&EVERYTHING, &[]).unwrap().removed_tasks, 300);
    assert!(size(&lab) * 4 < before, "{} of {before} bytes are left", size(&lab));
    assert_eq!(lab.store.unfinished().unwrap(), [kept]);
    lab.run(PASS);
    assert_eq!(lab.reopened(|_| {}).listed(&Filter::default()), ["task-2", "task-1"]);
}

fn bytes_in(folder: &std::path::Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata().unwrap() {
        inner if inner.is_dir() => bytes_in(&entry.path()),
        file => file.len(),
    };
    fs::read_dir(folder).unwrap().flatten().map(size).sum()
}
