//! One phone as a [`Driver`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{
    Driver, Primitive, Undelivered,
    capability::{self, noted},
    unsupported,
};
use tapproof_model::{
    act::read_back::focused_field,
    device::{Capability, LogEntry, Support},
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    plan::Key,
    screen::{Read, Screen},
};
use tokio::time::{Instant, sleep};

use crate::{
    apps,
    faults::{self, Faults},
    hdc::POLL,
    hilog::{self, Log},
    input::{Input, key_code},
    phone::{Lost, Phone, Said, refused, unsent},
    process::Process,
    profile::{Profile, Tools},
    tree::{parse_tree, prompt},
};

pub(crate) struct HarmonyDriver {
    phone: Arc<Phone>,
    profile: Profile,
    tools: Tools,
    faults: Faults,
    process: Process,
    log: Log,
    last: Screen,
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
            faults: Faults::since(&listing),
            process: Process::default(),
            log: Log::default(),
            last: Screen::default(),
        })
    }

    pub(crate) fn summary(&self) -> String {
        let known = [&self.profile.name, &self.profile.os_version].into_iter().flatten().map(String::as_str);
        known.chain(["uitest answers"]).collect::<Vec<_>>().join(", ")
    }

    fn input(&self) -> Input<'_> {
        Input { phone: &self.phone, tools: self.tools }
    }

    /// The tree alone, and the answers to three more commands that share its round trip.
    async fn read_screen(&self, also: [&str; 3]) -> Result<(Screen, [Said; 3]), Lost> {
        let (file, fetch) = scratch_file("json");
        let dump = format!("uitest dumpLayout -p {file}");
        let [dumped, tree, rest @ ..] = self.phone.read([&dump, &fetch, also[0], also[1], also[2]]).await?;
        let screen = match dumped.text().contains("DumpLayout saved to") {
            true => parse_tree(&tree.bytes).unwrap_or_else(|error| Screen::unread(Read::Unavailable, error.message)),
            false => Screen::unread(Read::Unavailable, format!("uitest gave no layout: {}", dumped.brief())),
        };
        Ok((screen, rest))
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
        let (screen, _) = self.read_screen([":"; 3]).await.map_err(unsent)?;
        match (screen.keyboard, screen.read_note) {
            (Some(_), _) => self.input().press(Key::Back).await,
            (None, Some(why)) => Err(Undelivered::refused(Code::StaleObservation, why)),
            (None, None) => Ok(()),
        }
    }
}

#[async_trait]
impl Driver for HarmonyDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let given = |has: bool, name: &str, support, note: &str, lacking: &str| match has {
            true => noted(name, support, note),
            false => Capability::unsupported(name, lacking),
        };
        let Tools { types_at_focus, touch, rests, permissions, .. } = self.tools;
        let (supported, experimental) = (Support::Supported, Support::Experimental);
        let mut all: Vec<Capability> = ALWAYS.into_iter().map(Capability::supported).collect();
        let keys = Key::ALL.iter().filter(|&&key| key_code(key).is_some());
        all.extend(keys.map(capability::of_key));
        all.extend([
            match types_at_focus {
                true => noted("input_text", supported, "text that is long or not ASCII goes through the clipboard"),
                false => noted("input_text", supported, "this version of uitest taps the field again before it types"),
            },
            noted("select", supported, "by tapping the picker and then the option; not sliders"),
            noted(
                "intercept",
                experimental,
                "the phone's proxy cannot be read, so its owner must say that it has none",
            ),
            noted("system_dialog", experimental, "for prompts in Chinese or English"),
            given(touch, "long_press", supported, "up to 15 s", "this phone has no uinput"),
            given(touch && rests, "pinch", experimental, "through uinput", "this phone's uinput has one finger"),
            given(
                permissions,
                "set_permission",
                experimental,
                "a phone may allow it only for debug builds",
                "this phone has no `atm perm`",
            ),
            Capability::unsupported("set_orientation", "the shell has no documented command that turns the screen"),
            Capability::unsupported("set_location", "the shell has no command that sets a location"),
            Capability::unsupported("video", "the shell has no command that records the screen"),
        ]);
        all
    }

    async fn begin(&mut self) -> Result<(), Error> {
        let [_, lock, listing, now] =
            self.phone.read(["power-shell wakeup", LOCK_STATE, faults::LIST, hilog::NOW]).await?;
        self.faults = Faults::since(&listing);
        self.process = Process::default();
        self.log.restart(&now);
        if is_locked(&lock) { self.unlock().await } else { Ok(()) }
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        let (mut screen, [processes, watched, listing]) =
            match self.read_screen([&self.log.find_processes(), &self.process.find(), faults::LIST]).await {
                Err(Lost::TimedOut(error)) => return Ok(Screen::unread(Read::Timeout, error.message)),
                read => read?,
            };
        self.log.note_processes(&processes);
        self.process.note(&watched);
        match self.faults.news(&self.phone, &listing).await? {
            Some(crashes) => (screen.crashes, self.process.has_ended) = (crashes, false),
            None if self.process.has_ended => {
                let message = "the app's process ended, and the phone's fault log cannot be read to tell why";
                screen.doubts.push(Doubt::new(DoubtKind::UnseenCrash, message));
            }
            // A task that launches nothing works on the app that it finds.
            None if self.process.app().is_none() => {
                self.process.watch(screen.app.as_ref().map(|app| app.app_id.clone()));
                let [watched] = self.phone.read([&self.process.find()]).await?;
                self.process.note(&watched);
            }
            None => {}
        }
        self.last = screen.clone();
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        let (file, fetch) = scratch_file("jpeg");
        let [taken, picture] = self.phone.read([&format!("snapshot_display -f {file}"), &fetch]).await?;
        if !picture.bytes.starts_with(&[0xff, 0xd8]) {
            return Err(Error::new(
                Code::EvidenceUnavailable,
                format!("the phone took no screenshot: {}", taken.brief()),
            ));
        }
        Ok(picture.bytes)
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        capability::require(&self.capabilities(), primitive)?;
        match primitive {
            Primitive::Launch { app, .. } => self.process.watch(Some(app.clone())),
            Primitive::Terminate { .. } | Primitive::Install { .. } | Primitive::SetPermission { .. } => {
                self.process.watch(self.process.app().cloned());
            }
            _ => {}
        }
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
            Primitive::Select { .. } => {
                Err(Undelivered::unsupported("this phone does not support `select` without tapping"))
            }
            Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. }
            | Primitive::SetOrientation { .. }
            | Primitive::SetLocation { .. } => Err(Undelivered::NotSent(primitive.unsupported())),
        }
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
        let home = self.input().press(Key::Home).await;
        home.map_err(Undelivered::into_error)
    }
}

/// A new name, so that an earlier read's file cannot pass for this one's, and the command that fetches and removes it.
fn scratch_file(ending: &str) -> (String, String) {
    let file = format!("/data/local/tmp/tapproof_{}.{ending}", uuid::Uuid::new_v4().simple());
    let fetch = format!("cat {file}; rm -f {file}");
    (file, fetch)
}

fn is_locked(state: &Said) -> bool {
    state.text().lines().any(|line| line.contains("screenLocked") && line.split_whitespace().any(|word| word == "true"))
}

const ALWAYS: [&str; 16] = [
    "observe",
    "screenshot",
    "logs",
    "launch_app",
    "launch_app.clear_state",
    "launch_app.resume",
    "terminate_app",
    "install_app",
    "install_app.hap",
    "open_url",
    "tap",
    "press_key",
    "swipe",
    "drag",
    "scroll_to",
    "hide_keyboard",
];
const LOCK_STATE: &str = "hidumper -s ScreenlockService -a -all";
const UNLOCK_WAIT: Duration = Duration::from_secs(3);
