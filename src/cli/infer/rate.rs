//! Chooses the frames of a recording that a model at a lower rate would see.

use std::time::Duration;

/// Takes the frame that is nearest to each of a model's even ticks. Ticks are counted, not summed, so nothing drifts.
pub struct FramePicker {
    fps: f64,
    /// This is half of the recording's interval, in seconds. A frame that is no earlier than this is a tick's nearest.
    tolerance: f64,
    next_tick: f64,
}

impl FramePicker {
    pub fn new(fps: f64, recording_fps: f64) -> Self {
        Self { fps, tolerance: 0.5 / recording_fps.max(fps), next_tick: 0.0 }
    }

    /// Call this for each frame, in order. Ticks that fall into a gap in the recording are not made up for.
    pub fn takes(&mut self, position: Duration) -> bool {
        let latest_tick = ((position.as_secs_f64() + self.tolerance) * self.fps).floor();
        if latest_tick < self.next_tick {
            return false;
        }
        self.next_tick = latest_tick + 1.0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The timestamps are whole milliseconds, as in a Matroska file.
    fn taken(fps: f64, recording_fps: f64, frames: u32) -> Vec<u32> {
        let mut picker = FramePicker::new(fps, recording_fps);
        let position = |frame: u32| Duration::from_millis((f64::from(frame) * 1e3 / recording_fps).round() as u64);
        (0..frames).filter(|frame| picker.takes(position(*frame))).collect()
    }

    #[test]
    fn an_hour_is_taken_evenly_and_with_no_drift_at_any_two_rates() {
        for recording_fps in [10.0, 25.0, 30_000.0 / 1001.0, 30.0] {
            for fps in [0.1, 1.0, 3.0, 5.0, 7.0, 9.5] {
                let frames = taken(fps, recording_fps, (3600.0 * recording_fps) as u32);
                assert_eq!(frames.len(), (3600.0 * fps) as usize, "{fps} of {recording_fps}");
                for (tick, frame) in frames.into_iter().enumerate() {
                    let ideal = tick as f64 * recording_fps / fps;
                    assert!((f64::from(frame) - ideal).abs() < 0.52, "{fps} of {recording_fps}: frame {frame}");
                }
            }
        }
    }

    #[test]
    fn every_frame_is_taken_at_the_recordings_own_rate_and_above_it() {
        for fps in [30.0, 31.0, 1000.0] {
            assert_eq!(taken(fps, 30.0, 1000).len(), 1000);
        }
    }

    #[test]
    fn a_gap_in_the_recording_is_followed_by_no_burst() {
        let mut picker = FramePicker::new(2.0, 10.0);
        let tenths = (0..6).chain(50..61).filter(|tenths| picker.takes(Duration::from_millis(100 * tenths)));
        assert_eq!(tenths.collect::<Vec<_>>(), [0, 5, 50, 55, 60]);
    }
}
