//! One suite for every driver: it holds a device to the promises of [`Driver`], and reports each by name.
//!
//! Any app will do for the general checks, which launch, stop, read and turn it but never touch it. The demo app adds
//! the checks that tap and type.

mod demo;
mod general;
mod probe;

use std::{fmt, pin::Pin, time::Duration};

use serde::{Deserialize, Serialize};
use tapproof_model::ids::AppId;

use self::probe::{Probe, Stop};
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
    pub patience: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", content = "why", rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed(String),
    /// The driver or the app does not offer what the check needs.
    Skipped(String),
}

impl Subject {
    pub fn any(app: AppId) -> Self {
        let missing_app = "dev.tapproof.missing".to_owned();
        Self { app, is_demo: false, missing_app, patience: Duration::from_secs(15) }
    }

    pub fn demo(app: AppId) -> Self {
        Self { is_demo: true, ..Self::any(app) }
    }
}

/// Runs every check, whatever becomes of the earlier ones, and leaves the device tidied.
pub async fn run(driver: &mut dyn Driver, subject: &Subject) -> Vec<Check> {
    let mut probe = Probe { driver, subject };
    let mut checks = Vec::new();
    for (name, check) in CHECKS {
        let outcome = match tokio::time::timeout(LONGEST_CHECK, check(&mut probe)).await {
            Ok(Ok(())) => Outcome::Passed,
            Ok(Err(Stop::Failed(why))) => Outcome::Failed(why),
            Ok(Err(Stop::Skipped(why))) => Outcome::Skipped(why),
            Err(_) => Outcome::Failed(format!("the driver did not answer within {LONGEST_CHECK:?}")),
        };
        checks.push(Check { name: (*name).to_owned(), outcome });
    }
    checks
}

impl Check {
    pub fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = tapproof_model::text::printable;
        match &self.outcome {
            Outcome::Passed => write!(f, "passed   {}", self.name),
            Outcome::Failed(why) => write!(f, "FAILED   {}: {}", self.name, printable(why)),
            Outcome::Skipped(why) => write!(f, "skipped  {}: {}", self.name, printable(why)),
        }
    }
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
