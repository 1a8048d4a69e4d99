//! How much each screenshot differs from its lane's unmodified one, and from the other lanes'. It tells a reviewer
//! where to look first, and nothing reads it to decide a status.

use image::{DynamicImage, GrayImage, ImageReader};

use crate::ledger::{Comparison, Folder, Ledger, Likeness, Picture};

/// A picture in grey, at one size whatever its screen's, with its difference hash.
struct Sample {
    pixels: GrayImage,
    hash: u64,
}

pub(crate) fn precheck(ledger: &mut Ledger, folder: &Folder) {
    let sample = |picture: Option<&Picture>| {
        let bytes = std::io::Cursor::new(folder.picture(picture?)?);
        Some(Sample::of(&ImageReader::new(bytes).with_guessed_format().ok()?.decode().ok()?))
    };
    let baselines = ledger.lanes.iter().map(|lane| (&lane.lane_id, lane.baseline.as_ref()));
    let baselines: Vec<_> =
        baselines.filter_map(|(lane, seen)| Some((lane, sample(seen?.screenshot.as_ref())?))).collect();
    for records in ledger.records.chunk_by_mut(|a, b| a.case == b.case) {
        let samples: Vec<_> = records.iter().map(|own| (own.lane_id.clone(), sample(own.screenshot()))).collect();
        for (record, (lane, own)) in records.iter_mut().zip(&samples) {
            let Some(own) = own else { continue };
            let before = baselines.iter().filter(|(id, _)| *id == lane).map(|(_, before)| own.compare(before, None));
            let others = samples.iter().filter(|(other, _)| other != lane);
            let across = others.filter_map(|(other, theirs)| Some(own.compare(theirs.as_ref()?, Some(other.clone()))));
            record.precheck = before.chain(across).collect();
        }
    }
}

impl Sample {
    fn of(picture: &DynamicImage) -> Self {
        let small = picture.thumbnail_exact(360, 720).grayscale();
        let tiny = small.thumbnail_exact(9, 8).into_luma8();
        let rises = tiny.chunks(9).flat_map(|row| row.windows(2)).map(|pair| u64::from(pair[0] < pair[1]));
        Self { hash: rises.fold(0, |hash, bit| hash << 1 | bit), pixels: small.into_luma8() }
    }

    fn compare(&self, other: &Self, against: Option<String>) -> Comparison {
        let (mut sum, mut far) = (0, 0);
        for (own, theirs) in self.pixels.iter().zip(other.pixels.iter()) {
            sum += u32::from(own.abs_diff(*theirs));
            far += u32::from(own.abs_diff(*theirs) > NOISE);
        }
        let share = |part: f64| (part / self.pixels.len() as f64 * 1e5).round() / 1e5;
        let (error, ratio) = (share(f64::from(sum) / 255.0), share(far.into()));
        let distance = (self.hash ^ other.hash).count_ones();
        let result = match () {
            () if far == 0 => Likeness::Identical,
            () if error <= 0.08 && ratio <= 0.18 && distance <= 12 => Likeness::Similar,
            () if error >= 0.35 || (ratio >= 0.70 && distance >= 20) => Likeness::Different,
            () => Likeness::NeedsCheck,
        };
        Comparison {
            against,
            result,
            mean_absolute_error: error,
            pixel_difference_ratio: ratio,
            dhash_distance: distance,
        }
    }
}

const NOISE: u8 = 24;

#[cfg(test)]
mod tests {
    use image::Luma;

    use super::*;

    #[test]
    fn a_changed_word_is_told_from_no_change_and_from_a_blank_screen() {
        let screen =
            |shade: fn(u32, u32) -> u8| Sample::of(&GrayImage::from_fn(400, 800, |x, y| Luma([shade(x, y)])).into());
        let page = screen(|_, y| if y < 100 { 40 } else { 250 });
        let results = [
            screen(|_, y| if y < 100 { 44 } else { 246 }),
            screen(|x, y| if y < 100 || (x < 40 && y < 120) { 40 } else { 250 }),
            screen(|_, y| if y < 300 { 40 } else { 250 }),
            screen(|_, _| 0),
        ]
        .map(|other| page.compare(&other, None).result);
        assert_eq!(results, [Likeness::Identical, Likeness::Similar, Likeness::NeedsCheck, Likeness::Different]);
    }
}
