//! An app's permissions, which `atm` changes and reads back.

use std::{collections::BTreeMap, time::Duration};

use tapproof_driver::{Undelivered, shell::quote};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};

use crate::phone::{Phone, Said, refused, unconfirmed, unsent};

/// What a step asks for, in the phone's own names.
pub(crate) struct Wanted {
    /// An app asks for only some of a group.
    groups: Vec<(Vec<String>, bool)>,
    others: Option<bool>,
}

#[derive(Clone, Copy, Default)]
struct State {
    is_granted: bool,
    /// The system decided it when the app was installed, and no person could change it.
    is_fixed: bool,
}

impl Wanted {
    pub(crate) fn parse(named: &BTreeMap<String, bool>) -> Result<Self, Undelivered> {
        let groups = named.iter().filter(|(name, _)| *name != "all");
        let groups = groups.map(|(name, &granted)| Ok((own_names(name)?, granted)));
        Ok(Self { groups: groups.collect::<Result<_, Undelivered>>()?, others: named.get("all").copied() })
    }

    /// `token` is the app's access token.
    pub(crate) async fn apply(&self, phone: &Phone, app: &AppId, token: u64) -> Result<(), Undelivered> {
        if self.groups.is_empty() && self.others.is_none() {
            return Ok(());
        }
        let dump = format!("atm dump -t -i {token}");
        let [before] = phone.read([&dump]).await.map_err(unsent)?;
        let unlisted = || refused(format!("the phone did not list the permissions of {app}: {}", before.brief()));
        let changes = self.changes(app, &parse_states(&before).ok_or_else(unlisted)?)?;
        if changes.is_empty() {
            return Ok(());
        }
        let set = |name: &str, granted: bool| {
            format!("atm perm {} -i {token} -p {}", if granted { "-g" } else { "-c" }, quote(name))
        };
        changes.iter().for_each(|(name, &granted)| phone.undo.note(set(name, !granted)));
        let commands: Vec<String> = changes.iter().map(|(name, &granted)| set(name, granted)).collect();
        let [said, after] = phone.act_all([&commands.join("; "), &dump], Duration::ZERO).await?;
        let unread = || unconfirmed(format!("the permissions of {app} could not be read back: {}", after.brief()));
        let now = parse_states(&after).ok_or_else(unread)?;
        let is_missed = |(name, granted): &(&String, &bool)| now.get(*name).is_none_or(|it| it.is_granted != **granted);
        let missed: Vec<&str> = changes.iter().filter(is_missed).map(|(name, _)| name.as_str()).collect();
        let message = format!("{} did not change for {app}: {}", missed.join(", "), said.brief());
        match missed.len() {
            0 => Ok(()),
            all if all == changes.len() => Err(refused(message)),
            _ => Err(unconfirmed(message)),
        }
    }

    fn changes(&self, app: &AppId, states: &BTreeMap<String, State>) -> Result<BTreeMap<String, bool>, Undelivered> {
        let free = states.iter().filter(|(_, state)| !state.is_fixed);
        let mut wanted: BTreeMap<_, _> = free.filter_map(|(name, _)| Some((name.clone(), self.others?))).collect();
        for (names, granted) in &self.groups {
            let mut asked = names.iter().filter(|name| states.contains_key(*name)).peekable();
            if *granted && asked.peek().is_none() {
                return Err(refused(format!("{app} does not ask for {}", names.join(" or "))));
            }
            wanted.extend(asked.map(|name| (name.clone(), *granted)));
        }
        wanted.retain(|name, granted| states.get(name).is_some_and(|state| state.is_granted != *granted));
        Ok(wanted)
    }
}

fn own_names(name: &str) -> Result<Vec<String>, Undelivered> {
    match GROUPS.iter().find(|(common, _)| *common == name) {
        Some((_, names)) => Ok(names.iter().map(|name| format!("ohos.permission.{name}")).collect()),
        None if name.contains('.') => Ok(vec![name.to_owned()]),
        None => {
            let known = GROUPS.map(|(common, _)| common).join(", ");
            let error = Error::new(Code::ActionFailed, format!("HarmonyOS has no permission called {name:?}"));
            Err(Undelivered::NotSent(error.hint(format!("use {known}, or a whole `ohos.permission.` name"))))
        }
    }
}

/// The dump looks like JSON, but has commas that JSON does not allow.
fn parse_states(dump: &Said) -> Option<BTreeMap<String, State>> {
    let text = dump.text();
    let (_, list) = text.split_once("permStateList")?;
    let state = |entry: &str| {
        let number = |key: &str| {
            let (_, rest) = entry.split_once(key)?;
            rest.split([',', '\n', '}']).next()?.trim().parse::<i64>().ok()
        };
        let is_fixed = number("\"grantFlag\":")? & SYSTEM_FIXED != 0;
        Some((entry.split('"').nth(1)?.to_owned(), State { is_granted: number("\"grantStatus\":")? == 0, is_fixed }))
    };
    list.split("\"permissionName\":").skip(1).map(state).collect()
}

const SYSTEM_FIXED: i64 = 1 << 2;
const GROUPS: [(&str, &[&str]); 7] = [
    ("camera", &["CAMERA"]),
    ("microphone", &["MICROPHONE"]),
    ("location", &["APPROXIMATELY_LOCATION", "LOCATION"]),
    ("contacts", &["READ_CONTACTS", "WRITE_CONTACTS"]),
    ("calendar", &["READ_CALENDAR", "WRITE_CALENDAR"]),
    ("photos", &["READ_IMAGEVIDEO", "WRITE_IMAGEVIDEO"]),
    ("bluetooth", &["ACCESS_BLUETOOTH"]),
];
