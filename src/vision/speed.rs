//! An object's speed over the ground. A box jitters by about as much as a walker moves between two frames, so the
//! speed is taken over a window.

use std::collections::VecDeque;

use super::ground::{Metres, distance};

/// One metre a second is this many kilometres an hour.
pub const KM_PER_HOUR: f64 = 3.6;
const WINDOW_SECONDS: f64 = 2.0;
/// At a low rate the window has two positions that are further apart, but no more than this.
const MAX_STEP_SECONDS: f64 = 10.0;
const MAX_POSITIONS: usize = 128;
/// Jitter has averaged out after this long.
const ENOUGH_SECONDS: f64 = 0.95;
/// A car may be gone by then. A shorter time does if the object has come this far, and at a velocity that differs by
/// no more than this share within the window.
const ENOUGH_METRES: f64 = 2.0;
const MAX_UNSTEADINESS: f64 = 0.25;

#[derive(Clone, Copy)]
struct Position {
    seconds: f64,
    metres: Metres,
}

#[derive(Default)]
pub struct SpeedWindow {
    /// The oldest is first.
    positions: VecDeque<Position>,
    speed: Option<f64>,
}

impl SpeedWindow {
    pub fn add(&mut self, seconds: f64, metres: Metres) {
        self.positions.retain(|old| old.seconds < seconds && seconds - old.seconds <= MAX_STEP_SECONDS);
        self.positions.push_back(Position { seconds, metres });
        while self.positions.len() > MAX_POSITIONS
            || self.positions.len() > 2 && seconds - self.positions[1].seconds >= WINDOW_SECONDS
        {
            self.positions.pop_front();
        }
        self.speed = self.measure().or(self.speed);
    }

    /// Returns the latest speed that could be measured, in metres a second.
    pub fn speed(&self) -> Option<f64> {
        self.speed
    }

    /// Each position of the window's first half is paired with one of its second. The median of their velocities is
    /// not moved by a box that jumps.
    fn measure(&self) -> Option<f64> {
        let half = self.positions.len().div_ceil(2);
        let velocity = |(from, to): (&Position, &Position)| {
            [0, 1].map(|axis| (to.metres[axis] - from.metres[axis]) / (to.seconds - from.seconds))
        };
        let velocities: Vec<Metres> =
            self.positions.iter().zip(self.positions.iter().skip(half)).map(velocity).collect();
        if velocities.is_empty() {
            return None;
        }
        let usual = [0, 1].map(|axis| median(velocities.iter().map(|velocity| velocity[axis]).collect()));
        let speed = distance(usual, [0.0; 2]);
        let seconds = self.positions.back()?.seconds - self.positions.front()?.seconds;
        let is_steady = velocities.len() > 1
            && velocities.iter().all(|velocity| distance(*velocity, usual) <= MAX_UNSTEADINESS * speed);
        let is_enough = seconds >= ENOUGH_SECONDS || is_steady && speed * seconds >= ENOUGH_METRES;
        is_enough.then_some(speed)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the speed after each result, of something whose place on one axis is a function of time.
    fn speeds(fps: f64, seconds: f64, mut place: impl FnMut(f64) -> f64) -> Vec<Option<f64>> {
        let mut window = SpeedWindow::default();
        let step = |frame: u32| {
            let now = f64::from(frame) / fps;
            window.add(now, [place(now), 3.0]);
            window.speed()
        };
        (0..=(seconds * fps) as u32).map(step).collect()
    }

    #[test]
    fn a_steady_speed_is_exact_at_any_rate_and_a_car_has_it_sooner_than_a_walker() {
        for (fps, speed, first) in
            [(10.0, 1.4, 10), (10.0, 14.0, 3), (30.0, 14.0, 5), (0.25, 1.4, 1), (200.0, 14.0, 29)]
        {
            let speeds = speeds(fps, 12.0, |now| speed * now);
            assert_eq!(speeds.iter().position(Option::is_some), Some(first), "{speed} m/s at {fps} FPS");
            assert!(speeds.iter().flatten().all(|measured| (measured - speed).abs() < 1e-6));
        }
    }

    #[test]
    fn jitter_and_a_box_that_jumps_are_no_speed_and_a_stop_shows_within_the_window() {
        let mut random = fastrand::Rng::with_seed(1);
        let standing = speeds(10.0, 60.0, |now| 0.2 * random.f64() + if now == 30.0 { 5.0 } else { 0.0 });
        assert!(standing.iter().flatten().all(|speed| *speed < 0.3), "{standing:?}");
        assert_eq!(speeds(10.0, 7.0, |now| 10.0 * now.min(5.0)).pop(), Some(Some(0.0)));
    }
}
