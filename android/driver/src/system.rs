//! The device as a task finds it: its clock, its user, and whether it is awake and unlocked.

use std::time::Duration;

use tapproof_driver::Undelivered;
use tapproof_types::error::{Code, Error};
use tokio::time::{Instant, sleep};

use crate::{
    profile::{PROPERTIES, Profile},
    shell::Shell,
};

pub(crate) struct Awake {
    /// As `logcat -T` takes it.
    pub clock: String,
    pub user: u32,
}

pub(crate) async fn wake(shell: &Shell, expected: &Profile) -> Result<Awake, Error> {
    let script = format!("echo clock=$EPOCHREALTIME; echo user=$(am get-current-user); {PROPERTIES}; {POLICY}");
    let text = shell.query(&script).await?.text();
    expected.confirm(&Profile::parse(&text), shell)?;
    let clock = text.lines().find_map(|line| line.strip_prefix("clock=")?.parse::<f64>().ok());
    let clock =
        clock.ok_or_else(|| Error::new(Code::AdapterUnavailable, "the device's shell did not tell the time"))?;
    let mut state = Policy::parse(&text);
    // A lock screen with no PIN, or one that Smart Lock holds open, goes away when asked.
    let give_up = Instant::now() + shell.time_limit;
    while state.asleep || state.keyguard {
        let late = Instant::now() >= give_up;
        let script = format!("input keyevent KEYCODE_WAKEUP; wm dismiss-keyguard; {POLICY}");
        let output = shell.query(&script).await?;
        state = Policy::parse(&output.text());
        if late && (state.asleep || state.keyguard) {
            if state.asleep {
                output.accepted("wake").map_err(Undelivered::into_error)?;
            }
            let what = if state.keyguard { "is locked" } else { "will not wake" };
            return Err(Error::new(Code::DeviceUnavailable, format!("{} {what}", shell.serial)).hint(UNLOCK));
        }
        sleep(Duration::from_millis(250)).await;
    }
    let user = text.lines().find_map(|line| line.strip_prefix("user=")?.parse().ok());
    Ok(Awake { clock: format!("{clock:.3}"), user: user.unwrap_or(0) })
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

pub(crate) const UNLOCK: &str = "unlock it; on a test phone, remove the PIN or turn on Stay awake in Developer options";
const POLICY: &str = "dumpsys window policy | grep -E ' (mAwake|screenState|dreaming|showing|secure)='";
