//! `service install`: a systemd user unit or a launchd agent that keeps `tapproof-agent run` going.
//!
//! Both run as the user, since simulators and USB permissions belong to a user's session.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use tapproof_config::{Home, Settings, tool_variables};
use tapproof_types::error::{Code, Error};

use super::Said;

#[derive(Subcommand)]
pub(super) enum Service {
    /// Write the service's file, and say how to start it
    Install {
        #[arg(long, value_enum, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
        manager: Manager,
        /// Print the file instead of writing it
        #[arg(long)]
        print: bool,
        /// Flags for `tapproof-agent run`, after `--`
        #[arg(last = true)]
        flags: Vec<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Manager {
    Systemd,
    Launchd,
}

impl Service {
    pub(super) fn run(self, home: &Home) -> Result<Said, Error> {
        let Self::Install { manager, print, flags } = self;
        let failed = |error: std::io::Error| Error::new(Code::Internal, format!("cannot install the service: {error}"));
        let program = std::env::current_exe().map_err(failed)?.to_string_lossy().into_owned();
        let mut command: Vec<String> = [program, "run".to_owned()].into_iter().chain(flags).collect();
        if matches!(manager, Manager::Launchd) && !command.iter().any(|flag| flag.starts_with("--drain-timeout")) {
            command.push(format!("--drain-timeout={LAUNCHD_DRAIN_SECONDS}s"));
        }
        // A wrong flag is better found now than in a restart loop.
        super::command()
            .try_get_matches_from(&command)
            .map_err(|usage| Error::new(Code::InvalidRequest, usage.to_string().trim_end()))?;

        let set_here = Settings::load(home, &[])?.variables().join(", ");
        if !set_here.is_empty() {
            let message = format!("the service would not see the settings in these variables: {set_here}");
            let hint = format!("put them in {}, and unset them", home.config_file().display());
            return Err(Error::new(Code::InvalidRequest, message).hint(hint));
        }

        // A service starts with a bare environment, in which adb and xcodebuild would not be found.
        let inherited = std::env::var("PATH").map(|path| ("PATH", path)).into_iter().chain(tool_variables());
        let environment: Vec<_> =
            inherited.chain([("TAPPROOF_HOME", home.path().to_string_lossy().into_owned())]).collect();
        let (path, content, start) = match manager {
            Manager::Systemd => {
                let start = "systemctl --user daemon-reload && systemctl --user enable --now tapproof-agent && loginctl enable-linger";
                (
                    home.resolve("~/.config/systemd/user/tapproof-agent.service"),
                    unit(&command, &environment),
                    start.to_owned(),
                )
            }
            Manager::Launchd => {
                let file = format!("~/Library/LaunchAgents/{LABEL}.plist");
                // It lies in the home itself, since launchd makes no folder for it.
                let errors = home.path().join("agent-errors.log");
                (
                    home.resolve(&file),
                    plist(&command, &environment, &errors.to_string_lossy()),
                    format!("launchctl bootstrap gui/$(id -u) {file}"),
                )
            }
        };
        if print {
            return Ok(Said { json: json!({ "content": content }), text: content });
        }
        std::fs::create_dir_all(path.parent().map(PathBuf::from).unwrap_or_default())
            .and_then(|()| std::fs::write(&path, content + "\n"))
            .map_err(failed)?;
        Ok(Said {
            text: format!("wrote {}\nstart it with: {start}", path.display()),
            json: json!({ "path": path, "start": start }),
        })
    }
}

/// Only the agent gets the first signal, so that it drains with its browsers and runners still alive.
fn unit(command: &[String], environment: &[(&str, String)]) -> String {
    let quote = |word: &str| {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let command: Vec<String> = command.iter().map(|word| quote(word).replace('$', "$$")).collect();
    let environment: String = environment
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
        .collect();
    format!(
        "[Unit]\nDescription=tapproof node agent\n\n[Service]\nExecStart={}\n{environment}Restart=on-failure\nRestartSec=5\n\
         KillMode=mixed\nTimeoutStopSec={DRAIN_SECONDS}\n\n[Install]\nWantedBy=default.target",
        command.join(" ")
    )
}

/// With no `ProcessType`, launchd throttles the job and every runner that it starts.
fn plist(command: &[String], environment: &[(&str, String)], errors: &str) -> String {
    let string = |text: &str| format!("<string>{}</string>", tapproof_screen::text::escape_markup(text));
    let command: String = command.iter().map(|word| format!("\n    {}", string(word))).collect();
    let environment: String =
        environment.iter().map(|(name, value)| format!("\n    <key>{name}</key>{}", string(value))).collect();
    let errors = string(errors);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>{command}
  </array>
  <key>EnvironmentVariables</key>
  <dict>{environment}
  </dict>
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardErrorPath</key>{errors}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{LAUNCHD_EXIT_SECONDS}</integer>
</dict>
</plist>"#
    )
}

const LABEL: &str = "dev.tapproof.agent";
/// A task's default budget, and a little more.
const DRAIN_SECONDS: u32 = 330;
/// launchd kills a user's agent after a minute, whatever its job asks for. Tasks are stopped before that, which leaves
/// time to deliver their evidence and put back the devices' proxy settings.
const LAUNCHD_EXIT_SECONDS: u32 = 60;
const LAUNCHD_DRAIN_SECONDS: u32 = 45;
