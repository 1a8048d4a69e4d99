//! Screens that are written in one line.

use tapproof_screen::{
    Element, ErrorSource, FailedRequest, Foreground, Read, Request, RequestFailure, Role, Screen, ScriptError, Scroll,
    TextSource, Work, WorkKind,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::geometry::{Point, Rect, Size};

pub(crate) const APP: &str = "http://shop.test";

/// Elements from the top down, parted by `;`. Each is its text, perhaps after flags and a `:`. A flag is a role, a
/// visibility, `#id`, `=value`, `*height`, `in` (inside the last element that is not) or one of the words below.
pub(crate) fn show(drawing: &str) -> Screen {
    let (mut elements, mut outer) = (Vec::<Element>::new(), None);
    for (row, item) in drawing.split(';').map(str::trim).filter(|item| !item.is_empty()).enumerate() {
        let (flags, text) = item.split_once(':').unwrap_or(("", item));
        let mut element = Element::new(Role::Text, Rect::new(0, row as i32 * 40, 400, 30));
        element.text = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        for flag in flags.split_whitespace() {
            match (flag, &flag[..1], flag[1..].to_owned()) {
                ("in", ..) => element.parent = outer,
                ("busy", ..) => element.busy = true,
                ("masked", ..) => element.masked = true,
                ("disabled", ..) => element.enabled = false,
                ("on" | "off", ..) => element.checked = Some(flag == "on"),
                ("label", ..) => element.text_source = TextSource::Label,
                ("pixels", ..) => element.text_source = TextSource::Pixels,
                ("drawn_before", ..) => element.drawn_before = true,
                (_, "#", id) => element.identifier = Some(id),
                (_, "=", value) => element.value = Some(value),
                (_, "*", height) => element.bounds.height = height.parse().unwrap(),
                _ => match flag.parse() {
                    Ok(role) => element.role = role,
                    Err(_) => element.visibility = flag.parse().unwrap(),
                },
            }
        }
        outer = element.parent.or(Some(row));
        elements.push(element);
    }
    let app = Some(Foreground { app_id: APP.parse().unwrap(), activity: Some("/cart".to_owned()) });
    Screen { read: Read::Available, app, size: Size { width: 400, height: 800 }, elements, ..Screen::default() }
}

pub(crate) fn request(method: &str, path: &str) -> Request {
    Request { method: method.to_owned(), url: format!("{APP}{path}"), query: String::new() }
}

pub(crate) fn fetch(method: &str, path: &str) -> Work {
    Work { request: Some(request(method, path)), ..Work::named(format!("{method} {path}")) }
}

pub(crate) fn timer() -> Work {
    Work { kind: WorkKind::Timer, lingering: true, ..Work::named("a timer") }
}

pub(crate) trait Changes: Sized {
    fn with(self, change: impl FnOnce(&mut Screen)) -> Screen;

    fn doing(self, work: Work) -> Screen {
        self.with(|screen| screen.pending.push(work))
    }

    fn doubting(self, kind: DoubtKind, area: Option<Rect>) -> Screen {
        self.with(|screen| screen.doubts.push(Doubt { area, ..Doubt::new(kind, format!("it has {kind}")) }))
    }

    fn cut(self) -> Screen {
        self.with(|screen| screen.cut_short("it has over 9 elements"))
    }

    fn of_app(self, app: &str) -> Screen {
        self.with(|screen| screen.app = Some(Foreground { app_id: app.parse().unwrap(), activity: None }))
    }

    fn read(self, read: Read) -> Screen {
        self.with(|screen| screen.read = read)
    }

    fn by_pixels(self) -> Screen {
        self.with(|screen| screen.parser = Some("tesseract".to_owned()))
    }

    fn refused(self, failure: RequestFailure, own_site: bool) -> Screen {
        self.with(|own| {
            own.failed_writes.push(FailedRequest {
                request: request("POST", "/save"),
                failure,
                own_site,
                page_left: false,
            })
        })
    }

    fn threw(self, source: ErrorSource) -> Screen {
        self.with(|screen| screen.errors.push(ScriptError { message: "TypeError: no Cart".to_owned(), source }))
    }

    /// Adds a recycled list that shows four of these rows, from `first` on.
    fn list(self, id: &str, rows: &[&str], first: usize) -> Screen {
        self.with(|screen| {
            let top = screen.elements.iter().map(|element| element.bounds.bottom() + 10).max().unwrap_or_default();
            let (up, down) = (Some(first > 0), Some(first + 4 < rows.len()));
            let offset = Some(Point { x: 0, y: first as i32 * 50 });
            let scroll = Some(Scroll { up, down, offset, recycled: true, ..Scroll::default() });
            let (identifier, parent) = (Some(id.to_owned()), Some(screen.elements.len()));
            screen.elements.push(Element {
                scroll,
                identifier,
                ..Element::new(Role::List, Rect::new(0, top, 400, 200))
            });
            for (place, row) in rows.iter().skip(first).take(4).enumerate() {
                let cell = Element::new(Role::Cell, Rect::new(0, top + place as i32 * 50, 400, 50));
                screen.elements.push(Element { parent, text: Some((*row).to_owned()), ..cell });
            }
        })
    }
}

impl Changes for Screen {
    fn with(mut self, change: impl FnOnce(&mut Screen)) -> Screen {
        change(&mut self);
        self
    }
}

impl Changes for &str {
    fn with(self, change: impl FnOnce(&mut Screen)) -> Screen {
        show(self).with(change)
    }
}
