//! The only ways in which a screen, a screenshot or a log leaves a driver. Each is masked here, and an app that policy
//! does not allow is not shown at all.

use tapproof_driver::{Driver, Rows, picture};
use tapproof_plan::{policy::Policy, traffic::redact::Redactor};
use tapproof_protocol::{Observation, Picture};
use tapproof_screen::{
    MAX_ELEMENTS, MAX_LIST_ELEMENTS, Read, Screen, Tree,
    doubt::{Doubt, DoubtKind},
    mask::{self, Masker},
};
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
    ids::AppId,
};
use tapproof_vision::{Eye, Vision};
use tokio::time::timeout;

use crate::NodeSettings;

/// What reads one device's pixels.
pub(crate) struct PixelReader<'a> {
    pub vision: &'a Vision,
    pub eye: &'a mut Eye,
}

/// The screen as it really is, secrets and all, unless policy withholds it. With a lens, that includes what its pixels
/// show; if those cannot be read, neither can the screen.
pub(crate) async fn read(
    driver: &mut dyn Driver,
    settings: &NodeSettings,
    allows: impl Fn(&AppId) -> bool,
    masker: &Masker,
    rows: Option<&Rows>,
    pixels: Option<&mut PixelReader<'_>>,
) -> Result<Screen, Error> {
    let before = read_tree(driver, settings, &allows, rows).await?;
    // A tree that could not be read does no harm, as long as it is known whose screenshot this is.
    let is_known = before.app.is_some() || matches!(before.read, Read::Available | Read::Empty);
    let Some(pixels) = pixels.filter(|_| is_known && !before.withheld && !before.size.rect().is_empty()) else {
        return Ok(before);
    };
    let silent = |_| Err(Error::new(Code::EvidenceUnavailable, "the device did not give a screenshot in time"));
    let shot = timeout(settings.read_timeout, driver.screenshot()).await.unwrap_or_else(silent);
    // What appeared while the screenshot was taken is in it, and only another read can tell.
    let mut screen = read_tree(driver, settings, &allows, rows).await?;
    screen.inherit_news(&before);
    if screen.withheld {
        return Ok(screen);
    }
    let is_safe = screen.app == before.app && is_safe_to_show(masker, &masker.mask(&before), &masker.mask(&screen));
    let seen = match shot {
        Ok(shot) if is_safe => pixels.eye.read(pixels.vision, shot, &screen, masker).await,
        Ok(_) => Err(Error::new(Code::EvidenceUnavailable, UNSAFE_SCREENSHOT)),
        Err(gone) if matches!(gone.code, Code::DeviceUnavailable | Code::AdapterUnavailable) => return Err(gone),
        Err(error) => Err(error),
    };
    // The tree's elements stay, since they say what a screenshot of this screen must not show.
    Ok(seen.unwrap_or_else(|error| Screen { read: Read::Unavailable, read_note: Some(error.message), ..screen }))
}

/// A read as by [`read`], with the screenshot that was taken during it, if the driver can do both at once.
pub(crate) async fn read_with_screenshot(
    driver: &mut dyn Driver,
    settings: &NodeSettings,
    allows: impl Fn(&AppId) -> bool,
    rows: &Rows,
) -> Option<Result<(Screen, Option<Vec<u8>>), Error>> {
    let Ok(both) = timeout(settings.read_timeout, driver.observe_with_screenshot(rows)).await else {
        return Some(Ok((timed_out(settings), None)));
    };
    let (screen, shot) = both?;
    Some(screen.map(|screen| (admit(screen, settings, allows, Some(rows)), shot.ok())))
}

async fn read_tree(
    driver: &mut dyn Driver,
    settings: &NodeSettings,
    allows: impl Fn(&AppId) -> bool,
    rows: Option<&Rows>,
) -> Result<Screen, Error> {
    let reading = match rows {
        Some(rows) => driver.observe_rows(rows),
        None => driver.observe(),
    };
    let Ok(screen) = timeout(settings.read_timeout, reading).await else { return Ok(timed_out(settings)) };
    Ok(admit(screen?, settings, allows, rows))
}

fn timed_out(settings: &NodeSettings) -> Screen {
    Screen::unread(Read::Timeout, format!("the device did not answer within {:?}", settings.read_timeout))
}

/// Holds a driver's screen to the node's limits and policy.
fn admit(mut screen: Screen, settings: &NodeSettings, allows: impl Fn(&AppId) -> bool, rows: Option<&Rows>) -> Screen {
    let is_lifted = rows == Some(&Rows::All) && settings.max_elements == MAX_ELEMENTS;
    let most = if is_lifted { MAX_LIST_ELEMENTS } else { settings.max_elements };
    if screen.elements.len() > most {
        screen.cut_short(format_args!("it has over {most} elements (node.max_elements)"));
    }
    screen.elements.truncate(most);
    let mut screen = screen.sanitized();
    screen.obscured.clear();
    (screen.withheld, screen.url, screen.clipboard) = (false, None, None);
    withhold(screen, allows)
}

/// Leaves only the name of an app that policy does not allow.
pub(crate) fn withhold(mut screen: Screen, allows: impl Fn(&AppId) -> bool) -> Screen {
    screen.crashes.retain(|crash| allows(&crash.app_id));
    if let Some(app) = screen.app.as_mut().filter(|app| !allows(&app.app_id)) {
        app.activity = None;
        let Screen { app, size, crashes, .. } = screen;
        return Screen { app, size, crashes, withheld: true, ..Screen::unread(Read::Empty, WITHHELD) };
    }
    screen
}

/// Whether a screenshot taken between these two masked reads can be shown, with the areas of either painted over.
pub(crate) fn is_safe_to_show(masker: &Masker, before: &Screen, after: &Screen) -> bool {
    // The page behind a dialog is in the screenshot, though it is not in the tree.
    let hides_page = |doubt: &Doubt| doubt.kind == DoubtKind::HiddenTree && doubt.area.is_none();
    let is_whole = |screen: &Screen| {
        matches!(screen.read, Read::Available | Read::Empty)
            && !screen.truncated
            && !screen.doubts.iter().any(hides_page)
    };
    let held_still = is_whole(before) && is_whole(after) && mask::areas(before) == mask::areas(after);
    !before.withheld && !after.withheld && (held_still || !masker.is_watchful())
}

/// A screenshot as a small JPEG with the masked parts of `screen` painted over, and whether there were any.
pub(crate) async fn develop(
    shot: Vec<u8>,
    screen: &Screen,
    longest_side: u32,
) -> Result<(picture::Picture, bool), Error> {
    let (size, areas) = (screen.size, mask::areas(screen));
    let developed = tokio::task::spawn_blocking(move || {
        Ok((picture::prepare(&shot, size, &areas, longest_side)?, !areas.is_empty()))
    });
    developed
        .await
        .map_err(|error| Error::new(Code::Internal, format!("the screenshot could not be prepared: {error}")))?
}

/// A read outside any task.
pub(crate) async fn observation(
    driver: &mut dyn Driver,
    masker: &Masker,
    policies: &[Policy],
    settings: &NodeSettings,
    with_picture: bool,
    mut pixels: Option<PixelReader<'_>>,
) -> Result<Observation, Error> {
    pixels.iter().try_for_each(|pixels| pixels.vision.require())?;
    let allows = |app: &AppId| policies.iter().all(|policy| policy.allows_app(app));
    let mut screen = masker.mask(&read(driver, settings, allows, masker, None, pixels.as_mut()).await?);
    if let Some(app) = screen.app.as_ref().filter(|app| !allows(&app.app_id)) {
        let message = format!("the policy of the node's owner does not allow the app in front, {}", app.app_id);
        return Err(Error::new(Code::PolicyDenied, message).hint("launch an app that it allows"));
    }
    let mut screenshot = None;
    if with_picture {
        let shot = driver.screenshot().await?;
        let before = std::mem::replace(
            &mut screen,
            masker.mask(&read(driver, settings, allows, masker, None, pixels.as_mut()).await?),
        );
        if is_safe_to_show(masker, &before, &screen) {
            let (picture, redacted) = develop(shot, &screen, settings.screenshot_side).await?;
            let base64 = data_encoding::BASE64.encode(&picture.jpeg);
            screenshot =
                Some(Picture { mime: JPEG.to_owned(), base64, width: picture.width, height: picture.height, redacted });
        } else {
            screen.limitations.push(UNSAFE_SCREENSHOT.to_owned());
        }
    }
    screen.downloads.iter_mut().for_each(|download| download.text = None);
    Ok(Observation { refs: Tree::new(&screen).refs().to_vec(), screen, screenshot })
}

/// Apps log their traffic, so a log is redacted as that is. `keys` are the further ones that the owner wants hidden.
pub(crate) async fn logs(
    driver: &mut dyn Driver,
    masker: &Masker,
    keys: &[String],
    limit: usize,
) -> Result<Vec<LogEntry>, Error> {
    let mut entries = driver.logs(limit.min(MOST_LOG_ENTRIES)).await?;
    masker.scrub_across(&mut entries.iter_mut().map(|entry| &mut entry.message).collect::<Vec<_>>());
    let redactor = Redactor { masker, keys, request_bodies: &[], patterns: &[] };
    for LogEntry { timestamp: _, level, tag, message } in &mut entries {
        (*level, *tag, *message) = (masker.scrub(level), masker.scrub(tag), redactor.log(message));
    }
    Ok(entries)
}

pub(crate) const JPEG: &str = "image/jpeg";
pub(crate) const MOST_LOG_ENTRIES: usize = 500;
pub(crate) const UNSAFE_SCREENSHOT: &str =
    "a screenshot was left out, because it could have shown what must be masked or withheld";
const WITHHELD: &str = "its content is withheld, because policy does not allow the app in front";
