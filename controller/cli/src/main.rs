//! The `tapproof` binary: the commands, and the daemon behind them.

mod answer;
mod approval;
mod commands;
mod context;
mod daemon;
mod device_choice;
mod plans;
mod secrets;
mod signals;
mod suite;
mod words;

use std::process::ExitCode;

use clap::Parser;
use serde_json::json;
use tapproof_types::error::{Code, Error};

use self::{
    answer::{Answer, bad_input, print_error},
    commands::{Cli, Command},
};

fn main() -> ExitCode {
    tapproof_os::files::raise_open_file_limit();
    let cli = match Cli::try_parse_from(commands::maestro::arguments()) {
        Ok(cli) => cli,
        Err(usage) => return print_usage(&usage).into(),
    };
    if matches!(cli.command, Command::Daemon) {
        tapproof_os::daemon::detach();
    }
    let json = cli.json;
    match run(cli) {
        Ok(answer) => answer.print(json),
        Err(error) => print_error(&error, json),
    }
    .into()
}

fn run(cli: Cli) -> Result<Answer, Error> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(BLOCKING_THREADS).enable_all().build();
    let runtime = runtime.map_err(|error| Error::new(Code::Internal, format!("cannot start: {error}")))?;
    let answer = runtime.block_on(cli.run());
    // The command has ended what it must. A read that still blocks, of stdin for one, must not keep the process.
    runtime.shutdown_background();
    answer
}

/// Help, the version, or what is wrong with the command line.
fn print_usage(usage: &clap::Error) -> u8 {
    let wants_json = std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json");
    if !wants_json {
        let _ = usage.print();
        return if usage.use_stderr() { 2 } else { 0 };
    }
    let text = usage.render().to_string();
    match usage.kind() {
        clap::error::ErrorKind::DisplayVersion => {
            Answer::new(json!({ "version": env!("CARGO_PKG_VERSION") }), "").print(true)
        }
        clap::error::ErrorKind::DisplayHelp => Answer::new(json!({ "help": text }), "").print(true),
        _ => {
            let (problem, advice) = text.split_once("\n\n").unwrap_or((&text, ""));
            print_error(&bad_input(problem.trim_start_matches("error: ")).hint(advice.trim()), true)
        }
    }
}

/// Hundreds of tasks may wait for the disk at once, and a thread for each would cost more memory than all the rest.
const BLOCKING_THREADS: usize = 64;
