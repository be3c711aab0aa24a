//! What is known of one model on one camera for lending it time: whether something happens there, and when its next
//! look and its next result may come (rules 14 to 17).

use super::workload::Seconds;

/// A camera that has been quiet for this long goes first when it turns busy, since nobody knows yet what is there.
const QUIET_BEFORE_WAKING: Seconds = 1.0;

/// A camera that has been quiet can make up for this much device time. With more, it would interrupt the others' tracks.
const MAX_CREDIT: Seconds = 0.05;

/// Why a camera is busy for a model. The reasons are ordered as they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Busy {
    /// The model has found objects that are moving, or that are new.
    Objects,
    /// The picture differs from the one that the model saw last, as it also does in rain.
    Change,
}

impl Busy {
    pub const ALL: [Self; 2] = [Self::Objects, Self::Change];

    pub fn name(self) -> &'static str {
        match self {
            Self::Objects => "objects",
            Self::Change => "change",
        }
    }
}

/// Its times are on the caller's clock, and do not follow the origin of the ticks.
#[derive(Clone, Debug)]
pub struct Lending {
    /// `None` while the camera is quiet.
    pub busy: Option<Busy>,
    /// How many tiles a lent result would look at, beside the whole region.
    pub tiles: usize,
    /// The camera has just turned busy, and no result has begun since.
    pub is_waking: bool,
    /// No lent result may begin before this.
    pub next_start: Seconds,
    /// When the latest result began, whether it was lent or promised.
    pub last_start: Seconds,
    last_busy: Seconds,
    next_look: Seconds,
}

/// The device time that a task has had beyond its promise. The task with the least goes first, as in fair queueing.
/// Promised results are added too, and are paid back bit by bit, so that they keep their place in an even beat.
#[derive(Clone, Copy, Debug, Default)]
pub struct LentTime {
    total: Seconds,
    counted_at: Seconds,
}

impl LentTime {
    /// `level` is the most that any task of the device had when it was last lent a turn.
    pub fn at(&self, promised_load: f64, level: Seconds, now: Seconds) -> Seconds {
        (self.total - promised_load * (now - self.counted_at)).max(level - MAX_CREDIT)
    }

    pub fn new(total: Seconds, now: Seconds) -> Self {
        Self { total, counted_at: now }
    }
}

impl Default for Lending {
    fn default() -> Self {
        Self {
            busy: None,
            tiles: 0,
            is_waking: false,
            next_start: f64::NEG_INFINITY,
            last_start: f64::NEG_INFINITY,
            last_busy: f64::NEG_INFINITY,
            next_look: f64::NEG_INFINITY,
        }
    }
}

impl Lending {
    pub fn set_busy(&mut self, busy: Option<Busy>, tiles: usize, now: Seconds) {
        match (self.busy, busy) {
            (None, Some(_)) => self.is_waking = now - self.last_busy >= QUIET_BEFORE_WAKING,
            (Some(_), None) => self.last_busy = now,
            _ => {}
        }
        self.busy = busy;
        self.tiles = tiles;
    }

    /// Returns whether a frame that arrives now is the nearest one to the next look for change.
    pub fn wants_look(&self, camera_period: Seconds, now: Seconds) -> bool {
        now >= self.next_look - camera_period / 2.0
    }

    /// A frame has been delivered. Looks are `interval` apart on average, even if that is no whole number of frames.
    pub fn note_frame(&mut self, interval: Seconds, camera_period: Seconds, now: Seconds) {
        if self.wants_look(camera_period, now) {
            let is_late = now - self.next_look > camera_period / 2.0;
            self.next_look = interval + if is_late { now } else { self.next_look };
        }
    }

    /// A result has begun. One that was late may be made up for by half an interval, so that waiting for another
    /// camera's turn does not lower the rate.
    pub fn note_start(&mut self, interval: Seconds, now: Seconds) {
        // A promised result can come between two lent ones, and then sets the beat anew.
        if now < self.next_start {
            self.next_look = now + interval;
        }
        self.next_start = self.next_start.clamp(now - interval / 2.0, now) + interval;
        self.last_start = now;
        self.is_waking = false;
    }
}
