//! Where a box will be: a Kalman filter of constant velocity for each of its centre and its size.
//! It steps by real time, not by frames, since rates differ and change.

/// All of these are in the box's own heights, which makes them hold near and far alike.
const MEASUREMENT_ERROR: f32 = 0.05;
/// In a second: of the centre, then of the size.
const UNKNOWN_SPEED: [f32; 2] = [1.5, 0.3];
const CHANGE_OF_SPEED: [f32; 2] = [0.15, 0.03];
const WANDER: f32 = 0.08;
/// What is fast, such as a car, can change its speed by this share in a second, if that is more.
const SHARE_OF_SPEED: f32 = 0.25;

/// A detector's errors have long tails, as when it boxes only the visible half of someone. So a
/// box is judged by Student's t distribution, and one that is far off is believed less.
const DEGREES_OF_FREEDOM: f32 = 10.0;
/// Huber's constant, in standard deviations.
const FULLY_BELIEVED_WITHIN: f32 = 1.345;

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

    /// The standard deviation of the next measurement.
    fn spread(&self, error: f32) -> f32 {
        (self.value_variance + error.powi(2)).sqrt()
    }

    fn correct(&mut self, measured: f32, usual_error: f32) {
        let surprise = measured - self.value;
        let deviations = surprise.abs() / self.spread(usual_error);
        let variance = self.spread(usual_error * (deviations / FULLY_BELIEVED_WITHIN).max(1.0)).powi(2);
        let value_gain = self.value_variance / variance;
        let speed_gain = self.covariance / variance;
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

    fn error(&self) -> f32 {
        MEASUREMENT_ERROR * self.height()
    }

    pub fn advance(&mut self, seconds: f32) {
        let height = self.height();
        for (index, axis) in self.0.iter_mut().enumerate() {
            let change_of_speed = (CHANGE_OF_SPEED[index / 2] * height).max(SHARE_OF_SPEED * axis.speed.abs());
            axis.advance(seconds, change_of_speed, WANDER * height);
        }
    }

    pub fn correct(&mut self, corners: [f32; 4]) {
        let error = self.error();
        for (axis, measured) in self.0.iter_mut().zip(centre_and_size(corners)) {
            axis.correct(measured, error);
        }
    }

    /// For when it has done something that the filter did not expect, such as to brake hard.
    pub fn doubt_speed(&mut self, seconds: f32) {
        let height = self.height();
        for (index, axis) in self.0.iter_mut().enumerate() {
            let variance = (UNKNOWN_SPEED[index / 2] * height).powi(2);
            axis.value_variance += variance * seconds.powi(2);
            axis.covariance += variance * seconds;
            axis.speed_variance += variance;
        }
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

    /// The standard deviation of where its centre will be seen, across and down.
    pub fn spread(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.0[axis].spread(self.error()))
    }

    /// How uncertain the prediction is. With `misfit`, it adds up to a box's negative log-likelihood,
    /// counted from that of a box which is just where a certain prediction has it.
    pub fn vagueness(&self) -> f32 {
        self.0.iter().map(|axis| axis.spread(self.error()) / self.error()).product::<f32>().ln()
    }

    /// How far from the prediction a box lies.
    pub fn misfit(&self, corners: [f32; 4]) -> f32 {
        let factor = |(axis, measured): (&Axis, f32)| {
            1.0 + ((measured - axis.value) / axis.spread(self.error())).powi(2) / DEGREES_OF_FREEDOM
        };
        let product: f32 = self.0.iter().zip(centre_and_size(corners)).map(factor).product();
        (DEGREES_OF_FREEDOM + 1.0) / 2.0 * product.ln()
    }
}
