//! What is done to a device from outside its apps, in the same way on every platform that can do it.

use std::path::PathBuf;

use tapproof_plan::Notification;
use tapproof_types::ids::AppId;

/// A driver reads each back where the platform allows, and fails if the device says otherwise. What lasts is undone by
/// [`tidy`](crate::Driver::tidy).
// No `Debug`: the clipboard's text may be a secret.
#[derive(Clone, PartialEq)]
pub enum Control {
    /// Succeeds when the app is not installed.
    Uninstall {
        app: AppId,
    },
    ClearKeychain,
    /// Sends the app to the background and ends its process, as the system does when it is short of memory. Its saved
    /// state stays, and its death is no crash.
    Kill {
        app: AppId,
    },
    SetClipboard {
        text: String,
    },
    SetDarkMode {
        enabled: bool,
    },
    SetAirplaneMode {
        enabled: bool,
    },
    /// Adds the node's own copies of pictures, videos or sounds to the device's library.
    AddMedia {
        paths: Vec<PathBuf>,
    },
    Push {
        app: AppId,
        notification: Notification,
    },
    OpenNotifications,
    /// A finger or a face that is, or is not, the enrolled one.
    Biometric {
        matches: bool,
    },
}

impl Control {
    /// The step that it serves, which is also the name of its capability.
    pub fn step(&self) -> &'static str {
        match self {
            Self::Uninstall { .. } => "uninstall_app",
            Self::ClearKeychain => "clear_keychain",
            Self::Kill { .. } => "kill_app",
            Self::SetClipboard { .. } => "set_clipboard",
            Self::SetDarkMode { .. } => "set_dark_mode",
            Self::SetAirplaneMode { .. } => "set_airplane_mode",
            Self::AddMedia { .. } => "add_media",
            Self::Push { .. } => "push_notification",
            Self::OpenNotifications => "open_notifications",
            Self::Biometric { .. } => "biometric",
        }
    }
}
