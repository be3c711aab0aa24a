//! One model's tracks, zones and lines on one camera, and the events that they give.

use super::Pixels;
use super::alerts::Alerts;
use super::clock::TrackClock;
use super::details::{CascadeVote, TrackDetails};
use super::setup::{CameraSetup, Setup};
use super::stays::CameraStays;
use super::track_events::Occasion;
use crate::camera::Stamp;
use crate::error::Result;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::messages::{EventTime, PendingEvent};
use crate::pipeline::spec::ModelSpec;
use crate::schedule::Seconds;
use crate::util::wall_clock;
use crate::vision::findings::Class;
use crate::vision::{
    CameraView, Counter, CoverWatch, Detection, Doubt, Findings, Moment, Reason, Tally, Thumbnail, rounded,
};

/// A camera's results count as unusable once every one has been dropped for this long.
const MIN_UNUSABLE_TIME: Seconds = 2.0;
/// For a slow model, it must also be this many results.
const MIN_UNUSABLE_RESULTS: u64 = 3;
/// Whoever is in a zone when the model begins to see has been counted after this long.
const SETTLING_TIME: Seconds = 1.0;

/// How far the latest result on a camera tells what is there.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Visibility {
    /// The camera is impaired, its lens is covered, or the results cannot be used.
    Blocked,
    /// The model has just begun to see, so not everything in a zone may have been counted yet.
    #[default]
    Settling,
    Clear,
}

pub struct CameraTracks {
    pub(super) name: String,
    pub(super) counter: Counter,
    pub(super) details: TrackDetails,
    pub(super) alerts: Alerts,
    /// This is set while the camera's health watch has the frames in doubt.
    doubt: Option<Doubt>,
    pub(super) clock: TrackClock,
    cover: CoverWatch,
    /// The frame of the counter's latest update.
    pub(super) last_frame: Option<EventTime>,
    /// The counter has had no update since it was last interrupted.
    is_interrupted: bool,
    /// The clock's time at the last interruption.
    interrupted_at: Seconds,
    is_blocked: bool,
    /// The clock's time at the counter's first update since the model last stopped seeing.
    seeing_since: Option<Seconds>,
    /// The results that have been dropped since the last good one.
    dropped: Option<DroppedRun>,
    /// The log has been told that the rate is too low, and not yet that this is over.
    has_warned_of_rate: bool,
}

struct DroppedRun {
    first_time: Seconds,
    last_time: Seconds,
    count: u64,
}

/// A good result, as far as tracks need it.
pub struct GoodResult<'a> {
    pub findings: &'a mut Findings,
    pub threshold: f32,
    pub stamp: Stamp,
    pub thumbnail: Option<&'a Thumbnail>,
    pub pixels: Pixels<'a>,
}

impl CameraTracks {
    /// Call `configure` next.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            counter: Counter::new(Vec::new()),
            details: TrackDetails::default(),
            alerts: Alerts::default(),
            doubt: None,
            clock: TrackClock::default(),
            cover: CoverWatch::default(),
            last_frame: None,
            is_interrupted: false,
            interrupted_at: f64::NEG_INFINITY,
            is_blocked: false,
            seeing_since: None,
            dropped: None,
            has_warned_of_rate: false,
        }
    }

    /// Its places are the zones that were saved, until `configure` is called.
    pub fn restore(name: &str, saved: &CameraStays) -> Result<Self> {
        // What an unset clock said before the restart can no longer be corrected.
        let time = if wall_clock::is_plausible(saved.time) { saved.time } else { wall_clock::now() };
        let counter = Counter::restore(&saved.tracks, 0.0)?;
        Ok(Self {
            details: TrackDetails::restore(&saved.attributes),
            alerts: Alerts::restore(&saved.alerts, &counter.track_states()),
            counter,
            clock: TrackClock::stopped_at(saved.time),
            cover: CoverWatch::with_backdrop(saved.backdrop),
            last_frame: Some(EventTime { time, frame: saved.frame, position: None }),
            is_interrupted: true,
            ..Self::new(name)
        })
    }

    /// Returns `None` if nothing is in a zone.
    pub fn save(&self) -> Option<CameraStays> {
        let EventTime { time, frame, .. } = self.last_frame?;
        let tracks = self.counter.save();
        if tracks.is_empty() {
            return None;
        }
        Some(CameraStays {
            time: wall_clock::date(time).time,
            frame,
            backdrop: self.cover.backdrop(),
            attributes: self.details.save(tracks.track_ids()),
            alerts: self.alerts.save(),
            tracks,
        })
    }

    /// Returns the events of those who were in a zone that has gone or are now out of sight, and the last tallies of
    /// the places that have gone.
    pub fn configure(&mut self, camera: &CameraSetup, setup: &Setup) -> (Vec<PendingEvent>, Vec<Tally>) {
        let model = &*setup.model;
        self.details.configure(setup.scene(&self.name).ground.as_ref(), &setup.attributes);
        if model.track_settings(&self.name).position != self.counter.position() {
            self.details.forget_speeds();
        }
        self.alerts.configure(&camera.alerts);
        self.clock.set_recording_fps(camera.recording_fps);
        self.counter.set_settings(model.track_settings(&self.name));
        let tiling = setup.scene(&self.name).without_private_areas(model.tiling_on(&self.name));
        let mut occurrences = self.counter.set_tiling(tiling);
        let (left_zones, removed) = self.counter.set_places(camera.places.clone());
        occurrences.extend(left_zones);
        (self.events(occurrences, Occasion::Reload, model), removed)
    }

    /// New weights may number their classes differently, so tracks go by their labels. With the same weights a number
    /// still means the same thing, and only its name changes. A track ends if the model no longer gives its label.
    pub fn follow_new_labels(
        &mut self,
        interpretation: &Interpretation,
        has_new_weights: bool,
        model: &ModelSpec,
    ) -> Vec<PendingEvent> {
        let (labels, _) = interpretation.decoder.labels();
        let wanted_labels = interpretation.decoder.wanted_labels();
        let occurrences = self.counter.replace_classes(|class: &Class| {
            let keeps_its_number = !has_new_weights || labels.name(class.class_id) == class.label;
            let class_id = if keeps_its_number {
                class.class_id
            } else {
                let label = class.label.to_lowercase();
                labels.names().position(|name| name.to_lowercase() == label)?
            };
            let label = labels.name(class_id);
            let is_wanted = wanted_labels.is_empty() || wanted_labels.contains(&label);
            is_wanted.then_some(Class { label, class_id, score: class.score })
        });
        self.events(occurrences, Occasion::Reload, model)
    }

    /// Moves the clock to that frame. Also returns the events of a file's end, if it has started again.
    fn advance(&mut self, stamp: Stamp, model: &ModelSpec) -> (Moment, Vec<PendingEvent>) {
        let events = if self.clock.starts_again_at(stamp) { self.interrupt(Reason::Ended, model) } else { Vec::new() };
        (self.clock.advance(stamp), events)
    }

    /// If the model tracks, the boxes get their tracks, with their attributes and speeds.
    pub fn update(&mut self, good_result: GoodResult, model: &ModelSpec, next_track_id: &mut u64) -> Vec<PendingEvent> {
        let GoodResult { findings, threshold, stamp, thumbnail, pixels } = good_result;
        let (now, mut events) = self.advance(stamp, model);
        self.dropped = None;
        // A cascade sees as long as its parent does.
        let is_in_doubt = stamp.is_in_doubt && model.on.is_none();
        let view = thumbnail.filter(|_| !is_in_doubt).map_or(CameraView::Unknown, |thumbnail| {
            let boxes: Vec<&Detection> =
                findings.detections().iter().filter(|found| found.class.score >= threshold).collect();
            self.cover.update(thumbnail, &boxes, stamp.size, now.seconds)
        });
        self.is_blocked = is_in_doubt || view == CameraView::Covered;
        if model.tracking.is_some()
            && let Findings::Detections(detections) = findings
        {
            // Tracks are held through a covered lens only for the sake of their stays.
            let has_zone = self.tallies().iter().any(|tally| tally.place.is_zone());
            let view = if has_zone { view } else { CameraView::Unknown };
            if view == CameraView::Covered {
                events.extend(self.interrupt(Reason::Lost, model));
            } else {
                let is_held = is_in_doubt && !self.tallies().is_empty();
                if is_held && self.doubt.is_none() {
                    events.extend(self.interrupt(Reason::Lost, model));
                    self.doubt = Some(Doubt::begin(&mut self.counter, now));
                } else if !is_held && let Some(doubt) = self.doubt.take() {
                    doubt.end(&mut self.counter);
                }
                self.counter.set_view_is_clear(view == CameraView::Clear);
                self.counter.skip_track_ids_under(*next_track_id);
                let occurrences = match &mut self.doubt {
                    Some(doubt) => doubt.update(&mut self.counter, detections, threshold, stamp.size, now),
                    None => Some(self.counter.update(detections, threshold, stamp.size, now)),
                };
                *next_track_id = self.counter.next_track_id();
                if let Some(occurrences) = occurrences {
                    self.last_frame = Some(EventTime::of(stamp));
                    self.is_interrupted = false;
                    self.details.measure_speeds(&self.counter, now.seconds);
                    events.extend(self.events(occurrences, Occasion::Frame(pixels), model));
                    self.log_rate(model);
                }
                if !is_held {
                    self.seeing_since.get_or_insert(now.seconds);
                }
            }
            for detection in detections {
                self.details.add_to(detection);
            }
        }
        events
    }

    /// A vote on a track that has ended, or that is only watched during a doubt, is dropped.
    pub fn add_vote(&mut self, vote: CascadeVote) {
        if self.counter.live_tracks().any(|id| id == vote.track_id) {
            self.details.add_vote(vote, self.clock.seconds());
        }
    }

    /// Logs when the rate becomes too low for the motion, and when that is over.
    fn log_rate(&mut self, model: &ModelSpec) {
        let needed_fps = self.needed_fps();
        if needed_fps.is_some() == self.has_warned_of_rate {
            return;
        }
        let Some(fps) = self.clock.fps_after(self.interrupted_at).map(rounded) else { return };
        self.has_warned_of_rate = needed_fps.is_some();
        let subject = format!("model {} on {}", model.name, self.name);
        let Some(needed_fps) = needed_fps else {
            tracing::info!("{subject}: {fps} FPS is enough again for what moves there");
            return;
        };
        let remedy = match self.clock.recording_fps() {
            None if model.max_fps_on(&self.name).is_some() => {
                "Raise the model's `max_fps`, and the camera's rate if that is lower; `tasuki plan` says what it can be lent"
            }
            None => "Raise the model's `fps`, and the camera's if that is lower; `tasuki plan` says whether that fits",
            Some(recording_fps) if recording_fps < needed_fps => "That takes a recording with a higher rate",
            Some(_) => "Take more of the recording's frames, with a higher `--fps`",
        };
        tracing::warn!(
            "{subject}: {fps} FPS is too low a rate for how fast things move there, so tracks and counts may be wrong. \
             About {needed_fps} FPS would do. {remedy}"
        );
    }

    /// Returns the rate that would do, while the present one is too low for the motion.
    pub fn needed_fps(&self) -> Option<f64> {
        self.counter.needed_fps().map(rounded)
    }

    /// One dropped result leaves the tracks as they are. They are interrupted once the camera's results are unusable.
    pub fn note_dropped_result(&mut self, stamp: Stamp, model: &ModelSpec) -> Vec<PendingEvent> {
        let (now, mut events) = self.advance(stamp, model);
        let run = self.dropped.get_or_insert(DroppedRun { first_time: now.seconds, last_time: now.seconds, count: 0 });
        run.last_time = now.seconds;
        run.count += 1;
        if self.is_unusable() {
            events.extend(self.interrupt(Reason::Lost, model));
        }
        events
    }

    pub fn is_unusable(&self) -> bool {
        let has_lasted = |run: &DroppedRun| run.last_time - run.first_time >= MIN_UNUSABLE_TIME;
        self.dropped.as_ref().is_some_and(|run| run.count >= MIN_UNUSABLE_RESULTS && has_lasted(run))
    }

    pub fn visibility(&self) -> Visibility {
        match self.seeing_since {
            _ if self.is_blocked || self.is_unusable() => Visibility::Blocked,
            Some(since) if self.clock.seconds() - since >= SETTLING_TIME => Visibility::Clear,
            _ => Visibility::Settling,
        }
    }

    pub fn stop_seeing(&mut self, model: &ModelSpec) -> Vec<PendingEvent> {
        self.dropped = None;
        self.interrupt(Reason::Lost, model)
    }

    /// Tracks and stays are held. Those that are not found again afterwards end with `reason`.
    fn interrupt(&mut self, reason: Reason, model: &ModelSpec) -> Vec<PendingEvent> {
        self.interrupted_at = self.clock.seconds();
        if reason == Reason::Lost {
            self.seeing_since = None;
        }
        // A file's end must be heard even during an interruption, since no motion goes on across it.
        if self.is_interrupted && reason != Reason::Ended {
            return Vec::new();
        }
        self.is_interrupted = true;
        let occurrences = self.counter.interrupt(reason);
        self.events(occurrences, Occasion::Interruption, model)
    }

    pub fn end_all(&mut self, reason: Reason, model: &ModelSpec) -> Vec<PendingEvent> {
        let occurrences = self.counter.end_all(reason);
        self.events(occurrences, Occasion::Interruption, model)
    }

    pub fn end_tracks_outside_zones(&mut self, model: &ModelSpec) -> Vec<PendingEvent> {
        let occurrences = self.counter.end_tracks_outside_zones();
        self.events(occurrences, Occasion::Interruption, model)
    }

    /// Returns an id that is above those of all its tracks.
    pub fn next_track_id(&self) -> u64 {
        self.counter.next_track_id()
    }

    /// Tracks that are held do not move.
    pub fn moving_boxes(&self) -> Vec<[f32; 4]> {
        if self.is_interrupted { Vec::new() } else { self.counter.moving_boxes().collect() }
    }

    pub fn track_count(&self) -> usize {
        self.counter.live_tracks().count()
    }

    pub fn tallies(&self) -> &[Tally] {
        &self.counter.tallies
    }

    pub fn tallies_mut(&mut self) -> &mut [Tally] {
        &mut self.counter.tallies
    }

    pub fn into_tallies(self) -> Vec<Tally> {
        self.counter.tallies
    }
}
