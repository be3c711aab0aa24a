//! How fast messages may leave. A broker takes them far faster than its subscribers do, and drops what they fall
//! behind by, so a backlog is sent slowly. Time is an argument.

use std::time::{Duration, Instant};

/// A backlog shrinks by this many messages a second.
const DRAIN_RATE: f64 = 200.0;
const MIN_DRAIN_RATE: f64 = 25.0;
/// A backlog that has been slowed down goes twice as fast again after this long.
const SPEED_UP_AFTER: Duration = Duration::from_secs(60);
/// This many may leave at once, which is half of what Mosquitto 1 queues for a subscriber.
const MAX_BURST: f64 = 50.0;
/// The rate at which messages are made is averaged over about this long.
const AVERAGED_OVER_SECONDS: f64 = 1.0;
/// Under `max_rate`, a burst is this share of a second's messages, and the rate leaves room for it.
const BURST_SHARE_OF_MAX_RATE: f64 = 0.02;
const SHARE_OF_MAX_RATE: f64 = 0.97;

/// This is a token bucket.
pub struct Pace {
    max_rate: Option<f64>,
    drain_rate: f64,
    speed_up_at: Instant,
    /// Messages a second.
    making_rate: f64,
    /// The outbox's count of messages, and how many may leave, as they were at `updated_at`.
    made: u64,
    tokens: f64,
    updated_at: Instant,
}

impl Pace {
    pub fn new(max_rate: Option<f64>, now: Instant) -> Self {
        Self {
            max_rate,
            drain_rate: DRAIN_RATE,
            speed_up_at: now,
            making_rate: 0.0,
            made: 0,
            tokens: 1.0,
            updated_at: now,
        }
    }

    /// What was made while there was no connection is backlog, and does not raise the rate.
    pub fn start_connection(&mut self, made: u64) {
        self.made = made;
    }

    /// Returns the publishes a second that `max_rate` allows.
    pub fn rate_limit(&self) -> Option<f64> {
        self.max_rate.map(|rate| rate * SHARE_OF_MAX_RATE)
    }

    fn rate(&self) -> f64 {
        self.rate_limit().unwrap_or(self.drain_rate + self.making_rate)
    }

    /// `made` is the outbox's count.
    pub fn update(&mut self, made: u64, now: Instant) {
        let seconds = (now - self.updated_at).as_secs_f64();
        let max_tokens = self.max_rate.map_or(MAX_BURST, |rate| (rate * BURST_SHARE_OF_MAX_RATE).max(1.0));
        self.tokens = max_tokens.min(self.tokens + self.rate() * seconds);
        self.making_rate *= (-seconds / AVERAGED_OVER_SECONDS).exp();
        self.making_rate += (made - self.made) as f64 / AVERAGED_OVER_SECONDS;
        self.made = made;
        self.updated_at = now;
        if now >= self.speed_up_at {
            self.drain_rate = DRAIN_RATE.min(self.drain_rate * 2.0);
            self.speed_up_at = now + SPEED_UP_AFTER;
        }
    }

    /// Returns when the next message may leave, or `None` if it may now.
    pub fn wait_until(&self) -> Option<Instant> {
        let missing = 1.0 - self.tokens;
        if missing > 0.0 { Some(self.updated_at + Duration::from_secs_f64(missing / self.rate())) } else { None }
    }

    pub fn note_sent(&mut self) {
        self.tokens -= 1.0;
    }

    /// This is for a connection that seems to have been lost to a quota.
    pub fn slow_down(&mut self) {
        self.drain_rate = MIN_DRAIN_RATE.max(self.drain_rate / 2.0);
        self.speed_up_at = self.updated_at + SPEED_UP_AFTER;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many leave from an endless backlog in each tenth of ten seconds. `made` goes by the millisecond.
    fn sent_by_tenth(max_rate: Option<f64>, made: impl Fn(u64) -> u64) -> Vec<u64> {
        let start = Instant::now();
        let mut pace = Pace::new(max_rate, start);
        pace.start_connection(made(0));
        let mut sent = vec![0; 100];
        for millisecond in 0..10_000 {
            pace.update(made(millisecond), start + Duration::from_secs(3600) + Duration::from_millis(millisecond));
            while pace.wait_until().is_none() {
                pace.note_sent();
                sent[millisecond as usize / 100] += 1;
            }
        }
        sent
    }

    #[test]
    fn a_backlog_drains_at_200_a_second_beyond_what_is_made_however_long_the_outage_was() {
        for making in [0, 30, 5000] {
            let sent = sent_by_tenth(None, |millisecond| 1_000_000 + millisecond * making / 1000);
            assert!(sent[90..].iter().sum::<u64>().abs_diff(making + 200) <= 3, "{sent:?}");
            assert!(sent[..10].iter().sum::<u64>() <= making + 250, "{sent:?}");
        }
    }

    #[test]
    fn max_rate_takes_its_place_and_is_never_passed() {
        for max_rate in [100, 5000] {
            let sent = sent_by_tenth(Some(max_rate as f64), |millisecond| millisecond);
            let mut seconds = sent.windows(10).map(|tenths| tenths.iter().sum::<u64>());
            assert!(seconds.all(|sent| (max_rate * 95 / 100..=max_rate).contains(&sent)), "{sent:?}");
        }
    }

    #[test]
    fn a_backlog_that_was_slowed_down_doubles_its_rate_each_minute() {
        let start = Instant::now();
        let mut pace = Pace::new(None, start);
        (0..10).for_each(|_| pace.slow_down());
        let rates = [59, 60, 120, 180, 240].map(|seconds| {
            pace.update(0, start + Duration::from_secs(seconds));
            pace.rate()
        });
        assert_eq!(rates, [25.0, 50.0, 100.0, 200.0, 200.0]);
    }

    #[test]
    fn a_burst_of_300_is_spread_over_less_than_a_second() {
        let sent = sent_by_tenth(None, |millisecond| if millisecond > 0 { 300 } else { 0 });
        assert!(sent[0] <= 100 && sent[..7].iter().sum::<u64>() >= 300, "{sent:?}");
    }
}
