//! Turns a driver's screenshot into the small JPEG that is kept as evidence, with secrets painted out.

use std::io::Cursor;

pub use image::RgbImage;
use image::{
    ExtendedColorType, ImageEncoder, ImageFormat, ImageReader, Limits,
    codecs::png::{CompressionType, FilterType, PngEncoder},
};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Rect, Size},
};

pub struct Picture {
    pub jpeg: Vec<u8>,
    pub width: u32,
    pub height: u32,
}

/// Paints `masks`, which are in the units of `screen`, over a PNG or JPEG, and scales it down until neither side is
/// longer than `longest_side`. It takes milliseconds of processor time, so call it where blocking is allowed.
pub fn prepare(bytes: &[u8], screen: Size, masks: &[Rect], longest_side: u32) -> Result<Picture, Error> {
    let reader = open(bytes)?;
    if masks.is_empty() && reader.format() == Some(ImageFormat::Jpeg) && bytes.len() <= SMALL_ENOUGH {
        let (width, height) = open(bytes)?.into_dimensions().map_err(unreadable)?;
        if width.max(height) <= longest_side {
            return Ok(Picture { jpeg: bytes.to_vec(), width, height });
        }
    }
    let mut pixels = Pixels::decode(reader)?;
    if !masks.is_empty() {
        pixels.mask(screen, masks);
    }
    pixels.shrink(longest_side.max(1) as usize).encode()
}

/// A PNG, made quickly, of rows of pixels as a display holds them: blue, green, red and a byte that means nothing.
pub fn png_of_frame(frame: &[u8], width: u32, height: u32) -> Result<Vec<u8>, Error> {
    let rgb: Vec<u8> = frame.as_chunks().0.iter().flat_map(|&[blue, green, red, _]| [red, green, blue]).collect();
    if rgb.len() as u64 != u64::from(width) * u64::from(height) * 3 {
        return Err(unreadable(format!("{} bytes are not {width}x{height} pixels", frame.len())));
    }
    let mut png = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Up);
    encoder.write_image(&rgb, width, height, ExtendedColorType::Rgb8).map_err(unreadable)?;
    Ok(png)
}

/// A PNG or JPEG at its own size, with `masks` painted over as [`prepare`] paints them.
pub fn painted(bytes: &[u8], screen: Size, masks: &[Rect]) -> Result<RgbImage, Error> {
    let mut pixels = Pixels::decode(open(bytes)?)?;
    if !masks.is_empty() {
        pixels.mask(screen, masks);
    }
    RgbImage::from_raw(pixels.width as u32, pixels.height as u32, pixels.rgb)
        .ok_or_else(|| unreadable("it is cut short"))
}

fn open(bytes: &[u8]) -> Result<ImageReader<Cursor<&[u8]>>, Error> {
    let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(unreadable)?;
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height) = (Some(MAX_SIDE), Some(MAX_SIDE));
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    Ok(reader)
}

/// Rows of red, green and blue bytes.
struct Pixels {
    rgb: Vec<u8>,
    width: usize,
    height: usize,
}

impl Pixels {
    fn decode(reader: ImageReader<Cursor<&[u8]>>) -> Result<Self, Error> {
        let image = reader.decode().map_err(unreadable)?.into_rgb8();
        let (width, height) = (image.width() as usize, image.height() as usize);
        if width == 0 || height == 0 {
            return Err(unreadable("it has no pixels"));
        }
        Ok(Self { rgb: image.into_raw(), width, height })
    }

    fn mask(&mut self, screen: Size, masks: &[Rect]) {
        let across = self.width as f64 / f64::from(screen.width);
        let down = self.height as f64 / f64::from(screen.height);
        // A picture of another shape (the device turned meanwhile) has its secrets in unknown places.
        if screen.rect().is_empty() || !(0.9..1.1).contains(&(across / down)) {
            return self.rgb.fill(MASK_GREY);
        }
        let span = |start: i32, end: i32, scale: f64, length: usize| {
            let pixel = |at: f64| (at as usize).min(length);
            pixel((f64::from(start) - MARGIN) * scale)..pixel(((f64::from(end) + MARGIN) * scale).ceil())
        };
        for mask in masks.iter().filter(|mask| !mask.is_empty()) {
            let columns = span(mask.x, mask.right(), across, self.width);
            for row in span(mask.y, mask.bottom(), down, self.height) {
                self.rgb[(row * self.width + columns.start) * 3..(row * self.width + columns.end) * 3].fill(MASK_GREY);
            }
        }
    }

    /// Each new pixel is the mean of those that it stands for, which keeps thin strokes readable.
    fn shrink(self, longest_side: usize) -> Self {
        let longest = self.width.max(self.height);
        if longest <= longest_side {
            return self;
        }
        let scaled = |side: usize| ((side * longest_side + longest / 2) / longest).max(1);
        let (width, height) = (scaled(self.width), scaled(self.height));
        let mut rgb = Vec::with_capacity(width * height * 3);
        for y in 0..height {
            let rows = y * self.height / height..(y + 1) * self.height / height;
            for x in 0..width {
                let (left, right) = (x * self.width / width, (x + 1) * self.width / width);
                let mut sum = [0; 3];
                for row in rows.clone() {
                    let (run, _) = self.rgb[(row * self.width + left) * 3..(row * self.width + right) * 3].as_chunks();
                    for &[red, green, blue] in run {
                        sum = [sum[0] + usize::from(red), sum[1] + usize::from(green), sum[2] + usize::from(blue)];
                    }
                }
                rgb.extend(sum.map(|channel| (channel / (rows.len() * (right - left))) as u8));
            }
        }
        Self { rgb, width, height }
    }

    fn encode(&self) -> Result<Picture, Error> {
        let (width, height) = (self.width as u16, self.height as u16);
        let mut jpeg = Vec::new();
        // `image` has an encoder too, but it has no SIMD, and took a third of a busy lab's processor time.
        let mut encoder = Encoder::new(&mut jpeg, QUALITY);
        encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
        encoder.encode(&self.rgb, width, height, ColorType::Rgb).map_err(unreadable)?;
        Ok(Picture { jpeg, width: width.into(), height: height.into() })
    }
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("the screenshot is not a usable PNG or JPEG: {why}"))
}

const MAX_SIDE: u32 = 16_384;
const MAX_DECODED_BYTES: u64 = 256 << 20;
const SMALL_ENOUGH: usize = 256 << 10;
const QUALITY: u8 = 70;
/// In screen units: glyphs overhang their bounds.
const MARGIN: f64 = 3.0;
const MASK_GREY: u8 = 40;

#[cfg(test)]
mod tests {
    use image::Rgb;

    use super::*;

    const SCREEN: Size = Size { width: 100, height: 200 };

    fn white(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        RgbImage::from_pixel(width, height, Rgb([255; 3])).write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    }

    fn is_dark(picture: &Picture, x: u32, y: u32) -> bool {
        image::load_from_memory(&picture.jpeg).unwrap().into_rgb8().get_pixel(x, y).0[0] < 80
    }

    #[test]
    fn a_mask_lands_on_its_element_at_any_scale() {
        let masks = [Rect::new(20, 100, 40, 20), Rect::new(i32::MAX - 1, i32::MIN, 9, 9)];
        let picture = prepare(&white(300, 600, ImageFormat::Png), SCREEN, &masks, 400).unwrap();
        assert_eq!((picture.width, picture.height), (200, 400));
        assert!(is_dark(&picture, 38, 198) && is_dark(&picture, 121, 241));
        assert!(!is_dark(&picture, 80, 180) && !is_dark(&picture, 140, 220));
    }

    #[test]
    fn a_small_jpeg_passes_through_unless_it_needs_a_mask() {
        let jpeg = white(100, 200, ImageFormat::Jpeg);
        assert_eq!(prepare(&jpeg, SCREEN, &[], 200).unwrap().jpeg, jpeg);
        assert_eq!(prepare(&jpeg, SCREEN, &[], 100).unwrap().height, 100);
        assert!(is_dark(&prepare(&jpeg, SCREEN, &[Rect::new(0, 0, 20, 20)], 200).unwrap(), 10, 10));
    }

    #[test]
    fn masks_that_cannot_be_placed_cover_everything() {
        for screen in [SCREEN, Size::default()] {
            let picture = prepare(&white(200, 100, ImageFormat::Png), screen, &[Rect::new(0, 0, 5, 5)], 200).unwrap();
            assert!(is_dark(&picture, 190, 90));
        }
    }

    #[test]
    fn rubbish_and_giants_are_refused() {
        let png = white(100, 200, ImageFormat::Png);
        for bytes in [b"error: no device".as_slice(), &png[..60], &white(MAX_SIDE + 1, 1, ImageFormat::Png)] {
            assert_eq!(prepare(bytes, SCREEN, &[], 200).err().unwrap().code, Code::EvidenceUnavailable);
        }
    }
}
