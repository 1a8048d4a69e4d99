//! The checks that tap and type, which need the demo app's Home and Settings screens.

use tapproof_plan::{Key, Launch, Orientation};
use tapproof_screen::{Element, Screen, Visibility, short_id, text::quote};
use tokio::time::Instant;

use super::probe::{POLL, Probe, Stop, ensure};
use crate::{Primitive, Undelivered};

pub(super) async fn a_tap_happens_once(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let state = |screen: &Screen| find(screen, STATE).and_then(Element::name).map(str::to_owned);
    let before = state(&open_settings(probe).await?);
    tap(probe, SWITCH).await?;
    probe.until_lasting("dark mode switched", |screen| state(screen).is_some() && state(screen) != before).await?;
    tap(probe, SWITCH).await?;
    probe.until_lasting("dark mode switched back", |screen| state(screen) == before).await
}

pub(super) async fn screenshots_are_fresh(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let home = open_home(probe).await?;
    let before = probe.picture_of(&home).await?;
    let settings = enter_settings(probe).await?;
    let deadline = Instant::now() + probe.subject.timeout;
    while probe.picture_of(&settings).await? == before {
        ensure(Instant::now() < deadline, || "Settings is open, and the screenshot still shows Home".to_owned())?;
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

pub(super) async fn launch_restarts_the_app(probe: &mut Probe<'_>) -> Result<(), Stop> {
    open_settings(probe).await?;
    open_home(probe).await.map(drop)
}

pub(super) async fn resume_keeps_the_apps_place(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.require("launch_app.resume")?;
    open_settings(probe).await?;
    probe.launch(Launch { resume: true, ..Launch::default() }).await?;
    probe.until_lasting("Settings still open", shows(STATE)).await
}

pub(super) async fn back_returns(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.require("press_key.back")?;
    open_settings(probe).await?;
    probe.perform(Primitive::Press { key: Key::Back }).await?;
    probe.until_lasting("Home", shows(TO_SETTINGS)).await
}

pub(super) async fn unicode_reads_back(probe: &mut Probe<'_>) -> Result<(), Stop> {
    // A driver that types only ASCII says so.
    if probe.driver.capabilities().iter().any(|listed| listed.name == "input_text.unicode") {
        probe.require("input_text.unicode")?;
    }
    type_in_search(probe, &["שלום! 感冒 é 👍🏽"]).await.map(drop)
}

/// In two parts, since typing adds to what is there.
pub(super) async fn shell_characters_read_back(probe: &mut Probe<'_>) -> Result<(), Stop> {
    type_in_search(probe, &["a'b\"c;$(id) %s", " `x` \\n & | <y> *"]).await.map(drop)
}

pub(super) async fn clear_empties_a_long_field(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let typed = type_in_search(probe, &[&"0123456789".repeat(12)]).await?;
    probe.perform(Primitive::Clear { length: typed.len() }).await?;
    probe.until("an empty field", search_holds("")).await.map(drop)
}

pub(super) async fn hiding_the_keyboard_does_not_go_back(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.require("hide_keyboard")?;
    type_in_search(probe, &["a"]).await?;
    if probe.driver.observe().await?.keyboard.is_none() {
        return Err(Stop::Skipped("this device shows no keyboard".to_owned()));
    }
    match probe.driver.perform(&Primitive::HideKeyboard).await {
        Ok(()) => {}
        // An iPhone's keyboard has no key for it, and not every app gives another way.
        Err(Undelivered::NotSent(refusal)) => return Err(Stop::Skipped(refusal.message)),
        Err(Undelivered::Unknown(error)) => return Err(Stop::Failed(format!("hide_keyboard failed: {error}"))),
    }
    probe.until_lasting("Settings with no keyboard", |screen| screen.keyboard.is_none() && shows(STATE)(screen)).await
}

pub(super) async fn a_tap_lands_on_a_turned_screen(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.require("set_orientation")?;
    open_home(probe).await?;
    let landed = async {
        probe.turn(Orientation::Landscape).await?;
        tap(probe, TO_SETTINGS).await?;
        probe.until("Settings", shows(SWITCH)).await.map(drop)
    };
    let landed = landed.await;
    probe.turn(Orientation::Portrait).await.and(landed)
}

async fn open_home(probe: &mut Probe<'_>) -> Result<Screen, Stop> {
    if !probe.subject.is_demo {
        return Err(Stop::Skipped("it needs the demo app".to_owned()));
    }
    probe.launch(Launch::default()).await?;
    probe.until("Home", shows(TO_SETTINGS)).await
}

async fn open_settings(probe: &mut Probe<'_>) -> Result<Screen, Stop> {
    open_home(probe).await?;
    enter_settings(probe).await
}

async fn enter_settings(probe: &mut Probe<'_>) -> Result<Screen, Stop> {
    tap(probe, TO_SETTINGS).await?;
    probe.until("Settings", shows(STATE)).await
}

/// Gives all that the field then holds.
async fn type_in_search(probe: &mut Probe<'_>, parts: &[&str]) -> Result<String, Stop> {
    probe.require("input_text")?;
    open_settings(probe).await?;
    tap(probe, SEARCH).await?;
    let is_ready =
        |screen: &Screen| screen.keyboard.is_some() || find(screen, SEARCH).is_some_and(|field| field.focused);
    if !crate::hides_focus(probe.driver) {
        probe.until("the search field with the focus", is_ready).await?;
    }
    let mut typed = String::new();
    for &part in parts {
        probe.perform(Primitive::Type { text: part.to_owned() }).await?;
        typed.push_str(part);
        probe.until(&format!("the field holding {}", quote(&typed)), search_holds(&typed)).await?;
    }
    Ok(typed)
}

/// Once the element is in view and has stopped moving.
async fn tap(probe: &mut Probe<'_>, id: &str) -> Result<(), Stop> {
    let mut last = None;
    let is_still = |screen: &Screen| {
        let now = find(screen, id).filter(|element| element.visibility == Visibility::Visible).cloned();
        let earlier = std::mem::replace(&mut last, now);
        last.is_some() && (screen.settled || earlier == last)
    };
    let screen = probe.until(&format!("{id} in view and still"), is_still).await?;
    let element = last.ok_or_else(|| Stop::Failed(format!("{id} has gone")))?;
    let point = element.touch.unwrap_or(element.bounds.intersect(screen.size.rect()).centre());
    probe.perform(Primitive::Tap { point, times: 1, hold: None, key: element.key }).await
}

fn find<'a>(screen: &'a Screen, id: &str) -> Option<&'a Element> {
    screen.elements.iter().find(|element| element.identifier.as_deref().map(short_id) == Some(id))
}

fn shows(id: &str) -> impl Fn(&Screen) -> bool {
    move |screen| find(screen, id).is_some()
}

fn search_holds(text: &str) -> impl Fn(&Screen) -> bool {
    move |screen| find(screen, SEARCH).is_some_and(|field| field.value.as_deref() == Some(text))
}

const TO_SETTINGS: &str = "home.settings";
const SWITCH: &str = "settings.dark_mode";
const STATE: &str = "settings.dark_mode.state";
pub(super) const SEARCH: &str = "settings.search";
