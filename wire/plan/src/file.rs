//! A file that travels with a plan, named by its content.

use serde::{Deserialize, Serialize};
use tapproof_types::ids::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    /// The path as the plan wrote it. No node opens it.
    pub path: String,
    pub digest: Digest,
    pub bytes: u64,
}

impl PlanFile {
    /// The last part of its path, which an app is told when it is uploaded.
    pub fn name(&self) -> Option<&str> {
        std::path::Path::new(&self.path).file_name()?.to_str()
    }
}
