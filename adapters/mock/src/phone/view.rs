//! What a phone shows, what a touch would hit, and what a read makes of it.
//!
//! Pages are laid out upright. In landscape the same layout is stretched to fit.

use std::time::Duration;

use tapproof_driver::gaps;
use tapproof_plan::Orientation;
use tapproof_screen::{Element, Foreground, Read, Role, Screen, Visibility, Work};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Point, Rect, Size},
};

use super::{PORTRAIT, State, System};
use crate::{
    Fault, OTHER_APP_ID,
    app::{Layout, Page, lay_out},
    draw::Scene,
    fault::find_fault,
};

impl State {
    /// What a driver is told, faults and all.
    pub(crate) fn read(&mut self) -> Screen {
        if self.has(&Fault::UnavailableReads) {
            return Screen::unread(Read::Unavailable, "the mock phone's tree cannot be read");
        }
        let mut screen = self.shown();
        screen.toasts = std::mem::take(&mut self.toasts);
        screen.crashes = std::mem::take(&mut self.crashes);
        if self.system.in_front().is_some_and(|app| app.page == Page::Data && app.data.lines.is_none()) {
            screen.pending.push(Work::named("a request"));
        }
        let line = |id: &str, text: String, y: i32| Element {
            identifier: Some(id.to_owned()),
            text: Some(text),
            ..Element::new(Role::Text, Rect::new(40, y, 310, 20))
        };
        for fault in &self.faults {
            match *fault {
                Fault::NoWindows => screen.elements.clear(),
                Fault::CutTree(keep) => {
                    screen.elements.truncate(keep);
                    screen.cut_short(format_args!("the mock phone keeps only {keep} elements"));
                }
                Fault::HugeTree(count) => {
                    let below = |index: usize| PORTRAIT.height.saturating_add((index * 20) as i32);
                    let filler = |index| line(&format!("filler.{index}"), format!("Filler {index}"), below(index));
                    screen.elements.extend((screen.elements.len()..count).map(filler));
                }
                Fault::FarNode => screen.elements.push(line("far.node", "Far away".to_owned(), 3000)),
                Fault::PendingWork(time) if self.acted_within(time).is_some() => {
                    screen.pending.push(Work::named("GET /api/demo"));
                }
                Fault::Spinner(time) if self.acted_within(time).is_some() => {
                    replace_content(&mut screen, Element::new(Role::Activity, Rect::new(175, 400, 40, 40)));
                }
                Fault::BlankWebView => {
                    replace_content(&mut screen, Element::new(Role::WebView, Rect::new(0, 180, 390, 640)))
                }
                Fault::Dialog => {
                    let question =
                        Element { parent: Some(0), ..line("dialog.question", "Are you sure?".to_owned(), 400) };
                    screen.elements = vec![Element::new(Role::Alert, Rect::new(24, 360, 342, 100)), question];
                    gaps::note_lone_dialog(&mut screen);
                }
                _ => {}
            }
        }
        screen
    }

    pub(crate) fn scene(&self) -> Result<Scene, Error> {
        if self.has(&Fault::NoScreenshots) {
            return Err(Error::new(Code::EvidenceUnavailable, "the mock phone gave no screenshot"));
        }
        let system = self.drawn();
        let pixels = system.turned(if self.has(&Fault::BigScreenshots) { BIG_SCREENSHOT } else { PORTRAIT });
        Ok(Scene { screen: self.shown(), dark: system.in_front().is_some_and(|app| app.dark_mode), pixels })
    }

    pub(super) fn shown(&self) -> Screen {
        self.screen_of(self.drawn())
    }

    /// The system as the screen has it, which is behind the truth while a redraw is slow.
    pub(super) fn drawn(&self) -> &System {
        let lag = find_fault!(self.faults, Fault::SlowRedraw(lag) => *lag);
        lag.and_then(|lag| self.acted_within(lag)).unwrap_or(&self.system)
    }

    /// The id of the topmost element at a point.
    pub(super) fn hit(&self, point: Point) -> Option<String> {
        let screen = self.screen_of(&self.system);
        if screen.keyboard.is_some_and(|keyboard| keyboard.contains(point)) {
            return Some("keyboard".to_owned());
        }
        screen.elements.into_iter().rfind(|element| element.bounds.contains(point))?.identifier
    }

    /// The system before the last action, if that was no longer ago than this.
    fn acted_within(&self, time: Duration) -> Option<&System> {
        self.last_action.as_ref().filter(|(at, _)| at.elapsed() < time).map(|(_, before)| before)
    }

    fn screen_of(&self, system: &System) -> Screen {
        let size = system.turned(PORTRAIT);
        let mut layout = Layout::default();
        let (app_id, activity) = match system.in_front() {
            Some(app) => {
                let banner = find_fault!(self.faults, Fault::LateBanner(delay) => app.started.elapsed() >= *delay);
                layout = lay_out(app, system, banner == Some(true));
                let id = if self.has(&Fault::OtherApp) { OTHER_APP_ID } else { app.id.as_str() };
                (id, app.page.activity())
            }
            None if system.at_launcher => {
                layout.add(Role::Heading, "launcher.title", "Launcher", Rect::new(40, 90, 310, 48));
                if system.controls.is_shade_open {
                    system.controls.lay_out_shade(&mut layout);
                }
                ("dev.tapproof.launcher", ".LauncherActivity".to_owned())
            }
            None => return Screen { read: Read::Empty, size, settled: true, ..Screen::default() },
        };
        let ticking = self.has(&Fault::Clock);
        if ticking {
            let time = format!("{:.3}", self.switched_on.0.elapsed().as_secs_f64());
            layout.add(Role::Text, "clock", time, Rect::new(250, 12, 130, 24));
        }

        let lingering = self.keyboard_still_to_go(system);
        let raised = if system.has_keyboard() { Some(1.0) } else { lingering };
        let keyboard = raised.map(|part| {
            let top = PORTRAIT.height - (KEYBOARD_HEIGHT * part).ceil() as i32;
            system.stretched(Rect::from_edges(0, top, PORTRAIT.width, PORTRAIT.height))
        });
        let mut elements = layout.finish();
        for element in &mut elements {
            element.bounds.y -= (LAYOUT_SHIFT * lingering.unwrap_or(0.0)).ceil() as i32;
            element.bounds = system.stretched(element.bounds);
            if keyboard.is_some_and(|keyboard| element.bounds.y >= keyboard.y) {
                element.visibility = Visibility::Covered;
            }
        }
        Screen {
            read: Read::Available,
            app: app_id.parse().ok().map(|app_id| Foreground { app_id, activity: Some(activity) }),
            size,
            elements,
            keyboard,
            permission_prompt: system.in_front().is_some_and(|app| app.asking),
            settled: !ticking && lingering.is_none(),
            ..Screen::default()
        }
    }

    /// How much of a keyboard that is slowly leaving still shows, from 1 down to 0.
    fn keyboard_still_to_go(&self, system: &System) -> Option<f64> {
        let takes = find_fault!(self.faults, Fault::SlowKeyboard(takes) => *takes)?;
        let gone_for = system.keyboard_left.filter(|_| !system.has_keyboard())?.elapsed();
        (gone_for < takes).then(|| 1.0 - gone_for.div_duration_f64(takes))
    }
}

impl System {
    /// Where a point of the screen as it is turned lies in the upright layout.
    pub(super) fn upright(&self, point: Point) -> Point {
        let size = self.turned(PORTRAIT);
        Point {
            x: point.x.clamp(0, size.width) * PORTRAIT.width / size.width,
            y: point.y.clamp(0, size.height) * PORTRAIT.height / size.height,
        }
    }

    fn stretched(&self, rect: Rect) -> Rect {
        let size = self.turned(PORTRAIT);
        let (across, down) = (|x| x * size.width / PORTRAIT.width, |y| y * size.height / PORTRAIT.height);
        Rect::from_edges(across(rect.x), down(rect.y), across(rect.right()), down(rect.bottom()))
    }

    fn turned(&self, upright: Size) -> Size {
        match self.orientation {
            Some(Orientation::Landscape) => Size { width: upright.height, height: upright.width },
            Some(Orientation::Portrait) | None => upright,
        }
    }
}

/// Keeps a page's Back button and title.
fn replace_content(screen: &mut Screen, by: Element) {
    screen.elements.truncate(2);
    screen.elements.push(by);
}

const BIG_SCREENSHOT: Size = Size { width: 1206, height: 2622 };
const KEYBOARD_HEIGHT: f64 = 300.0;
/// More than a button's height, so that a tap aimed too early misses.
const LAYOUT_SHIFT: f64 = 80.0;
