//! Takes what is private out of a picture.

use image::RgbImage;

use super::canvas::{Canvas, Color};
use crate::vision::{Blur, PrivateAreas};

/// A blurred area keeps only the mean colours of this many cells across and down, so nothing can sharpen it again.
const CELLS_IN_AN_AREA: usize = 2;
/// A face may fill most of a picture, so one that is wholly blurred keeps only this many.
const CELLS_IN_A_PICTURE: usize = 5;
const BLACK: Color = [0; 3];

/// What must not be seen in one frame.
#[derive(Clone, Debug, Default)]
pub struct PrivacyMask {
    pub black: PrivateAreas,
    pub blur: Blur,
}

impl PrivacyMask {
    pub(super) fn apply(&self, canvas: &mut Canvas, frame_size: [i32; 2]) {
        // The first time keeps their colours out of what is blurred beside them.
        self.black_out(canvas, frame_size);
        let (width, height) = canvas.picture.dimensions();
        match &self.blur {
            Blur::Areas(areas) if areas.is_empty() => return,
            Blur::Areas(areas) => {
                for area in areas {
                    let [left, top, right, bottom] = canvas.place_box(*area);
                    let [right, bottom] = [(right.ceil() as u32).min(width), (bottom.ceil() as u32).min(height)];
                    blur(&mut canvas.picture, [left as u32, top as u32, right, bottom], CELLS_IN_AN_AREA);
                }
            }
            Blur::Everything => blur(&mut canvas.picture, [0, 0, width, height], CELLS_IN_A_PICTURE),
        }
        self.black_out(canvas, frame_size);
    }

    fn black_out(&self, canvas: &mut Canvas, frame_size: [i32; 2]) {
        for polygon in self.black.in_pixels(frame_size) {
            canvas.paint(&polygon, |_| BLACK);
            // Scaling has mixed the polygon's outermost pixels into their neighbours.
            canvas.polygon(&polygon, BLACK);
        }
    }
}

/// Replaces the area by smooth shades between the mean colours of its cells.
fn blur(picture: &mut RgbImage, [left, top, right, bottom]: [u32; 4], max_cells: usize) {
    if left >= right || top >= bottom {
        return;
    }
    let [width, height] = [right - left, bottom - top].map(|side| side as usize);
    let [columns, rows] = [width, height].map(|side| side.min(max_cells));
    let stride = picture.width() as usize;
    let pixels: &mut [Color] = picture.as_chunks_mut().0;
    let row_of = |y: usize| {
        let start = (top as usize + y) * stride + left as usize;
        start..start + width
    };

    let mut means = vec![[0.0; 3]; columns * rows];
    for (cell, mean) in means.iter_mut().enumerate() {
        let span = |index: usize, cells: usize, side: usize| index * side / cells..(index + 1) * side / cells;
        let across = span(cell % columns, columns, width);
        let down = span(cell / columns, rows, height);
        let count = (across.len() * down.len()) as f32;
        let mut sums = [0_u64; 3];
        for pixel in down.flat_map(|y| &pixels[row_of(y)][across.clone()]) {
            sums = [0, 1, 2].map(|index| sums[index] + u64::from(pixel[index]));
        }
        *mean = sums.map(|sum| sum as f32 / count);
    }

    let between_columns: Vec<Between> = (0..width).map(|x| Between::cells(x, width, columns)).collect();
    for y in 0..height {
        let between_rows = Between::cells(y, height, rows);
        let row_means: Vec<[f32; 3]> =
            (0..columns).map(|column| between_rows.mix(|row| means[row * columns + column])).collect();
        for (pixel, between) in pixels[row_of(y)].iter_mut().zip(&between_columns) {
            *pixel = between.mix(|column| row_means[column]).map(|value| (value + 0.5) as u8);
        }
    }
}

/// Where a pixel lies between the middles of two cells.
struct Between {
    first: usize,
    second: usize,
    share_of_second: f32,
}

impl Between {
    fn cells(pixel: usize, side: usize, cells: usize) -> Self {
        let at = ((pixel as f32 + 0.5) * cells as f32 / side as f32 - 0.5).max(0.0);
        Self { first: at as usize, second: (at as usize + 1).min(cells - 1), share_of_second: at.fract() }
    }

    fn mix(&self, color_of: impl Fn(usize) -> [f32; 3]) -> [f32; 3] {
        let [first, second] = [self.first, self.second].map(color_of);
        [0, 1, 2].map(|index| first[index] + (second[index] - first[index]) * self.share_of_second)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::vision::{Drawing, Frame};

    /// Squares of 8 pixels, white and mid-grey by turns.
    fn chequers() -> Frame {
        let shade =
            |index: usize| if (index / 3 % 640 / 8 + index / 3 / 640 / 8).is_multiple_of(2) { 255 } else { 127 };
        Frame::from_rgb([640, 480], Arc::new((0..640 * 480 * 3).map(shade).collect::<Vec<u8>>())).unwrap()
    }

    /// Returns the darkest and the brightest value in a part, which is given in fractions of the picture.
    fn range_in(picture: &RgbImage, [left, top, right, bottom]: [f32; 4]) -> [u8; 2] {
        let is_inside = |x: u32, y: u32| {
            (left..right).contains(&(x as f32 / picture.width() as f32))
                && (top..bottom).contains(&(y as f32 / picture.height() as f32))
        };
        let values = picture.enumerate_pixels().filter(|(x, y, _)| is_inside(*x, *y)).map(|(.., pixel)| pixel.0[0]);
        values.fold([255, 0], |[darkest, brightest], value| [darkest.min(value), brightest.max(value)])
    }

    #[test]
    fn areas_are_black_and_blurred_at_any_size_and_in_a_close_up_and_the_rest_is_sharp() {
        let frame = chequers();
        let black = PrivateAreas(vec![vec![[0.0, 0.0], [0.5, 0.0], [0.5, 0.5], [0.0, 0.5]]]);
        let beyond_the_frame = [700.0, -50.0, 800.0, 10.0];
        let mask = PrivacyMask { black, blur: Blur::Areas(vec![[320.0, 240.0, 900.0, 900.0], beyond_the_frame]) };
        // This close-up has the frame's middle in its own.
        let close_up = Drawing { close_up_of: Some([300.0, 200.0, 340.0, 280.0]), ..Drawing::of(&frame, &mask) };
        for picture in
            [Drawing::of(&frame, &mask).render(640), Drawing::of(&frame, &mask).render(213), close_up.render(960)]
        {
            assert_eq!(range_in(&picture, [0.0, 0.0, 0.5, 0.5]), [0, 0]);
            let [darkest, brightest] = range_in(&picture, [0.51, 0.51, 1.0, 1.0]);
            assert!(darkest > 180 && brightest < 200, "{darkest} to {brightest}");
            assert_eq!(range_in(&picture, [0.55, 0.0, 1.0, 0.45]), [127, 255]);
        }
        let mask = PrivacyMask { blur: Blur::Everything, ..mask.clone() };
        let picture = Drawing::of(&frame, &mask).render(640);
        assert_eq!(range_in(&picture, [0.0, 0.0, 0.5, 0.5]), [0, 0]);
        assert!(range_in(&picture, [0.75, 0.0, 1.0, 1.0])[0] > 180);
    }
}
