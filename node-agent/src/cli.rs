//! The command line of `tapproof-agent`.

mod serve;
mod service;
mod setup;

use std::{collections::BTreeSet, io::Write, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tapproof_config::{Home, Settings};
use tapproof_link::{InviteOptions, Keyring, LinkSettings, Role, Token};
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};

use self::serve::Lend;
pub use self::setup::Setup;
use crate::{Lending, providers};

/// Lends this machine's phones and simulators to tapproof controllers
#[derive(Parser)]
#[command(name = "tapproof-agent", version)]
struct Cli {
    /// Print one JSON document on stdout, for errors too
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lend devices to the controllers that are already paired, until stopped
    Run(Lend),
    /// Pair with the controller that printed this token, then run
    Join {
        /// What `tapproof invite` printed; `-` reads it from stdin
        #[arg(env = "TAPPROOF_JOIN_TOKEN", hide_env_values = true)]
        token: String,
        #[command(flatten)]
        lend: Lend,
    },
    /// Print a token with which a controller can join this agent
    Invite {
        /// What this agent will call the controller
        #[arg(long)]
        name: String,
        /// Where the controller can reach this agent [default: where it last listened]
        #[arg(long, value_name = "HOST:PORT")]
        addr: Vec<String>,
        /// How many controllers may use it
        #[arg(long, default_value_t = 1)]
        uses: u32,
        /// How long it lasts, such as 15m [default: link.invite_lifetime]
        #[arg(long, value_parser = humantime_serde::re::humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// Stop trusting a controller, and close its link
    Revoke {
        /// The controller, as `tapproof-agent controllers` names it
        name: String,
    },
    /// List the controllers that this agent trusts
    Controllers,
    /// Replace this agent's key; its controllers follow without pairing again
    RotateKey,
    /// Check the tools and devices that this agent would lend
    Doctor {
        /// First restart any iOS runner that has stopped answering
        #[arg(long)]
        repair: bool,
        #[command(flatten)]
        choice: serve::Choice,
    },
    /// Prepare this machine for a platform, once
    #[command(subcommand)]
    Setup(setup::Setup),
    /// Run the agent under systemd or launchd
    #[command(subcommand)]
    Service(service::Service),
    /// Print a shell's completion script
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// What a command has to say, to people and to programs.
pub struct Said {
    pub text: String,
    pub json: Value,
}

/// For completions and manual pages.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    tapproof_os::files::raise_open_file_limit();
    let as_json = std::env::args_os().any(|argument| argument == "--json");
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(usage) if as_json && usage.use_stderr() => {
            Err(Error::new(Code::InvalidRequest, usage.render().to_string().trim_end()))
        }
        Err(usage) => usage.exit(),
    };
    // A closed pipe is the reader's choice, not a failure.
    let _ = match &outcome {
        Ok(said) if as_json => writeln!(std::io::stdout(), "{}", said.json),
        Ok(said) if said.text.is_empty() => Ok(()),
        Ok(said) => writeln!(std::io::stdout(), "{}", said.text),
        Err(error) if as_json => writeln!(std::io::stdout(), "{}", json!({ "error": error })),
        Err(error) => {
            let hint = error.hint.as_deref().map(|hint| format!("\n  hint: {}", printable(hint))).unwrap_or_default();
            writeln!(std::io::stderr(), "error: {}{hint}", printable(&error.message))
        }
    };
    outcome.map_or_else(|error| error.exit_code(), |_| 0).into()
}

fn run(cli: Cli) -> Result<Said, Error> {
    let home = Home::locate;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::new(Code::Internal, format!("cannot start: {error}")))?;
    let keyring = || Ok::<_, Error>(Keyring::open(home()?.agent(), Role::Node)?);
    match cli.command {
        Command::Run(lend) => runtime.block_on(serve::serve(&home()?, lend, None)),
        Command::Join { token, lend } => {
            runtime.block_on(serve::serve(&home()?, lend, Some(Token::from_argument(&token)?)))
        }
        Command::Invite { name, addr, uses, ttl } => {
            let link: LinkSettings = Settings::load(&home()?, &[])?.section("link")?;
            let lifetime = ttl.unwrap_or(link.invite_lifetime);
            let options = InviteOptions {
                name: Some(name),
                addresses: addr,
                labels: BTreeSet::new(),
                uses,
                lifetime,
                ephemeral: false,
            };
            let token = keyring()?.invite(options)?;
            Ok(Said {
                text: token.to_string(),
                json: json!({ "token": token.to_string(), "addresses": token.addresses() }),
            })
        }
        Command::Revoke { name } => {
            keyring()?.revoke(&name)?;
            Ok(Said { text: format!("revoked {}", printable(&name)), json: json!({ "revoked": name }) })
        }
        Command::Controllers => {
            let peers = keyring()?.peers()?;
            let lines: Vec<String> = peers.iter().map(|peer| format!("{}  {}", peer.name, peer.key)).collect();
            let listed: Vec<Value> = peers
                .iter()
                .map(|peer| json!({ "name": peer.name, "key": peer.key, "addresses": peer.addresses }))
                .collect();
            Ok(Said { text: lines.join("\n"), json: json!({ "controllers": listed }) })
        }
        Command::RotateKey => keyring()?
            .rotate()
            .map(|key| Said { text: format!("the key is now {key}"), json: json!({ "key": key }) })
            .map_err(Error::from),
        Command::Doctor { repair, choice } => runtime.block_on(doctor(&home()?, &choice, repair)),
        Command::Setup(setup) => runtime.block_on(setup.run(&home()?)),
        Command::Service(service) => service.run(&home()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "tapproof-agent", &mut script);
            let script = String::from_utf8_lossy(&script);
            Ok(Said { json: json!({ "shell": shell.to_string(), "script": script }), text: script.into_owned() })
        }
    }
}

async fn doctor(home: &Home, choice: &serve::Choice, repair: bool) -> Result<Said, Error> {
    let settings = choice.settings(home)?;
    let providers = providers(&settings, &home.agent(), Lending::ToOthers)?;
    let mut checks = if repair { crate::repair(&settings, home).await? } else { Vec::new() };
    checks.extend(join_all(providers.iter().map(|provider| provider.doctor())).await.concat());
    checks.extend(crate::routing::Journal::open(&home.agent()).diagnoses(|_| true));
    checks.extend(tapproof_link::local_network::diagnose());
    checks.extend(tapproof_vision::Vision::new(&settings.section("vision")?)?.doctor().await);
    let devices = join_all(providers.iter().map(|provider| provider.devices())).await.concat();
    let mut lines = Vec::new();
    for check in &checks {
        lines.push(format!("{:7} {}: {}", if check.ok { "ok" } else { "problem" }, check.name, check.detail));
        lines.extend(check.remedy.as_ref().map(|remedy| format!("        {remedy}")));
    }
    lines
        .extend(devices.iter().map(|device| format!("device  {} ({}, {})", device.id, device.platform, device.status)));
    lines.extend(devices.is_empty().then(|| "no device to lend; --platform web lends a browser".to_owned()));
    let text = lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
    Ok(Said { text, json: json!({ "checks": checks, "devices": devices }) })
}
