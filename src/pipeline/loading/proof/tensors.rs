//! Compares an output channel by channel. In a detector's table the boxes are thousands of times the size of the
//! scores, so an error that is measured over all of it would never see a score.

use super::{Agreement, Tolerance};
use crate::model::{MASK_VALUE, OutputKind};
use crate::schedule::percentile;
use crate::vision::Tensor;

/// Fewer values than this say too little about their own spread.
const MIN_VALUES_IN_CHANNEL: usize = 8;
/// An axis that is this many times as long as all the others together counts candidates, and not channels.
const MAX_CHANNELS_PER_VALUE: usize = 4;
/// FP16's own rounding grows with a value, whatever the spread.
const SHARE_OF_MAGNITUDE: f64 = 0.02;
/// A channel that is all but dead still gets the noise of the others.
const SHARE_OF_TYPICAL_CHANNEL: f64 = 0.1;

/// The values that have one index on one axis.
#[derive(Clone, Default)]
struct Channel {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
    sum_of_squared_errors: f64,
    last: Option<f32>,
    has_risen: bool,
}

impl Channel {
    fn add(&mut self, actual: f32, expected: f32, tolerance: &Tolerance) {
        let error = ((actual - expected).abs() - tolerance.smallest_error).max(0.0);
        self.count += 1.0;
        self.sum += f64::from(expected);
        self.sum_of_squares += f64::from(expected).powi(2);
        self.sum_of_squared_errors += f64::from(error).powi(2);
        self.has_risen |= self.last.is_some_and(|last| expected > last);
        self.last = Some(expected);
    }

    fn magnitude(&self) -> f64 {
        (self.sum_of_squares / self.count.max(1.0)).sqrt()
    }

    fn spread(&self) -> f64 {
        (self.magnitude().powi(2) - (self.sum / self.count.max(1.0)).powi(2)).max(0.0).sqrt()
    }

    fn error(&self) -> f64 {
        (self.sum_of_squared_errors / self.count.max(1.0)).sqrt()
    }

    /// Sorted scores are the same whichever of the rows that tie have been picked.
    fn holds_sorted_scores(&self) -> bool {
        let is_within_0_and_1 = self.last.is_some_and(|last| last >= 0.0) && self.magnitude() < 1.0;
        !self.has_risen && is_within_0_and_1 && self.count >= MIN_VALUES_IN_CHANNEL as f64
    }
}

/// In a ranked output only the sorted scores have to agree, and other differences leave it unknown.
pub(super) fn compare(actual: &Tensor, expected: &Tensor, kind: OutputKind, tolerance: &Tolerance) -> Agreement {
    let name = &expected.info.name;
    let is_ranked = kind != OutputKind::Computed;
    if actual.values.len() != expected.values.len() {
        let counts = format!("{} values, and the CPU's has {}", actual.values.len(), expected.values.len());
        return if is_ranked { Agreement::Unknown } else { Agreement::Different(format!("{name:?} has {counts}")) };
    }
    let broken = pairs(actual, expected).filter(|pair| !pair.actual.is_finite()).count();
    if broken > 0 {
        let count = expected.values.len();
        return Agreement::Different(format!("{broken} of the {count} values of {name:?} are NaN or infinite"));
    }
    if kind == OutputKind::Picked
        && let Some(agreement) = compare_class_maps(actual, expected)
    {
        return agreement;
    }
    let is_telling = pairs(actual, expected).any(|pair| pair.expected.abs() >= tolerance.smallest_telling_value());
    if is_telling && expected.info.element.is_float() && actual.values.iter().all(|value| *value == 0.0) {
        return Agreement::Different(format!("{name:?} is all zeros"));
    }

    let Some(share_of_spread) = tolerance.share_of_spread else { return Agreement::Unknown };
    let mut agreement = if is_telling { Agreement::Same } else { Agreement::Unknown };
    for axis in channel_axes(&expected.info.shape) {
        let channels = channels_along(axis, actual, expected, tolerance);
        let mut magnitudes: Vec<f64> = channels.iter().map(Channel::magnitude).collect();
        let typical = if axis.is_some() { percentile(&mut magnitudes, 0.5).unwrap_or(0.0) } else { 0.0 };
        for (index, channel) in channels.iter().enumerate() {
            let is_sorted = is_ranked && channel.holds_sorted_scores();
            let allowed = if is_sorted {
                f64::from(tolerance.share_of_score) * channel.magnitude()
            } else {
                f64::from(share_of_spread) * channel.spread()
                    + SHARE_OF_MAGNITUDE * channel.magnitude()
                    + SHARE_OF_TYPICAL_CHANNEL * typical
            };
            if channel.error() <= allowed {
                continue;
            }
            if is_ranked && !is_sorted {
                agreement = Agreement::Unknown;
                continue;
            }
            let place = axis.map_or(String::new(), |axis| format!(" at index {index} of axis {axis}"));
            return Agreement::Different(format!(
                "the values of {name:?}{place} are off by {:.4}, where the CPU's are about {:.4}",
                channel.error(),
                channel.magnitude()
            ));
        }
    }
    match outlier_in_vector(actual, expected, tolerance) {
        Some(_) if is_ranked => Agreement::Unknown,
        Some(difference) => Agreement::Different(difference),
        None => agreement,
    }
}

/// Where two classes all but tie, either may be picked, but that is in few places. `None` if the output is not a map of
/// classes, or too little of it has another class than 0, which is mostly the background.
fn compare_class_maps(actual: &Tensor, expected: &Tensor) -> Option<Agreement> {
    const MIN_SHARE_OF_PLACES: f64 = 0.05;
    if expected.values.iter().any(|value| value.fract() != 0.0) {
        return None;
    }
    let in_foreground = || pairs(actual, expected).filter(|pair| pair.actual != 0.0 || pair.expected != 0.0);
    let places = in_foreground().count();
    if places < MIN_VALUES_IN_CHANNEL || (places as f64) < MIN_SHARE_OF_PLACES * expected.values.len() as f64 {
        return None;
    }
    let differing = in_foreground().filter(|pair| pair.actual != pair.expected).count();
    Some(if 2 * differing > places {
        Agreement::Different(format!("{:?} has another class in {differing} of {places} places", expected.info.name))
    } else {
        Agreement::Same
    })
}

struct Pair {
    index: usize,
    actual: f32,
    expected: f32,
}

/// Leaves out the places where the CPU itself has no ordinary number.
fn pairs<'a>(actual: &'a Tensor, expected: &'a Tensor) -> impl Iterator<Item = Pair> + 'a {
    let all = actual.values.iter().zip(&expected.values).enumerate();
    let all = all.map(|(index, (actual, expected))| Pair { index, actual: *actual, expected: *expected });
    all.filter(|pair| pair.expected.abs() < MASK_VALUE)
}

/// `None` takes the whole tensor as one channel.
fn channel_axes(shape: &[usize]) -> Vec<Option<usize>> {
    let elements: usize = shape.iter().product();
    let has_channels = |axis: &usize| {
        let channels = shape[*axis];
        let values = elements / channels.max(1);
        channels > 1 && values >= MIN_VALUES_IN_CHANNEL && channels <= MAX_CHANNELS_PER_VALUE * values
    };
    let axes: Vec<Option<usize>> = (0..shape.len()).filter(has_channels).map(Some).collect();
    if axes.is_empty() { vec![None] } else { axes }
}

fn channels_along(axis: Option<usize>, actual: &Tensor, expected: &Tensor, tolerance: &Tolerance) -> Vec<Channel> {
    let shape = &expected.info.shape;
    let count = axis.map_or(1, |axis| shape[axis]);
    let stride: usize = axis.map_or(1, |axis| shape[axis + 1..].iter().product());
    let mut channels = vec![Channel::default(); count];
    for pair in pairs(actual, expected) {
        channels[pair.index / stride % count].add(pair.actual, pair.expected, tolerance);
    }
    channels
}

/// Each value of a vector means something of its own, and among hundreds a wrong one hardly moves their mean error.
fn outlier_in_vector(actual: &Tensor, expected: &Tensor, tolerance: &Tolerance) -> Option<String> {
    /// A longer one has a value for each candidate, and the worst of thousands is always far off.
    const MAX_LENGTH: usize = 2048;
    let share_of_spread = tolerance.share_of_spread?;
    let length = expected.values.len();
    if length > MAX_LENGTH || expected.info.shape.get(1) != Some(&length) {
        return None;
    }
    let magnitude = channels_along(None, actual, expected, tolerance)[0].magnitude() as f32;
    let allowed = |expected: f32| 2.0 * share_of_spread * (magnitude + expected.abs() / 2.0) + tolerance.smallest_error;
    let Pair { index, actual, expected: wanted } =
        pairs(actual, expected).find(|pair| (pair.actual - pair.expected).abs() > allowed(pair.expected))?;
    Some(format!("value {index} of {:?} is {actual:.4}, and the CPU's is {wanted:.4}", expected.info.name))
}
