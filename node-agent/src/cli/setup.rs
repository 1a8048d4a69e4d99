//! `setup`: the slow work that a platform needs once, so that no task has to wait for it.

use std::io::Write;

use clap::Subcommand;
use serde_json::json;
use tapproof_config::{Home, Settings};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use super::Said;
use crate::providers::ios;

#[derive(Subcommand)]
pub enum Setup {
    /// Download WebDriverAgent and build it for simulators, or build the runner if `ios.backend` names it
    Ios {
        /// Also sign it, with this Apple development team, for the phones that are plugged in
        #[arg(long, value_name = "TEAM_ID")]
        team: Option<String>,
        /// Build again what is already built, as when a signature has expired
        #[arg(long)]
        force: bool,
    },
}

impl Setup {
    pub async fn run(self, home: &Home) -> Result<Said, Error> {
        let Self::Ios { team, force } = self;
        let provider = ios(&Settings::load(home, &[])?, &home.agent())?;
        let progress = |news: String| drop(writeln!(std::io::stderr(), "{}", printable(&news)));
        let checks = tapproof_apple::setup(&provider, &tapproof_apple::Setup { team, force }, &progress).await?;
        let lines: Vec<String> = checks.iter().map(|check| format!("{}: {}", check.name, check.detail)).collect();
        Ok(Said { text: lines.join("\n"), json: json!({ "checks": checks }) })
    }
}
