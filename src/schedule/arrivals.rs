//! What is known of one camera: the frames that wait, and its rhythm.

use std::collections::VecDeque;

use super::workload::{Camera, Seconds};

/// An uneven camera's frames wait at most this long for a turn.
const MAX_QUEUE: Seconds = 0.5;
/// After this many intervals, the rhythm is taken as known.
const SETTLED: u32 = 50;
/// The rate is counted over up to this long, or over `RECENT` if that shows another rate.
const RATE_WINDOW: Seconds = 8.0;
const RECENT: Seconds = 2.0;
const ANOTHER_RATE: f64 = 0.15;
const MIN_COUNT: Seconds = 0.3;
/// The longest gap between two frames is remembered for this long.
const GAP_MEMORY: Seconds = 10.0;
/// A counted rate can be off by this share, on a camera whose frames come unevenly.
const COUNTING_ERROR: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
struct Arrival {
    frame: u64,
    at: Seconds,
}

#[derive(Clone, Debug)]
pub struct Arrivals {
    pub stated: Camera,
    pub is_lost: bool,
    /// It is a file, and is lost because it has given its last frame.
    pub has_ended: bool,
    /// The oldest first.
    waiting: VecDeque<Arrival>,
    previous: Option<Arrival>,
    /// Arrivals some way apart, from which the rate is counted.
    marks: VecDeque<Arrival>,
    counted_period: Option<Seconds>,
    /// When any frame last came, a skipped one too.
    last_heard: Option<Seconds>,
    longest_gap: Seconds,
    longest_gap_at: Seconds,
    /// The mean distance of an interval from the period.
    unevenness: Seconds,
    intervals_seen: u32,
}

impl Arrivals {
    pub fn new(stated: Camera) -> Self {
        Self {
            stated,
            is_lost: false,
            has_ended: false,
            waiting: VecDeque::new(),
            previous: None,
            marks: VecDeque::new(),
            counted_period: None,
            last_heard: None,
            longest_gap: 0.0,
            longest_gap_at: 0.0,
            unevenness: 0.0,
            intervals_seen: 0,
        }
    }

    pub fn period(&self) -> Seconds {
        self.counted_period.unwrap_or(self.stated.fps.recip())
    }

    /// Notes that a frame is arriving. Returns how long after the last one, once the rate is known.
    pub fn hear(&mut self, now: Seconds) -> Option<Seconds> {
        self.is_lost = false;
        self.has_ended = false;
        let gap = now - self.last_heard.replace(now)?;
        if gap > self.longest_gap || now - self.longest_gap_at > GAP_MEMORY {
            self.longest_gap = gap;
            self.longest_gap_at = now;
        }
        self.counted_period.map(|_| gap)
    }

    /// Keeps the two newest frames, and those from `queued_from` on that came in the last half second.
    pub fn record(&mut self, frame: u64, at: Seconds, queued_from: u64) {
        let arrival = Arrival { frame, at };
        let mut starts_a_burst = true;
        if let Some(previous) = self.previous.replace(arrival) {
            let period = self.period();
            let interval = at - previous.at;
            let frames = frame.saturating_sub(previous.frame).max(1) as f64;
            let error = (interval - frames * period).abs().min(period);
            self.intervals_seen = (self.intervals_seen + 1).min(SETTLED);
            self.unevenness += (error - self.unevenness) / f64::from(self.intervals_seen + 1);
            starts_a_burst = interval > period / 2.0;
        }
        self.count_rate(arrival, starts_a_burst);

        self.waiting.push_back(arrival);
        let room = (MAX_QUEUE / self.period()).ceil() as usize;
        let is_wanted = |oldest: &Arrival| oldest.frame >= queued_from && at - oldest.at <= MAX_QUEUE;
        while self.waiting.len() > 2 && (self.waiting.len() > room || !is_wanted(&self.waiting[0])) {
            self.waiting.pop_front();
        }
    }

    /// Counts from the start of one burst to the start of another, so that bursts do not bias it.
    fn count_rate(&mut self, arrival: Arrival, starts_a_burst: bool) {
        let since_mark = self.marks.back().map_or(f64::INFINITY, |mark| arrival.at - mark.at);
        let spacing = if starts_a_burst { MIN_COUNT } else { 2.0 * MIN_COUNT };
        if since_mark < spacing {
            return;
        }
        let period_since =
            |mark: &Arrival| (arrival.at - mark.at) / arrival.frame.saturating_sub(mark.frame).max(1) as f64;
        let recent = self.marks.iter().rposition(|mark| arrival.at - mark.at >= RECENT);
        if let Some(recent) = recent
            && (period_since(&self.marks[recent]) / period_since(&self.marks[0]) - 1.0).abs() > ANOTHER_RATE
        {
            self.marks.drain(..recent);
        }
        while self.marks.get(1).is_some_and(|second| arrival.at - second.at >= RATE_WINDOW) {
            self.marks.pop_front();
        }
        self.counted_period = self.marks.front().map(period_since).or(self.counted_period);
        self.marks.push_back(arrival);
    }

    /// Forgets the frames and the rhythm: it may come back with another.
    pub fn lose(&mut self) {
        *self = Self { is_lost: true, ..Self::new(self.stated.clone()) };
    }

    /// Lets go of frames that no longer show the present. A file on demand has no present.
    pub fn expire(&mut self, now: Seconds) {
        while self.waiting.front().is_some_and(|oldest| now - oldest.at > self.lifetime()) {
            self.waiting.pop_front();
        }
    }

    pub fn lifetime(&self) -> Seconds {
        if self.stated.on_demand { f64::INFINITY } else { MAX_QUEUE + 2.0 * self.period() }
    }

    /// The frames that wait, the oldest first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.waiting.iter().map(|arrival| arrival.frame)
    }

    /// Whether another frame can be counted on to follow one that arrives now, before `tick`.
    pub fn will_be_superseded(&self, now: Seconds, tick: Seconds) -> bool {
        let usual_gap = self.period() + 2.0 * self.unevenness;
        let gap = self.long_gap().map_or(usual_gap, |long_gap| long_gap + self.period());
        self.intervals_seen == SETTLED && tick - now > gap
    }

    /// Returns the longest recent gap between two frames, unless the frames have come about evenly.
    fn long_gap(&self) -> Option<Seconds> {
        (self.longest_gap > 1.5 * self.period()).then_some(self.longest_gap)
    }

    /// The rate at which frames really come, unless that is `fps` as far as counting can tell.
    pub fn fps_if_below(&self, fps: f64) -> Option<f64> {
        let real = if self.is_lost { 0.0 } else { self.period().recip() };
        (!self.stated.on_demand && real * (1.0 + COUNTING_ERROR) < fps).then_some(real)
    }

    /// The rate to plan with: the stated one, unless counting shows another.
    pub fn planned_fps(&self) -> f64 {
        let real = self.period().recip();
        let is_as_stated = self.stated.on_demand || (real / self.stated.fps - 1.0).abs() <= COUNTING_ERROR;
        if is_as_stated { self.stated.fps } else { real }
    }

    pub fn has_frame_after(&self, used: Option<u64>) -> bool {
        self.frames().next_back() > used
    }

    /// The newest frame, unless a late turn would thereby leave the next tick without one (rule 4).
    pub fn choose(&self, used: Option<u64>, tick: Seconds, next_tick: Seconds) -> Option<u64> {
        let newest = self.waiting.back()?;
        let next_arrival = newest.at + self.long_gap().unwrap_or(self.period());
        let is_meant_for_next_tick = newest.at > tick && next_arrival > next_tick;
        let older = self.frames().nth_back(1).filter(|older| is_meant_for_next_tick && Some(*older) > used);
        older.or(Some(newest.frame))
    }

    pub fn has_started(&self) -> bool {
        self.is_lost || self.last_heard.is_some()
    }

    pub fn is_delivering(&self, now: Seconds) -> bool {
        self.last_heard.is_some_and(|heard| now - heard < 3.0 * self.period())
    }

    /// How much later than just after a frame this tick fell. `None` where ticks of this period
    /// keep no fixed phase to the camera, so that there is nothing to lock to.
    pub fn phase_error(&self, tick: Seconds, tick_period: Seconds) -> Option<Seconds> {
        if !self.is_delivering(tick) {
            return None;
        }
        let newest = self.previous?;
        // 12 FPS from 30 repeats every second tick, so its ticks lie on a grid of half frames.
        let repeat = (1..=4).map(f64::from).find(|ticks| {
            let frames = ticks * tick_period / self.period();
            (frames - frames.round()).abs() < 0.01 * frames
        })?;
        let grid = self.period() / repeat;
        let error = tick - newest.at - self.guard();
        Some(error - grid * (error / grid).round())
    }

    /// How long after a frame is expected a tick should fall, for the frame to be there.
    pub fn guard(&self) -> Seconds {
        (0.000_5 + 3.0 * self.unevenness).min(self.period() / 3.0)
    }
}
