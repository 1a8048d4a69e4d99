//! A phone's own account of what reached it, which is independent of what the step loop believes.

use std::{
    collections::VecDeque,
    fmt, fs, io,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tapproof_driver::Primitive;
use tapproof_os::files::private_file;
use tapproof_types::ids::Digest;

/// One primitive that the phone took, whether or not it had an effect. It prints without typed text.
#[derive(Clone, PartialEq)]
pub struct Act {
    pub primitive: Primitive,
    /// The id of the element under each touch (`keyboard` for the keyboard), or of the field that was typed into.
    pub hits: Vec<String>,
    /// The digest of what was installed.
    pub digest: Option<Digest>,
}

impl Act {
    /// `tap`, `input_text`, `launch_app`, ...
    pub fn step(&self) -> &'static str {
        self.primitive.step()
    }

    fn to_json(&self) -> Value {
        let detail = match &self.primitive {
            Primitive::Launch { app, .. } | Primitive::Terminate { app } => json!({ "app_id": app }),
            Primitive::Install { kind, .. } => json!({ "kind": kind, "digest": self.digest }),
            Primitive::Tap { point, times, .. } => json!({ "point": point, "times": times }),
            Primitive::Clear { .. } => json!({ "clear": true }),
            Primitive::Press { key } => json!({ "key": key }),
            _ => json!({}),
        };
        json!({ "step": self.step(), "hits": self.hits, "detail": detail })
    }
}

impl fmt::Debug for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_json())
    }
}

pub(crate) struct Record {
    pub(crate) acts: VecDeque<Act>,
    file: Option<PathBuf>,
}

impl Record {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { acts: VecDeque::new(), file }
    }

    pub(crate) fn add(&mut self, act: Act) {
        if let Some(file) = &self.file
            && let Err(error) = append(file, &act)
        {
            tracing::warn!(%error, file = %file.display(), "cannot write the mock's record");
        }
        if self.acts.len() == MAX_ACTS {
            self.acts.pop_front();
        }
        self.acts.push_back(act);
    }
}

/// In one write, so that a reader never sees half a line.
fn append(file: &Path, act: &Act) -> io::Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    let mut file = private_file().create(true).append(true).open(file)?;
    file.write_all(format!("{}\n", act.to_json()).as_bytes())
}

const MAX_ACTS: usize = 100_000;
