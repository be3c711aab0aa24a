//! Tells from a camera's thumbnails when it is frozen, covered or moved. It has no clock, and is told the time.

mod edges;
mod floor;
mod freeze;
mod impairment;
mod scene;
#[cfg(test)]
mod tests;
mod views;

use floor::FloorWatch;
use freeze::FreezeWatch;
pub use impairment::Impairment;
use scene::{Scene, Showing};
use views::Outlines;

use super::thumbnail::Thumbnail;

/// A cover or a strange view must last this many seconds, which a passing lorry does not.
const FAULT_SECONDS: f64 = 20.0;
/// A quiet room may show no change between two key frames, so this is as long as a report within 30 s allows.
const FROZEN_SECONDS: f64 = 25.0;
/// A fault is over once the scene has been back for this many seconds.
const CLEAR_SECONDS: f64 = 2.0;
/// A new view is taken for the right one after this many seconds, so that stays are not held for good.
const NEW_VIEW_SECONDS: f64 = 600.0;
/// Between two judgements, a picture whose correlation with the view has changed by this share is judged at once.
const SUDDEN_CHANGE: f32 = 0.25;

pub struct HealthWatch {
    causes: Vec<Impairment>,
    scene: Scene,
    freeze: FreezeWatch,
    floor: FloorWatch,
    impairment: Option<Impairment>,
    /// What the last picture that was judged showed, and since when pictures have shown that.
    showing: Showing,
    showing_since: f64,
    /// Since this time pictures have had a fault, of either kind and with short breaks.
    faulty_since: Option<f64>,
    judged_at: f64,
    /// The quick correlation of the last picture that was judged.
    correlation: f32,
    clock: WatchedTime,
}

/// Counts the seconds for which pictures have come. An outage is no evidence of anything.
#[derive(Default)]
struct WatchedTime {
    seconds: f64,
    last_picture_at: Option<f64>,
}

impl HealthWatch {
    /// The watch wants a picture this often, in seconds. It can do with one every few seconds.
    pub const INTERVAL: f64 = 0.5;

    /// It watches for the `causes`. An `impairment` from before a restart stands until pictures show that it is over.
    pub fn new(causes: &[Impairment], impairment: Option<Impairment>) -> Self {
        let impairment = impairment.filter(|cause| causes.contains(cause));
        Self {
            causes: causes.into(),
            scene: Scene::new(impairment == Some(Impairment::Covered)),
            freeze: FreezeWatch::new(impairment == Some(Impairment::Frozen)),
            floor: FloorWatch::default(),
            impairment,
            showing: Showing::Scene,
            showing_since: 0.0,
            faulty_since: None,
            judged_at: f64::NEG_INFINITY,
            correlation: 0.0,
            clock: WatchedTime::default(),
        }
    }

    pub fn impairment(&self) -> Option<Impairment> {
        self.impairment
    }

    /// Returns whether the last picture cannot be trusted to show the scene. That begins with a fault's first picture,
    /// long before it is certain, since things would seem to leave their zones meanwhile.
    pub fn is_in_doubt(&self) -> bool {
        self.impairment.is_some() || matches!(self.showing, Showing::Fault(_)) && self.scene.knows_view()
    }

    /// Call this when pictures stop for a while. What the watch knows stays.
    pub fn interrupt(&mut self) {
        self.clock.last_picture_at = None;
    }

    /// Call this for every picture that is delivered, with a time in seconds that never goes back.
    pub fn update(&mut self, picture: &Thumbnail, now: f64) {
        self.clock.seconds += self.clock.last_picture_at.replace(now).map_or(0.0, |last| now - last);
        let now = self.clock.seconds;
        let fine = Outlines::fine_edges(picture);
        let correlation = self.scene.quick_correlation(&fine);
        let has_changed = (correlation - self.correlation).abs() > SUDDEN_CHANGE * self.correlation.max(0.5);
        // Pictures that are asked for at the interval come a little early or late.
        if has_changed || now - self.judged_at >= 0.8 * Self::INTERVAL {
            let showing = self.scene.judge(picture, fine, &self.causes, now);
            self.judged_at = now;
            self.correlation = correlation;
            self.note_showing(showing, now);
            let is_floor = self.floor.update(picture, now);
            if is_floor && showing == Showing::Fault(Impairment::Covered) {
                self.scene.accept_floor(picture);
            }
        }
        if self.showing == Showing::Nothing {
            self.freeze.excuse(now);
        }
        let still_for = self.freeze.update(picture, now);
        let is_frozen = still_for >= FROZEN_SECONDS && self.causes.contains(&Impairment::Frozen);
        self.impairment = self.decide(is_frozen, now);
    }

    fn note_showing(&mut self, showing: Showing, now: f64) {
        let was_faulty = matches!(self.showing, Showing::Fault(_));
        if showing != self.showing {
            self.showing = showing;
            self.showing_since = now;
        }
        match showing {
            Showing::Fault(cause) => {
                self.faulty_since.get_or_insert(now);
                if cause == Impairment::Moved && now - self.showing_since >= NEW_VIEW_SECONDS {
                    self.scene.accept_any_view();
                }
            }
            _ if !was_faulty => self.faulty_since = None,
            _ => {}
        }
    }

    fn decide(&self, is_frozen: bool, now: f64) -> Option<Impairment> {
        let shown_for = now - self.showing_since;
        let has_lasted = self.faulty_since.is_some_and(|since| now - since >= FAULT_SECONDS);
        match (self.showing, self.impairment) {
            (Showing::Fault(cause), None | Some(Impairment::Frozen)) if has_lasted => Some(cause),
            (Showing::Fault(cause), Some(_)) if shown_for >= FAULT_SECONDS => Some(cause),
            (Showing::Fault(_), standing) => standing,
            (_, Some(Impairment::Covered | Impairment::Moved)) if shown_for < CLEAR_SECONDS => self.impairment,
            _ => is_frozen.then_some(Impairment::Frozen),
        }
    }
}
