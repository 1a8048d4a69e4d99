//! One phone as a [`Driver`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{Driver, Primitive, Rows, Undelivered, capability, unsupported};
use tapproof_plan::Key;
use tapproof_screen::{Read, Screen, act::read_back::focused_field};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
};
use tokio::time::{Instant, sleep};

use crate::{
    apps, capabilities, controls, faults,
    hdc::POLL,
    hilog::{self, Log},
    input::Input,
    keyboard::Keyboard,
    phone::{Lost, Phone, Said, refused, unsent},
    profile::{Profile, Tools},
    read::{self, Reading},
    tree::prompt,
    watch::Watch,
};

pub(crate) struct HarmonyDriver {
    phone: Arc<Phone>,
    profile: Profile,
    tools: Tools,
    watch: Watch,
    keyboard: Keyboard,
    log: Log,
    last: Screen,
    keeps_awake: bool,
}

impl HarmonyDriver {
    pub(crate) async fn open(phone: Arc<Phone>) -> Result<Self, Error> {
        let (profile, tools) = (Profile::read(&phone).await?, Tools::read(&phone).await?);
        if !tools.input {
            let error = Error::new(Code::AdapterUnavailable, format!("{} has no `uitest uiInput`", phone.key));
            return Err(error.hint("it needs HarmonyOS 5 or OpenHarmony 4.1, or later, in developer mode"));
        }
        let [listing] = phone.read([faults::LIST]).await?;
        Ok(Self {
            phone,
            profile,
            tools,
            watch: Watch::since(&listing),
            keyboard: Keyboard::default(),
            log: Log::default(),
            last: Screen::default(),
            keeps_awake: false,
        })
    }

    pub(crate) fn summary(&self) -> String {
        let known = [&self.profile.name, &self.profile.os_version].into_iter().flatten().map(String::as_str);
        known.chain(["uitest answers"]).collect::<Vec<_>>().join(", ")
    }

    fn input(&self) -> Input<'_> {
        Input { phone: &self.phone, tools: self.tools }
    }

    /// A read, and the picture if one is asked for.
    async fn look(&mut self, with_picture: bool) -> Result<(Screen, Result<Vec<u8>, Error>), Error> {
        let find = self.watch.process.find();
        let Reading { mut screen, listing, after: found, picture } = loop {
            let began = Instant::now();
            match read::screen_with_faults(&self.phone, &find, with_picture).await {
                Ok(reading) if self.keyboard.is_coming(&reading.screen, began) => sleep(POLL).await,
                Err(Lost::TimedOut(error)) => return Ok((Screen::unread(Read::Timeout, &error.message), Err(error))),
                reading => break reading?,
            }
        };
        self.log.note_processes(self.watch.process.app(), &found);
        self.watch.report(&self.phone, &mut screen, &found, listing).await?;
        self.last = screen.clone();
        Ok((screen, picture))
    }

    /// A phone wakes to its lock screen even when it has no passcode, and a swipe is then enough.
    async fn unlock(&self) -> Result<(), Error> {
        let area = self.profile.screen.rect();
        let swipe =
            self.input().stroke("swipe", area.at(0.5, 0.8), area.at(0.5, 0.3), Duration::from_millis(300)).await;
        swipe.map_err(Undelivered::into_error)?;
        let deadline = Instant::now() + UNLOCK_WAIT;
        while is_locked(&self.phone.read([LOCK_STATE]).await?[0]) {
            if Instant::now() >= deadline {
                return Err(apps::locked(&self.phone));
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Back closes the keyboard, and would leave the page if the keyboard had gone by itself since the last read.
    async fn hide_keyboard(&self) -> Result<(), Undelivered> {
        self.keyboard.await_leaving().await;
        let screen = read::screen(&self.phone).await.map_err(unsent)?;
        match (screen.keyboard, screen.read_note) {
            (Some(_), _) => self.input().press(Key::Back).await,
            (None, Some(why)) => Err(Undelivered::refused(Code::StaleObservation, why)),
            (None, None) => Ok(()),
        }
    }

    async fn send(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let (phone, input) = (&*self.phone, self.input());
        match primitive {
            Primitive::Launch { app, options } => {
                apps::launch(phone, app, options).await?;
                self.log.follow(app);
                Ok(())
            }
            Primitive::Terminate { app } => apps::terminate(phone, app).await,
            Primitive::Install { path, .. } => apps::install(phone, path).await,
            Primitive::OpenUrl { url } => apps::open_url(phone, url).await,
            Primitive::SetPermission { app, permission, granted } => {
                apps::set_permission(phone, app, permission, *granted).await
            }
            Primitive::Tap { point, times, hold, .. } => input.tap(*point, *times, *hold).await,
            Primitive::Type { text } => {
                input.type_text(text, focused_field(&self.last).map(|field| &self.last.elements[field])).await
            }
            Primitive::Clear { .. } => input.clear().await,
            Primitive::Press { key } => input.press(*key).await,
            Primitive::Swipe { from, to, duration } => input.stroke("swipe", *from, *to, *duration).await,
            Primitive::Drag { from, to, duration } => input.stroke("drag", *from, *to, *duration).await,
            Primitive::Scroll { from, to } => input.scroll(*from, *to).await,
            Primitive::Pinch { area, scale, duration } => input.pinch(*area, *scale, *duration).await,
            Primitive::HideKeyboard => self.hide_keyboard().await,
            Primitive::AnswerPrompt { answer } => {
                let no_button = || refused(format!("the prompt has no button that is known to mean {answer}"));
                input.tap(prompt::button(&self.last, *answer).ok_or_else(no_button)?, 1, None).await
            }
            Primitive::Control(control) => controls::perform(input, control).await,
            Primitive::Select { .. } => {
                Err(Undelivered::unsupported("this phone does not support `select` without tapping"))
            }
            Primitive::ScrollIntoView { .. }
            | Primitive::ScrollThrough { .. }
            | Primitive::ChooseFiles { .. }
            | Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. }
            | Primitive::SetOrientation { .. }
            | Primitive::SetLocation { .. } => Err(Undelivered::NotSent(primitive.unsupported())),
        }
    }
}

#[async_trait]
impl Driver for HarmonyDriver {
    fn capabilities(&self) -> Vec<Capability> {
        capabilities::list(self.tools)
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.keeps_awake = true;
        let [_, lock, listing, now] = self.phone.read([WAKE, LOCK_STATE, faults::LIST, hilog::NOW]).await?;
        self.watch = Watch::since(&listing);
        self.log.restart(&now);
        if is_locked(&lock) { self.unlock().await } else { Ok(()) }
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        Ok(self.look(false).await?.0)
    }

    async fn observe_with_screenshot(
        &mut self,
        _rows: &Rows,
    ) -> Option<(Result<Screen, Error>, Result<Vec<u8>, Error>)> {
        Some(match self.look(true).await {
            Ok((screen, picture)) => (Ok(screen), picture),
            Err(error) => (Err(error.clone()), Err(error)),
        })
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        read::screenshot(&self.phone).await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        capability::require(&self.capabilities(), primitive)?;
        self.watch.before(&self.phone, primitive).await.map_err(unsent)?;
        let outcome = self.send(primitive).await;
        self.keyboard.note(primitive, &self.last);
        outcome
    }

    fn check_secret(&self, text: &str) -> Result<(), Error> {
        let message = "uitest would paste this secret, and leave it on the phone's clipboard";
        let hint = format!("use a secret of up to {} printable ASCII characters", self.input().most_keys());
        if self.input().has_keys_for(text) { Ok(()) } else { Err(unsupported(message).hint(hint)) }
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.log.read(&self.phone, limit).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        (self.log, self.last) = (Log::default(), Screen::default());
        self.phone.undo.run(&self.phone).await?;
        let home = self.input().press(Key::Home).await;
        home.map_err(Undelivered::into_error)
    }
}

impl Drop for HarmonyDriver {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.keeps_awake
        {
            // Nobody waits for this, and the command's own deadline ends it.
            let phone = self.phone.clone();
            runtime.spawn(async move { phone.read([LET_SLEEP]).await.is_ok() });
        }
    }
}

fn is_locked(state: &Said) -> bool {
    state.text().lines().any(|line| line.contains("screenLocked") && line.split_whitespace().any(|word| word == "true"))
}

/// A screen that has gone dark takes no touch, though uitest reports none of that, and a plan may wait for minutes.
const WAKE: &str = "power-shell wakeup; power-shell timeout -o 1800000";
const LET_SLEEP: &str = "power-shell timeout -r";
const LOCK_STATE: &str = "hidumper -s ScreenlockService -a -all";
const UNLOCK_WAIT: Duration = Duration::from_secs(3);
