//! How many messages may be on their way, and how fast they may leave. Time is an argument.
//!
//! The window widens for as long as that costs little delay, which fills a long link and spares a slow
//! one. A broker with a quota discards what is beyond it, so after a discard the rate is held a
//! little below what was accepted, and a higher one is tried now and then.
//!
//! A message that follows a discarded one may be accepted, and so arrive early. So wherever a discard
//! is likely, messages leave in batches, each at once and only when the last has been acknowledged:
//! a quota that runs out in a batch then takes all the rest of it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub const MAX_WINDOW: usize = 1024;
const FIRST_WINDOW: usize = 32;
const MIN_WINDOW: usize = 2;
const SECOND: Duration = Duration::from_secs(1);
/// A timer that is this late is caught up with.
const CATCH_UP: Duration = Duration::from_millis(20);
/// Under a quota, what does not leave within this time of a batch's first message waits for the next batch.
const AT_ONCE: Duration = Duration::from_millis(2);
/// Keeps any one second within `max_rate`, in spite of that.
const SHARE_OF_MAX_RATE: f64 = 0.97;
const SHARE_OF_QUOTA: f64 = 0.93;
/// For a rate that turns out to be too high still.
const STEP_DOWN: f64 = 0.85;
/// The steps up: the first until one fails, and the second from then on.
const BOLD_STEP: f64 = 2.0;
const CAREFUL_STEP: f64 = 1.25;
/// A rate that has been used in full for this long, with nothing discarded, is accepted by the broker.
const TRIAL: Duration = Duration::from_secs(3);
const FIRST_BACKOFF: Duration = Duration::from_secs(30);
const MAX_BACKOFF: Duration = Duration::from_secs(30 * 60);
/// Above this rate, what was taken for a quota is forgotten.
const UNLIMITED: f64 = 20_000.0;

struct Quota {
    rate: f64,
    /// The rate to go back to, while a higher one is on trial.
    proven: Option<f64>,
    /// How long it waits after a trial that fails. Zero until one has.
    backoff: Duration,
    /// How much longer the rate must be used in full before the next step up.
    until_step: Duration,
}

/// When the next message may leave.
#[derive(Debug, PartialEq)]
pub enum Admission {
    Now,
    At(Instant),
    AfterAcknowledgement,
}

pub struct Flow {
    window: usize,
    /// When the first of those on their way left, and whether they have filled the window.
    batch_began: Instant,
    is_batch_full: bool,
    /// Under a quota: when the latest messages left, as many as a second allows.
    sent: VecDeque<Instant>,
    round_trip: Option<RoundTrip>,
    max_rate: Option<f64>,
    quota: Option<Quota>,
    next_slot: Instant,
    /// The next message has had to wait for its slot.
    is_held_back: bool,
    /// When the messages were sent that have been acknowledged, over one second up to the last.
    accepted: VecDeque<Instant>,
}

#[derive(Clone, Copy)]
struct RoundTrip {
    shortest: Duration,
    usual: Duration,
}

impl Flow {
    pub fn new(max_rate: Option<f64>, now: Instant) -> Self {
        Self {
            window: FIRST_WINDOW,
            batch_began: now,
            is_batch_full: false,
            sent: VecDeque::new(),
            round_trip: None,
            max_rate,
            quota: None,
            next_slot: now,
            is_held_back: false,
            accepted: VecDeque::new(),
        }
    }

    /// The route may be another, but the quota is the broker's.
    pub fn reconnect(&mut self) {
        self.window = FIRST_WINDOW;
        self.round_trip = None;
        self.accepted.clear();
    }

    /// Publishes a second, if there is a limit.
    pub fn rate(&self) -> Option<f64> {
        let limits = [self.max_rate.map(|rate| rate * SHARE_OF_MAX_RATE), self.quota.as_ref().map(|quota| quota.rate)];
        limits.into_iter().flatten().min_by(f64::total_cmp)
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.round_trip.map(|round_trip| round_trip.usual)
    }

    /// Under a quota it is twice what the rate needs, so that batches keep up.
    fn window(&self) -> usize {
        match (&self.quota, self.round_trip) {
            (Some(quota), Some(round_trip)) => {
                self.window.min((2.0 * quota.rate * round_trip.usual.as_secs_f64()).ceil().max(1.0) as usize)
            }
            _ => self.window,
        }
    }

    /// While an acknowledgement takes longer than this, nothing more is sent.
    pub fn late_after(&self) -> Duration {
        self.round_trip().unwrap_or(SECOND) * 5 / 4 + Duration::from_millis(5)
    }

    /// An acknowledgement that takes longer than this is worth asking about.
    pub fn overdue_after(&self) -> Duration {
        SECOND.max(3 * self.round_trip().unwrap_or(SECOND))
    }

    /// A message that has been on its way for longer than this waits in a queue somewhere.
    pub fn queued_after(&self) -> Duration {
        2 * self.round_trip.map_or(SECOND, |round_trip| round_trip.shortest) + SECOND
    }

    pub fn admit(&mut self, now: Instant, in_flight: usize) -> Admission {
        if in_flight == 0 {
            self.batch_began = now;
            self.is_batch_full = false;
        }
        self.is_batch_full |= in_flight >= self.window();
        if self.is_batch_full || self.quota.is_some() && now > self.batch_began + AT_ONCE {
            return Admission::AfterAcknowledgement;
        }
        let slot = match self.rate().filter(|_| self.quota.is_some()) {
            Some(rate) => {
                // Batches are uneven, so they are also counted over the last second.
                let counted =
                    self.sent.len().checked_sub(rate.max(1.0) as usize).map_or(now, |index| self.sent[index] + SECOND);
                if in_flight == 0 { counted.max(self.next_slot) } else { counted }
            }
            None => self.next_slot,
        };
        if slot <= now { Admission::Now } else { Admission::At(slot) }
    }

    pub fn note_held_back(&mut self) {
        self.is_held_back = true;
    }

    pub fn note_sent(&mut self, now: Instant) {
        let Some(rate) = self.rate() else { return };
        self.sent.push_back(now);
        self.sent.drain(..self.sent.len().saturating_sub(rate.ceil() as usize));
        let interval = Duration::from_secs_f64(rate.recip());
        let is_on_time = now <= self.next_slot + CATCH_UP;
        let is_in_full_use = std::mem::take(&mut self.is_held_back) || is_on_time;
        self.next_slot = if is_on_time { self.next_slot } else { now } + interval;
        let Some(quota) = self.quota.as_mut().filter(|quota| is_in_full_use && quota.rate <= rate) else { return };
        quota.until_step = quota.until_step.saturating_sub(interval);
        if quota.until_step.is_zero() {
            quota.proven = Some(quota.rate);
            quota.until_step = TRIAL;
            quota.rate *= if quota.backoff.is_zero() { BOLD_STEP } else { CAREFUL_STEP };
            self.quota.take_if(|quota| quota.rate > UNLIMITED);
        }
    }

    pub fn note_acknowledged(&mut self, sent_at: Instant, now: Instant) {
        let took = now - sent_at;
        let before = self.round_trip.unwrap_or(RoundTrip { shortest: took, usual: took });
        let shortest = before.shortest.min(took);
        self.round_trip = Some(RoundTrip { shortest, usual: (before.usual * 7 + took) / 8 });
        if took > self.queued_after() {
            self.window = MIN_WINDOW.max(self.window - 1);
        } else if self.is_batch_full && took < self.queued_after() / 2 + shortest {
            self.window = MAX_WINDOW.min(self.window + 1);
        }
        self.accepted.push_back(sent_at);
        while self.accepted.front().is_some_and(|oldest| *oldest + SECOND < sent_at) {
            self.accepted.pop_front();
        }
    }

    /// The broker has discarded a message, or has hung up in the middle of a backlog.
    pub fn note_discard(&mut self) {
        let accepted = std::mem::take(&mut self.accepted).len() as f64;
        let below_accepted = (SHARE_OF_QUOTA * accepted).max(1.0);
        match &mut self.quota {
            // With so few before it, the rate cannot have been the cause.
            None if accepted < 2.0 => {}
            None => {
                self.quota =
                    Some(Quota { rate: below_accepted, proven: None, backoff: Duration::ZERO, until_step: TRIAL })
            }
            Some(quota) => match quota.proven.take() {
                Some(proven) => {
                    quota.backoff = (quota.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
                    quota.rate = proven;
                    quota.until_step = quota.backoff;
                }
                None => {
                    quota.rate = below_accepted.clamp(quota.rate / 2.0, quota.rate * STEP_DOWN).max(1.0);
                    quota.until_step = quota.backoff.max(TRIAL);
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a backlog for two minutes on a virtual clock, to a broker that accepts `quota` in each
    /// of its seconds. Returns the rate at which messages were acknowledged in order, and the discards.
    fn drain(quota: u32, round_trip: Duration, max_rate: Option<f64>, phase: Duration) -> (f64, u32) {
        let start = Instant::now();
        let mut flow = Flow::new(max_rate, start);
        let mut in_flight = VecDeque::<(Instant, bool)>::new();
        let mut second = 0;
        let mut in_second = 0;
        let mut delivered = 0;
        let mut discards = 0;
        for now in (0..120_000).map(|millisecond| start + Duration::from_millis(millisecond)) {
            while let Some(&(sent_at, true)) = in_flight.front().filter(|(sent_at, _)| *sent_at + round_trip <= now) {
                flow.note_acknowledged(sent_at, now);
                in_flight.pop_front();
                delivered += 1;
            }
            let waited = in_flight.front().map_or(Duration::ZERO, |(sent_at, _)| now - *sent_at);
            if waited > flow.overdue_after() + round_trip {
                flow.note_discard();
                in_flight.clear();
                discards += 1;
            }
            while waited <= flow.late_after() && flow.admit(now, in_flight.len()) == Admission::Now {
                if (now + phase - start).as_secs() != second {
                    second = (now + phase - start).as_secs();
                    in_second = 0;
                }
                in_second += 1;
                let follows_discard = in_flight.back().is_some_and(|(_, is_accepted)| !is_accepted);
                assert!(in_second > quota || !follows_discard, "one arrives early: {quota}, {round_trip:?}, {phase:?}");
                in_flight.push_back((now, in_second <= quota));
                flow.note_sent(now);
            }
        }
        (f64::from(delivered) / 120.0, discards)
    }

    #[test]
    fn a_quota_is_found_and_four_fifths_of_it_are_used() {
        for quota in [10, 100, 500] {
            for round_trip in [1, 40, 150, 300].map(Duration::from_millis) {
                for phase in [0, 300, 880, 995].map(Duration::from_millis) {
                    let (rate, discards) = drain(quota, round_trip, None, phase);
                    assert!(rate >= 0.8 * f64::from(quota), "{rate} of {quota}, {round_trip:?}, {phase:?}, {discards}");
                }
            }
        }
    }

    #[test]
    fn a_long_link_is_filled_and_max_rate_is_never_passed() {
        assert!(drain(u32::MAX, Duration::from_millis(300), None, Duration::ZERO).0 > 3000.0);
        let (rate, discards) = drain(100, Duration::from_millis(300), Some(100.0), Duration::from_millis(400));
        assert!(rate > 95.0 && discards == 0, "{rate}, {discards}");
    }

    #[test]
    fn a_loss_that_was_no_quota_is_soon_forgotten() {
        let mut now = Instant::now();
        let start = now;
        let mut flow = Flow::new(None, now);
        for _ in 0..2 {
            flow.note_acknowledged(now, now);
        }
        flow.note_discard();
        while flow.rate().is_some() {
            match flow.admit(now, 0) {
                Admission::At(slot) => {
                    flow.note_held_back();
                    now = slot + Duration::from_millis(1);
                }
                _ => flow.note_sent(now),
            }
            assert!(now - start < Duration::from_secs(60));
        }
    }
}
