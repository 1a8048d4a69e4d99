//! `run` and `demo`: their flags, and turning those into a suite. The running itself is [`crate::suite`].

use std::{path::PathBuf, time::Duration};

use clap::Args;
use humantime_serde::re::humantime::parse_duration;
use serde_json::{Value, json};
use tapproof_client::{api::Session, suite::Terms};
use tapproof_loader::Options;
use tapproof_plan::policy::Risk;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
};

use super::{hold::SessionName, ios};
use crate::{
    answer::{Answer, bad_input},
    approval::Approval,
    context::Context,
    plans::{PlanFlags, Reading, title_of},
    suite::{Failures, SuiteFlags, Wanted},
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Run {
    /// Plan files, or folders to search for them. With none, the plan is made of --step and --assert
    #[arg(value_name = "PLAN")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    flags: PlanFlags,
    #[command(flatten)]
    additions: Additions,
    #[command(flatten)]
    submit: SubmitFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    /// Run only the plans that did not pass in the latest suite, or in --failed=SUITE
    #[arg(long, value_name = "SUITE", num_args = 0..=1, require_equals = true, default_missing_value = "latest")]
    #[arg(help_heading = "Suites")]
    failed: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Making or changing the plan")]
struct Additions {
    /// What the plan shows
    #[arg(long)]
    goal: Option<String>,
    /// The app under test: a package name, a bundle id or a URL
    #[arg(long)]
    app: Option<String>,
    /// A build to install before the first step (repeatable)
    #[arg(long, value_name = "PATH")]
    install: Vec<String>,
    /// A step in YAML or JSON, run after the plan's own (repeatable)
    #[arg(long = "step", value_name = "STEP", allow_hyphen_values = true)]
    steps: Vec<String>,
    /// A criterion in YAML or JSON (repeatable)
    #[arg(long = "assert", value_name = "CRITERION", allow_hyphen_values = true)]
    criteria: Vec<String>,
    /// Text that must be on the screen at the end (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    assert_text: Vec<String>,
    /// The most steps that a plan may have
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// How long a task may take once it has its device
    #[arg(long, value_name = "SECONDS")]
    timeout_secs: Option<u64>,
    /// Have the plan ask for `ui_mutation`. Only --approve grants it
    #[arg(long)]
    approve_ui: bool,
    /// Open browsers in a window, to watch them
    #[arg(long)]
    show_browser: bool,
    /// Write each picture of a `screenshot_matches` that has no baseline, or differs from it, as its baseline
    #[arg(long)]
    update_baselines: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Approving and waiting")]
struct SubmitFlags {
    #[command(flatten)]
    approval: Approval,
    /// End with `device_busy` rather than wait for a device that someone else has
    #[arg(long, conflicts_with = "wait_for_nodes")]
    no_wait: bool,
    /// Wait even when no known device fits, for a node that has yet to join
    #[arg(long)]
    wait_for_nodes: bool,
    /// Keep the device for this session's next task, for 5 minutes or as in --hold=30m
    #[arg(long, value_name = "DURATION", num_args = 0..=1, require_equals = true, default_missing_value = "5m")]
    #[arg(value_parser = parse_duration)]
    hold: Option<Duration>,
    #[command(flatten)]
    session: SessionName,
}

#[derive(Args)]
pub(crate) struct Demo {
    /// Where to run it; on iOS it opens About in Settings, and on the desktop it works out 5 × 9 [default: mock]
    #[arg(long, short, ignore_case = true, value_parser = one_of::<Platform>(&["mock", "ios", "desktop"]))]
    pub(super) platform: Option<Platform>,
    /// A device of that platform [default for iOS: a simulator, which is booted if need be]
    #[arg(long, short)]
    pub(super) device: Option<String>,
    /// Turn on dark mode in this installed app, which has the demo app's ids. On the desktop, the calculator [default: calc]
    #[arg(long)]
    app: Option<String>,
    /// Write a JUnit report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// How long the task may take
    #[arg(long, value_name = "SECONDS")]
    timeout_secs: Option<u64>,
}

impl Run {
    pub(crate) async fn run(mut self, as_json: bool) -> Result<Answer, Error> {
        self.suite.remove_old_reports()?;
        let context = &Context::load()?;
        let mut failures = None;
        if let Some(suite) = &self.failed {
            let Failures { suite_id, files, .. } = failures.insert(Failures::of(suite, &context.client()).await?);
            if files.is_empty() {
                self.suite.write_empty_reports(&context.client()).await?;
                let json = json!({"suite_id": suite_id, "tasks": [], "not_run": []});
                return Ok(Answer::new(json, format!("every plan of suite {suite_id} passed")));
            }
            if self.paths.is_empty() {
                self.paths.clone_from(files);
            }
        }
        let asks_for_mock = self.additions.app.as_deref().is_some_and(is_demo_app);
        let makes_a_plan = self.additions.make_a_plan();
        let loader = self.flags.loader(self.additions.into(), context)?;
        let mut plans = match (self.paths.is_empty(), makes_a_plan) {
            (false, _) => loader.load_paths(&self.paths)?,
            (true, true) => vec![loader.load_value(&json!({}))?],
            (true, false) => {
                return Err(bad_input("there is nothing to run")
                    .hint("name a plan file or a folder, or make a plan with --step and --assert-text"));
            }
        };
        for loaded in &mut plans {
            if let Reading::One(plan) = &mut loaded.reading
                && asks_for_mock
                && plan.device_id.is_none()
                && plan.devices.is_empty()
            {
                plan.platform.get_or_insert(Platform::Mock);
            }
        }
        let (title, builds) = (title_of(&self.paths, plans.first()), loader.builds_of(&plans));
        self.suite.run(Wanted { title, plans, builds, terms: self.submit.into(), failures }, context, as_json).await
    }
}

impl Demo {
    pub(crate) async fn run(self) -> Result<Answer, Error> {
        let flags = SuiteFlags::with_junit(self.junit);
        flags.remove_old_reports()?;
        let context = &Context::load()?;
        let is_ios = self.platform == Some(Platform::Ios);
        let is_desktop = self.platform == Some(Platform::Desktop);
        if is_desktop
            && context.client().devices().await?.iter().all(|device| device.info.platform != Platform::Desktop)
        {
            let file = context.home.config_file();
            return Err(Error::new(Code::DeviceUnavailable, "the desktop is off until its owner turns it on")
                .hint(format!("add to {}: {DESKTOP_SETTINGS}", file.display())));
        }
        let mut plan = match self.app.as_deref() {
            app if is_desktop => calculator_plan(app.unwrap_or("calc")),
            None if is_ios => ios::settings_plan(),
            app => dark_mode_plan(app.unwrap_or(DEMO_APPS[0])),
        };
        plan["platform"] = json!(self.platform.unwrap_or(Platform::Mock));
        let device = match self.device {
            None if is_ios => ios::any_simulator(context).await?,
            named => named,
        };
        if let Some(device) = device {
            plan["device_id"] = json!(device);
        }
        let options = Options { max_duration_ms: self.timeout_secs.map(millis), ..Options::default() };
        let plan = PlanFlags::default().loader(options, context)?.load_value(&plan)?;
        let (terms, builds) = (Terms { caller: "cli".to_owned(), ..Terms::default() }, Default::default());
        flags
            .run(Wanted { title: "demo".to_owned(), plans: vec![plan], builds, terms, failures: None }, context, false)
            .await
    }
}

impl Additions {
    fn make_a_plan(&self) -> bool {
        [&self.install, &self.steps, &self.criteria, &self.assert_text].iter().any(|given| !given.is_empty())
    }
}

impl From<Additions> for Options {
    fn from(given: Additions) -> Self {
        let Additions {
            goal,
            app,
            install,
            steps,
            criteria,
            assert_text,
            max_steps,
            timeout_secs,
            approve_ui,
            show_browser,
            update_baselines,
        } = given;
        let max_duration_ms = timeout_secs.map(millis);
        let approved_risks = Vec::from_iter(approve_ui.then_some(Risk::UiMutation));
        Self {
            goal,
            app,
            install,
            steps,
            criteria,
            assert_text,
            max_steps,
            max_duration_ms,
            approved_risks,
            show_browser,
            update_baselines,
            ..Self::default()
        }
    }
}

impl From<SubmitFlags> for Terms {
    fn from(SubmitFlags { approval, no_wait, wait_for_nodes, hold, session }: SubmitFlags) -> Self {
        let hold_ms = hold.map_or(0, |hold| u64::try_from(hold.as_millis()).unwrap_or(u64::MAX));
        Self { no_wait, wait_for_nodes, session: Some(Session { name: session.name, hold_ms }), ..approval.into() }
    }
}

fn dark_mode_plan(app: &str) -> Value {
    json!({
        "goal": "Turn on dark mode in the demo app",
        "app_id": app,
        "steps": ["launch_app", {"tap": {"id": "home.settings"}}, {"tap": {"id": "settings.dark_mode"}}],
        "success_criteria": [
            {"element_value_equals": {"selector": {"id": "settings.dark_mode"}, "value": "On"}},
            {"text_present": "Dark mode is On"},
        ],
    })
}

pub(super) fn is_demo_app(app: &str) -> bool {
    DEMO_APPS.contains(&app)
}

/// Calculators differ in what they call these keys.
fn calculator_plan(app: &str) -> Value {
    let keys = ["^5$", "^(\\*|×|[Mm]ultiply)$", "^9$", "^(=|[Ee]quals)$"];
    let taps = keys.map(|key| json!({"tap": {"role": "button", "matches": key}}));
    let steps: Vec<Value> = std::iter::once(json!("launch_app")).chain(taps).collect();
    json!({"goal": "Work out 5 × 9", "app_id": app, "steps": steps, "success_criteria": [{"text_present": "45"}]})
}

fn millis(seconds: u64) -> u64 {
    seconds.saturating_mul(1000)
}

const DESKTOP_SETTINGS: &str = match cfg!(target_os = "macos") {
    true => {
        r#"desktop = { enabled = true, private = false, apps = { calc = ["/System/Applications/Calculator.app/Contents/MacOS/Calculator"] } }"#
    }
    false => r#"desktop = { enabled = true, apps = { calc = ["galculator"] } }"#,
};

/// Only the mock has these, so naming one with `--app` asks for it. OmniPilot's command lines rely on that.
const DEMO_APPS: [&str; 2] = ["dev.tapproof.demo", "com.omnipilot.demo"];
