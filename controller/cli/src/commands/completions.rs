//! `completions`: a shell's completion script, drawn from the commands themselves.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::answer::Answer;

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell to write it for
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Answer {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tapproof", &mut script);
        let script = String::from_utf8_lossy(&script);
        Answer::new(json!({ "shell": self.shell.to_string(), "script": script }), script.as_ref()).whole()
    }
}
