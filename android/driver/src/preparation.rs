//! The settings under which tasks run: a screen that stays on, no animations, and on emulators no error dialogs.

use tapproof_driver::Undelivered;
use tapproof_types::error::Error;

use crate::{Animations, device::Device, standing::Standing, undo};

pub(crate) struct Preparation {
    animations: Animations,
    /// Since the device was last tidied.
    is_done: bool,
    /// Lets the screen sleep again, and so lock, when the driver ends or no task has begun for a while.
    watchdog: Option<Standing>,
    /// As the device says, whoever switched them off.
    pub animations_are_off: bool,
}

impl Preparation {
    pub(crate) fn new(animations: Animations) -> Self {
        Self { animations, is_done: false, watchdog: None, animations_are_off: false }
    }

    /// A phone that refuses these settings is driven without them.
    pub(crate) async fn ensure(&mut self, device: &Device) -> Result<(), Error> {
        let is_watched = match &mut self.watchdog {
            Some(watchdog) => watchdog.nudge().await,
            None => false,
        };
        if !is_watched {
            let script =
                format!("trap '' HUP; while read -t {AWAKE_SECONDS} line; do :; done; {}", undo::now(STAY_AWAKE));
            self.is_done = false;
            self.watchdog = Some(Standing::start(&device.shell, &script).await.map_err(Undelivered::into_error)?);
        }
        if !self.is_done {
            let scales = device.shell.query(&self.script(device.profile.emulated)).await?.text();
            let is_zero = |scale: &&str| scale.parse() == Ok(0.0);
            self.animations_are_off = scales.lines().filter(is_zero).count() == SCALES.len();
            self.is_done = true;
        }
        Ok(())
    }

    pub(crate) fn note_tidied(&mut self) {
        (self.is_done, self.animations_are_off) = (false, false);
    }

    /// It prints the animations' scales.
    fn script(&self, emulated: bool) -> String {
        let put = |key, value, default| undo::put_setting("global", key, value, default);
        let mut commands = vec![put(STAY_AWAKE, ON_ANY_POWER, 0)];
        commands.extend(emulated.then(|| put("hide_error_dialogs", 1, 0)));
        let switches_off = match self.animations {
            Animations::Auto => emulated,
            Animations::Disabled => true,
            Animations::Unchanged => false,
        };
        if switches_off {
            commands.extend(SCALES.map(|scale| put(scale, 0, 1)));
        }
        commands.extend(SCALES.map(|scale| format!("settings get global {scale}")));
        commands.join("; ")
    }
}

const SCALES: [&str; 3] = ["window_animation_scale", "transition_animation_scale", "animator_duration_scale"];
const STAY_AWAKE: &str = "stay_on_while_plugged_in";
const ON_ANY_POWER: u8 = 7;
const AWAKE_SECONDS: u32 = 30 * 60;
