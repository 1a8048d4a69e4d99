//! The command line. Each command's flags and work are in a module of its own; this file only lists them.

mod audit;
mod bundle;
mod cases;
mod check;
mod completions;
mod conformance;
mod console;
mod devices;
mod diff;
mod doctor;
pub(crate) mod flaky;
mod hold;
mod init;
mod inspect;
mod ios;
pub(crate) mod maestro;
mod manpages;
mod mcp;
mod nodes;
mod observe;
mod plan;
mod protocol;
mod proxy;
mod report;
mod run;
mod serve;
mod suite;
mod tasks;
mod upkeep;
mod vision;

use clap::{Parser, Subcommand};
use tapproof_types::error::Error;

use crate::{answer::Answer, context::Context, daemon, device_choice::DeviceChoice};

/// Runs typed plans on phones, browsers and desktops, and proves what happened
#[derive(Parser)]
#[command(name = "tapproof", version, max_term_width = 120, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    /// Print exactly one JSON document on stdout, for errors too
    #[arg(long, global = true, help_heading = "Output")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a short plan on the built-in mock phone, iOS or a desktop
    Demo(run::Demo),
    /// Write a starter plan, and the JSON Schema that gives editors completion
    Init(init::Init),
    /// Check each platform's tools, here and on every node
    Doctor {
        /// First restart any iOS runner on this machine that has stopped answering
        #[arg(long)]
        repair: bool,
    },
    /// Prepare this machine for a platform, once
    #[command(subcommand)]
    Setup(tapproof_agent::Setup),
    /// List the devices of every node
    Devices(DeviceChoice),
    /// Start an emulator or simulator, and wait until it is ready
    Boot(devices::Power),
    /// Stop an emulator or simulator
    Shutdown(devices::Power),
    /// Check that a device keeps every promise of its driver, in about a minute
    Conformance(conformance::Conformance),
    /// Run plans, or folders of plans, and say whether each is verified
    Run(Box<run::Run>),
    /// Run Maestro flows with Maestro's command line, and say which passes are verified
    Maestro(maestro::Maestro),
    /// Have a language model reach a goal, prove it, and save the plan
    Plan(Box<plan::Plan>),
    /// Validate plans without a device
    Check(check::Check),
    /// Find plans and flows that prove nothing, by reading them or by trying to make them fail
    Audit(Box<audit::Audit>),
    /// List, follow, cancel and report suites, and merge shards
    #[command(subcommand)]
    Suite(suite::Suite),
    /// Rank the plans that both pass and fail, and say what the evidence points at
    Flaky(flaky::Flaky),
    /// Break an app's API on purpose, and see what it does
    #[command(subcommand)]
    Cases(cases::Cases),
    /// Show what is on a device's screen now
    Observe(observe::Observe),
    /// Show a saved screen of any platform, and try a selector on it
    Inspect(inspect::Inspect),
    /// Show a device's latest log entries
    Logs(observe::Logs),
    /// List tasks, newest first
    Tasks(tasks::Tasks),
    /// Report finished tasks, after checking their verdicts against their evidence
    Report(report::Report),
    /// Show where a failing run left a passing one, and which identifiers changed
    Diff(diff::Diff),
    /// Write a task's evidence as one signed zip
    Export(bundle::Export),
    /// Check a bundle offline, and judge its task again
    Verify(bundle::Verify),
    /// Serve the web console: tasks, approvals and the devices' screens, live
    Console(console::Console),
    /// Record a plan by using a device in the console
    Record(console::Record),
    /// Remove old tasks, and the evidence that only they need
    Gc(upkeep::Gc),
    /// Keep a finished task from `gc`
    Pin(tasks::TaskChoice),
    /// Let `gc` remove a task again
    Unpin(tasks::TaskChoice),
    /// Maintain the evidence store
    #[command(subcommand)]
    Store(upkeep::Store),
    /// End a task that is waiting or running
    Cancel(tasks::TaskChoice),
    /// Let a task that awaits approval run
    Approve(tasks::TaskChoice),
    /// End a task that awaits approval as blocked
    Deny(tasks::TaskChoice),
    /// Give back devices that `run --hold` kept
    Release(hold::Release),
    /// Manage the proxy of response tests, and the device settings that point at it
    #[command(subcommand)]
    Proxy(proxy::Proxy),
    /// Run the daemon in the foreground
    Serve(serve::Serve),
    /// End the daemon
    Stop,
    /// Serve an assistant over the Model Context Protocol
    Mcp(mcp::Mcp),
    /// Print a token with which a node can dial this controller
    Invite(nodes::Invite),
    /// Dial a node, with the token that it printed
    Join(nodes::Join),
    /// List the nodes that this controller trusts
    Nodes,
    /// Stop trusting a node, and close its link
    Revoke(nodes::Revoke),
    /// Replace this controller's key without pairing again
    RotateKey,
    /// Run an OmniParser server on EC2, for reading screens that have no tree
    #[command(subcommand)]
    Vision(vision::Vision),
    /// Describe the protocol that adapters speak
    #[command(subcommand)]
    Protocol(protocol::Protocol),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Write the manual pages of tapproof and tapproof-agent
    Manpages(manpages::Manpages),
    #[command(flatten)]
    Ios(ios::Alias),
    /// The daemon, as other commands start it
    #[command(hide = true)]
    Daemon,
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Answer, Error> {
        let context = Context::load;
        match self.command {
            Command::Demo(demo) => demo.run().await,
            Command::Init(init) => init.run(),
            Command::Doctor { repair } => Ok(doctor::run(context(), repair).await),
            Command::Setup(setup) => setup.run(&context()?.home).await.map(|said| Answer::new(said.json, said.text)),
            Command::Devices(choice) => devices::list(choice, &context()?).await,
            Command::Boot(power) => power.boot(&context()?).await,
            Command::Shutdown(power) => power.shutdown(&context()?).await,
            Command::Conformance(conformance) => conformance.run().await,
            Command::Run(run) => run.run(self.json).await,
            Command::Maestro(maestro) => Ok(maestro.run(self.json).await),
            Command::Plan(plan) => plan.run(&context()?).await,
            Command::Check(check) => check.run(&context()?),
            Command::Audit(audit) => audit.run(&context()?).await,
            Command::Suite(suite) => suite.run(self.json).await,
            Command::Flaky(flaky) => flaky.run(&context()?).await,
            Command::Cases(cases) => {
                cases.remove_old_reports()?;
                cases.run(&context()?).await
            }
            Command::Observe(observe) => observe.run(&context()?).await,
            Command::Inspect(inspect) => inspect.run(),
            Command::Logs(logs) => logs.run(&context()?).await,
            Command::Tasks(tasks) => tasks.run(&context()?).await,
            Command::Report(report) => report.run(&context()?, self.json).await,
            Command::Diff(diff) => diff.run(&context()?).await,
            Command::Export(export) => export.run(&context()?).await,
            Command::Verify(verify) => verify.run(),
            Command::Record(record) => record.run(&context()?, self.json).await,
            Command::Console(console) => console.run(&context()?, self.json).await,
            Command::Gc(gc) => gc.run(&context()?).await,
            Command::Pin(task) => upkeep::pin(&task, true, &context()?).await,
            Command::Unpin(task) => upkeep::pin(&task, false, &context()?).await,
            Command::Store(store) => store.run(&context()?).await,
            Command::Cancel(task) => task.cancel(&context()?).await,
            Command::Approve(task) => task.approve(&context()?).await,
            Command::Deny(task) => task.deny(&context()?).await,
            Command::Release(release) => release.run(&context()?).await,
            Command::Proxy(proxy) => proxy.run(&context()?).await,
            Command::Serve(serve) => serve.run(&context()?, self.json).await,
            Command::Stop => serve::stop().await,
            Command::Mcp(mcp) => mcp.run(&context()?, self.json).await,
            Command::Invite(invite) => invite.run(&context()?).await,
            Command::Join(join) => join.run(&context()?).await,
            Command::Nodes => nodes::list(&context()?).await,
            Command::Revoke(revoke) => revoke.run(&context()?).await,
            Command::RotateKey => nodes::rotate_key(&context()?).await,
            Command::Vision(vision) => vision.run(&context()?).await,
            Command::Protocol(protocol) => Ok(protocol.run()),
            Command::Completions(completions) => Ok(completions.run()),
            Command::Manpages(manpages) => manpages.run(),
            Command::Ios(alias) => alias.run(&context()?).await,
            Command::Daemon => daemon::run_on_demand(&context()?).await.map(|()| Answer::silent()),
        }
    }
}

const AFTER_HELP: &str = "Start with `tapproof demo`.

Exit codes: 0 verified, 1 failed, 2 bad input, 3 completed but not verified, 4 blocked,
5 inconclusive, timed out or cancelled.";
