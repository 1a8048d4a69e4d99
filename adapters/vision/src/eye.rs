//! One device's pixels over time: what was last parsed, what keeps its identity, and what must not leave the machine.

use std::sync::Arc;

use image::RgbImage;
use tapproof_driver::picture;
use tapproof_screen::{
    Element, Screen,
    mask::{self, Masker},
    text::fold_case,
};
use tapproof_types::{error::Error, geometry::Rect};

use crate::{
    Content, Found, Vision, blocking, failed,
    graft::{element, graft},
    omniparser, tesseract,
    track::Tracker,
};

#[derive(Default)]
pub struct Eye {
    last: Option<Arc<Reading>>,
    before_input: Option<Arc<Reading>>,
    tracker: Tracker,
    lines: tesseract::Memory,
    holds_unplaced_secret: bool,
}

/// One parsed frame. Its elements are in the screen's units, and in the order of what was found.
struct Reading {
    frame: Arc<RgbImage>,
    parser: &'static str,
    found: Vec<Found>,
    elements: Vec<Element>,
}

impl Eye {
    /// `screen` with what `screenshot` shows besides. Whatever `masker` would hide is painted out before a server gets
    /// the picture. The caller masks the result, as it does any screen.
    pub async fn read(
        &mut self,
        vision: &Vision,
        screenshot: Vec<u8>,
        screen: &Screen,
        masker: &Masker,
    ) -> Result<Screen, Error> {
        let (size, areas) = (screen.size, mask::areas(&masker.mask(screen)));
        let frame = Arc::new(blocking(move || picture::painted(&screenshot, size, &areas)).await??);
        let across = f64::from(frame.width()) / f64::from(size.width);
        if !(0.9..1.1).contains(&(across * f64::from(size.height) / f64::from(frame.height()))) {
            return Err(failed("the screenshot is not of the screen's shape, as when the device is turning"));
        }
        let reading = match self.last.clone().filter(|last| last.frame.as_raw() == frame.as_raw()) {
            Some(unchanged) => unchanged,
            None => Arc::new(self.parse(vision, frame, screen, masker).await?),
        };
        self.last = Some(reading.clone());
        Ok(graft(screen.clone(), reading.elements.clone(), reading.parser))
    }

    /// An input is about to act on the frame that was last read.
    pub fn note_input(&mut self) {
        self.before_input = self.last.clone();
    }

    /// A secret is being typed where the tree shows no field, so nobody knows where it will be drawn. No picture goes
    /// to a server until the app [starts afresh](Self::note_restart).
    pub fn note_unplaced_secret(&mut self) {
        self.holds_unplaced_secret = true;
    }

    pub fn note_restart(&mut self) {
        self.holds_unplaced_secret = false;
    }

    /// Frees the frames of a device that is not in use.
    pub fn rest(&mut self) {
        (self.last, self.before_input, self.lines) = Default::default();
    }

    async fn parse(
        &mut self,
        vision: &Vision,
        frame: Arc<RgbImage>,
        screen: &Screen,
        masker: &Masker,
    ) -> Result<Reading, Error> {
        let mut server = vision.server.as_ref().filter(|_| !self.holds_unplaced_secret);
        let (mut private, mut found) = (Vec::new(), Vec::new());
        if server.is_none() || masker.is_watchful() {
            let (lines, is_whole) =
                vision.tesseract.read(&frame, &mut self.lines).await.map_err(|error| match vision.server {
                    Some(_) => {
                        failed(format!("no picture is sent until tesseract has looked for secrets in it: {error}"))
                    }
                    None => error,
                })?;
            // What was not searched may show a secret.
            server = server.filter(|_| is_whole);
            // Even a doubtful reading of a secret must become an element, or nothing would paint it over.
            let guesses: Vec<Found> = lines.iter().map(tesseract::Line::guess).collect();
            let hidden = hidden(&guesses, &frame, screen, masker);
            for ((line, guess), is_hidden) in lines.iter().zip(guesses).zip(hidden) {
                if is_hidden { private.push(guess) } else { found.extend(line.sure()) }
            }
        }
        if let Some(server) = server {
            found = server.parse(&frame, private.iter().map(|found| found.bounds).collect()).await?;
            let has_pieces = found.iter().any(|found| matches!(found.content, Content::Pieces(_)));
            if has_pieces && vision.tesseract.program().is_ok() {
                let (lines, _) = vision.tesseract.read(&frame, &mut self.lines).await?;
                let is_private = |line: &Found| private.iter().any(|own| own.bounds == line.bounds);
                confirm(&mut found, lines.iter().filter_map(tesseract::Line::sure).filter(|line| !is_private(line)));
            }
        }
        found.extend(private);
        in_reading_order(&mut found);

        let mut elements: Vec<Element> = found.iter().map(|found| element(found, &frame, screen.size)).collect();
        self.tracker.identify(&mut elements);
        for (element, found) in elements.iter_mut().zip(&found) {
            element.drawn_before = self.before_input.as_ref().is_some_and(|before| before.missed(found, &frame));
        }
        Ok(Reading {
            frame,
            parser: if server.is_some() { omniparser::NAME } else { tesseract::NAME },
            found,
            elements,
        })
    }
}

impl Reading {
    /// This frame had the same pixels there as `now` has, and yet that text was not read from it.
    fn missed(&self, found: &Found, now: &RgbImage) -> bool {
        let is_it = |old: &Found| old.content == found.content && !old.bounds.intersect(found.bounds).is_empty();
        let Rect { x, y, width, height } = found.bounds;
        let differs = |&(x, y): &(i32, i32)| {
            let [old, new] = [&*self.frame, now].map(|frame| frame.get_pixel_checked(x as u32, y as u32));
            old.zip(new).is_none_or(|(old, new)| old.0.iter().zip(new.0).any(|(old, new)| old.abs_diff(new) > NOISE))
        };
        matches!(found.content, Content::Text(_))
            && !self.found.iter().any(is_it)
            && (y..y + height).flat_map(|y| (x..x + width).map(move |x| (x, y))).filter(differs).nth(2).is_none()
    }
}

/// What is written in a control that a server read in pieces is what tesseract reads there, in whole lines.
fn confirm(found: &mut Vec<Found>, lines: impl Iterator<Item = Found>) {
    for line in lines {
        let Content::Text(text) = &line.content else { continue };
        let mut around = found.iter_mut().filter(|own| own.bounds.contains(line.bounds.centre()));
        let Some(control) = around.find(|own| matches!(own.content, Content::Pieces(_))) else { continue };
        if matches!(&control.content, Content::Pieces(pieces) if fold_case(pieces) == fold_case(text)) {
            control.content = line.content;
        } else {
            found.push(line);
        }
    }
}

/// Which of them the masker would hide.
fn hidden(found: &[Found], frame: &RgbImage, screen: &Screen, masker: &Masker) -> Vec<bool> {
    let keyed = found.iter().enumerate();
    let keyed = keyed.map(|(at, found)| Element { key: Some(at.to_string()), ..element(found, frame, screen.size) });
    let masked = masker.mask(&graft(screen.clone(), keyed.collect(), tesseract::NAME));
    let mut hidden = vec![false; found.len()];
    let private = masked.elements.iter().skip(screen.elements.len()).filter(|element| element.masked);
    private.filter_map(|element| element.key.as_ref()?.parse::<usize>().ok()).for_each(|at| hidden[at] = true);
    hidden
}

/// Rows from the top, each from the left.
fn in_reading_order(found: &mut [Found]) {
    found.sort_by_key(|found| found.bounds.centre().y);
    for row in found.chunk_by_mut(|above, below| above.bounds.shares_row(below.bounds)) {
        row.sort_by_key(|found| found.bounds.x);
    }
}

/// How far JPEG may move a colour because something beside it changed.
const NOISE: u8 = 48;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_become_text_only_as_tesseract_reads_them() {
        let at = |y, content| Found { bounds: Rect::new(0, y, 200, 40), content, is_control: false };
        let (pieces, text) = (|words: &str| Content::Pieces(words.into()), |words: &str| Content::Text(words.into()));
        let mut found = vec![at(0, pieces("Log in")), at(100, pieces("Payment complete")), at(200, pieces("Unread"))];
        let lines = [at(0, text("Log in")), at(100, text("Payment not complete")), at(300, text("Elsewhere"))];
        confirm(&mut found, lines.into_iter());
        let expected = [text("Log in"), pieces("Payment complete"), pieces("Unread"), text("Payment not complete")];
        assert_eq!(Vec::from_iter(found.into_iter().map(|found| found.content)), expected);
    }
}
