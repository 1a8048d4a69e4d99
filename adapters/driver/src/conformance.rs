//! One suite for every driver: it holds a device to the promises of [`Driver`], and reports each by name.
//!
//! Any app will do for the general checks, which launch, stop, read and turn it but never touch it. The demo app adds
//! the checks that tap and type.

mod demo;
mod general;
mod probe;
mod recorder;
mod replay;
mod scrub;
mod transcript;

use std::{pin::Pin, time::Duration};

pub use tapproof_protocol::conformance::{Check, Outcome};
use tapproof_types::{device::DeviceInfo, ids::AppId};

use self::{
    probe::{Probe, Stop},
    recorder::Recorder,
    scrub::scrub,
};
pub use self::{replay::Replay, transcript::Transcript};
use crate::Driver;

/// The demo app as one web page, to be served as `text/html`.
pub const DEMO_PAGE: &str = include_str!("conformance/demo.html");

/// The app on which a driver is checked.
#[derive(Clone, Debug)]
pub struct Subject {
    pub app: AppId,
    /// It has the demo app's Home and Settings screens, with their ids.
    pub is_demo: bool,
    /// The id of an app that the device does not have.
    pub missing_app: String,
    /// How long the screen may take to show what an action did.
    pub timeout: Duration,
}

impl Subject {
    pub fn any(app: AppId) -> Self {
        let missing_app = "dev.tapproof.missing".to_owned();
        Self { app, is_demo: false, missing_app, timeout: Duration::from_secs(15) }
    }

    pub fn demo(app: AppId) -> Self {
        Self { is_demo: true, ..Self::any(app) }
    }
}

/// Runs every check, whatever becomes of the earlier ones, and leaves the device tidied.
pub async fn run(driver: &mut dyn Driver, subject: &Subject) -> Vec<Check> {
    let mut checks = Vec::new();
    for check in CHECKS {
        checks.push(run_one(check, driver, subject).await);
    }
    checks
}

/// Like [`run`], and also gives a transcript with nothing in it that tells whose device it was. `hide` takes out of
/// a message whatever else the caller knows to be secret.
pub async fn record(
    driver: &mut dyn Driver,
    subject: &Subject,
    device: &DeviceInfo,
    hide: &(dyn Fn(&str) -> String + Sync),
) -> (Vec<Check>, Transcript) {
    let mut recorder = Recorder::new(driver, subject, device);
    let mut checks = Vec::new();
    for check in CHECKS {
        checks.push(run_one(check, &mut recorder, subject).await);
        recorder.close(checks[checks.len() - 1].clone());
    }
    (checks, scrub(recorder.transcript, device, hide))
}

/// Runs today's checks on the answers in a transcript.
pub async fn replay(transcript: &Transcript) -> Vec<Check> {
    // Recorded answers come at once, so the only use of waiting is to find that no better one will.
    let timeout = Duration::from_secs(2);
    let subject = Subject { is_demo: transcript.is_demo, timeout, ..Subject::any(transcript.app.clone()) };
    let mut checks = Vec::new();
    for check @ (name, _) in CHECKS {
        checks.push(match Replay::new(transcript, name) {
            Some(mut driver) => run_one(check, &mut driver, &subject).await,
            None => Check { name: (*name).to_owned(), outcome: Outcome::Skipped("it was not recorded".to_owned()) },
        });
    }
    checks
}

async fn run_one((name, check): &(&str, CheckFn), driver: &mut dyn Driver, subject: &Subject) -> Check {
    let outcome = match tokio::time::timeout(LONGEST_CHECK, check(&mut Probe { driver, subject })).await {
        Ok(Ok(())) => Outcome::Passed,
        Ok(Err(Stop::Failed(why))) => Outcome::Failed(why),
        Ok(Err(Stop::Skipped(why))) => Outcome::Skipped(why),
        Err(_) => Outcome::Failed(format!("the driver did not answer within {LONGEST_CHECK:?}")),
    };
    Check { name: (*name).to_owned(), outcome }
}

type CheckFn = for<'a> fn(&'a mut Probe<'_>) -> Pin<Box<dyn Future<Output = Result<(), Stop>> + Send + 'a>>;

/// A check goes by its function's name, which is therefore part of the report's format.
macro_rules! checks {
    ($($module:ident::$name:ident,)+) => {
        &[$((stringify!($name), |probe| Box::pin($module::$name(probe)))),+]
    };
}

const CHECKS: &[(&str, CheckFn)] = checks![
    general::a_task_begins,
    general::launch_brings_the_app_to_the_front,
    general::the_tree_is_sound,
    general::a_screenshot_has_the_screens_shape,
    general::a_dropped_call_does_not_confuse_the_next,
    general::logs_keep_to_their_limit,
    general::terminate_removes_the_app_from_reads,
    general::an_unknown_app_is_not_found,
    general::what_is_not_listed_is_unsupported,
    demo::a_tap_happens_once,
    demo::screenshots_are_fresh,
    demo::launch_restarts_the_app,
    demo::resume_keeps_the_apps_place,
    demo::back_returns,
    demo::unicode_reads_back,
    demo::shell_characters_read_back,
    demo::clear_empties_a_long_field,
    demo::hiding_the_keyboard_does_not_go_back,
    general::the_screen_turns,
    demo::a_tap_lands_on_a_turned_screen,
    general::the_device_is_tidied,
];

const LONGEST_CHECK: Duration = Duration::from_secs(180);
