//! An app's permissions on a simulator. simctl sets some of them, and has no way to read one back.

use std::collections::BTreeMap;

use tapproof_driver::{Undelivered, unsupported};
use tapproof_types::ids::AppId;

use super::Simulator;

impl Simulator {
    /// `all` is the first of the names in their order, so each of the others overrides it.
    pub(super) async fn permit(&self, app: &AppId, permissions: &BTreeMap<String, bool>) -> Result<(), Undelivered> {
        check(permissions)?;
        // simctl records a permission for any id, installed or not.
        self.bundle(app).await?;
        for (service, &is_granted) in permissions {
            self.simctl("privacy", [if is_granted { "grant" } else { "revoke" }, service, app.as_str()]).await?;
        }
        Ok(())
    }

    /// The app asks for each again. From iOS 18, installing it anew does not bring that about.
    pub(crate) async fn reset_permissions(&self, app: &AppId) -> Result<(), Undelivered> {
        self.simctl("privacy", ["reset", "all", app.as_str()]).await.map(drop)
    }
}

pub(super) fn check(permissions: &BTreeMap<String, bool>) -> Result<(), Undelivered> {
    let Some(unknown) = permissions.keys().find(|name| !SERVICES.contains(&name.as_str())) else { return Ok(()) };
    let hint = format!("it can set {}; answer any other prompt with `system_dialog`", SERVICES.join(", "));
    Err(Undelivered::NotSent(unsupported(format!("a simulator cannot set the permission {unknown:?}")).hint(hint)))
}

const SERVICES: &[&str] = &[
    "all",
    "calendar",
    "contacts",
    "contacts-limited",
    "location",
    "location-always",
    "media-library",
    "microphone",
    "motion",
    "photos",
    "photos-add",
    "reminders",
    "siri",
];
