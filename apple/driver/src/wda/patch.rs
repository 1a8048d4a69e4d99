//! The lines that are deleted from WebDriverAgent before it is built. It has no setting for any of these things.

use std::{fs, path::Path};

use tapproof_types::error::{Code, Error};

use crate::xcode::file_error;

/// Changes a copy of the source that is ours.
pub(super) fn apply(source: &Path) -> Result<(), Error> {
    for (file, unwanted) in DELETED {
        let path = source.join("WebDriverAgentLib").join(file);
        let original = fs::read_to_string(&path).map_err(|error| file_error(&path, error))?;
        let (gone, kept): (Vec<&str>, Vec<&str>) = original.split_inclusive('\n').partition(|it| it.trim() == unwanted);
        if gone.len() != 1 {
            let message =
                format!("WebDriverAgent cannot be patched, since {file} does not have `{unwanted}` just once");
            return Err(Error::new(Code::InvalidRequest, message)
                .hint("leave `ios.wda_source` empty, or name an unchanged copy of the version that tapproof pins"));
        }
        fs::write(&path, kept.concat()).map_err(|error| file_error(&path, error))?;
    }
    Ok(())
}

const SERVER: &str = "Routing/FBWebServer.m";
pub(super) const DELETED: [(&str, &str); 4] = [
    // It streams the screen, unmasked, to anyone on any interface.
    (SERVER, "[self initScreenshotsBroadcaster];"),
    // These let any web page on the same machine read its answers.
    (SERVER, r#"[self.server setDefaultHeader:@"Access-Control-Allow-Origin" value:@"*"];"#),
    (
        SERVER,
        r#"[self.server setDefaultHeader:@"Access-Control-Allow-Headers" value:@"Content-Type, X-Requested-With"];"#,
    ),
    // A round trip to the app for every element of every tree, for something that nothing here reads.
    (
        "Categories/XCUIApplication+FBHelpers.m",
        r#"info[@"customActions"] = FBValueOrNull(wrappedSnapshot.wdCustomActions);"#,
    ),
];
