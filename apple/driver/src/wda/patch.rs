//! The lines that are deleted from WebDriverAgent before it is built. It has no setting for either of the two things.

use std::{fs, path::Path};

use tapproof_model::error::{Code, Error};

use crate::xcode::file_error;

/// Changes a copy of the source that is ours, or fails and changes nothing.
pub(super) fn apply(source: &Path) -> Result<(), Error> {
    let path = source.join(FILE);
    let original = fs::read_to_string(&path).map_err(|error| file_error(&path, error))?;
    let mut lines: Vec<&str> = original.split_inclusive('\n').collect();
    for unwanted in DELETED {
        let before = lines.len();
        lines.retain(|line| line.trim() != unwanted);
        if before - lines.len() != 1 {
            let message =
                format!("WebDriverAgent cannot be patched, since {FILE} does not have `{unwanted}` just once");
            return Err(Error::new(Code::InvalidRequest, message)
                .hint("leave `ios.wda_source` empty, or name an unchanged copy of the version that tapproof pins"));
        }
    }
    fs::write(&path, lines.concat()).map_err(|error| file_error(&path, error))
}

const FILE: &str = "WebDriverAgentLib/Routing/FBWebServer.m";
const DELETED: [&str; 3] = [
    // It streams the screen, unmasked, to anyone on any interface.
    "[self initScreenshotsBroadcaster];",
    // These let any web page on the same machine read its answers.
    r#"[self.server setDefaultHeader:@"Access-Control-Allow-Origin" value:@"*"];"#,
    r#"[self.server setDefaultHeader:@"Access-Control-Allow-Headers" value:@"Content-Type, X-Requested-With"];"#,
];
