//! Where the lines of text in a frame may be, told from edges alone, so that colours do not matter.
//!
//! Touching edges make a shape. A shape that frames others is a button or a card, and is put aside; the rest are glyphs,
//! and glyphs that stand close on one row, within one frame, are a line.

use std::ops::Range;

use image::RgbImage;
use tapproof_types::geometry::Rect;

/// The lines, and whether they are all that the frame may have.
pub(super) fn find(frame: &RgbImage) -> (Vec<Rect>, bool) {
    let edges = Edges::of(frame);
    let mut shapes = edges.clone().shapes();
    // A photograph has thousands of specks, and the work below grows with the square of their number.
    shapes.sort_by_key(|shape| std::cmp::Reverse(shape.bounds.height));
    let has_every_shape = shapes.len() <= MOST_SHAPES;
    shapes.truncate(MOST_SHAPES);
    let tallest = (frame.width().min(frame.height()) / 3) as i32;
    let is_frame = |shape: &&Shape| shape.bounds.height > tallest || shape.frames(&shapes);
    let (frames, glyphs): (Vec<&Shape>, Vec<&Shape>) = shapes.iter().partition(is_frame);

    let piece = |glyph: &Shape| {
        let around = frames.iter().map(|frame| frame.bounds).filter(|&frame| encloses(frame, glyph.bounds));
        Piece { bounds: glyph.bounds, frame: around.min_by_key(|frame| frame.area()) }
    };
    let runs = merge(glyphs.into_iter().filter(|glyph| !is_rule(glyph.bounds)).map(piece).collect(), are_on_one_line);
    let parted = |run: Piece| edges.part(run.bounds).into_iter().map(move |bounds| Piece { bounds, ..run });
    let pieces = merge(merge(runs.into_iter().flat_map(parted).collect(), are_one_glyph), are_on_one_line);

    let mut lines: Vec<Rect> = pieces.into_iter().map(|piece| piece.bounds).collect();
    lines.retain(|line| line.width.max(line.height) >= SMALLEST && line.height <= tallest);
    lines.sort_by_key(|line| std::cmp::Reverse(line.area()));
    // What lies inside a line is the hole in one of its letters.
    let is_own = |&line: &Rect| !lines.iter().any(|&other| encloses(other, line));
    let mut own = lines.iter().copied().filter(is_own);
    let kept: Vec<Rect> = own.by_ref().take(MOST_LINES).collect();
    let is_whole = has_every_shape && own.next().is_none();
    (kept, is_whole)
}

#[derive(Clone)]
struct Edges {
    is_edge: Vec<bool>,
    width: usize,
}

struct Shape {
    bounds: Rect,
    /// Its top and its bottom are straight for most of its width.
    is_boxy: bool,
}

#[derive(Clone, Copy)]
struct Piece {
    bounds: Rect,
    frame: Option<Rect>,
}

impl Edges {
    fn of(frame: &RgbImage) -> Self {
        let (width, (pixels, _)) = (frame.width() as usize, frame.as_raw().as_chunks::<3>());
        let mut is_edge = vec![false; pixels.len()];
        for (at, pixel) in pixels.iter().enumerate() {
            let neighbours =
                [((at + 1) % width > 0).then_some(at + 1), Some(at + width).filter(|&below| below < pixels.len())];
            for next in neighbours.into_iter().flatten() {
                if pixel.iter().zip(pixels[next]).any(|(own, other)| own.abs_diff(other) >= CONTRAST) {
                    (is_edge[at], is_edge[next]) = (true, true);
                }
            }
        }
        Self { is_edge, width }
    }

    /// Parts lines that are set so tight that a "y" touches the "d" below it, at the row where they nearly do not.
    fn part(&self, run: Rect) -> Vec<Rect> {
        let row = |y: i32| (run.x..run.right()).filter(move |&x| self.is_edge[y as usize * self.width + x as usize]);
        let counts: Vec<usize> = (run.y..run.bottom()).map(|y| row(y).count()).collect();
        let fullest = |rows: &[usize]| rows.iter().copied().max().unwrap_or(0);
        let margin = (counts.len() / 3).max(SMALLEST as usize);
        let neck = (margin..counts.len().saturating_sub(margin)).min_by_key(|&at| counts[at]);
        let is_thin = |&at: &usize| counts[at].max(2) * 5 <= fullest(&counts[..at]).min(fullest(&counts[at..]));
        let Some(neck) = neck.filter(is_thin).map(|at| run.y + at as i32) else { return vec![run] };
        let tight =
            |rows: Range<i32>| rows.flat_map(|y| row(y).map(move |x| Rect::new(x, y, 1, 1))).reduce(Rect::union);
        [run.y..neck, neck + 1..run.bottom()].into_iter().filter_map(tight).flat_map(|half| self.part(half)).collect()
    }

    fn shapes(mut self) -> Vec<Shape> {
        let (width, height) = (self.width, self.is_edge.len() / self.width);
        let (mut shapes, mut members) = (Vec::new(), Vec::<(usize, usize)>::new());
        for start in 0..self.is_edge.len() {
            if !std::mem::take(&mut self.is_edge[start]) {
                continue;
            }
            members.clear();
            members.push((start % width, start / width));
            let mut visited = 0;
            while let Some(&(x, y)) = members.get(visited) {
                visited += 1;
                for y in y.saturating_sub(1)..(y + 2).min(height) {
                    for x in x.saturating_sub(1)..(x + 2).min(width) {
                        if std::mem::take(&mut self.is_edge[y * width + x]) {
                            members.push((x, y));
                        }
                    }
                }
            }
            shapes.extend(Shape::of(&members));
        }
        shapes
    }
}

impl Shape {
    /// `None` for a speck of noise.
    fn of(pixels: &[(usize, usize)]) -> Option<Self> {
        let dots = pixels.iter().map(|&(x, y)| Rect::new(x as i32, y as i32, 1, 1));
        let bounds = dots.reduce(Rect::union).filter(|_| pixels.len() >= 6)?;
        let is_straight =
            |row: i32| pixels.iter().filter(|&&(_, y)| y as i32 == row).count() as i32 * 10 >= bounds.width * 7;
        Some(Self { bounds, is_boxy: is_straight(bounds.y + 1) && is_straight(bounds.bottom() - 2) })
    }

    /// A large "8" has shapes inside it too; but it is no box, and they lie within a stroke's width of its outline.
    fn frames(&self, shapes: &[Shape]) -> bool {
        let own = self.bounds;
        let inside = shapes.iter().map(|shape| shape.bounds).filter(|&other| encloses(own, other));
        let Some(inside) = inside.reduce(Rect::union) else { return false };
        let margins =
            [inside.x - own.x, inside.y - own.y, own.right() - inside.right(), own.bottom() - inside.bottom()];
        (self.is_boxy && own.width * 10 >= own.height * 9) || margins.iter().all(|margin| margin * 9 >= own.height * 2)
    }
}

/// Joins pieces of one frame until no two belong together.
fn merge(mut pieces: Vec<Piece>, belong: fn(Rect, Rect) -> bool) -> Vec<Piece> {
    pieces.sort_by_key(|piece| piece.bounds.x);
    let mut merged = Vec::<Piece>::new();
    for mut piece in pieces {
        while let Some(at) =
            merged.iter().position(|other| other.frame == piece.frame && belong(other.bounds, piece.bounds))
        {
            piece.bounds = piece.bounds.union(merged.swap_remove(at).bounds);
        }
        merged.push(piece);
    }
    merged
}

fn are_on_one_line(a: Rect, b: Rect) -> bool {
    let (short, tall) = (a.height.min(b.height), a.height.max(b.height));
    let level = a.bottom().min(b.bottom()) - a.y.max(b.y);
    // Two lines of small text beside an icon are both level with it, and must not become one.
    let small = if a.height < b.height { a } else { b };
    let is_mark = small.width <= tall;
    level * 2 >= short && a.gap(b) <= f64::from(tall) * WIDEST_SPACE && (short * 2 >= tall || is_mark)
}

/// One lies over the other, as a dot or an accent does, or the two bars of "=".
fn are_one_glyph(a: Rect, b: Rect) -> bool {
    let (small, large) = if a.height < b.height { (a, b) } else { (b, a) };
    let is_over = (large.x..large.right()).contains(&small.centre().x);
    let is_mark = small.height * 2 <= large.height && small.width <= large.height;
    let are_bars = large.height * 2 <= large.width && large.width <= large.height * 8 && a.width.abs_diff(b.width) <= 2;
    is_over
        && ((is_mark && a.gap(b) * 3.0 <= f64::from(large.height)) || (are_bars && a.gap(b) <= f64::from(large.height)))
}

/// A divider or a border.
fn is_rule(shape: Rect) -> bool {
    shape.width.min(shape.height) <= 5 && shape.width.max(shape.height) > 48
}

fn encloses(outer: Rect, inner: Rect) -> bool {
    outer != inner && outer.intersect(inner) == inner
}

/// The step in any colour channel that makes an edge. JPEG's ringing stays below it.
const CONTRAST: u8 = 44;
/// Between two words of one line, in heights of the line.
const WIDEST_SPACE: f64 = 0.9;
const SMALLEST: i32 = 8;
const MOST_SHAPES: usize = 6_000;
const MOST_LINES: usize = 300;
