//! The store when its process is killed, or its disk fills. Each test runs this binary again as the victim.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use tapproof_store::{Filter, Page, Retention, StoreError};

use crate::lab::{self, Lab, PASS, id};

const VICTIM_HOME: &str = "TAPPROOF_TEST_VICTIM_HOME";

/// Runs tasks until it is killed, and says when each has been acknowledged.
fn work(home: &Path) {
    println!("\nopening");
    let store = lab::open(home);
    let first = fs::read_dir(home.join("evidence/traces")).unwrap().count() as u32;
    for number in first..first + 500 {
        let record = lab::queued(number, PASS);
        store.save(&record).unwrap();
        println!("queued {}", record.task_id);
        let (record, lines) = lab::start(&store, record, PASS);
        lines.chunks(8).for_each(|lines| store.append_events(&record.task_id, lines).unwrap());
        println!("finished {}", lab::finish(&store, record).task_id);
    }
}

#[test]
fn a_kill_at_any_moment_loses_no_task() {
    if let Some(home) = env::var_os(VICTIM_HOME) {
        return work(home.as_ref());
    }
    let (home, mut told) = (tempfile::tempdir().unwrap(), Vec::<String>::new());
    // After the first line it is opening; after 140 it has flushed its index once.
    for lines in [1, 2, 1, 3, 4, 140, 1, 5, 1, 8] {
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["--exact", "crash::a_kill_at_any_moment_loses_no_task", "--nocapture"])
            .env(VICTIM_HOME, home.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut news = output.skip_while(|line| line != "opening");
        told.extend(news.by_ref().take(lines));
        victim.kill().and_then(|()| victim.wait()).unwrap();
        told.extend(news);
    }

    let store = lab::open(home.path());
    let rows = store.list(&Filter::default(), &Page { limit: usize::MAX, before: None }).unwrap().tasks;
    let queue: Vec<_> = store.unfinished().unwrap().into_iter().map(|record| record.task_id).collect();
    assert!(rows.len() >= 70);
    for (news, task_id) in told.iter().filter_map(|line| line.split_once(' ')) {
        let record = store.load(&id(task_id)).unwrap();
        let row = rows.iter().find(|row| row.task_id == record.task_id).unwrap();
        assert_eq!(row.status, record.status);
        assert_eq!(queue.contains(&record.task_id), !record.status.is_final());
        assert!(news == "queued" || row.verified);
    }
    assert_eq!(store.check().unwrap().damage, []);
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn a_full_disk_loses_no_finished_task_and_gc_gets_out_of_it() {
    let Some(disk) = env::var_os(VICTIM_HOME) else {
        let disk = tempfile::tempdir().unwrap();
        let status = Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", r#"mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@""#])
            .args([disk.path(), &env::current_exe().unwrap()])
            .args(["--ignored", "--exact", "crash::a_full_disk_loses_no_finished_task_and_gc_gets_out_of_it"])
            .env(VICTIM_HOME, disk.path())
            .status();
        return assert!(status.unwrap().success());
    };
    let lab = Lab::within(tempfile::tempdir_in(&disk).unwrap());
    let (old, kept) = (lab.run(lab::DECLINED), lab.run(PASS));
    lab.store.pin(&kept.task_id, true).unwrap();
    let (running, lines) = lab.start(PASS);
    lab.store.append_events(&running.task_id, &lines[..2]).unwrap();
    assert!(fs::write(lab.home.path().join("filler"), vec![1; 16 << 20]).is_err());

    assert!(matches!(lab.store.put_blob(b"new"), Err(StoreError::Full(_))));
    assert!(matches!(lab.store.append_events(&running.task_id, &lines[2..]), Err(StoreError::Full(_))));
    assert_eq!(lab.store.event_lines(&running.task_id).unwrap(), lines[..2]);
    let ended = lab.finish(running);

    let lab = lab.reopened(|_| {});
    for record in [&old, &kept, &ended] {
        assert_eq!(lab.store.checked(&record.task_id).unwrap().result, record.result);
    }
    let everything = Retention { max_size: "0".parse().ok(), ..Retention::default() };
    assert_eq!(lab.store.gc(&everything, &[]).unwrap().removed_tasks, 2);
    assert_eq!(lab.listed(&Filter::default()), ["task-2"]);
    assert_eq!(lab.store.check().unwrap().damage, []);
}
