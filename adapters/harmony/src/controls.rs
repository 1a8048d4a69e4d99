//! What is done to a phone from outside its apps.

use std::time::Duration;

use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_plan::Key;
use tapproof_screen::Screen;
use tapproof_types::ids::AppId;
use tokio::time::sleep;

use crate::{
    apps,
    input::Input,
    media,
    phone::{Phone, refused, unconfirmed, unsent},
    process::{pidof, pids},
    read,
    tree::SYSTEM_UI,
};

pub(crate) async fn perform(input: Input<'_>, control: &Control) -> Result<(), Undelivered> {
    match control {
        Control::Uninstall { app } => apps::uninstall(input.phone, app).await,
        Control::Kill { app } => kill(input, app).await,
        Control::AddMedia { paths } => media::add(input.phone, paths).await,
        Control::OpenNotifications => open_notifications(input).await,
        Control::ClearKeychain
        | Control::SetClipboard { .. }
        | Control::SetDarkMode { .. }
        | Control::SetAirplaneMode { .. }
        | Control::Push { .. }
        | Control::Biometric { .. } => Err(Undelivered::NotSent(Primitive::Control(control.clone()).unsupported())),
    }
}

async fn kill(input: Input<'_>, app: &AppId) -> Result<(), Undelivered> {
    let [running] = input.phone.read([&pidof(app)]).await.map_err(unsent)?;
    let Some(&pid) = pids(&running).first() else { return apps::terminate(input.phone, app).await };
    // An app saves its state as it goes to the background.
    input.press(Key::Home).await?;
    let has_left = |screen: &Screen| screen.app.as_ref().is_some_and(|front| front.app_id != *app);
    await_screen(input.phone, has_left, &format!("{app} did not go to the background")).await?;
    let stopped = apps::stop(input.phone, app, &format!(" -p {pid} -r RESOURCE_CONTROL")).await;
    stopped.map_err(|failure| Undelivered::Unknown(failure.into_error()))
}

/// The right half of the top edge opens the control centre instead.
async fn open_notifications(input: Input<'_>) -> Result<(), Undelivered> {
    let before = read::screen(input.phone).await.map_err(unsent)?;
    if let Some(why) = before.read_note {
        return Err(refused(why));
    }
    let area = before.size.rect();
    input.stroke("swipe", area.at(0.25, 0.0), area.at(0.25, 0.6), Duration::from_millis(300)).await?;
    // The shade has no documented name, and its bundle is the launcher's too.
    let is_open = |screen: &Screen| {
        let is_system = screen.app.as_ref().is_some_and(|front| SYSTEM_UI.contains(&front.app_id.as_str()));
        is_system && screen.elements != before.elements
    };
    await_screen(input.phone, is_open, "the notification shade did not open, or was open already").await
}

async fn await_screen(phone: &Phone, holds: impl Fn(&Screen) -> bool, failure: &str) -> Result<(), Undelivered> {
    for _ in 0..LOOKS {
        if holds(&read::screen(phone).await.map_err(|lost| Undelivered::Unknown(lost.into()))?) {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
    Err(unconfirmed(failure.to_owned()))
}

const LOOKS: usize = 6;
const PAUSE: Duration = Duration::from_millis(200);
