//! An app's runtime permissions: the common names for them, changing them, and reading them back.

use std::collections::{BTreeMap, BTreeSet};

use tapproof_driver::Undelivered;
use tapproof_types::{error::Code, ids::AppId};

use crate::{
    device::Device,
    observer::Notes,
    shell::{Output, quote, refusal},
    undo::on_tidy,
};

/// Names, each granted or denied. `all` stands for every runtime permission that the others leave out.
pub(crate) type Grants = BTreeMap<String, bool>;

pub(crate) async fn apply(device: &Device, app: &AppId, grants: &Grants, notes: &mut Notes) -> Result<(), Undelivered> {
    let (package, user, api) = (quote(app.as_str()), device.user, device.profile.api);
    let dump = format!("dumpsys package {package}");
    // Before Android 10 a runtime permission that is not granted is not listed.
    let known = if api < 29 && grants.contains_key(ALL) { "; pm list permissions -d -g" } else { "" };
    let listing = device.shell.query(&format!("{dump}{known}")).await.map_err(Undelivered::NotSent)?.text();
    if !listing.contains("Package [") {
        return Err(Undelivered::refused(Code::AppNotFound, format!("{app} is not installed")));
    }
    let before = Held::parse(&listing, user);
    let mut wanted: Grants = match grants.get(ALL) {
        Some(&granted) => before.runtime.iter().map(|name| (name.clone(), granted)).collect(),
        None => Grants::new(),
    };
    for (name, &granted) in grants.iter().filter(|(name, _)| *name != ALL) {
        let mut names = android_names(name, api);
        if names.is_empty() && !granted {
            return Err(Undelivered::unsupported(format!("this Android has no {name} permission to deny")));
        } else if names.is_empty() {
            notes.limit(format!("this Android has no {name} permission, so the app needed no grant"));
            continue;
        }
        // An app declares those of a common name's permissions that it needs on this version.
        names.retain(|name| before.declared.contains(name));
        if names.is_empty() && granted {
            return Err(refusal(&format!("grant {name} for {app}"), "the app does not declare it"));
        }
        wanted.extend(names.into_iter().map(|name| (name, granted)));
    }
    wanted.retain(|name, granted| before.granted.contains(name) != *granted);
    if wanted.is_empty() {
        return Ok(());
    }
    let command = |name: &str, granted: bool| format!("pm {} --user {user} {package} {}", verb(granted), quote(name));
    let change = |(name, &granted): (&String, &bool)| {
        let undo = on_tidy(&format!("{name} of {app} for {user}"), &quote(&command(name, !granted)));
        format!("{undo} && {}; ", command(name, granted))
    };
    let output = device.shell.run(&format!("{}{dump}", wanted.iter().map(change).collect::<String>())).await?;
    let after = Held::parse(&output.text(), user);
    let Some((name, &granted)) = wanted.iter().find(|(name, granted)| after.granted.contains(*name) != **granted)
    else {
        return Ok(());
    };
    let said = Output { stdout: Vec::new(), ..output }.complaint();
    Err(refusal(&format!("{} {name} for {app}", verb(granted)), said.as_deref().unwrap_or("it stayed as it was")))
}

fn verb(granted: bool) -> &'static str {
    if granted { "grant" } else { "revoke" }
}

/// Empty if this Android is older than the permission.
fn android_names(name: &str, api: u32) -> Vec<String> {
    let full =
        |name: &str| if name.contains('.') { name.to_owned() } else { format!("{PREFIX}{}", name.to_uppercase()) };
    let names = match COMMON.iter().find(|(common, _)| *common == name) {
        Some((_, names)) => names.iter().map(|name| full(name)).collect(),
        None => vec![full(name)],
    };
    let exists = |name: &String| SINCE.iter().all(|(newer, since)| api >= *since || *name != full(newer));
    names.into_iter().filter(exists).collect()
}

/// What `dumpsys package` says of one app, for one user.
#[derive(Default)]
struct Held {
    declared: BTreeSet<String>,
    runtime: BTreeSet<String>,
    granted: BTreeSet<String>,
}

impl Held {
    fn parse(listing: &str, user: u32) -> Self {
        let (mut held, mut section, mut is_our_user) = (Self::default(), "", true);
        for line in listing.lines().map(str::trim) {
            let (name, state) = line.split_once(':').unwrap_or((line, ""));
            let is_granted = state.starts_with(" granted=true");
            match (section, name) {
                (_, "permission") if held.declared.contains(state) => drop(held.runtime.insert(state.to_owned())),
                _ if name.starts_with("User ") => (section, is_our_user) = ("", name == format!("User {user}")),
                _ if line.ends_with(':') => section = name,
                ("requested permissions", _) => drop(held.declared.insert(name.to_owned())),
                ("install permissions", _) if is_granted => drop(held.granted.insert(name.to_owned())),
                ("runtime permissions", _) if is_our_user && state.starts_with(" granted=") => {
                    held.declared.insert(name.to_owned());
                    held.runtime.insert(name.to_owned());
                    held.granted.extend(is_granted.then(|| name.to_owned()));
                }
                _ => {}
            }
        }
        held
    }
}

pub(crate) const ALL: &str = "all";
const PREFIX: &str = "android.permission.";
const COMMON: [(&str, &[&str]); 10] = [
    ("microphone", &["RECORD_AUDIO"]),
    ("location", &["ACCESS_COARSE_LOCATION", "ACCESS_FINE_LOCATION"]),
    ("notifications", &["POST_NOTIFICATIONS"]),
    ("contacts", &["READ_CONTACTS", "WRITE_CONTACTS"]),
    ("calendar", &["READ_CALENDAR", "WRITE_CALENDAR"]),
    ("photos", &["READ_MEDIA_IMAGES", "READ_MEDIA_VIDEO", "READ_EXTERNAL_STORAGE"]),
    ("bluetooth", &["BLUETOOTH_CONNECT", "BLUETOOTH_SCAN"]),
    ("motion", &["ACTIVITY_RECOGNITION"]),
    ("phone", &["CALL_PHONE", "READ_PHONE_STATE"]),
    ("sms", &["READ_SMS", "RECEIVE_SMS", "SEND_SMS"]),
];
/// The API level that brought each of the newer ones.
const SINCE: [(&str, u32); 6] = [
    ("ACTIVITY_RECOGNITION", 29),
    ("BLUETOOTH_CONNECT", 31),
    ("BLUETOOTH_SCAN", 31),
    ("POST_NOTIFICATIONS", 33),
    ("READ_MEDIA_IMAGES", 33),
    ("READ_MEDIA_VIDEO", 33),
];
