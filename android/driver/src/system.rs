//! The device as a whole: waking it, its lock screen, orientation and location, and putting back what a plan changed.
//!
//! How to undo each change is written to the device before the change is made, so it outlives this process.

use std::time::Duration;

use tapproof_driver::Undelivered;
use tapproof_model::{
    error::{Code, Error},
    ids::{AppId, Digest},
    plan::Orientation,
};
use tokio::time::{Instant, sleep};

use crate::{
    profile::{PROPERTIES, Profile},
    shell::{FOLDER, Shell, quote},
};

/// Readies the device for a task, and returns its clock as `logcat -T` takes it.
pub(crate) async fn wake(shell: &Shell, expected: &Profile) -> Result<String, Error> {
    let text = shell.query(&format!("echo clock=$EPOCHREALTIME; {PROPERTIES}; {POLICY}")).await?.text();
    expected.confirm(&Profile::parse(&text), shell)?;
    let clock = text.lines().find_map(|line| line.strip_prefix("clock=")?.parse::<f64>().ok());
    let clock =
        clock.ok_or_else(|| Error::new(Code::AdapterUnavailable, "the device's shell did not tell the time"))?;
    let mut state = Policy::parse(&text);
    // A lock screen with no PIN, or one that Smart Lock holds open, goes away when asked.
    let give_up = Instant::now() + shell.patience;
    while state.asleep || state.keyguard {
        let late = Instant::now() >= give_up;
        let script = format!("input keyevent KEYCODE_WAKEUP; wm dismiss-keyguard; {POLICY}");
        state = Policy::parse(&shell.query(&script).await?.text());
        if late && (state.asleep || state.keyguard) {
            let what = if state.keyguard { "is locked" } else { "will not wake" };
            return Err(Error::new(Code::DeviceUnavailable, format!("{} {what}", shell.serial)).hint(UNLOCK));
        }
        sleep(Duration::from_millis(250)).await;
    }
    Ok(format!("{clock:.3}"))
}

/// Whether it needs a PIN or the like. Changes nothing.
pub(crate) async fn is_locked(shell: &Shell) -> Result<bool, Error> {
    let state = Policy::parse(&shell.query(POLICY).await?.text());
    Ok(state.keyguard && state.secure)
}

struct Policy {
    asleep: bool,
    keyguard: bool,
    secure: bool,
}

impl Policy {
    fn parse(text: &str) -> Self {
        let has = |wanted: &str| text.split_whitespace().any(|word| word == wanted);
        Self {
            asleep: has("mAwake=false") || has("screenState=SCREEN_STATE_OFF") || has("dreaming=true"),
            keyguard: has("showing=true"),
            secure: has("secure=true"),
        }
    }
}

pub(crate) async fn set_orientation(shell: &Shell, profile: &Profile, wanted: Orientation) -> Result<(), Undelivered> {
    // Rotation 0 is landscape on most tablets.
    let turns = u8::from((wanted == Orientation::Landscape) != (profile.size.width > profile.size.height));
    let restore =
        |key: &str| format!("settings put system {key} $(settings get system {key} | grep -x '[0-3]' || echo 0)");
    let undo = on_tidy("rotation", &format!("\"{}; {}\"", restore("user_rotation"), restore("accelerometer_rotation")));
    let script =
        format!("{undo} && settings put system accelerometer_rotation 0 && settings put system user_rotation {turns}");
    shell.run(&script).await?.accepted("turn the screen").map(drop)
}

pub(crate) async fn set_location(shell: &Shell, api: u32, latitude: f64, longitude: f64) -> Result<(), Undelivered> {
    if api < LOCATION_API {
        return Err(Undelivered::unsupported("setting the location needs Android 12"));
    }
    let each = |commands: &[&str]| {
        let commands: Vec<String> =
            commands.iter().map(|command| format!("cmd location providers {command}")).collect();
        format!("for name in gps network fused; do {}; done", commands.join("; "))
    };
    let mock = "appops set 2000 android:mock_location";
    let undo = on_tidy("location", &quote(&format!("{}; {mock} default", each(&["remove-test-provider $name"]))));
    let fix = format!("set-test-provider-location $name --location {latitude},{longitude} --accuracy 5");
    let set = each(&["add-test-provider $name", "set-test-provider-enabled $name true", &fix]);
    shell.run(&format!("{undo} && {mock} allow && {set}")).await?.accepted("set the location").map(drop)
}

/// A command that keeps `undo`, a shell word, for [`tidy`], unless the first value of `what` is already kept.
pub(crate) fn on_tidy(what: &str, undo: &str) -> String {
    let file = format!("{FOLDER}/undo/{}", Digest::of(what.as_bytes()).short());
    format!("mkdir -p {FOLDER}/undo && {{ [ -s {file} ] || print -r -- {undo} >{file}; }}")
}

pub(crate) async fn tidy(shell: &Shell, launched: &[AppId]) -> Result<(), Error> {
    let stops: String = launched.iter().map(|app| format!("am force-stop {}; ", quote(app.as_str()))).collect();
    let undo = format!("for file in {FOLDER}/undo/*; do [ -f $file ] && sh $file; rm -f $file; done");
    shell.run(&format!("{stops}{undo}; input keyevent KEYCODE_HOME")).await.map(drop).map_err(Undelivered::into_error)
}

pub(crate) const LOCATION_API: u32 = 31;
pub(crate) const UNLOCK: &str = "unlock it; on a test phone, remove the PIN or turn on Stay awake in Developer options";
const POLICY: &str = "dumpsys window policy | grep -E ' (mAwake|screenState|dreaming|showing|secure)='";
