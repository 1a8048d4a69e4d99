//! Two real controllers and two real nodes in a world that goes wrong, held against the phones' own records.
//!
//! A seed makes a `script`, the `world` plays it, and `promises` says what must be true afterwards.
//! `SIMULATION_SEEDS` says how many seeds to play and `SIMULATION_FIRST_SEED` where to start. A seed fixes the script
//! and the network's choices, but not keys or the order of disk writes, so a failure may take several plays to return.

mod cable;
mod promises;
mod queue;
mod script;
mod world;

use std::{collections::BTreeMap, time::Duration};

use tapproof_mock::Fault;
use tapproof_types::status::Status;

use self::{
    script::{Job, Kind, Mishap, Party, Script, Strike},
    world::World,
};

#[test]
fn every_promise_holds_for_every_seed() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (first, count) = (number("SIMULATION_FIRST_SEED", 0), number("SIMULATION_SEEDS", 100));
    let (mut endings, mut broken) = (BTreeMap::<Status, usize>::new(), Vec::new());
    for seed in first..first + count {
        let script = Script::from_seed(seed);
        match play(&script) {
            Ok(statuses) => statuses.into_iter().for_each(|status| *endings.entry(status).or_default() += 1),
            Err(promise) => {
                println!("seed {seed}: {promise}\n{script}");
                broken.push(seed);
            }
        }
    }
    println!("seeds {first} to {}: {endings:?}", first + count - 1);
    assert!(broken.is_empty(), "these seeds broke a promise: {broken:?}");
    // A world in which nothing ran, or nothing went wrong, would keep every promise too.
    let usual = [Status::Completed, Status::Failed, Status::Blocked, Status::Inconclusive, Status::Cancelled];
    assert!(count < 100 || usual.iter().all(|status| endings.contains_key(status)));
}

#[test]
fn every_promise_holds_through_a_controllers_restart_at_each_step() {
    restart_at_each_step(Party::Ci, Kind::Across);
}

#[test]
fn every_promise_holds_through_a_nodes_restart_at_each_step() {
    restart_at_each_step(Party::Mac, Kind::Across);
}

#[test]
fn a_program_keeps_every_promise_through_a_restart_at_each_step() {
    restart_at_each_step(Party::Ci, Kind::Program);
    restart_at_each_step(Party::Mac, Kind::Program);
}

/// Every message and every call to a phone takes a beat, so a strike on each beat falls between every two of them.
fn restart_at_each_step(victim: Party, kind: Kind) {
    let mut statuses = Vec::new();
    for beat in 0.. {
        let strike = Strike { delay: BEAT * beat + BEAT / 2, lasts: BEAT, ..Strike::new(Mishap::Kill(victim), 0) };
        let script = Script::calm(vec![Job::new(kind, Party::Ci, Some("mac/mock-device-1"))], [strike]);
        let aftermath = World::play(&script);
        statuses.extend(aftermath.check(&script).unwrap_or_else(|promise| panic!("{promise}\n{script}")));
        println!("{victim:?} killed on beat {beat}: {:?}", statuses[beat as usize]);
        if aftermath.struck_too_late {
            break;
        }
    }
    assert!(statuses.len() > 20 && statuses.last() == Some(&Status::Completed));
}

#[test]
fn a_step_that_outlasts_its_lease_keeps_another_controller_waiting() {
    let slow = Fault::SlowAction(Duration::from_secs(45), "pay.button".into());
    let jobs = [Party::Ci, Party::Laptop].map(|by| Job::new(Kind::Pay, by, Some("rack/mock-device-1")));
    let script = Script::calm(jobs.into(), [Strike::new(Mishap::Phone(0, slow), 120)]);
    assert_eq!(play(&script), Ok(vec![Status::Completed; 2]));
}

#[test]
fn a_host_that_fails_fast_is_quarantined_and_the_others_do_the_rest() {
    let lost_to = |mishap| {
        let jobs = (0..20).map(|_| Job::new(Kind::Pay, Party::Ci, None)).collect();
        let statuses = play(&Script::calm(jobs, [Strike::new(mishap, 120)])).unwrap();
        statuses.into_iter().filter(|status| *status != Status::Completed).count()
    };
    assert_eq!(lost_to(Mishap::FailFast(Party::Mac)), 3, "node.set_aside_after");
    assert_eq!(lost_to(Mishap::StaysFull(Party::Mac, false)), 0);
}

#[test]
fn tasks_that_come_just_after_a_restart_wait_for_nodes_that_are_slow_to_redial() {
    let mut jobs = [None, Some("mac/mock-device-1")].map(|device| Job::new(Kind::Pay, Party::Ci, device));
    jobs.iter_mut().for_each(|job| (job.delay, job.waits_for_nodes) = (Duration::from_secs(1), false));
    let script = Script::calm(jobs.into(), [Strike::new(Mishap::SlowRedial(Duration::from_secs(5)), 40)]);
    assert_eq!(play(&script), Ok(vec![Status::Completed; 2]));
}

#[test]
fn a_task_across_two_phones_that_waits_for_a_dead_node_holds_up_no_other() {
    let job = |kind, device, seconds| Job { delay: Duration::from_secs(seconds), ..Job::new(kind, Party::Ci, device) };
    let jobs = vec![job(Kind::Across, Some("mac/mock-device-1"), 1), job(Kind::Pay, Some("rack/mock-device-1"), 2)];
    assert_eq!(play(&Script::calm(jobs, [Strike::new(Mishap::Kill(Party::Mac), 60)])), Ok(vec![Status::Completed; 2]));
}

#[test]
fn a_phone_that_takes_a_tap_twice_is_found_out() {
    let job = Job::new(Kind::Pay, Party::Ci, Some("rack/mock-device-1"));
    let script = Script::calm(vec![job], [Strike::new(Mishap::Phone(0, Fault::Repeat("pay.button".into())), 60)]);
    assert!(play(&script).unwrap_err().contains("twice"));
}

/// How each task ended, or the promise that was broken.
fn play(script: &Script) -> Result<Vec<Status>, String> {
    World::play(script).check(script)
}

/// How long a datagram, or half of a call to a phone, takes in a calm world.
const BEAT: Duration = Duration::from_millis(10);
