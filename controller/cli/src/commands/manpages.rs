//! `manpages`: a manual page for each command of both programs, drawn from the commands themselves.

use std::path::PathBuf;

use clap::{Args, Command, CommandFactory};
use clap_mangen::Man;
use serde_json::json;
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use super::Cli;
use crate::answer::{Answer, count, save};

#[derive(Args)]
pub(crate) struct Manpages {
    /// Where to write them, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Manpages {
    pub(crate) fn run(self) -> Result<Answer, Error> {
        let mut files = Vec::new();
        for program in [Cli::command(), tapproof_agent::command()] {
            let mut program = program.disable_help_subcommand(true);
            program.build();
            self.write(&program, &mut files)?;
        }
        let text = printable(&format!("wrote {} to {}", count(files.len(), "page"), self.folder.display()));
        Ok(Answer::new(json!({ "files": files }), text))
    }

    fn write(&self, command: &Command, files: &mut Vec<String>) -> Result<(), Error> {
        let man = Man::new(command.clone()).source(concat!("tapproof ", env!("CARGO_PKG_VERSION")));
        let (path, mut page) = (self.folder.join(man.get_filename()), Vec::new());
        man.render(&mut page).expect("writing to memory cannot fail");
        save(&path, &page)?;
        files.push(path.to_string_lossy().into_owned());
        command.get_subcommands().filter(|inner| !inner.is_hide_set()).try_for_each(|inner| self.write(inner, files))
    }
}
