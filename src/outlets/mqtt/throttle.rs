//! Holds a recording to a rate that subscribers can take. Read flat out, it would flood them as a backlog does.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// This allows 500 messages a second.
const TIME_PER_MESSAGE: Duration = Duration::from_millis(2);
/// Messages of live cameras count too, and no number of them may stop a recording altogether.
const MAX_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    /// This is how many messages had been made when `next_frame_at` was set.
    made: u64,
    next_frame_at: Option<Instant>,
}

impl Throttle {
    /// Returns when the next frame may be read. `made` is the outbox's count.
    pub fn next_frame_at(&self, made: u64, now: Instant) -> Instant {
        let state = &mut *self.0.lock();
        let before = state.next_frame_at.unwrap_or(now);
        if before > now {
            return before;
        }
        let messages = u32::try_from(made.saturating_sub(state.made)).unwrap_or(u32::MAX);
        let next = now.max(before + MAX_WAIT.min(TIME_PER_MESSAGE * messages));
        *state = State { made, next_frame_at: Some(next) };
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seconds that 1000 frames take, each of which takes `work` and gives that many messages.
    fn seconds_for(work: Duration, messages: u64) -> f64 {
        let throttle = Throttle::default();
        let start = Instant::now();
        let mut now = start;
        for frame in 1..=1000 {
            now += work;
            now = throttle.next_frame_at(frame * messages, now);
        }
        (now - start).as_secs_f64().round()
    }

    #[test]
    fn only_a_recording_that_makes_over_500_messages_a_second_waits() {
        assert_eq!(seconds_for(Duration::from_millis(1), 5), 10.0);
        assert_eq!(seconds_for(Duration::from_millis(20), 5), 20.0);
    }
}
