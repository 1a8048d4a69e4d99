//! Primitives as mouse and keyboard input, which goes only to the windows of the app in front.

use std::time::Duration;

use tapproof_driver::{Primitive, Undelivered};
use tapproof_plan::{Button, Chord, Key, KeyboardKey, Keycap, Modifier};
use tapproof_screen::{Element, Role, Screen, Visibility, act::read_back::focused_field, text::quote};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Direction, Point},
    ids::AppId,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{DesktopDriver, POLL};
use crate::desk::{Input, Window, WindowKind};

impl DesktopDriver {
    pub(super) async fn touch(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        match *primitive {
            Primitive::Tap { point, times, hold, ref key } => self.click(point, Button::Left, times, hold, key).await,
            Primitive::Click { point, button, times, hold, ref key } => {
                self.click(point, button, times, hold, key).await
            }
            Primitive::Hover { point } => self.point(&[point], Input::Move(point)).await,
            Primitive::Wheel { point, direction, notches } => {
                self.point(&[point], Input::Wheel { point, direction, notches }).await
            }
            Primitive::Scroll { from, to } => self.point(&[from], wheel(&self.last, from, to)).await,
            Primitive::Swipe { from, to, duration } | Primitive::Drag { from, to, duration } => {
                let part = |step: i32, start: i32, end: i32| {
                    start.saturating_add(end.saturating_sub(start).saturating_mul(step) / MOVES)
                };
                let path = (0..=MOVES).map(|step| Point { x: part(step, from.x, to.x), y: part(step, from.y, to.y) });
                let pause = bounded(duration)? / MOVES.unsigned_abs();
                self.point(&[to, from], Input::Drag { path: path.collect(), pause }).await
            }
            Primitive::Type { ref text } => self.type_text(text).await,
            Primitive::Clear { .. } => {
                self.press(SELECT_ALL.parse().expect("it is a chord")).await?;
                self.press(Key::Delete.into()).await.map_err(partly_done)
            }
            Primitive::Press { key } => self.press(key.into()).await,
            Primitive::Chord { ref chord } => self.press(chord.clone()).await,
            // There is no on-screen keyboard, so it is hidden already.
            Primitive::HideKeyboard => Ok(()),
            Primitive::Select { ref element, ref value } if element.role == Role::Slider => {
                let number = value.trim().parse().ok().filter(|number: &f64| number.is_finite());
                let not_one = || {
                    Undelivered::refused(Code::ActionFailed, format!("a slider takes a number, not {}", quote(value)))
                };
                self.desk.slide(element.key.as_deref().unwrap_or_default(), number.ok_or_else(not_one)?).await
            }
            _ => Err(Undelivered::NotSent(primitive.unsupported())),
        }
    }

    async fn click(
        &mut self,
        point: Point,
        button: Button,
        times: u32,
        hold: Option<Duration>,
        key: &Option<String>,
    ) -> Result<(), Undelivered> {
        let hold = bounded(hold.unwrap_or_default().saturating_mul(times))? / times.max(1);
        // A separate click this near and this soon would count as a double click.
        if let Some((_, when)) = self.last_click.filter(|(last, _)| last.distance(point) < DOUBLE_CLICK_SLOP) {
            sleep_until(when + DOUBLE_CLICK).await;
        }
        if key.is_some() {
            let now = self.look().await.map_err(Undelivered::NotSent)?;
            let place = |screen: &Screen| screen.elements.iter().position(|element| element.key == *key);
            let is_as_read = |then: &Element, now: &Element| {
                (now.role, now.name(), now.enabled, now.visibility, now.shielded, now.touch)
                    == (then.role, then.name(), true, Visibility::Visible, false, then.touch)
                    && now.bounds.contains(point)
            };
            let both = place(&self.last).zip(place(&now));
            if !both.is_some_and(|(then, at)| is_as_read(&self.last.elements[then], &now.elements[at])) {
                return Err(Undelivered::refused(
                    Code::StaleObservation,
                    "the element moved, changed or was covered since it was read",
                ));
            }
        }
        self.point(&[point], Input::Click { point, button, times, hold }).await?;
        (self.last_click, self.caret_is_placed) = (Some((point, Instant::now())), false);
        Ok(())
    }

    /// Sends the mouse's input, if each of these points is on the app in front.
    async fn point(&mut self, points: &[Point], input: Input) -> Result<(), Undelivered> {
        let mut window = None;
        for &point in points {
            window = Some(self.window_at(point).await?);
        }
        let Some(window) = window else { return Ok(()) };
        self.desk.send(input, &window).await
    }

    async fn window_at(&mut self, point: Point) -> Result<Window, Undelivered> {
        let deadline = Instant::now() + TOOLTIP_WAIT;
        loop {
            let layout = self.desk.survey().await.map_err(Undelivered::NotSent)?;
            let (top, app) = self.front(&layout).ok_or_else(no_app)?;
            let place = format!("({}, {})", point.x, point.y);
            if !layout.size.rect().contains(point) {
                return Err(Undelivered::refused(Code::InvalidRequest, format!("{place} is not on the screen")));
            }
            // The title bar is the window manager's, and its menu is no part of the app.
            let hit = layout.windows.iter().rfind(|window| window.frame.contains(point));
            match hit.filter(|window| self.owner(window) == Some(&app) && window.bounds.contains(point)) {
                None if hit.is_none() && self.settings.private => return Ok(top.clone()),
                None => {
                    return Err(Undelivered::refused(
                        Code::WrongApp,
                        format!("{place} is not inside a window of {app}, so nothing was sent"),
                    ));
                }
                Some(window) if window.kind != WindowKind::Tooltip => return Ok(top.clone()),
                Some(_) if Instant::now() >= deadline => {
                    return Err(Undelivered::refused(Code::StaleObservation, format!("a tooltip lies over {place}")));
                }
                // A tooltip would take the click. It goes when the pointer leaves what it explains.
                Some(_) => self.desk.send(Input::Move(top.bounds.at(0.0, 0.0)), top).await.map_err(not_begun)?,
            }
            sleep(POLL).await;
        }
    }

    async fn type_text(&mut self, text: &str) -> Result<(), Undelivered> {
        let characters: Vec<char> = text.replace("\r\n", "\n").replace('\r', "\n").chars().collect();
        if characters.iter().any(|character| character.is_control() && !matches!(character, '\n' | '\t')) {
            return Err(Undelivered::refused(
                Code::ActionFailed,
                "the text has a control character, which no key types",
            ));
        }
        let field = focused_field(&self.last).and_then(|index| self.last.elements[index].key.clone());
        if let Some(field) = field.filter(|_| !self.caret_is_placed) {
            self.desk.caret_to_end(&field).await;
        }
        // In parts, so that the rest stops if the keyboard goes to another app.
        let (lines, mut typed_into) = (characters.split_inclusive(|own| matches!(own, '\n' | '\t')), None);
        for part in lines.flat_map(|line| line.chunks(TYPED_AT_ONCE)) {
            let typed = self.key(Input::Text(part.iter().collect()), typed_into.as_ref()).await;
            typed_into = Some(typed.map_err(|error| if typed_into.is_some() { partly_done(error) } else { error })?);
        }
        self.caret_is_placed = false;
        Ok(())
    }

    async fn press(&mut self, chord: Chord) -> Result<(), Undelivered> {
        if matches!(chord.key(), Some(Keycap::Common(key)) if !KEYS.contains(&key)) {
            return Err(Undelivered::unsupported(format!("a desktop has no {chord} key")));
        }
        if !self.settings.private && is_the_systems(&chord) {
            let error =
                Error::new(Code::PolicyDenied, format!("{chord} would go to the owner's desktop, not to the app"));
            return Err(Undelivered::NotSent(error.hint("a private desktop takes any chord")));
        }
        self.key(Input::Chord(chord), None).await?;
        self.caret_is_placed = true;
        Ok(())
    }

    /// Sends the keyboard's input, if the app in front has the keyboard and is the one `meant`. Returns that app.
    async fn key(&mut self, input: Input, meant: Option<&AppId>) -> Result<AppId, Undelivered> {
        let layout = self.desk.survey().await.map_err(Undelivered::NotSent)?;
        let (_, front) = self.front(&layout).ok_or_else(no_app)?;
        let app = meant.cloned().unwrap_or(front);
        let mut upwards = layout.windows.iter().skip_while(|window| !window.has_keyboard);
        let window = upwards.next().filter(|window| self.owner(window) == Some(&app));
        // Under X11 a screen locker or a stranger's menu grabs the keyboard, and leaves the focus where it was.
        let may_be_grabbed = upwards.any(|above| above.kind == WindowKind::Popup && self.owner(above).is_none());
        let window = window.filter(|_| !(cfg!(target_os = "linux") && may_be_grabbed));
        let elsewhere =
            || Undelivered::refused(Code::WrongApp, format!("{app} does not have the keyboard, so nothing was sent"));
        self.desk.send(input, window.ok_or_else(elsewhere)?).await?;
        Ok(app)
    }
}

/// The turn of the wheel that moves the content no further than from `from` to `to`, unless one notch does.
fn wheel(screen: &Screen, from: Point, to: Point) -> Input {
    let (across, down) = (from.x.saturating_sub(to.x), from.y.saturating_sub(to.y));
    let list = screen.elements.iter().rfind(|element| element.scroll.is_some() && element.bounds.contains(from));
    let area = list.map_or(screen.size.rect(), |list| list.bounds);
    let (direction, far, side) = match across.unsigned_abs() > down.unsigned_abs() {
        true => (if across > 0 { Direction::Right } else { Direction::Left }, across, area.width),
        false => (if down > 0 { Direction::Down } else { Direction::Up }, down, area.height),
    };
    // GTK's notch is the view's side to the power of 2/3. Other toolkits move about three lines.
    let notch = f64::from(side).powf(2.0 / 3.0).max(60.0);
    Input::Wheel { point: from, direction, notches: ((f64::from(far).abs() / notch) as u32).clamp(1, 100) }
}

/// The chords that desktops keep for themselves as they come: launchers, switchers, terminals and screenshots.
fn is_the_systems(chord: &Chord) -> bool {
    let [ctrl, alt, shift, meta] =
        [Modifier::Ctrl, Modifier::Alt, Modifier::Shift, Modifier::Meta].map(|it| chord.holds(it));
    let key = chord.key();
    let switches = matches!(key, Some(Keycap::Common(Key::Tab | Key::Space | Key::Escape)));
    if cfg!(target_os = "macos") {
        let captures_or_logs_out = matches!(key, Some(Keycap::Character('3'..='6' | 'q')));
        let is_arrow = matches!(key, Some(Keycap::Common(Key::Up | Key::Down | Key::Left | Key::Right)));
        return (meta && (switches || (captures_or_logs_out && (shift || ctrl))))
            || (ctrl && (is_arrow || matches!(key, Some(Keycap::Function(_)))));
    }
    meta || (ctrl && alt)
        || (alt && (switches || matches!(key, Some(Keycap::Function(_)))))
        || (ctrl && key == Some(Keycap::Common(Key::Escape)))
        || key == Some(Keycap::Keyboard(KeyboardKey::PrintScreen))
}

/// A button that is down stays down to the gesture's end, even through a cancel.
fn bounded(duration: Duration) -> Result<Duration, Undelivered> {
    let too_long = || Undelivered::unsupported(format!("a mouse button is held for at most {LONGEST_HOLD:?}"));
    Some(duration).filter(|&duration| duration <= LONGEST_HOLD).ok_or_else(too_long)
}

fn no_app() -> Undelivered {
    Undelivered::NotSent(Error::new(Code::ActionFailed, "no app is running").hint("begin with `launch_app`"))
}

fn partly_done(undelivered: Undelivered) -> Undelivered {
    Undelivered::Unknown(undelivered.into_error())
}

fn not_begun(undelivered: Undelivered) -> Undelivered {
    Undelivered::NotSent(undelivered.into_error())
}

pub(super) const KEYS: [Key; 10] =
    [Key::Enter, Key::Delete, Key::Tab, Key::Escape, Key::Space, Key::Up, Key::Down, Key::Left, Key::Right, Key::Home];
const SELECT_ALL: &str = if cfg!(target_os = "macos") { "meta+a" } else { "ctrl+a" };
const MOVES: i32 = 16;
const TYPED_AT_ONCE: usize = 32;
const DOUBLE_CLICK: Duration = Duration::from_millis(520);
const DOUBLE_CLICK_SLOP: f64 = 12.0;
const TOOLTIP_WAIT: Duration = Duration::from_secs(2);
const LONGEST_HOLD: Duration = Duration::from_secs(30);
