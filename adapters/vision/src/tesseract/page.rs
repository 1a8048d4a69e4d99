//! One line of a frame as tesseract reads best: black on white, at one size, with a margin.

use image::{GrayImage, Luma, Pixel, Rgb, RgbImage, imageops};
use tapproof_types::{geometry::Rect, ids::Digest};

/// `None` if the line hardly stands out from what is around it.
pub(super) fn draw(frame: &RgbImage, line: Rect) -> Option<GrayImage> {
    let whole = Rect::new(0, 0, frame.width() as i32, frame.height() as i32);
    let area = Rect::new(line.x - 1, line.y - 1, line.width + 2, line.height + 2).intersect(whole);
    let (width, height) = (area.width as u32, area.height as u32);
    let crop = imageops::crop_imm(frame, area.x as u32, area.y as u32, width, height).to_image();

    let is_rim = |&(x, y, _): &(u32, u32, _)| x == 0 || y == 0 || x == width - 1 || y == height - 1;
    let mut rim: Vec<Rgb<u8>> = crop.enumerate_pixels().filter(is_rim).map(|(.., pixel)| *pixel).collect();
    rim.sort_by_key(|pixel| pixel.to_luma().0);
    let paper = *rim.get(rim.len() / 2)?;
    // JPEG keeps brightness sharp and smears colour, so colour counts only where brightness tells nothing.
    let by_brightness = |pixel: &Rgb<u8>| pixel.to_luma().0[0].abs_diff(paper.to_luma().0[0]);
    let by_colour =
        |pixel: &Rgb<u8>| pixel.0.iter().zip(paper.0).map(|(own, paper)| own.abs_diff(paper)).max().unwrap_or(0);
    let inks: [Vec<u8>; 2] = [crop.pixels().map(by_brightness).collect(), crop.pixels().map(by_colour).collect()];
    let (ink, darkest) = inks.into_iter().find_map(|ink| {
        let darkest = ink.iter().copied().max().filter(|&darkest| darkest >= FAINTEST)?;
        Some((ink, f32::from(darkest)))
    })?;
    let shade = |ink: u8| (255.0 * (1.0 - (f32::from(ink) / darkest - 0.1) / 0.8)) as u8;
    let plain = GrayImage::from_raw(width, height, ink.into_iter().map(shade).collect())?;

    // A lone "=" or "-" is far less tall than the line that it would stand in.
    let is_flat = width <= height * 6 && height < 14 && width > height;
    let scale = (HEIGHT / if is_flat { width.min(height * 2) } else { height } as f32).min(WIDEST / width as f32);
    let [width, height] = [width, height].map(|side| ((side as f32 * scale).round() as u32).max(1));
    let scaled = imageops::resize(&plain, width, height, imageops::FilterType::CatmullRom);
    let mut page = GrayImage::from_pixel(width + 2 * MARGIN, HEIGHT as u32 + MARGIN, Luma([255]));
    let top = (page.height() - height) / 2;
    imageops::replace(&mut page, &scaled, MARGIN.into(), top.into());
    Some(page)
}

/// Pages are all of one height, so their bytes alone tell them apart.
pub(super) fn digest(page: &GrayImage) -> Digest {
    Digest::of(page.as_raw())
}

/// An uncompressed TIFF, the one format in which tesseract takes several pages on its stdin.
pub(super) fn tiff(pages: &[&GrayImage]) -> Vec<u8> {
    let mut file = b"II*\0".to_vec();
    for page in pages {
        // Each page is the offset of its directory, its pixels, and that directory.
        let (pixels_at, length) = (file.len() as u32 + 4, page.as_raw().len() as u32);
        let directory_at = (pixels_at + length).next_multiple_of(2);
        file.extend(directory_at.to_le_bytes());
        file.extend(page.as_raw());
        file.resize(directory_at as usize, 0);
        let (width, height) = page.dimensions();
        // Width, height, bits, no compression, zero is black, and one strip: its place, rows and length.
        let tags = [
            (256u16, width),
            (257, height),
            (258, 8),
            (259, 1),
            (262, 1),
            (273, pixels_at),
            (278, height),
            (279, length),
        ];
        file.extend((tags.len() as u16).to_le_bytes());
        for (tag, value) in tags {
            const ONE_LONG: [u8; 6] = [4, 0, 1, 0, 0, 0];
            file.extend(tag.to_le_bytes().into_iter().chain(ONE_LONG).chain(value.to_le_bytes()));
        }
    }
    file.extend([0; 4]);
    file
}

const FAINTEST: u8 = 48;
const HEIGHT: f32 = 36.0;
const WIDEST: f32 = 8_000.0;
const MARGIN: u32 = 12;
