//! Device controls that are a command or two: dark mode, airplane mode, the shade, push messages and fingerprints.

use std::{io, time::Duration};

use tapproof_driver::{Undelivered, output::excerpt};
use tapproof_plan::Notification;
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};

use crate::{
    device::Device,
    emulator,
    shell::{Shell, quote, refusal, unconfirmed},
    undo::on_tidy,
};

pub(crate) async fn set_dark_mode(shell: &Shell, enabled: bool) -> Result<(), Undelivered> {
    let (night, mode) = ("cmd uimode night", if enabled { "yes" } else { "no" });
    let undo = on_tidy("dark mode", &format!("\"{night} $({night} | sed 's/.*: //')\""));
    switch(shell, "set dark mode", &format!("{undo} && {night} {mode}"), &format!("Night mode: {mode}")).await
}

pub(crate) async fn set_airplane_mode(shell: &Shell, enabled: bool) -> Result<(), Undelivered> {
    let (airplane, verb) = ("cmd connectivity airplane-mode", if enabled { "enable" } else { "disable" });
    let undo = on_tidy("airplane mode", &format!("\"{airplane} $({airplane} | sed 's/d$//')\""));
    switch(shell, "set airplane mode", &format!("{undo} && {airplane} {verb} && {airplane}"), &format!("{verb}d")).await
}

/// Runs a script that ends by printing the switch's state.
async fn switch(shell: &Shell, what: &str, script: &str, wanted: &str) -> Result<(), Undelivered> {
    let state = shell.run(script).await?.accepted(what)?.text();
    if state.trim() == wanted { Ok(()) } else { Err(refusal(what, &format!("it says {}", excerpt(state.trim())))) }
}

pub(crate) async fn open_notifications(shell: &Shell) -> Result<(), Undelivered> {
    let undo = on_tidy("shade", "'cmd statusbar collapse'");
    shell.run(&format!("{undo} && cmd statusbar expand-notifications")).await?.accepted("open the shade")?;
    let is_open = "dumpsys window | grep mCurrentFocus= | grep -qE 'NotificationShade|StatusBar'";
    shell.confirm(is_open, "the notification shade did not open").await
}

/// Sends the app what Play services sends it for a message of Firebase Cloud Messaging. Only root may do so too.
pub(crate) async fn push(device: &Device, app: &AppId, notification: &Notification) -> Result<(), Undelivered> {
    let is_reserved = |key: &&String| {
        matches!(key.as_str(), "from" | "message_type") || key.starts_with("google.") || key.starts_with("gcm.")
    };
    if let Some(key) = notification.data.keys().find(is_reserved) {
        return Err(Undelivered::refused(Code::InvalidRequest, format!("Firebase keeps the key {key} for itself")));
    }
    let intent = format!("-a com.google.android.c2dm.intent.RECEIVE -p {}", quote(app.as_str()));
    let receivers = format!("cmd package query-receivers --brief --user {} {intent}", device.user);
    if !device.shell.query(&receivers).await.map_err(Undelivered::NotSent)?.text().contains(&format!("{app}/")) {
        return Err(refusal("send a push message", &format!("{app} has no receiver for Firebase Cloud Messaging")));
    }
    // Firebase drops a message whose id it has seen, and its data is always text.
    let mut extras = vec![("google.message_id", format!("tapproof-{}", jiff::Timestamp::now().as_nanosecond()))];
    let shown = [("gcm.notification.title", &notification.title), ("gcm.notification.body", &notification.body)];
    extras.extend(shown.into_iter().filter_map(|(key, text)| Some((key, text.clone()?))));
    if extras.len() > 1 {
        extras.push(("gcm.notification.e", "1".to_owned()));
    }
    let data = notification.data.iter();
    extras.extend(
        data.map(|(key, value)| (key.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))),
    );
    let extras: String = extras.iter().map(|(key, text)| format!(" --es {} {}", quote(key), quote(text))).collect();
    let script = format!("su 0 am broadcast --user {} {intent}{extras}", device.user);
    let output = device.shell.run(&script).await?.accepted("send a push message")?;
    if output.text().lines().any(|line| line.starts_with("Broadcast completed: result=-1")) {
        return Ok(());
    }
    let untaken = Error::new(Code::ActionFailed, format!("{app} did not confirm the push message"));
    Err(Undelivered::Unknown(
        untaken.hint("an app gets none before its first launch, or after terminate_app; use kill_app"),
    ))
}

/// Finger 1 is the one to enrol.
pub(crate) async fn touch_sensor(console: u16, matches: bool) -> Result<(), Undelivered> {
    let finger = if matches { 1 } else { 99 };
    emulator::console(console, &format!("finger touch {finger}")).await.map_err(|error| match error.kind() {
        io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound | io::ErrorKind::Other => {
            refusal("take a fingerprint", &excerpt(&error.to_string()))
        }
        _ => unconfirmed(format!("the emulator did not confirm the fingerprint: {error}")),
    })?;
    tokio::time::sleep(FINGER_RESTS).await;
    // Most versions lift it by themselves.
    let _ = emulator::console(console, "finger remove").await;
    Ok(())
}

const FINGER_RESTS: Duration = Duration::from_millis(200);
