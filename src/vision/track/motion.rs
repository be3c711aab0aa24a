//! Where a box will be: a Kalman filter of constant velocity for each of its centre and its size.
//! It steps by real time, not by frames, since rates differ and change.

/// All of these are in the box's own heights, which makes them hold near and far alike.
const MEASUREMENT_ERROR: f32 = 0.05;
/// In a second: of the centre, then of the size.
const UNKNOWN_SPEED: [f32; 2] = [1.5, 0.3];
const CHANGE_OF_SPEED: [f32; 2] = [0.35, 0.1];
const WANDER: f32 = 0.08;

#[derive(Clone, Copy, Debug)]
struct Axis {
    value: f32,
    speed: f32,
    value_variance: f32,
    covariance: f32,
    speed_variance: f32,
}

impl Axis {
    fn advance(&mut self, seconds: f32, change_of_speed: f32, wander: f32) {
        let noise = change_of_speed.powi(2) * seconds;
        self.value += self.speed * seconds;
        self.value_variance +=
            seconds * (2.0 * self.covariance + seconds * (self.speed_variance + noise / 3.0) + wander.powi(2));
        self.covariance += seconds * (self.speed_variance + noise / 2.0);
        self.speed_variance += noise;
    }

    fn correct(&mut self, measured: f32, error: f32) {
        let spread = self.value_variance + error.powi(2);
        let (value_gain, speed_gain) = (self.value_variance / spread, self.covariance / spread);
        let surprise = measured - self.value;
        self.value += value_gain * surprise;
        self.speed += speed_gain * surprise;
        self.speed_variance = (self.speed_variance - speed_gain * self.covariance).max(0.0);
        self.value_variance *= 1.0 - value_gain;
        self.covariance *= 1.0 - value_gain;
    }
}

/// The centre's x and y, the width and the height.
#[derive(Clone, Debug)]
pub struct Motion([Axis; 4]);

fn centre_and_size([left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
    [left.midpoint(right), top.midpoint(bottom), right - left, bottom - top]
}

impl Motion {
    pub fn new(corners: [f32; 4]) -> Self {
        let measured = centre_and_size(corners);
        let height = measured[3].max(1.0);
        Self(std::array::from_fn(|axis| Axis {
            value: measured[axis],
            speed: 0.0,
            value_variance: (MEASUREMENT_ERROR * height).powi(2),
            covariance: 0.0,
            speed_variance: (UNKNOWN_SPEED[axis / 2] * height).powi(2),
        }))
    }

    fn height(&self) -> f32 {
        self.0[3].value.max(1.0)
    }

    pub fn advance(&mut self, seconds: f32) {
        let height = self.height();
        for (index, axis) in self.0.iter_mut().enumerate() {
            axis.advance(seconds, CHANGE_OF_SPEED[index / 2] * height, WANDER * height);
        }
    }

    pub fn correct(&mut self, corners: [f32; 4]) {
        let error = MEASUREMENT_ERROR * self.height();
        self.0.iter_mut().zip(centre_and_size(corners)).for_each(|(axis, measured)| axis.correct(measured, error));
    }

    /// What is hidden would otherwise go on shrinking, as it did while it was being covered.
    pub fn hold_size(&mut self) {
        self.0[2..].iter_mut().for_each(|axis| axis.speed = 0.0);
    }

    pub fn corners(&self) -> [f32; 4] {
        let [x, y, width, height] = self.0.map(|axis| axis.value);
        let [across, down] = [width, height].map(|side| side.max(1.0) / 2.0);
        [x - across, y - down, x + across, y + down]
    }

    /// The standard deviation of where its centre will be seen, across or down.
    pub fn spread(&self, axis: usize) -> f32 {
        (self.0[axis].value_variance + (MEASUREMENT_ERROR * self.height()).powi(2)).sqrt()
    }

    /// How far from the prediction a box lies, in standard deviations.
    pub fn distance(&self, corners: [f32; 4]) -> f32 {
        let measured = centre_and_size(corners);
        let [across, down] = [0, 1].map(|axis| (measured[axis] - self.0[axis].value) / self.spread(axis));
        // A height that differs by a sixth counts as one.
        let size = 6.0 * (measured[3].max(1.0) / self.height()).ln();
        (across * across + down * down + size * size).sqrt()
    }
}
