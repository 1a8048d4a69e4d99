//! `screenshot_matches`: the lossless picture that is kept of a screen, and how it compares with its baseline.
//! A masked pixel is a transparent one.

use std::io::Cursor;

use image::{ImageFormat, ImageReader, Limits, RgbImage, Rgba, RgbaImage, buffer::ConvertBuffer, imageops};
use tapproof_plan::{Baseline, Check, PlanFile};
use tapproof_protocol::task::Pictures;
use tapproof_screen::{
    Screen, Tree,
    act::{Use, choose},
    doubt::{Doubt, DoubtKind},
    mask,
};
use tapproof_types::{geometry::Rect, ids::Digest};

use crate::{
    finding::{Finding, Holds},
    history::History,
};

/// What one picture showed of one criterion.
#[derive(Clone)]
pub struct Comparison {
    pub(crate) check: Check,
    pub(crate) finding: Finding,
}

/// The part of a screen that a criterion is about, and the parts of that to leave out.
struct Frame {
    area: Rect,
    masks: Vec<Rect>,
}

impl History {
    /// The criterion's baseline for this kind of device, as it is now turned.
    pub fn baseline_of<'c>(&self, check: &'c Check) -> Option<&'c PlanFile> {
        check.baseline()?.pictures.get(&self.kind_of_device(&self.last.as_ref()?.screen))
    }

    /// The PNG to keep for a criterion, from a picture of the last read's screen. `None` if its element is not in view.
    pub fn picture_for(&self, check: &Check, whole: &RgbImage) -> Option<Vec<u8>> {
        let screen = &self.last.as_ref()?.screen;
        let frame = Frame::of(check.baseline()?, screen)?;
        let part = in_pixels(frame.area, screen.size.rect(), whole.dimensions());
        let [x, y, width, height] = [part.x, part.y, part.width, part.height].map(i32::unsigned_abs);
        let mut picture: RgbaImage = imageops::crop_imm(whole, x, y, width, height).to_image().convert();
        let is_masked = frame.masked(picture.dimensions());
        picture
            .pixels_mut()
            .zip(is_masked)
            .filter(|(_, is_masked)| *is_masked)
            .for_each(|(pixel, _)| *pixel = Rgba([0; 4]));
        let mut png = Cursor::new(Vec::new());
        picture.write_to(&mut png, ImageFormat::Png).ok().map(|()| png.into_inner())
    }

    /// Compares a picture of the last read's screen with the content of [`Self::baseline_of`].
    pub fn compare(&self, check: &Check, picture: &[u8], baseline: Option<&[u8]>) -> Option<Comparison> {
        let (own, screen) = (check.baseline()?, &self.last.as_ref()?.screen);
        let (frame, kind) = (Frame::of(own, screen)?, self.kind_of_device(screen));
        let file = format!("{}.{kind}.png", own.file);
        let finding = match baseline {
            Some(baseline) => frame.compare(picture, baseline, own.tolerance),
            None => {
                Finding::new(Holds::Undecided, format!("there is no baseline {file}; --update-baselines writes it"))
            }
        };
        let id = |content: &[u8]| Digest::of(content).short().to_owned();
        let is_match = finding.holds == Holds::Yes;
        let finding = match own.update && !is_match {
            true => Finding::new(Holds::Yes, "a picture was taken")
                .doubted(Doubt::new(DoubtKind::NewBaseline, format!("it is the new baseline {file}"))),
            false => finding,
        };
        let pictures = Some(Pictures { actual: id(picture), baseline: baseline.map(id), file, is_match });
        Some(Comparison { check: check.clone(), finding: Finding { pictures, ..finding } })
    }

    /// `web-390x844`, `android-pixel-8-1080x2400-dark`
    fn kind_of_device(&self, screen: &Screen) -> String {
        let model = self.model.iter().flat_map(|model| model.split(|c: char| !c.is_ascii_alphanumeric()));
        let size = format!("{}x{}", screen.size.width, screen.size.height);
        let parts = std::iter::once(self.platform.as_str()).chain(model.filter(|word| !word.is_empty()));
        let parts = parts.chain([size.as_str()]).chain((self.plan.dark_mode == Some(true)).then_some("dark"));
        parts.collect::<Vec<_>>().join("-").to_lowercase()
    }
}

impl Comparison {
    pub fn is_match(&self) -> bool {
        self.finding.holds == Holds::Yes
    }
}

impl Frame {
    fn of(baseline: &Baseline, screen: &Screen) -> Option<Self> {
        let tree = Tree::new(screen);
        let area = match &baseline.selector {
            Some(selector) => screen.clipped_bounds(choose(&tree, selector, Use::See).ok()?),
            None => screen.size.rect(),
        };
        let named =
            baseline.mask.iter().flat_map(|selector| selector.find(&tree)).filter(|&index| tree.is_visible(index));
        let masks = named.map(|index| screen.clipped_bounds(index)).chain(mask::areas(screen));
        // Glyphs overhang their bounds.
        let widened = |own: Rect| {
            let [left, top] = [own.x, own.y].map(|edge| edge.saturating_sub(MARGIN));
            Rect::from_edges(left, top, own.right().saturating_add(MARGIN), own.bottom().saturating_add(MARGIN))
        };
        (!area.is_empty()).then(|| Self { area, masks: masks.map(widened).collect() })
    }

    /// For each pixel of a picture of the area, row by row.
    fn masked(&self, (width, height): (u32, u32)) -> Vec<bool> {
        let mut is_masked = vec![false; width as usize * height as usize];
        for mask in self.masks.iter().map(|&mask| in_pixels(mask, self.area, (width, height))) {
            for row in (mask.y..mask.bottom()).filter(|_| !mask.is_empty()).map(|row| row as usize * width as usize) {
                is_masked[row + mask.x as usize..row + mask.right() as usize].fill(true);
            }
        }
        is_masked
    }

    fn compare(&self, picture: &[u8], baseline: &[u8], tolerance: f64) -> Finding {
        let (Some(picture), Some(baseline)) = (decode(picture), decode(baseline)) else {
            return Finding::new(Holds::Undecided, "its baseline is not a PNG file that can be read");
        };
        let ((width, height), (old_width, old_height)) = (picture.dimensions(), baseline.dimensions());
        if (width, height) != (old_width, old_height) {
            let message = format!("it is {width}x{height} pixels, and its baseline {old_width}x{old_height}");
            return Finding::new(Holds::No, message);
        }
        let (mut compared, mut different) = (0_u32, 0_u32);
        for ((new, old), is_masked) in picture.pixels().zip(baseline.pixels()).zip(self.masked((width, height))) {
            // What was masked when the baseline was taken may have had another size.
            if !is_masked && old[3] > 0 {
                compared += 1;
                different += u32::from(differs(*new, *old));
            }
        }
        let share = f64::from(different) / f64::from(compared);
        match different {
            _ if compared == 0 => Finding::new(Holds::Undecided, "all of it is masked"),
            0 => Finding::new(Holds::Yes, "it is the same as its baseline"),
            _ => Finding::new(
                if share <= tolerance { Holds::Yes } else { Holds::No },
                format!("{different} pixels ({:.2}%) differ from its baseline", share * 100.0),
            ),
        }
    }
}

/// A PNG that is pale where the two are alike or masked, and red where they differ.
pub fn difference(picture: &[u8], baseline: &[u8]) -> Option<Vec<u8>> {
    let (picture, baseline) = (decode(picture)?, decode(baseline)?);
    let pale = |channel: u8| 255 - (255 - channel) / 4;
    let mark = |x, y| match (*picture.get_pixel(x, y), baseline.get_pixel_checked(x, y)) {
        (new, Some(old)) if new[3] == 0 || old[3] == 0 => Rgba([0; 4]),
        (new, Some(&old)) if !differs(new, old) => Rgba([pale(new[0]), pale(new[1]), pale(new[2]), 255]),
        _ => Rgba([220, 0, 0, 255]),
    };
    let mut png = Cursor::new(Vec::new());
    RgbaImage::from_fn(picture.width(), picture.height(), mark).write_to(&mut png, ImageFormat::Png).ok()?;
    Some(png.into_inner())
}

/// A part of a picture of the whole screen, as PNG.
pub fn crop(whole: &RgbImage, screen: Rect, part: Rect) -> Option<Vec<u8>> {
    let part = Some(in_pixels(part, screen, whole.dimensions())).filter(|part| !part.is_empty())?;
    let [x, y, width, height] = [part.x, part.y, part.width, part.height].map(i32::unsigned_abs);
    let mut png = Cursor::new(Vec::new());
    imageops::crop_imm(whole, x, y, width, height).to_image().write_to(&mut png, ImageFormat::Png).ok()?;
    Some(png.into_inner())
}

/// Maestro's score: the percentage of the pixels whose colours are within a tenth of the greatest distance.
pub fn likeness(picture: &[u8], baseline: &[u8]) -> Result<f64, String> {
    let (picture, baseline) =
        decode(picture).zip(decode(baseline)).ok_or("its baseline is not a PNG file that can be read")?;
    let ((width, height), (old_width, old_height)) = (picture.dimensions(), baseline.dimensions());
    if (width, height) != (old_width, old_height) {
        return Err(format!("it is {width}x{height} pixels, and its baseline {old_width}x{old_height}"));
    }
    let is_alike = |(new, old): &(&Rgba<u8>, &Rgba<u8>)| {
        (0..3).map(|channel| u32::from(new[channel].abs_diff(old[channel])).pow(2)).sum::<u32>() * 100 <= 3 * 255 * 255
    };
    let alike = picture.pixels().zip(baseline.pixels()).filter(is_alike).count();
    Ok(alike as f64 * 100.0 / (f64::from(width) * f64::from(height)))
}

fn differs(new: Rgba<u8>, old: Rgba<u8>) -> bool {
    new.0.into_iter().zip(old.0).any(|(new, old)| new.abs_diff(old) > NOISE)
}

fn decode(png: &[u8]) -> Option<RgbaImage> {
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(png), ImageFormat::Png), Limits::default());
    (limits.max_image_width, limits.max_image_height) = (Some(LONGEST_SIDE), Some(LONGEST_SIDE));
    reader.limits(limits);
    Some(reader.decode().ok()?.into_rgba8())
}

/// The pixels of a part of `whole`, in a picture of that.
fn in_pixels(part: Rect, whole: Rect, (width, height): (u32, u32)) -> Rect {
    let scale = |at: i32, start: i32, length: i32, pixels: u32| {
        ((f64::from(at) - f64::from(start)) / f64::from(length) * f64::from(pixels)).round().clamp(0.0, pixels.into())
            as i32
    };
    let [left, right] = [part.x, part.right()].map(|x| scale(x, whole.x, whole.width, width));
    let [top, bottom] = [part.y, part.bottom()].map(|y| scale(y, whole.y, whole.height, height));
    Rect::from_edges(left, top, right, bottom)
}

/// Two drawings of one screen may differ by this much in a channel.
const NOISE: u8 = 4;
/// In screen units.
const MARGIN: i32 = 2;
const LONGEST_SIDE: u32 = 8192;
