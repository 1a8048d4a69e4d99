//! What is wrong with a home or a setting. All of it is bad input, which the person running tapproof can fix.

use std::{fmt::Display, io, path::Path};

use tapproof_types::{
    error::{Code, Error},
    url_password::hide_passwords,
};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    /// Begins with the file and line, the variable or the folder.
    pub message: String,
    pub hint: Option<String>,
}

impl ConfigError {
    pub(crate) fn at(place: impl Display, problem: impl Display) -> Self {
        Self { message: hide_passwords(&format!("{place}: {problem}")).into_owned(), hint: None }
    }

    pub(crate) fn io(path: &Path, doing: &str, cause: io::Error) -> Self {
        Self::at(path.display(), format!("cannot {doing}: {cause}"))
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self { hint: error.hint, ..Self::new(Code::InvalidRequest, error.message) }
    }
}
