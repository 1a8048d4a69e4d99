//! What the checks share: acting on the device, waiting for its screen, and saying what went wrong.

use std::time::Duration;

use tapproof_plan::{Launch, Orientation};
use tapproof_screen::{Read, Screen, text::quote};
use tapproof_types::error::Error;
use tokio::time::Instant;

use super::Subject;
use crate::{Driver, Primitive, Undelivered, picture};

pub(super) struct Probe<'a> {
    pub(super) driver: &'a mut dyn Driver,
    pub(super) subject: &'a Subject,
}

/// Why a check did not reach its end.
pub(super) enum Stop {
    Failed(String),
    Skipped(String),
}

impl Probe<'_> {
    pub(super) fn require(&self, name: &str) -> Result<(), Stop> {
        match self.driver.capabilities().iter().any(|listed| listed.name == name && listed.is_usable()) {
            true => Ok(()),
            false => Err(Stop::Skipped(format!("`{name}` is unsupported"))),
        }
    }

    /// Skips the check if the driver does not offer the primitive.
    pub(super) async fn perform(&mut self, primitive: Primitive) -> Result<(), Stop> {
        primitive.needs().iter().try_for_each(|name| self.require(name))?;
        let failed = |error: Undelivered| Stop::Failed(format!("{} failed: {error}", primitive.step()));
        self.driver.perform(&primitive).await.map_err(failed)
    }

    pub(super) async fn launch(&mut self, options: Launch) -> Result<Screen, Stop> {
        self.perform(Primitive::Launch { app: self.subject.app.clone(), options }).await?;
        self.until_in_front().await
    }

    /// The app's screen, launching it only if it is not there already.
    pub(super) async fn app_screen(&mut self) -> Result<Screen, Stop> {
        let screen = self.driver.observe().await?;
        if shows_app(&screen, self.subject) { Ok(screen) } else { self.launch(Launch::default()).await }
    }

    pub(super) async fn until_in_front(&mut self) -> Result<Screen, Stop> {
        let subject = self.subject;
        self.until(&format!("{} in front", subject.app), |screen| shows_app(screen, subject)).await
    }

    pub(super) async fn until(&mut self, wanted: &str, mut holds: impl FnMut(&Screen) -> bool) -> Result<Screen, Stop> {
        let deadline = Instant::now() + self.subject.timeout;
        loop {
            let screen = self.driver.observe().await?;
            if holds(&screen) {
                return Ok(screen);
            }
            if Instant::now() >= deadline {
                return Err(Stop::Failed(format!("wanted {wanted}, and saw {}", summary(&screen))));
            }
            self.driver.changed(POLL).await;
        }
    }

    /// Like [`until`](Self::until), and then it must go on holding: a repeated action shows late.
    pub(super) async fn until_lasting(&mut self, wanted: &str, holds: impl Fn(&Screen) -> bool) -> Result<(), Stop> {
        self.until(wanted, &holds).await?;
        let end = Instant::now() + LASTING;
        while Instant::now() < end {
            self.driver.changed(POLL).await;
            let screen = self.driver.observe().await?;
            ensure(screen.read != Read::Available || holds(&screen), || {
                format!("saw {wanted}, and then {}", summary(&screen))
            })?;
        }
        Ok(())
    }

    pub(super) async fn turn(&mut self, orientation: Orientation) -> Result<Screen, Stop> {
        self.perform(Primitive::SetOrientation { orientation }).await?;
        self.until_turned(orientation).await
    }

    pub(super) async fn until_turned(&mut self, orientation: Orientation) -> Result<Screen, Stop> {
        let is_turned = |screen: &Screen| {
            let is_wide = screen.size.width > screen.size.height;
            screen.read == Read::Available && is_wide == (orientation == Orientation::Landscape)
        };
        self.until(&format!("a {orientation} screen"), is_turned).await
    }

    /// A small JPEG of the screen, which must decode and have the screen's proportions.
    pub(super) async fn picture_of(&mut self, screen: &Screen) -> Result<Vec<u8>, Stop> {
        self.require("screenshot")?;
        let picture = picture::prepare(&self.driver.screenshot().await?, screen.size, &[], 256)?;
        let (width, height) = (screen.size.width, screen.size.height);
        let stretch = f64::from(picture.width) * f64::from(height) / f64::from(picture.height) / f64::from(width);
        ensure((0.97..1.03).contains(&stretch), || {
            format!("the screen is {width}x{height}, and its screenshot scales to {}x{}", picture.width, picture.height)
        })?;
        Ok(picture.jpeg)
    }
}

pub(super) fn ensure(holds: bool, why_not: impl FnOnce() -> String) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Failed(why_not())) }
}

pub(super) fn is_in_front(screen: &Screen, subject: &Subject) -> bool {
    screen.app.as_ref().is_some_and(|front| front.app_id.is_same_app(&subject.app))
}

fn shows_app(screen: &Screen, subject: &Subject) -> bool {
    is_in_front(screen, subject) && screen.clone().sanitized().read == Read::Available
}

fn summary(screen: &Screen) -> String {
    if let Some(note) = &screen.read_note {
        return format!("a read that was {}: {note}", screen.read);
    }
    let app = screen.app.as_ref().map_or("no app", |front| front.app_id.as_str());
    let words = screen.elements.iter().flat_map(|element| [element.name(), element.value.as_deref()]).flatten();
    let words: Vec<String> = words.filter(|word| !word.is_empty()).take(12).map(quote).collect();
    format!("{app} at {}x{}{SHOWING}[{}]", screen.size.width, screen.size.height, words.join(", "))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(format!("{}: {error}", error.code))
    }
}

/// In a failure, what follows this is text from the screen.
pub(super) const SHOWING: &str = " showing ";
pub(super) const POLL: Duration = Duration::from_millis(200);
const LASTING: Duration = Duration::from_millis(600);
