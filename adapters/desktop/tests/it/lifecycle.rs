//! Which apps start, what they are told, and how their ends are reported.

use std::{fs, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tapproof_desktop::{DesktopProvider, DesktopSettings};
use tapproof_driver::{
    Primitive, Provider,
    conformance::{self, Outcome, Subject},
};
use tapproof_plan::Launch;
use tapproof_screen::Read;
use tapproof_types::{device::DeviceStatus, error::Code};

use crate::seat::{Seat, TIMEOUT, launch, settings};

#[tokio::test]
async fn there_is_no_desktop_until_it_is_enabled() {
    let off = DesktopProvider::new(DesktopSettings::default());
    assert!(off.devices().await.is_empty() && off.doctor().await.is_empty());
    assert!(off.open(&"desktop-1".parse().unwrap(), &|_| ()).await.is_err());

    let absurd = DesktopProvider::new(DesktopSettings { scale: 0, ..settings(&[]) }).devices().await.remove(0);
    assert_eq!(absurd.status, DeviceStatus::Unavailable);
    assert!(absurd.note.unwrap().contains("desktop.scale"));
}

#[tokio::test]
#[ignore = "needs Xvfb and galculator"]
async fn the_driver_conforms() {
    let mut seat = Seat::open(settings(&[("calc", "exec galculator")])).await;
    let subject = Subject { timeout: TIMEOUT, ..Subject::any("calc".parse().unwrap()) };
    let checks = conformance::run(&mut *seat.driver, &subject).await;
    assert!(!checks.iter().any(|check| check.failed()), "{checks:#?}");
    assert_eq!(checks.iter().filter(|check| check.outcome == Outcome::Passed).count(), 10, "{checks:#?}");
}

#[tokio::test]
#[ignore = "needs Xvfb and galculator"]
async fn a_plan_names_an_app_and_never_a_command() {
    let mut seat = Seat::open(settings(&[("calc", "ls -A; touch used; env; exec galculator")])).await;
    assert_eq!(seat.refusal(launch("galculator")).await, Code::AppNotFound);
    let with = |options| Primitive::Launch { app: "calc".parse().unwrap(), options };
    let env = [("GTK_MODULES".to_owned(), "x".to_owned())].into();
    for options in [Launch { args: vec!["-v".to_owned()], ..Launch::default() }, Launch { env, ..Launch::default() }] {
        assert_eq!(seat.refusal(with(options)).await, Code::UnsupportedAction);
    }

    for (clear_state, is_used) in [(false, false), (false, true), (true, false)] {
        seat.driver.begin().await.unwrap();
        seat.act(with(Launch { clear_state, ..Launch::default() })).await;
        let said: Vec<String> = seat.driver.logs(100).await.unwrap().into_iter().map(|entry| entry.message).collect();
        assert_eq!(said.contains(&"used".to_owned()), is_used, "{said:?}");
        assert!(said.contains(&".config".to_owned()), "the home is seeded: {said:?}");
        assert!(!said.iter().any(|line| line.starts_with("CARGO")), "the node's environment is its own: {said:?}");
    }
}

#[tokio::test]
#[ignore = "needs Xvfb and galculator"]
async fn a_hang_and_a_crash_are_reported() {
    let dir = tempfile::tempdir().unwrap();
    let line = format!("echo $$ >{}/pid; echo starting; exec galculator", dir.path().display());
    let apps = settings(&[("calc", &line), ("broken", "echo no display >&2; exit 3")]);
    let mut seat = Seat::open(DesktopSettings { hang_timeout: Duration::from_secs(4), ..apps }).await;
    let crash = async |seat: &mut Seat, hang: bool| {
        seat.until("a crash", |screen| screen.crashes.iter().find(|crash| crash.hang == hang).cloned()).await
    };
    seat.act(launch("calc")).await;
    seat.sees("5").await;
    let process = Pid::from_raw(fs::read_to_string(dir.path().join("pid")).unwrap().trim().parse().unwrap()).unwrap();
    kill_process(process, Signal::STOP).unwrap();
    assert_eq!(crash(&mut seat, true).await.app_id.as_str(), "calc");
    kill_process(process, Signal::KILL).unwrap();
    assert!(crash(&mut seat, false).await.detail.starts_with("it ended with signal: 9"));

    seat.act(launch("broken")).await;
    assert!(crash(&mut seat, false).await.detail.starts_with("it ended with exit status: 3"));
}

#[tokio::test]
#[ignore = "needs Xvfb and galculator"]
async fn an_app_with_no_tree_gives_an_empty_read_and_a_picture() {
    let mut seat = Seat::with("env NO_AT_BRIDGE=1 galculator").await;
    let screen = seat.driver.observe().await.unwrap();
    assert_eq!((screen.read, screen.app.unwrap().app_id.as_str()), (Read::Empty, "app"));
    assert!(screen.read_note.unwrap().contains("not on the accessibility bus"));
    let [window] = &screen.elements[..] else { panic!("{:?}", screen.elements) };
    let (picture, inside) = (seat.picture().await, window.bounds.at(0.98, 0.03));
    assert_ne!(picture[(inside.x as u32, inside.y as u32)], picture[(0, 0)]);
}
