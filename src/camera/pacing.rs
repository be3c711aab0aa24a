//! Lets frames out at the times at which a camera would have.

use std::time::{Duration, Instant};

use super::reader::{READ_TIMEOUT, Read};
use crate::util::stop::Stop;
use crate::vision::Frame;

/// If a recording's frame is later than this, the frames after it are delayed too, instead of coming in a rush.
const MAX_LATENESS: Duration = Duration::from_millis(250);
/// How far a live stream may run ahead of its timestamps: a relay opens with the frames since the
/// last key frame, and a network lets go of what it has held up.
const MAX_LIVE_LEAD: Duration = Duration::from_secs(2);
/// A live stream may be this much faster than its timestamps, so that no lag builds up between two clocks.
const MAX_LIVE_SPEED: f64 = 1.01;
/// A live stream's real pauses have passed by the time that a frame is here, so a longer step is a jump in its clock.
const MAX_LIVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Each frame goes out at its own time.
    Recording,
    /// Each frame goes out as it comes, unless frames keep coming faster than their timestamps.
    Live,
    /// The consumer sets the pace.
    OnDemand,
}

struct HeldFrame {
    frame: Frame,
    due: Instant,
}

pub struct Pacer {
    pace: Pace,
    /// When the last frame was due.
    last_due: Option<Instant>,
    held: Option<HeldFrame>,
    /// This many more frames go out at once.
    unpaced: u64,
}

impl Pacer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, last_due: None, held: None, unpaced: 0 }
    }

    pub fn for_file(on_demand: bool) -> Self {
        Self::new(if on_demand { Pace::OnDemand } else { Pace::Recording })
    }

    /// Lets that many frames out at once, before it starts to keep their times.
    pub fn hurry(&mut self, frames: u64) {
        self.unpaced = frames;
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    /// `interval` is the time between the previous frame and this one.
    pub fn hold(&mut self, frame: Frame, interval: Duration) {
        if self.unpaced > 0 {
            self.unpaced -= 1;
            self.last_due = None;
        }
        let due = self.next_due(interval, Instant::now());
        self.held = Some(HeldFrame { frame, due });
    }

    fn next_due(&mut self, interval: Duration, now: Instant) -> Instant {
        let earliest_live = now.checked_sub(MAX_LIVE_LEAD).unwrap_or(now);
        let due = match (self.pace, self.last_due) {
            (Pace::Live, Some(last)) => {
                earliest_live.max(last + interval.min(MAX_LIVE_INTERVAL).div_f64(MAX_LIVE_SPEED))
            }
            (Pace::Live, None) => earliest_live,
            (Pace::Recording, Some(last)) if now < last + interval + MAX_LATENESS => last + interval,
            _ => now,
        };
        self.last_due = Some(due);
        due
    }

    pub fn release(&mut self, stop: &Stop) -> Read {
        let soon = Instant::now() + READ_TIMEOUT;
        let Some(HeldFrame { frame, due }) = self.held.take_if(|held| held.due <= soon) else {
            stop.sleep_until(soon);
            return Read::NotDue;
        };
        stop.sleep_until(due);
        Read::of(Ok(frame), Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long after the start each of these frames goes out, where all have come at once.
    fn release_times(pace: Pace, frames: usize) -> Vec<f64> {
        let mut pacer = Pacer::new(pace);
        let start = Instant::now() + MAX_LIVE_LEAD;
        let mut now = start;
        let mut release = || {
            now = now.max(pacer.next_due(Duration::from_millis(100), now));
            (now - start).as_secs_f64()
        };
        (0..frames).map(|_| release()).collect()
    }

    #[test]
    fn a_recording_keeps_its_times_and_a_live_stream_may_open_with_a_burst() {
        assert_eq!(release_times(Pace::Recording, 3), [0.0, 0.1, 0.2]);
        let live = release_times(Pace::Live, 101);
        assert_eq!(live[20], 0.0);
        assert!((live[100] - 7.9).abs() < 0.01, "{}", live[100]);
    }

    #[test]
    fn a_jump_in_a_live_stream_s_timestamps_is_not_waited_out() {
        let mut pacer = Pacer::new(Pace::Live);
        let now = Instant::now() + MAX_LIVE_LEAD;
        pacer.next_due(Duration::ZERO, now);
        assert!(pacer.next_due(Duration::from_secs(20), now) <= now);
    }
}
