//! How fast messages may leave. A broker takes them far faster than its subscribers do, and drops what they fall
//! behind by, so a backlog is sent slowly. Time is an argument.

use std::time::{Duration, Instant};

/// A backlog shrinks by this many messages a second.
const DRAIN_RATE: f64 = 200.0;
const MIN_DRAIN_RATE: f64 = 5.0;
/// What is made in one burst leaves at once up to this many, which is half of what Mosquitto queues for a subscriber.
const MAX_BURST: u64 = 500;
/// A timer that is this late is caught up with.
const CATCH_UP: Duration = Duration::from_millis(20);
/// This keeps any one second within `max_rate`, in spite of that.
const SHARE_OF_MAX_RATE: f64 = 0.97;

pub struct Pace {
    max_rate: Option<f64>,
    drain_rate: f64,
    next_slot: Instant,
    /// Each message that is made lets one leave without a slot. This is how many may.
    credit: u64,
    made: u64,
}

impl Pace {
    /// `made` is the outbox's count, here and in `note_made`.
    pub fn new(max_rate: Option<f64>, made: u64, now: Instant) -> Self {
        Self { max_rate, drain_rate: DRAIN_RATE, next_slot: now, credit: 0, made }
    }

    /// What was made while there was no connection is backlog, and earns no credit.
    pub fn start_connection(&mut self, made: u64) {
        self.made = made;
        self.credit = 0;
    }

    pub fn note_made(&mut self, made: u64) {
        if self.max_rate.is_none() {
            self.credit = MAX_BURST.min(self.credit + (made - self.made));
        }
        self.made = made;
    }

    /// Returns the publishes a second that `max_rate` allows.
    pub fn rate_limit(&self) -> Option<f64> {
        self.max_rate.map(|rate| rate * SHARE_OF_MAX_RATE)
    }

    /// Returns when the next message may leave, or `None` if it may now.
    pub fn wait_until(&self, now: Instant) -> Option<Instant> {
        if self.credit > 0 || self.next_slot <= now { None } else { Some(self.next_slot) }
    }

    pub fn note_sent(&mut self, now: Instant) {
        if self.credit > 0 {
            self.credit -= 1;
            return;
        }
        let interval = Duration::from_secs_f64(self.rate_limit().unwrap_or(self.drain_rate).recip());
        let is_on_time = now <= self.next_slot + CATCH_UP;
        self.next_slot = if is_on_time { self.next_slot } else { now } + interval;
    }

    /// This is for a connection that was lost in the middle of a backlog, as some brokers enforce a quota.
    pub fn slow_down(&mut self) {
        self.drain_rate = MIN_DRAIN_RATE.max(self.drain_rate / 2.0);
    }

    /// Doubles the rate of draining again, up to the usual one.
    pub fn speed_up(&mut self) {
        self.drain_rate = DRAIN_RATE.min(self.drain_rate * 2.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many leave in each of ten seconds from an endless backlog, while that many are made a second.
    fn sent_by_second(mut pace: Pace, start: Instant, making: u64) -> [u64; 10] {
        let mut sent = [0; 10];
        for millisecond in 0..10_000 {
            let now = start + Duration::from_millis(millisecond);
            pace.note_made(millisecond * making / 1000);
            while pace.wait_until(now).is_none() {
                pace.note_sent(now);
                sent[millisecond as usize / 1000] += 1;
            }
        }
        sent
    }

    #[test]
    fn a_backlog_drains_at_200_a_second_beyond_what_is_made() {
        let start = Instant::now();
        for making in [0, 30, 5000] {
            let sent = sent_by_second(Pace::new(None, 0, start), start, making);
            assert_eq!(sent[1..], [making + 200; 9]);
            assert!(sent[0] <= making + 200);
        }
    }

    #[test]
    fn max_rate_takes_its_place_and_is_never_passed() {
        let start = Instant::now();
        for max_rate in [100, 5000] {
            let sent = sent_by_second(Pace::new(Some(max_rate as f64), 0, start), start, 1000);
            assert!(sent.iter().all(|sent| (max_rate * 95 / 100..=max_rate).contains(sent)), "{sent:?}");
        }
    }

    #[test]
    fn an_outage_or_a_stall_saves_up_no_flood() {
        let start = Instant::now();
        let later = start + Duration::from_secs(3600);
        let burst = |mut pace: Pace| {
            let mut sent = 0;
            while pace.wait_until(later).is_none() {
                pace.note_sent(later);
                sent += 1;
            }
            sent
        };
        let mut after_outage = Pace::new(None, 0, start);
        after_outage.start_connection(100_000);
        after_outage.note_made(100_000);
        assert_eq!(burst(after_outage), 1);
        let mut after_stall = Pace::new(None, 0, start);
        after_stall.note_made(100_000);
        assert_eq!(burst(after_stall), MAX_BURST + 1);
    }
}
