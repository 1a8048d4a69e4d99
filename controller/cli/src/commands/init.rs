//! `init`: a first plan, and the JSON Schema that gives editors completion. It overwrites nothing.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::json;
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::answer::{Answer, bad_input};

#[derive(Args)]
pub(crate) struct Init {
    /// The folder for them, which is made if it is not there
    #[arg(default_value = "plans", value_name = "DIR")]
    folder: PathBuf,
}

impl Init {
    pub(crate) fn run(self) -> Result<Answer, Error> {
        let cannot = |path: &Path, error| bad_input(format!("cannot write {}: {error}", path.display()));
        fs::create_dir_all(&self.folder).map_err(|error| cannot(&self.folder, error))?;
        let (plan, schema) = (self.folder.join("starter.yaml"), self.folder.join("tapproof.schema.json"));
        let (mut files, mut lines) = (Vec::new(), Vec::new());
        for (path, content) in
            [(&plan, include_str!("starter.yaml")), (&schema, &format!("{:#}\n", tapproof_loader::schema()))]
        {
            let written = write_new(path, content).map_err(|error| cannot(path, error))?;
            let name = path.to_string_lossy();
            lines.push(if written { format!("wrote {name}") } else { format!("kept {name}, which was already there") });
            files.push(json!({ "path": name, "written": written }));
        }
        lines.push(format!("next: tapproof run {}", plan.display()));
        Ok(Answer::new(json!({ "files": files }), Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")))
    }
}

/// False if there is a file, or a link, of that name.
fn write_new(path: &Path, content: &str) -> io::Result<bool> {
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        file => file?,
    };
    // Half a file would be kept by the next run.
    file.write_all(content.as_bytes()).map(|()| true).inspect_err(|_| drop(fs::remove_file(path)))
}
