//! Brings samples of more than 8 bits down to 8. Thermal and scientific cameras use a small part of their format's
//! range, which would come out as one shade of grey, so that part is stretched from black to white.

/// A picture that uses less than this part of its format's range is stretched. Any sensor of up to 14 bits does.
const NARROW: f32 = 1.0 / 3.0;
/// Floats may overshoot black and white by this part of the range, as after sharpening, and still mean 0 to 1.
const OVERSHOOT: f32 = 0.25;
/// The range is found from at most this many places across, and as many down.
const MAX_PLACES: usize = 128;
/// One in this many places is left out at each end of the range, for clusters of faulty pixels.
const PLACES_PER_OUTLIER: usize = 1000;
/// One value that lies this many times the scene's range away from the scene stands for no data, as 0 or −9999 does
/// in the border of a picture that was undistorted or stitched.
const NO_DATA_GAP: f32 = 4.0;

pub struct DeepSamples<F> {
    pub size: [usize; 2],
    /// This is 1 for grey, and 3 for red, green and blue.
    pub colours: usize,
    /// The value that the format has for white. Black is 0.
    pub white: f32,
    /// Returns the sample at a column, a row and a colour.
    pub at: F,
}

#[derive(Clone, Copy)]
struct Range {
    low: f32,
    high: f32,
}

impl<F: Fn(usize, usize, usize) -> f32> DeepSamples<F> {
    /// Returns the rows with no padding, and each pixel's colours side by side. A NaN is black.
    pub fn to_8_bits(&self) -> Vec<u8> {
        let [width, height] = self.size;
        let Range { low, high } = self.range_to_stretch().unwrap_or(Range { low: 0.0, high: self.white });
        let gain = 255.0 / (high - low);
        let mut bytes = Vec::with_capacity(width * height * self.colours);
        for y in 0..height {
            for x in 0..width {
                bytes.extend((0..self.colours).map(|colour| (((self.at)(x, y, colour) - low) * gain + 0.5) as u8));
            }
        }
        bytes
    }

    /// All colours get the same range, so that their balance stays.
    fn range_to_stretch(&self) -> Option<Range> {
        let ranges: Vec<Range> = (0..self.colours).filter_map(|colour| self.range_of(colour)).collect();
        if ranges.iter().all(|range| range.low == range.high) {
            return None;
        }
        let low = ranges.iter().map(|range| range.low).reduce(f32::min)?;
        let high = ranges.iter().map(|range| range.high).reduce(f32::max)?;
        let is_narrow = high - low < NARROW * self.white;
        let is_beyond_format = low < -OVERSHOOT * self.white || high > (1.0 + OVERSHOOT) * self.white;
        (is_narrow || is_beyond_format).then_some(Range { low, high })
    }

    /// Each place counts with the median of 3 × 3 pixels, which no dead or hot pixel, row or column can move.
    fn range_of(&self, colour: usize) -> Option<Range> {
        let [width, height] = self.size;
        let places = |extent: usize| (0..extent.saturating_sub(2).max(1)).step_by(extent.div_ceil(MAX_PLACES));
        let mut medians = Vec::new();
        let mut window = Vec::new();
        for top in places(height) {
            for left in places(width) {
                window.clear();
                for y in top..height.min(top + 3) {
                    window.extend((left..width.min(left + 3)).map(|x| (self.at)(x, y, colour)));
                }
                window.retain(|sample| sample.is_finite());
                if !window.is_empty() {
                    let middle = window.len() / 2;
                    medians.push(nth_smallest(&mut window, middle));
                }
            }
        }
        let whole = range_without_outliers(&mut medians)?;
        medians.retain(|median| whole.low < *median && *median < whole.high);
        let Some(inner) = range_without_outliers(&mut medians).filter(|inner| inner.low < inner.high) else {
            return Some(whole);
        };
        let gap = NO_DATA_GAP * (inner.high - inner.low);
        Some(Range {
            low: if inner.low - whole.low > gap { inner.low } else { whole.low },
            high: if whole.high - inner.high > gap { inner.high } else { whole.high },
        })
    }
}

fn range_without_outliers(values: &mut [f32]) -> Option<Range> {
    let last = values.len().checked_sub(1)?;
    let outliers = values.len() / PLACES_PER_OUTLIER;
    Some(Range { low: nth_smallest(values, outliers), high: nth_smallest(values, last - outliers) })
}

fn nth_smallest(values: &mut [f32], index: usize) -> f32 {
    *values.select_nth_unstable_by(index, f32::total_cmp).1
}
