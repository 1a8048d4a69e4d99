//! The daemon's life: started on demand, shared, replaced, killed, and gone when nobody needs it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Lab, Running, endless, eventually, is_alive, items, passing, plan, signal, text};

fn await_end(pid: u32) {
    eventually("the daemon has left", || (!is_alive(pid)).then_some(()));
}

#[test]
fn eight_runs_at_once_on_a_new_home_all_finish() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    let runs: Vec<Running> = (0..8).map(|_| lab.start(&["run", "plan.yaml"])).collect();
    runs.into_iter().for_each(|run| _ = run.finish().exits(0));
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings"].repeat(8));
    assert_eq!(lab.read("home/logs/daemon.log").matches("the daemon is starting").count(), 1);
}

#[test]
fn it_keeps_nothing_of_its_caller() {
    let lab = Lab::new();
    // `output` reads both pipes to their end, which a daemon that held one, under any number, would put off.
    let mut shell = lab.command_of(Path::new("sh"), &["-c", "\"$0\" devices 7>&1", env!("CARGO_BIN_EXE_tapproof")]);
    assert!(shell.env("TAPPROOF_SECRET_PIN", "4711").env("TAPPROOF_HOME", "home").output().unwrap().status.success());
    let pid = lab.daemon().unwrap();
    assert!(is_alive(pid));
    let own = rustix::process::Pid::from_raw(pid as i32);
    assert_eq!(rustix::process::getsid(own).ok(), own);
    assert_eq!(fs::metadata(lab.path("home/daemon.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    if cfg!(target_os = "linux") {
        assert!(!fs::read_to_string(format!("/proc/{pid}/environ")).unwrap().contains("TAPPROOF_SECRET"));
        assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), Path::new("/"));
    }
}

#[test]
fn a_failure_to_start_is_shown_with_its_cause() {
    let lab = Lab::new();
    lab.write("home/evidence", "a file where a folder should be");
    lab.run(&["demo"]).exits(5).says("the daemon could not start").says("evidence");
    fs::remove_file(lab.path("home/evidence")).unwrap();
    lab.run(&["demo"]).exits(0);
}

#[test]
fn stop_returns_once_it_is_gone_and_starts_none() {
    let lab = Lab::new();
    assert_eq!((lab.json(&["stop"]), lab.daemon()), (json!({"stopped": false}), None));
    lab.json(&["devices"]);
    assert_eq!(lab.json(&["stop"])["pid"], lab.daemon().unwrap());
    assert!(!lab.path("home/daemon.sock").exists());
    await_end(lab.daemon().unwrap());
}

#[test]
fn it_leaves_when_idle_and_never_under_a_caller() {
    let lab = Lab::new().with("daemon.idle_timeout", json!("0s"));
    for pause in [0, 20, 40, 50, 60, 80] {
        lab.json(&["devices"]);
        std::thread::sleep(Duration::from_millis(pause));
    }
    await_end(lab.daemon().unwrap());
}

#[test]
fn it_stays_for_a_lease_a_task_and_nodes() {
    let lab = Lab::new().with("daemon.idle_timeout", json!("0s"));
    let stays = |why: &str| {
        let pid = lab.daemon().unwrap();
        std::thread::sleep(Duration::from_millis(400));
        assert!(is_alive(pid), "it left in spite of {why}");
    };
    lab.write("short.yaml", &passing());
    lab.write("long.yaml", &endless());
    lab.json(&["run", "short.yaml", "--hold"]);
    stays("a lease");
    lab.json(&["release"]);

    let mut run = lab.start(&["run", "long.yaml"]);
    run.await_text("ok 1/3");
    signal(run.pid(), Signal::KILL);
    stays("a task");
    lab.json(&["cancel", &lab.await_task("running")]);

    lab.invite("runner", &[]);
    stays("listening");
}

#[test]
fn it_leaves_when_its_home_is_deleted() {
    let lab = Lab::new();
    lab.json(&["devices"]);
    let pid = lab.daemon().unwrap();
    fs::remove_dir_all(lab.path("home")).unwrap();
    await_end(pid);
}

#[test]
fn it_gives_way_to_other_settings_only_when_it_has_nothing_to_do() {
    let lab = Lab::new();
    lab.write("long.yaml", &endless());
    let run = lab.start(&["run", "long.yaml"]);
    let task = lab.await_task("running");
    lab.set("mock.devices", json!(2));
    lab.run(&["devices"]).exits(5).says("mock.devices is 1").says("1 task");
    lab.json(&["cancel", &task]);
    run.finish().exits(5);
    let listed = eventually("it gives way", || Some(lab.run(&["devices", "--json"])).filter(|run| run.code == Some(0)));
    assert_eq!(items(&listed.json()["devices"]).len(), 2);
}

#[test]
fn it_gives_way_to_another_build() {
    let lab = Lab::new();
    let other = lab.path("other-tapproof");
    // By another process: a file that this one had open for writing could not be run while a fork still held it.
    assert!(
        lab.command_of(Path::new("cp"), &[env!("CARGO_BIN_EXE_tapproof"), "other-tapproof"])
            .status()
            .unwrap()
            .success()
    );
    let devices = || Running::start(&mut lab.command_of(&other, &["devices"])).finish();
    lab.write("plan.yaml", &passing());
    lab.json(&["run", "plan.yaml", "--hold"]);
    let first = lab.daemon();
    devices().exits(5).says("another build").says("1 lease");
    lab.json(&["release"]);
    devices().exits(0);
    assert_ne!(lab.daemon(), first);
}

#[test]
fn serve_takes_over_and_is_not_displaced() {
    let lab = Lab::new();
    lab.json(&["devices"]);
    let flags = ["--allow-app", "com.example.*", "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"];
    let mut serve = lab.start(&[&["serve", "--json"][..], &flags].concat());
    let ready = serve.await_json();
    assert!(!text(&ready["listening"]).ends_with(":0"));

    assert!(!lab.run(&["demo"]).exits(4).says("does not allow the app").mentions("warning"));
    lab.set("mock.devices", json!(2));
    lab.run(&["devices"]).exits(0).says("warning").says("mock.devices is 1");
    lab.run(&["serve"]).exits(2).says("already running");
    assert_eq!(lab.daemon(), Some(serve.pid()));

    let address = text(&ready["metrics"]).trim_start_matches("http://").trim_end_matches("/metrics");
    let (mut scrape, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    scrape.read_to_string(&mut page).unwrap();
    assert!(page.contains("200 OK") && page.contains("status=\"blocked\""), "{page}");

    lab.json(&["stop"]);
    assert_eq!(serve.finish().exits(0).json(), ready);
}

#[test]
fn a_run_whose_daemon_is_killed_still_prints_its_result() {
    let lab = Lab::new();
    lab.write("long.yaml", &endless());
    lab.write("short.yaml", &passing());
    let finished = lab.json(&["demo"]);
    let mut running = lab.start(&["run", "long.yaml", "--json"]);
    running.await_text("ok 1/3");
    let mut queued = lab.start(&["run", "short.yaml", "--json"]);
    queued.await_text("waiting for");
    signal(lab.daemon().unwrap(), Signal::KILL);

    assert_eq!(running.finish().exits(5).json()["status"], "inconclusive");
    queued.finish().exits(0);
    assert_eq!(lab.json(&["report", text(&finished["task_id"])])["result"]["verified"], true);
}

#[test]
fn a_kill_at_any_moment_loses_no_task_leaves_none_running_and_repeats_no_tap() {
    let lab = Lab::new();
    lab.write("plan.yaml", &plan(&["tap: {id: home.settings}", "tap: {id: settings.dark_mode}"], "Dark mode is On"));
    let mut results = vec![lab.json(&["run", "plan.yaml"])];
    // From the moment it has the lock, which is before sled opens, to after the task has ended.
    for delay_ms in [0, 5, 15, 40, 80, 150, 300] {
        lab.json(&["stop"]);
        let (before, taps_before) = (lab.daemon(), lab.acts("mock-device-1").len());
        let run = lab.start(&["run", "plan.yaml", "--json"]);
        let pid = eventually("a new daemon starts", || lab.daemon().filter(|pid| Some(*pid) != before));
        std::thread::sleep(Duration::from_millis(delay_ms));
        signal(pid, Signal::KILL);

        let result = run.finish().json();
        let acts = lab.acts("mock-device-1").split_off(taps_before);
        let whole = ["launch_app", "tap home.settings", "tap settings.dark_mode"].map(str::to_owned);
        assert!(whole.starts_with(&acts), "after {delay_ms} ms: {acts:?}");
        assert!(result["status"] == "inconclusive" || (result["verified"] == true && acts == whole), "{result}");
        results.insert(0, result);
    }
    let verdict = |task: &serde_json::Value| [&task["task_id"], &task["status"], &task["verified"]].map(Clone::clone);
    assert_eq!(Vec::from_iter(lab.tasks().iter().map(verdict)), Vec::from_iter(results.iter().map(verdict)));
}
