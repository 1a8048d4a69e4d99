//! One read of the screen by either path, with what it takes several reads to know: which windows are missing, whether
//! the app has frozen, and whether the screen is at rest.

use tapproof_driver::gaps;
use tapproof_screen::{Crash, Foreground, Read, Screen};
use tapproof_types::{error::Error, ids::AppId};
use tokio::time::Instant;

use crate::{
    apps,
    device::Device,
    helper::{Helper, ReadOptions},
    hint::Cleared,
    rest::Rest,
    route::Route,
    shell::Shell,
    stock,
    tree::{self, AppWindow, Dump},
    windows::{self, Shown},
};

#[derive(Default)]
pub(crate) struct Reader {
    pub rest: Rest,
    pub in_front: Option<AppId>,
    pub cleared: Cleared,
    /// The app in front forbids pictures of its window.
    pub is_secure: bool,
    pub animations_are_off: bool,
    /// The windows of the last read that was found to have all that its app shows.
    whole: Vec<AppWindow>,
    /// Reads in a row that an app's window did not answer.
    pub unanswered: u32,
}

pub(crate) struct Reading {
    pub screen: Screen,
    /// Taken during the read, where that was asked for and could be done.
    pub picture: Option<Vec<u8>>,
}

impl Reader {
    pub(crate) async fn read(&mut self, device: &Device, route: &mut Route, picture: bool) -> Result<Reading, Error> {
        let mut second_try = false;
        let mut reading = loop {
            let Some(helper) = route.helper(device).await? else {
                let (mut screen, shown) = stock::read(&device.shell).await?;
                self.cleared.correct(&device.shell, &mut screen).await?;
                self.is_secure = shown.is_secure;
                break Reading { screen, picture: None };
            };
            match self.by_helper(&device.shell, helper, picture).await {
                Err(_) if !helper.is_alive() && !second_try => second_try = true,
                outcome => break outcome?,
            }
        };
        let screen = &mut reading.screen;
        if screen.permission_prompt {
            let app_id = apps::on_top(&device.shell).await?.or_else(|| self.in_front.clone());
            screen.app = app_id.map(|app_id| Foreground { app_id, activity: None });
        }
        if let Some(app) = screen.app.as_ref().filter(|_| tree::error_dialog(screen).is_none()) {
            self.in_front = Some(app.app_id.clone());
        }
        if self.is_secure {
            screen.limitations.push(SECURE.to_owned());
        }
        Ok(reading)
    }

    async fn by_helper(&mut self, shell: &Shell, helper: &mut Helper, picture: bool) -> Result<Reading, Error> {
        let asked = Instant::now();
        let options = ReadOptions { quiet: self.animations_are_off && self.rest.is_worth_waiting(), picture };
        let answer = helper.read(options).await.and_then(|(xml, picture)| Ok((Dump::parse(&xml)?, picture)));
        let (mut dump, picture) = match answer {
            Ok(answer) => answer,
            Err(error) if helper.is_alive() => {
                return Ok(Reading { screen: Screen::unread(Read::Unavailable, error.message), picture: None });
            }
            Err(error) => return Err(error),
        };
        dump.last_app.clone_from(&self.in_front);
        let (is_quiet, is_unanswered, has_compose) = (dump.is_quiet, dump.is_unanswered(), dump.has_compose());
        let (windows, mut screen) = (dump.app_windows(), dump.into_screen());
        let is_silent = has_compose || tree::draws_for_itself(&screen);
        // A view that an animator moves makes no events either.
        screen.settled = self.rest.trusts_quiet(&screen.elements, is_silent, asked)
            && is_quiet
            && self.animations_are_off
            && screen.read == Read::Available;
        self.unanswered = if is_unanswered { self.unanswered.saturating_add(1) } else { 0 };
        if is_unanswered {
            self.note_freeze(shell, &mut screen).await?;
        }
        self.note_windows(shell, windows, &mut screen).await?;
        Ok(Reading { screen, picture })
    }

    /// Android raises an ANR only for an input that goes unanswered, and the tap that froze the app was answered.
    async fn note_freeze(&self, shell: &Shell, screen: &mut Screen) -> Result<(), Error> {
        let detail = "its main thread has not answered two reads in a row, of five seconds each".to_owned();
        if screen.read == Read::Unavailable {
            screen.read_note = Some("the app did not answer within five seconds".to_owned());
            if self.unanswered == 2 {
                screen.crashes.extend(apps::on_top(shell).await?.map(|app_id| Crash { app_id, hang: true, detail }));
            }
        }
        Ok(())
    }

    /// Asks the window manager whether a window is missing from the helper's dump, unless its windows are as they were.
    async fn note_windows(&mut self, shell: &Shell, read: Vec<AppWindow>, screen: &mut Screen) -> Result<(), Error> {
        let is_known = read == self.whole || screen.doubts.contains(&gaps::under_dialog());
        if let Some(package) = screen.app.as_ref().filter(|_| !is_known).map(|app| app.app_id.as_str()) {
            let shown = Shown::parse(&shell.query(windows::LIST).await?.text(), package);
            self.is_secure = shown.is_secure;
            if shown.pages > read.iter().filter(|window| window.package == package).count().max(1) {
                screen.doubts.push(gaps::under_dialog());
            } else {
                self.whole = read;
            }
        }
        Ok(())
    }
}

pub(crate) const SECURE: &str = "the app forbids pictures of its window, so screenshots and video may be black";
