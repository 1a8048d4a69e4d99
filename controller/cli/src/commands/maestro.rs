//! `maestro`: Maestro's command line, for suites that are written for it. A binary named `maestro` starts here.

mod artifacts;
mod console;
mod hierarchy;
mod junit;
mod shards;
mod test;

use std::{ffi::OsString, io::Read, path::Path, path::PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;
use tapproof_types::{device::Platform, error::Error};

use crate::{
    answer::{Answer, bad_input, print_error},
    context::Context,
    words::one_of,
};

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Maestro {
    /// Print the version of Maestro whose behaviour is followed
    #[arg(long, short)]
    version: bool,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    _ignored: Ignored,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args, Clone)]
struct Devices {
    /// Devices to run on, with commas between; each is ID or NODE/ID
    #[arg(long = "device", alias = "udid", global = true, value_delimiter = ',', value_name = "ID")]
    ids: Vec<String>,
    #[arg(long, short, global = true, ignore_case = true, value_parser = one_of::<Platform>(Platform::WORDS))]
    platform: Option<Platform>,
}

/// Maestro's options that have nothing to do here. CI scripts pass them.
#[derive(Args)]
struct Ignored {
    #[arg(long, global = true, hide = true, overrides_with = "verbose")]
    #[arg(aliases = ["no-ansi", "no-color", "ansi", "color", "analyze", "reinstall-driver", "no-reinstall-driver"])]
    verbose: bool,
    #[arg(long, global = true, hide = true, aliases = ["port", "driver-host-port", "apple-team-id", "api-key", "api-url"])]
    host: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run flows, and say whether each has passed and whether it is verified
    Test(Box<test::Test>),
    /// Check the syntax of flows
    CheckSyntax {
        /// Flow files, or - for stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a device's screen as flows see it
    Hierarchy {
        /// As CSV, and not as JSON
        #[arg(long)]
        compact: bool,
    },
}

impl Maestro {
    pub(crate) async fn run(self, as_json: bool) -> Answer {
        let answer = match self.command {
            None if self.version => Ok(Answer::new(json!({ "version": VERSION }), VERSION)),
            None => Err(bad_input("name a command: test, check-syntax or hierarchy")),
            Some(Command::Test(test)) => test.run(&self.devices, as_json).await,
            Some(Command::CheckSyntax { files }) => check_syntax(&files),
            Some(Command::Hierarchy { compact }) => {
                async { hierarchy::run(&self.devices, compact, &Context::load()?).await }.await
            }
        };
        // Maestro has one exit code for whatever goes wrong.
        answer.unwrap_or_else(|error| {
            print_error(&error, as_json);
            Answer::silent().exit_code(1)
        })
    }
}

/// The command line, with `maestro` as its command if the binary was called by that name.
pub(crate) fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let is_called_so =
        arguments.first().is_some_and(|program| Path::new(program).file_name().is_some_and(|name| name == "maestro"));
    if is_called_so && arguments.get(1).is_none_or(|command| command != "daemon") {
        arguments.splice(..1, ["tapproof".into(), "maestro".into()]);
    }
    arguments
}

fn check_syntax(files: &[PathBuf]) -> Result<Answer, Error> {
    for path in files {
        let (mut bytes, name) = (Vec::new(), path.display().to_string());
        let source: std::io::Result<Box<dyn Read>> = match name.as_str() {
            "-" => Ok(Box::new(std::io::stdin())),
            _ => tapproof_loader::files::open(path).map(|file| Box::new(file) as _),
        };
        let read = source.and_then(|source| source.take(LARGEST_FILE).read_to_end(&mut bytes));
        read.map_err(|error| bad_input(format!("{name}: cannot read it: {error}")))?;
        tapproof_loader::maestro::check_syntax(&name, &bytes).map_err(crate::plans::explained)?;
    }
    Ok(Answer::new(json!({"ok": true}), "OK"))
}

/// The release that the tests' answers were recorded from.
const VERSION: &str = "2.10.0";
/// Well over the limit of a plan, which the loader then names.
const LARGEST_FILE: u64 = 8 << 20;
