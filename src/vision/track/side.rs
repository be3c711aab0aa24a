//! An object's width or its height, and where the object is on that axis when a box has another.
//!
//! A box may be cut, by the frame or by something in front, or it may have taken in a neighbour. Then one of its two
//! ends is still the object's, and the other is worked out from that one and the length that is known.

use super::motion::misfit_of;

/// A length that differs from the object's by less than this share is noise.
const NOISE: f32 = 0.05;
/// From this share on, it is surely wrong.
pub const SURELY_WRONG: f32 = 0.15;
/// No box of the object is this many times shorter or longer than the object.
const MAX_SHRINKING: f32 = 5.0;
const MAX_GROWTH: f32 = 3.0;

/// A wrong length is unlikely, but hardly less so for being more wrong. These limit what it adds to a box's misfit.
const MAX_MISFIT_IF_CUT: f32 = 3.5;
const MAX_MISFIT_IF_TOO_LONG: f32 = 5.0;
const MAX_MISFIT_IF_EMERGING: f32 = 2.5;
/// What has cut a box usually cuts the next ones too. This is the misfit of a length like that of the latest boxes.
const MISFIT_IF_AS_LATELY: f32 = 1.0;
const LATELY_SECONDS: f32 = 0.3;

/// Differences that are only noise are averaged over about this many seconds.
const AVERAGING_SECONDS: f32 = 1.0;
/// The usual noise moves by this share of the way to each box's.
const NOISE_GAIN: f32 = 0.1;
/// An object has come out whole once it has not grown for this many seconds.
const EMERGING_SECONDS: f32 = 0.4;
/// Boxes agree on a shorter length if they are within this share of it. A cut that is still growing does not.
const STEADY: f32 = 0.2;
/// A greater length is taken over once it has lasted for this share of the time for which the old one was known, up to
/// this many seconds.
const GROWTH_SHARE_OF_KNOWN: f32 = 0.25;
const MAX_GROWTH_SECONDS: f32 = 5.0;
/// A shorter length is taken over once the object has travelled this many scales with it, as a car has after turning.
const CUT_TRAVEL: f32 = 1.5;
/// Legs can stay hidden for much further, behind a wall or a row of cars.
const CUT_TRAVEL_IF_BELOW: f32 = 12.0;
/// A length that boxes have agreed with for fewer seconds than this may have been a pose, such as an outstretched arm.
const GLIMPSE_SECONDS: f32 = 1.5;
/// A box that grows downwards by this share at once, under a head that stays put, has had its legs hidden.
const LEGS: f32 = 0.2;

/// A box on one axis.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub low: f32,
    pub high: f32,
    /// Whether the frame cuts it at its low end, and at its high end.
    pub cut: [bool; 2],
}

impl Span {
    pub fn length(&self) -> f32 {
        (self.high - self.low).max(1.0)
    }

    pub fn is_cut(&self) -> bool {
        self.cut.contains(&true)
    }
}

/// Returns the anchor of a span of which the frame cuts those ends. See `SideFit::anchor`.
fn uncut_end([low_is_cut, high_is_cut]: [bool; 2]) -> f32 {
    f32::from(low_is_cut) - f32::from(high_is_cut)
}

/// What an object is expected to do on one axis.
#[derive(Clone, Copy)]
pub struct Expected {
    pub centre: f32,
    /// This is the way from its last sighting to `centre`.
    pub step: f32,
    pub is_at_rest: bool,
    /// It was moving along this axis while its box was still whole. A growing cut also looks like motion.
    pub was_on_its_way: bool,
}

/// How a box lies on the object, on one axis.
#[derive(Clone, Copy, Debug)]
pub struct SideFit {
    pub span: Span,
    /// The box is this much shorter than the object. It is negative for one that is longer.
    missing: f32,
    /// This goes from 0, for a length that is the object's, to 1, for one that surely is not.
    doubt: f32,
    /// This goes from -1, when the low end is the object's own, to 1, when the high end is.
    anchor: f32,
    /// The object's centre is this far from where it seemed, now that the frame cuts less of it off.
    pub revealed: f32,
}

impl SideFit {
    pub fn is_whole(&self) -> bool {
        self.doubt == 0.0
    }

    /// Returns the low and the high end of the whole object.
    pub fn whole(&self) -> [f32; 2] {
        let added = self.doubt * self.missing;
        [self.span.low - added * (1.0 + self.anchor) / 2.0, self.span.high + added * (1.0 - self.anchor) / 2.0]
    }
}

pub struct Misfit {
    /// This is a negative log-likelihood.
    pub value: f32,
    /// The length can only be explained by a cut or by a neighbour.
    pub is_wrong: bool,
}

/// What has happened to an object since its last sighting.
#[derive(Clone, Copy)]
pub struct Elapsed {
    pub seconds: f32,
    /// This is the way that it has gone, in scales.
    pub travel: f32,
    /// These are the seconds since its first sighting.
    pub age: f32,
}

/// A length that the latest boxes have had, but that is not the object's.
#[derive(Clone, Copy, Debug)]
struct Mismatch {
    length: f32,
    seconds: f32,
    /// In scales.
    travel: f32,
}

/// The length that a growing box had reached, and the seconds since then.
#[derive(Clone, Copy, Debug)]
struct Emerging {
    length: f32,
    seconds: f32,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub length: f32,
    /// This is by how much its boxes' lengths usually differ from its own, in scales.
    pub noise: f32,
    is_height: bool,
    /// The frame has cut these ends in every box so far, so the object may reach any way beyond them.
    never_seen: [bool; 2],
    /// It has been growing ever since it appeared, as it does when it comes out from behind something.
    emerging: Option<Emerging>,
    mismatch: Option<Mismatch>,
    /// These are the seconds for which boxes have agreed with its length.
    known_for: f32,
    /// This is the length of the latest boxes, as a share of its own.
    lately: f32,
    /// These are the low and the high end of its last box.
    last_ends: [f32; 2],
}

impl Side {
    pub fn new(span: Span, is_height: bool) -> Self {
        let length = span.length();
        Self {
            length,
            noise: 0.0,
            is_height,
            never_seen: span.cut,
            emerging: Some(Emerging { length, seconds: 0.0 }),
            mismatch: None,
            known_for: 0.0,
            lately: 1.0,
            last_ends: [span.low, span.high],
        }
    }

    /// Gives it the length with which it has come back after being hidden. It may still be coming out.
    pub fn restart_at(&mut self, length: f32) {
        if (length / self.length - 1.0).abs() > SURELY_WRONG {
            self.known_for = 0.0;
        }
        self.length = length;
        self.mismatch = None;
        self.emerging = Some(Emerging { length, seconds: 0.0 });
    }

    /// Returns whether both its own length and the box's are known, so that they can be compared.
    pub fn is_measured_by(&self, span: Span) -> bool {
        let stays_wrong = self.mismatch.is_some_and(|mismatch| mismatch.seconds > LATELY_SECONDS);
        !(stays_wrong || span.is_cut() || self.never_seen.contains(&true))
    }

    /// `zoom` is by how much the box shows the whole object to have grown. `expected` is `None` while its motion is not known.
    pub fn fit(&self, span: Span, zoom: f32, expected: Option<Expected>) -> SideFit {
        let missing = self.length * zoom - span.length();
        let as_seen = SideFit { span, missing, doubt: 0.0, anchor: 0.0, revealed: 0.0 };
        if missing < 0.0 && self.never_seen.contains(&true) {
            SideFit { revealed: uncut_end(self.never_seen) * missing / 2.0, ..as_seen }
        } else if missing < 0.0 && self.emerging.is_some() {
            let has_found_legs =
                self.is_height && -missing > LEGS * self.length && self.end_that_stayed(span) == Some(-1.0);
            if has_found_legs { SideFit { revealed: -missing / 2.0, ..as_seen } } else { as_seen }
        } else if missing > 0.0 && span.is_cut() {
            SideFit { doubt: 1.0, anchor: uncut_end(span.cut), ..as_seen }
        } else {
            // One pixel is noise, however small the object.
            let share = (missing.abs() - 1.0) / self.length;
            let doubt = ((share - NOISE) / (SURELY_WRONG - NOISE)).clamp(0.0, 1.0);
            let anchor = match expected {
                Some(expected) => self.anchor(span, missing, expected),
                None => self.end_that_stayed(span).unwrap_or(0.0),
            };
            SideFit { doubt, anchor, ..as_seen }
        }
    }

    /// Chooses the end that is the object's own, for a box that is shorter than the object by `missing`.
    fn anchor(&self, span: Span, missing: f32, expected: Expected) -> f32 {
        let offset = span.low.midpoint(span.high) - expected.centre;
        let are_both_ends_hidden = missing / 2.0 - offset.abs() > SURELY_WRONG * self.length;
        if expected.is_at_rest && are_both_ends_hidden {
            2.0 * offset / missing
        } else if missing > 0.0 && expected.was_on_its_way && self.is_going_behind_something(span, expected.step) {
            -expected.step.signum()
        } else {
            (offset * missing / (NOISE * self.length).powi(2)).clamp(-1.0, 1.0)
        }
    }

    /// When the leading end of a moving box stands still and the other goes on, the first is the edge of what hides it.
    fn is_going_behind_something(&self, span: Span, step: f32) -> bool {
        let low_steps = (span.low - self.last_ends[0]) / step;
        let high_steps = (span.high - self.last_ends[1]) / step;
        let [trailing, leading] = if step > 0.0 { [low_steps, high_steps] } else { [high_steps, low_steps] };
        step.abs() > self.length / 100.0 && leading < 0.4 && (0.6..5.0).contains(&trailing)
    }

    /// Returns the anchor of the end that is about where it was in the last box, if the other is not.
    fn end_that_stayed(&self, span: Span) -> Option<f32> {
        let low_step = (span.low - self.last_ends[0]).abs();
        let high_step = (span.high - self.last_ends[1]).abs();
        (4.0 * low_step.min(high_step) < low_step.max(high_step)).then_some((low_step - high_step).signum())
    }

    /// Judges a box's length against `zoom` times its own, from which it usually differs by `spread`. Returns `None`
    /// if the object cannot have such a box.
    pub fn misfit(&self, span: Span, zoom: f32, spread: f32) -> Option<Misfit> {
        let own = self.length * zoom;
        let seen = span.length();
        let is_due_to_frame = if seen < own { span.is_cut() } else { self.never_seen.contains(&true) };
        if is_due_to_frame {
            return Some(Misfit { value: 0.0, is_wrong: false });
        }
        if !(own / MAX_SHRINKING..=own * MAX_GROWTH).contains(&seen) {
            return None;
        }
        let mut value = misfit_of([(seen - own) / spread]);
        if value > MISFIT_IF_AS_LATELY {
            value = value.min(MISFIT_IF_AS_LATELY + misfit_of([(seen - self.lately * self.length) / spread]));
        }
        let limit = match self.emerging {
            _ if seen < own => MAX_MISFIT_IF_CUT,
            Some(_) => MAX_MISFIT_IF_EMERGING,
            None => MAX_MISFIT_IF_TOO_LONG,
        };
        Some(Misfit { value: value.min(limit), is_wrong: value > limit })
    }

    /// Learns from a box. Returns how far the object's centre moves because it turns out to have another length.
    pub fn learn(&mut self, fit: &SideFit, elapsed: Elapsed, scale: f32) -> f32 {
        let seen = fit.span.length();
        let own = seen + fit.missing;
        let earlier_mismatch = self.mismatch.take();
        let share = if self.shows_new_part(fit) {
            1.0
        } else if fit.missing > 0.0 && fit.span.is_cut() {
            0.0
        } else if fit.doubt == 1.0 {
            let mismatch = Mismatch::after(earlier_mismatch, fit, elapsed);
            let has_lasted = self.has_lasted(mismatch, fit);
            self.mismatch = (!has_lasted).then_some(mismatch);
            f32::from(has_lasted)
        } else {
            self.known_for += elapsed.seconds;
            self.noise += NOISE_GAIN * (fit.missing.abs() / scale - self.noise);
            let trust = if fit.missing < 0.0 { 1.0 } else { (1.0 - fit.doubt).powi(2) };
            trust * elapsed.seconds / (elapsed.seconds + AVERAGING_SECONDS.min(elapsed.age))
        };
        if share == 1.0 && fit.missing.abs() > SURELY_WRONG * own {
            self.known_for = 0.0;
        }

        self.last_ends = [fit.span.low, fit.span.high];
        let lately = self.lately * self.length;
        self.length = (self.length * (1.0 - share * fit.missing / own)).max(1.0);
        self.lately = (lately + (seen - lately) * elapsed.seconds / (elapsed.seconds + LATELY_SECONDS)) / self.length;
        self.never_seen = [0, 1].map(|end| self.never_seen[end] && fit.span.cut[end]);
        self.emerging = self.emerging.and_then(|emerging| emerging.after(seen, elapsed.seconds));
        if fit.doubt == 1.0 { fit.anchor * share * fit.missing / 2.0 } else { 0.0 }
    }

    fn shows_new_part(&self, fit: &SideFit) -> bool {
        let has_come_into_frame = self.never_seen.contains(&true) && (fit.missing < 0.0 || !fit.span.is_cut());
        has_come_into_frame || self.emerging.is_some() && -fit.missing > NOISE * (fit.span.length() + fit.missing)
    }

    /// Returns whether a wrong length has lasted so long that it must be the object's after all.
    fn has_lasted(&self, mismatch: Mismatch, fit: &SideFit) -> bool {
        if fit.missing < 0.0 {
            mismatch.seconds > (GROWTH_SHARE_OF_KNOWN * self.known_for).min(MAX_GROWTH_SECONDS)
        } else if self.is_height && fit.anchor < 0.0 {
            let was_one_box = self.known_for == 0.0 && mismatch.seconds > 0.0;
            was_one_box || mismatch.travel > CUT_TRAVEL_IF_BELOW
        } else {
            let was_glimpse = self.known_for < GLIMPSE_SECONDS && mismatch.seconds > 2.0 * self.known_for;
            was_glimpse || mismatch.travel > CUT_TRAVEL
        }
    }
}

impl Mismatch {
    fn after(earlier: Option<Self>, fit: &SideFit, elapsed: Elapsed) -> Self {
        let length = fit.span.length();
        let goes_on = |earlier: &Self| {
            let are_both_too_long = length.min(earlier.length) > length + fit.missing;
            are_both_too_long || (length / earlier.length - 1.0).abs() < STEADY
        };
        match earlier.filter(goes_on) {
            Some(earlier) => {
                Self { seconds: earlier.seconds + elapsed.seconds, travel: earlier.travel + elapsed.travel, ..earlier }
            }
            None => Self { length, seconds: 0.0, travel: 0.0 },
        }
    }
}

impl Emerging {
    fn after(self, length: f32, seconds: f32) -> Option<Self> {
        if length > self.length * (1.0 + NOISE) {
            return Some(Self { length, seconds: 0.0 });
        }
        let seconds = self.seconds + seconds;
        (seconds < EMERGING_SECONDS).then_some(Self { seconds, ..self })
    }
}
