//! Gives a scene's boxes to a counter, and checks what it reports.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// Returns the moment of that frame, at a steady rate.
pub fn moment(frame: u32, fps: f64) -> Moment {
    Moment { seconds: f64::from(frame) / fps, frame: frame.into() }
}

/// The number of events of each kind.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub tracks: usize,
    pub inward: usize,
    pub outward: usize,
    pub entries: usize,
    pub leaves: usize,
}

impl std::fmt::Debug for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tracks, inward, outward, entries, leaves } = self;
        write!(f, "tracks({tracks}).crossings({inward}, {outward}).visits({entries}, {leaves})")
    }
}

pub fn tracks(tracks: usize) -> Totals {
    Totals { tracks, ..Totals::default() }
}

impl Totals {
    pub fn crossings(self, inward: usize, outward: usize) -> Self {
        Self { inward, outward, ..self }
    }

    pub fn visits(self, entries: usize, leaves: usize) -> Self {
        Self { entries, leaves, ..self }
    }
}

/// Its times are on the scene's clock.
pub struct Event {
    pub happening: Happening,
    pub label: String,
    /// The object that its track was last on.
    pub object: Option<usize>,
    pub at: Moment,
    pub reported: f64,
}

impl Event {
    /// This is the event's name, or for a crossing its direction.
    pub fn kind(&self) -> &'static str {
        match self.happening {
            Happening::LineCross { direction, .. } => direction,
            _ => self.happening.name(),
        }
    }

    /// Checks the end of a stay or of a track.
    pub fn ends(&self, expected_reason: Reason, expected_s: f64, tolerance: f64) -> Check {
        let (Happening::ZoneLeave { duration_s, reason, .. } | Happening::TrackEnd { duration_s, reason }) =
            &self.happening
        else {
            return Err(format!("{self:?} ends nothing"));
        };
        ensure!(
            *reason == expected_reason && (duration_s - expected_s).abs() <= tolerance,
            "{self:?} is {reason:?} after {duration_s} s, not {expected_reason:?} after {expected_s:.2} s"
        );
        Ok(())
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{:.2}", self.kind(), self.at.seconds)
    }
}

#[derive(Default)]
pub struct Outcome {
    pub events: Vec<Event>,
    /// The ids that each object's boxes had, apart from tentative ones.
    pub ids: BTreeMap<usize, BTreeSet<u64>>,
    pub frame_times: Vec<f64>,
    /// The highest rate that the counter asked for.
    pub needed_fps: Option<f64>,
    pub needed_fps_at_end: Option<f64>,
    objects_by_id: BTreeMap<u64, usize>,
}

impl Scene {
    pub fn run(&self) -> Outcome {
        let mut outcome = Outcome::default();
        let mut counter = Counter::new(self.places.clone());
        counter.set_settings(self.settings);
        let mut size = FRAME_SIZE;
        let mut clock_start = 0.0;
        let mut outages = self.outages.iter().peekable();
        for (frame, shot) in (0..).zip(self.film()) {
            let mut occurrences = Vec::new();
            while let Some(outage) = outages.next_if(|outage| outage.during.start <= shot.seconds) {
                match outage.trouble {
                    Trouble::Gap | Trouble::Covered => {}
                    Trouble::Interrupt(reason) => occurrences.extend(counter.interrupt(reason)),
                    Trouble::NewSize(new_size) => size = new_size,
                    Trouble::Restart => {
                        outcome.record(counter.end_tracks_outside_zones(), outage.during.start, clock_start);
                        clock_start = outage.during.end;
                        let saved_at = outcome.frame_times.last().unwrap() - clock_start;
                        occurrences.extend(self.restart(&mut counter, saved_at));
                    }
                }
            }
            let scale = xy(f64::from(size[0]) / FRAME.right, f64::from(size[1]) / FRAME.bottom);
            let scaled = |point: Xy| xy(point.x * scale.x, point.y * scale.y);
            let given = Vec::from_iter(shot.sightings.iter().map(|Sighting { class_id, score, rect, .. }| {
                detection(*class_id, *score, Rect::standing_at(scaled(rect.foot()), scaled(rect.size())))
            }));
            let mut detections = given.clone();
            let now = Moment { seconds: shot.seconds - clock_start, frame };
            occurrences.extend(counter.update(&mut detections, THRESHOLD, size, now));
            for found in detections.iter().filter(|found| !found.tentative) {
                let index = given.iter().position(|given| given.corners == found.corners).expect("a box has changed");
                if let (Some(object), Some(id)) = (shot.sightings[index].object, found.track_id) {
                    outcome.ids.entry(object).or_default().insert(id);
                    outcome.objects_by_id.insert(id, object);
                }
            }
            outcome.record(occurrences, shot.seconds, clock_start);
            outcome.frame_times.push(shot.seconds);
            outcome.needed_fps_at_end = counter.needed_fps();
            if outcome.needed_fps_at_end > outcome.needed_fps {
                outcome.needed_fps = outcome.needed_fps_at_end;
            }
        }
        outcome
    }

    fn restart(&self, counter: &mut Counter, saved_at: f64) -> Vec<Occurrence> {
        let stored = serde_json::to_string(&counter.save()).unwrap();
        let next_id = counter.next_track_id();
        *counter = Counter::restore(&serde_json::from_str(&stored).unwrap(), saved_at).unwrap();
        // Otherwise a new track could get the id of one that ended before the restart.
        counter.skip_track_ids_under(next_id);
        counter.set_settings(self.settings);
        let mut occurrences = counter.replace_classes(|class| Some(class.clone()));
        occurrences.extend(counter.set_places(self.places.clone()).0);
        occurrences
    }
}

impl Outcome {
    fn record(&mut self, occurrences: Vec<Occurrence>, reported: f64, clock_start: f64) {
        for Occurrence { happening, detection, at } in occurrences {
            self.events.push(Event {
                happening,
                label: detection.class.label.to_string(),
                object: detection.track_id.and_then(|id| self.objects_by_id.get(&id)).copied(),
                at: Moment { seconds: at.seconds + clock_start, ..at },
                reported,
            });
        }
    }

    pub fn all(&self, kind: &str) -> Vec<&Event> {
        self.events.iter().filter(|event| event.kind() == kind).collect()
    }

    /// Returns that object's first event of that kind.
    pub fn first(&self, kind: &str, object: usize) -> Result<&Event, String> {
        let event = self.events.iter().find(|event| event.kind() == kind && event.object == Some(object));
        event.ok_or_else(|| format!("object {object} has no {kind}"))
    }

    pub fn totals(&self) -> Totals {
        let count = |kind| self.all(kind).len();
        tracks(count("track_start"))
            .crossings(count("in"), count("out"))
            .visits(count("zone_enter"), count("zone_leave"))
    }

    /// Checks the totals, and that no object changed its id.
    pub fn has(&self, expected: Totals) -> Check {
        let totals = self.totals();
        let listed = &self.events[..self.events.len().min(10)];
        ensure!(totals == expected, "{totals:?}, not {expected:?}. The first events are {listed:?}");
        let changed = Vec::from_iter(self.ids.iter().filter(|(_, ids)| ids.len() > 1));
        ensure!(changed.is_empty(), "these objects had several ids: {changed:?}");
        Ok(())
    }

    pub fn has_no_warning(&self) -> Check {
        ensure!(self.needed_fps.is_none(), "the counter asked for {:.1?} FPS", self.needed_fps);
        Ok(())
    }
}
