//! Draws a screen as a PNG of a few colours. It knows roles, and nothing of the demo app.

use std::{collections::VecDeque, convert::Infallible};

use embedded_graphics::{
    mono_font::{MonoTextStyle, iso_8859_1::FONT_10X20},
    pixelcolor::Gray8,
    prelude::{self as graphics, DrawTarget, Drawable, GrayColor, OriginDimensions, Pixel},
    text::{Baseline, Text},
};
use tapproof_screen::{Element, Role, Screen};
use tapproof_types::geometry::{Point, Rect, Size};

#[derive(PartialEq)]
pub(crate) struct Scene {
    pub(crate) screen: Screen,
    pub(crate) dark: bool,
    /// The picture's size.
    pub(crate) pixels: Size,
}

/// Keeps its latest pictures, since plans come back to the same few screens.
#[derive(Default)]
pub(crate) struct Camera(VecDeque<(Scene, Vec<u8>)>);

impl Camera {
    pub(crate) fn shoot(&mut self, scene: Scene) -> Result<Vec<u8>, png::EncodingError> {
        if let Some((_, png)) = self.0.iter().find(|(known, _)| *known == scene) {
            return Ok(png.clone());
        }
        let png = Canvas::of(&scene.screen).encode(scene.pixels, if scene.dark { DARK } else { LIGHT })?;
        self.0.truncate(KEPT_PICTURES - 1);
        self.0.push_front((scene, png.clone()));
        Ok(png)
    }
}

/// A place in the palette.
#[derive(Clone, Copy)]
enum Ink {
    Paper,
    Text,
    Faint,
    Panel,
    Accent,
    OnAccent,
}

struct Canvas {
    inks: Vec<u8>,
    size: Size,
    /// Where text may fall.
    clip: Rect,
}

impl Canvas {
    fn of(screen: &Screen) -> Self {
        let whole = screen.size.rect();
        let mut canvas = Self { inks: vec![Ink::Paper as u8; whole.area() as usize], size: screen.size, clip: whole };
        canvas.write("Mock phone", Rect::new(10, 0, 200, screen.size.height / 20), Ink::Faint);
        screen.elements.iter().for_each(|element| canvas.element(element));
        if let Some(keyboard) = screen.keyboard {
            canvas.keyboard(keyboard);
        }
        canvas
    }

    fn element(&mut self, element: &Element) {
        let (bounds, name) = (element.bounds, element.name().unwrap_or_default());
        let (inside, value) = (inset(bounds, 10, 0), element.value.as_deref().unwrap_or_default());
        match element.role {
            Role::Button => {
                self.fill(inset(bounds, 0, 2), Ink::Accent);
                self.write_centred(name, bounds, Ink::OnAccent);
            }
            Role::Heading => {
                self.write(name, bounds, Ink::Text);
                self.write(name, Rect { x: bounds.x + 1, ..bounds }, Ink::Text);
            }
            Role::Switch => {
                let is_on = element.checked == Some(true);
                let track = inset(Rect { x: inside.right() - 70, width: 70, ..bounds }, 0, bounds.height / 5);
                self.fill(bounds, Ink::Panel);
                self.write(name, inside, Ink::Text);
                self.fill(track, if is_on { Ink::Accent } else { Ink::Faint });
                self.write_centred(value, track, Ink::OnAccent);
            }
            Role::Slider => {
                let track = inset(bounds, 0, bounds.height / 3);
                self.fill(track, Ink::Panel);
                self.fill(Rect { width: track.width * value.parse().unwrap_or(0) / 100, ..track }, Ink::Accent);
            }
            role if role.is_field() || role == Role::Picker => {
                self.fill(bounds, if element.focused { Ink::Accent } else { Ink::Faint });
                self.fill(inset(bounds, 2, 2), Ink::Paper);
                match value {
                    "" if name.len() as i32 * GLYPH.width <= inside.width => self.write(name, inside, Ink::Faint),
                    _ => self.write(&value.replace('•', "*"), inside, Ink::Text),
                }
            }
            Role::Window if bounds == self.size.rect() => {}
            Role::Window | Role::Alert | Role::Menu | Role::MenuItem | Role::Cell | Role::Image => {
                self.fill(inset(bounds, 0, 1), Ink::Panel);
                self.write_centred(name, bounds, Ink::Text);
            }
            _ => self.write(name, bounds, Ink::Text),
        }
    }

    fn keyboard(&mut self, area: Rect) {
        self.fill(area, Ink::Panel);
        let (width, height) = (area.width / 10, self.size.height / 12);
        for (keys, row) in ["qwertyuiop", "asdfghjkl", "zxcvbnm"].into_iter().zip(0..) {
            let left = (area.width - keys.len() as i32 * width) / 2;
            for (key, column) in keys.chars().zip(0..) {
                let cap = inset(Rect::new(left + column * width, area.y + 8 + row * height, width, height), 3, 4);
                self.fill(cap, Ink::Paper);
                self.write_centred(&key.to_string(), cap, Ink::Text);
            }
        }
    }

    fn fill(&mut self, rect: Rect, ink: Ink) {
        let rect = rect.intersect(self.size.rect());
        let run = vec![ink as u8; rect.width as usize];
        for y in (rect.y..rect.bottom()).filter(|_| !run.is_empty()) {
            self.inks[(y * self.size.width + rect.x) as usize..][..run.len()].copy_from_slice(&run);
        }
    }

    fn write_centred(&mut self, text: &str, area: Rect, ink: Ink) {
        let spare = area.width - text.chars().count() as i32 * GLYPH.width;
        self.write(text, inset(area, spare.max(0) / 2, 0), ink);
    }

    /// Wraps at spaces, and leaves out what does not fit.
    fn write(&mut self, text: &str, area: Rect, ink: Ink) {
        let columns = (area.width / GLYPH.width).max(1) as usize;
        let mut lines = vec![String::new()];
        for word in text.split_inclusive(' ') {
            match lines.last_mut() {
                Some(line) if line.is_empty() || line.chars().count() + word.trim_end().chars().count() <= columns => {
                    line.push_str(word);
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines.truncate((area.height / GLYPH.height).max(1) as usize);
        self.clip = area.intersect(self.size.rect());
        let top = area.y + (area.height - lines.len() as i32 * GLYPH.height) / 2;
        let style = MonoTextStyle::new(&FONT_10X20, Gray8::new(ink as u8));
        for (line, row) in lines.iter().zip(0..) {
            let line: String = line.chars().take(columns).collect();
            let corner = graphics::Point::new(area.x, top + row * GLYPH.height);
            let Ok(_) = Text::with_baseline(&line, corner, style, Baseline::Top).draw(self);
        }
    }

    fn encode(&self, pixels: Size, palette: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, pixels.width as u32, pixels.height as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Up);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.scaled(pixels))?;
        writer.finish()?;
        Ok(png)
    }

    fn scaled(&self, to: Size) -> Vec<u8> {
        if to == self.size {
            return self.inks.clone();
        }
        let widen = |row: &[u8]| (0..to.width).map(|x| row[(x * self.size.width / to.width) as usize]).collect();
        let rows: Vec<Vec<u8>> = self.inks.chunks(self.size.width as usize).map(widen).collect();
        (0..to.height).map(|y| &rows[(y * self.size.height / to.height) as usize][..]).collect::<Vec<_>>().concat()
    }
}

impl DrawTarget for Canvas {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(graphics::Point { x, y }, ink) in pixels {
            if self.clip.contains(Point { x, y }) {
                self.inks[(y * self.size.width + x) as usize] = ink.luma();
            }
        }
        Ok(())
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> graphics::Size {
        graphics::Size::new(self.size.width as u32, self.size.height as u32)
    }
}

fn inset(rect: Rect, across: i32, down: i32) -> Rect {
    Rect::from_edges(rect.x + across, rect.y + down, rect.right() - across, rect.bottom() - down)
}

const GLYPH: Size = Size { width: 10, height: 20 };
const KEPT_PICTURES: usize = 32;
/// Red, green and blue for each [`Ink`].
const LIGHT: &[u8] = &[250, 250, 252, 24, 26, 32, 128, 134, 146, 226, 229, 236, 36, 99, 214, 255, 255, 255];
const DARK: &[u8] = &[20, 22, 28, 236, 238, 244, 128, 134, 146, 48, 52, 62, 58, 120, 232, 255, 255, 255];
