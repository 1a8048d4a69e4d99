//! What steps take that is more than a text or a number: a launch's options, a build, a key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tapproof_types::{
    defaults::is_default,
    ids::{AppId, Digest},
    words,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
    #[serde(skip_serializing_if = "is_default")]
    pub clear_state: bool,
    /// The name of a saved state, which takes the place of the browser's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Bring the app forward as it is, rather than restart it.
    #[serde(skip_serializing_if = "is_default")]
    pub resume: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// A BCP 47 tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    /// Granted or denied after `clear_state`, and before the app starts. `all` stands for each that is not named.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: BTreeMap<String, bool>,
    /// Arguments with a type: extras of the intent on Android and HarmonyOS, user defaults on iOS.
    #[serde(skip_serializing_if = "is_default")]
    pub extras: BTreeMap<String, Extra>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Extra {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

/// A push notification.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notification {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The app's own keys.
    #[serde(skip_serializing_if = "is_default")]
    pub data: Map<String, Value>,
}

/// An app to install, named by its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// The path as the plan wrote it, for messages. No node opens it.
    pub path: String,
    pub kind: BuildKind,
    pub digest: Digest,
    pub bytes: u64,
}

words! {
    BuildKind {
        Apk = "apk",
        /// A set of APKs, which travels as a tar.
        Splits = "splits",
        Hap = "hap",
        Ipa = "ipa",
        /// An `.app` folder, which travels as a tar with that folder at its top.
        App = "app",
    }
}

words! {
    #[derive(Default)]
    Button {
        /// The left button, which also stands for a finger.
        #[default]
        Left = "left",
        Right = "right",
        Middle = "middle",
    }
}

words! {
    Key {
        Back = "back",
        /// A phone's Home button, or a keyboard's Home key.
        Home = "home",
        Enter = "enter",
        /// Deletes the character before the cursor.
        Delete = "delete",
        Tab = "tab",
        Escape = "escape",
        Space = "space",
        Up = "up",
        Down = "down",
        Left = "left",
        Right = "right",
        AppSwitch = "app_switch",
        VolumeUp = "volume_up",
        VolumeDown = "volume_down",
        Power = "power",
        /// The on-screen keyboard's Search, Send, Go or Done.
        Action = "action",
        /// The middle of a D-pad, whose other keys are the arrows.
        Center = "center",
        /// Pastes the clipboard into the focused field.
        Paste = "paste",
    }
}

words! {
    Answer {
        Allow = "allow",
        Deny = "deny",
    }
}

words! {
    /// Whether the finger or face that is shown is the enrolled one.
    Biometric {
        Match = "match",
        NoMatch = "no_match",
    }
}

words! {
    Orientation {
        Portrait = "portrait",
        Landscape = "landscape",
    }
}
