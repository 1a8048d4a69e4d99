//! The checks that hold with any app. None of them touches what the app shows.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use tapproof_plan::{Answer, BuildKind, Button, Key, Launch, Orientation};
use tapproof_screen::{Element, Read, Role, Screen, Visibility};
use tapproof_types::{
    device::Support,
    error::Code,
    geometry::{Direction, Point, Rect},
    ids::AppId,
};
use tokio::time::timeout;

use super::probe::{Probe, Stop, ensure, is_in_front};
use crate::{Primitive, Undelivered};

pub(super) async fn a_task_begins(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let mut names = BTreeSet::new();
    for capability in probe.driver.capabilities() {
        ensure(names.insert(capability.name.clone()), || format!("`{}` is listed twice", capability.name))?;
    }
    // Without these every other check would be skipped, and a driver that does nothing would pass.
    for name in ["observe", "launch_app"] {
        ensure(probe.require(name).is_ok(), || format!("`{name}` is not among the usable capabilities"))?;
    }
    Ok(probe.driver.begin().await?)
}

pub(super) async fn launch_brings_the_app_to_the_front(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.launch(Launch::default()).await.map(drop)
}

pub(super) async fn the_tree_is_sound(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let screen = probe.app_screen().await?;
    ensure(!screen.size.rect().is_empty(), || "the screen has no size".to_owned())?;
    ensure(screen.obscured.is_empty(), || "`obscured` is set, which only the node may do".to_owned())?;
    let (elements, mut window) = (&screen.elements, 0);
    for (index, element) in elements.iter().enumerate() {
        let flaws = [
            (element.parent.is_some_and(|parent| parent >= index), "does not come after its parent"),
            (element.label_for.is_some_and(|control| control >= elements.len()), "is the label of nothing"),
            (element.window < window, "lies in a lower window than the one before it"),
            (element.touch.is_some_and(|point| !screen.size.rect().contains(point)), "is touched off the screen"),
        ];
        if let Some((_, flaw)) = flaws.into_iter().find(|(is_so, _)| *is_so) {
            return Err(Stop::Failed(format!("element {index}, a {}, {flaw}", element.role)));
        }
        window = element.window;
    }
    let is_seen = |element: &Element| element.is_content() && element.visibility == Visibility::Visible;
    ensure(screen.sanitized().elements.iter().any(is_seen), || "no text or control is on the screen".to_owned())
}

pub(super) async fn a_screenshot_has_the_screens_shape(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let screen = probe.app_screen().await?;
    probe.picture_of(&screen).await.map(drop)
}

/// A driver that leaves an abandoned reply on its wire hands it to the next call, which is of the other kind.
pub(super) async fn a_dropped_call_does_not_confuse_the_next(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let screen = probe.app_screen().await?;
    for cut in [0, 3, 40].map(Duration::from_millis) {
        let _ = timeout(cut, probe.driver.observe()).await;
        if probe.require("screenshot").is_ok() {
            probe.picture_of(&screen).await?;
            let _ = timeout(cut, probe.driver.screenshot()).await;
        }
        let next = probe.driver.observe().await?;
        ensure(next.read == Read::Available && is_in_front(&next, probe.subject), || {
            format!("after a call was dropped, the next read was {} and did not show the app", next.read)
        })?;
    }
    Ok(())
}

pub(super) async fn logs_keep_to_their_limit(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.require("logs")?;
    let count = probe.driver.logs(1).await?.len();
    ensure(count <= 1, || format!("asked for one entry, and got {count}"))
}

pub(super) async fn terminate_removes_the_app_from_reads(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let (before, subject) = (probe.app_screen().await?, probe.subject);
    let terminate = Primitive::Terminate { app: subject.app.clone() };
    probe.perform(terminate.clone()).await?;
    let is_gone = |screen: &Screen| {
        matches!(screen.read, Read::Available | Read::Empty)
            && !is_in_front(screen, subject)
            && screen.elements != before.elements
    };
    probe.until("a screen without the app", is_gone).await?;
    // Stopping what is not running succeeds.
    probe.perform(terminate).await
}

pub(super) async fn an_unknown_app_is_not_found(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let app = probe.subject.missing_app.parse().map_err(|bad| Stop::Failed(format!("{bad}")))?;
    let answer = probe.driver.perform(&Primitive::Launch { app, options: Launch::default() }).await;
    refused_with(Code::AppNotFound, "launching an app that is not there", answer)
}

pub(super) async fn what_is_not_listed_is_unsupported(probe: &mut Probe<'_>) -> Result<(), Stop> {
    let listed = probe.driver.capabilities();
    let lacks = |name: &str| !listed.iter().any(|listed| listed.name == name && listed.support != Support::Unsupported);
    for primitive in one_of_each(&probe.subject.app) {
        if let Some(name) = primitive.needs().into_iter().find(|name| lacks(name)) {
            refused_with(Code::UnsupportedAction, &name, probe.driver.perform(&primitive).await)?;
        }
    }
    for name in ["logs", "screenshot", "video"].into_iter().filter(|name| lacks(name)) {
        let answer = match name {
            "logs" => probe.driver.logs(1).await.map(drop),
            "screenshot" => probe.driver.screenshot().await.map(drop),
            _ => probe.driver.start_video().await,
        };
        refused_with(Code::UnsupportedAction, name, answer.map_err(Undelivered::NotSent))?;
    }
    Ok(())
}

pub(super) async fn the_screen_turns(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.app_screen().await?;
    probe.require("set_orientation")?;
    let turned = match probe.turn(Orientation::Landscape).await {
        Ok(screen) if probe.require("screenshot").is_ok() => probe.picture_of(&screen).await.map(drop),
        Ok(_) => Ok(()),
        // Settings on an iPhone is one such app.
        Err(Stop::Failed(why)) if !probe.subject.is_demo => Err(Stop::Skipped(format!("the app may not turn: {why}"))),
        Err(stop) => Err(stop),
    };
    probe.turn(Orientation::Portrait).await.and(turned)
}

pub(super) async fn the_device_is_tidied(probe: &mut Probe<'_>) -> Result<(), Stop> {
    probe.driver.tidy().await?;
    probe.until("a readable screen", |screen| matches!(screen.read, Read::Available | Read::Empty)).await.map(drop)
}

fn refused_with(code: Code, what: &str, answer: Result<(), Undelivered>) -> Result<(), Stop> {
    let seen = match answer {
        Err(Undelivered::NotSent(error)) if error.code == code => return Ok(()),
        Err(Undelivered::NotSent(error)) => format!("gave {}: {error}", error.code),
        Err(Undelivered::Unknown(error)) => format!("had an unknown outcome: {error}"),
        Ok(()) => "reported success".to_owned(),
    };
    Err(Stop::Failed(format!("{what} should be refused with {code}, and {seen}")))
}

/// Every primitive and option, in a form that does little harm if a driver carries it out without listing it.
fn one_of_each(app: &AppId) -> Vec<Primitive> {
    let (corner, area, duration) = (Point { x: 1, y: 1 }, Rect::new(0, 0, 8, 8), Duration::from_millis(100));
    let launches = [
        Launch { clear_state: true, ..Launch::default() },
        Launch { resume: true, ..Launch::default() },
        Launch { args: vec!["conformance".to_owned()], ..Launch::default() },
        Launch { env: [("CONFORMANCE".to_owned(), "1".to_owned())].into(), ..Launch::default() },
        Launch { locale: Some("en-US".to_owned()), ..Launch::default() },
    ];
    let mut all = vec![
        Primitive::Terminate { app: app.clone() },
        Primitive::OpenUrl { url: "http://127.0.0.1:9/".to_owned() },
        Primitive::Tap { point: corner, times: 1, hold: None, key: None },
        Primitive::Click { point: corner, button: Button::Right, times: 1, hold: None, key: None },
        Primitive::Hover { point: corner },
        Primitive::Wheel { point: corner, direction: Direction::Up, notches: 1 },
        Primitive::Type { text: "a".to_owned() },
        Primitive::Clear { length: 1 },
        Primitive::Swipe { from: corner, to: area.centre(), duration },
        Primitive::Drag { from: corner, to: area.centre(), duration },
        Primitive::Scroll { from: corner, to: area.centre() },
        Primitive::Pinch { area, scale: 1.1, duration },
        Primitive::HideKeyboard,
        Primitive::Select { element: Box::new(Element::new(Role::Slider, area)), value: "1".to_owned() },
        Primitive::AnswerPrompt { answer: Answer::Deny },
        Primitive::SetPermission { app: app.clone(), permission: "camera".to_owned(), granted: false },
        Primitive::SetOrientation { orientation: Orientation::Portrait },
        Primitive::SetLocation { latitude: 0.0, longitude: 0.0 },
    ];
    all.extend(launches.map(|options| Primitive::Launch { app: app.clone(), options }));
    all.extend(BuildKind::ALL.iter().map(|&kind| Primitive::Install { path: PathBuf::from("/dev/null"), kind }));
    all.extend(Key::ALL.iter().map(|&key| Primitive::Press { key }));
    all.extend("shift".parse().map(|chord| Primitive::Chord { chord }));
    all
}
