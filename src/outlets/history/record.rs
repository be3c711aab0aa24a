//! An event, taken apart for storing.

use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::kind::Kind;
use super::moment::Moment;
use super::sums::Sum;
use crate::outlets::outgoing::{BareEvent, EventKind, Outgoing};
use crate::pipeline::{Event, Report};
use crate::util::wall_clock::UnsetClock;
use crate::vision::Happening;

/// A row's place in its table and in the index add about this many bytes.
const ROW_OVERHEAD: u64 = 64;

pub struct Record {
    pub time: Moment,
    /// This is the clock that gave `time`, if it was not set.
    pub unset_clock: Option<UnsetClock>,
    pub kind: Kind,
    /// What the event adds to the sums. It is `None` once that has been added ahead of the event.
    pub sum: Option<Sum>,
    /// The message, without its snapshot.
    pub json: Arc<str>,
    pub snapshot: Option<Snapshot>,
    pub has_lost_snapshot: bool,
    pub queued_at: Instant,
}

pub struct Snapshot {
    pub jpeg: Vec<u8>,
    /// The message is made again from this if the snapshot is given up.
    pub event: BareEvent,
}

impl Record {
    /// Returns `None` for a report that is not an event.
    pub fn of(outgoing: &Outgoing) -> Option<Self> {
        let Report::Event(message) = &outgoing.report else { return None };
        let snapshot = BareEvent::split(message)
            .and_then(|(event, base64)| Some(Snapshot { jpeg: STANDARD.decode(base64).ok()?, event }));
        let mut direction = None;
        let mut stay_s = 0.0;
        if let Event::Track(event) = &message.event {
            match &event.occurrence.happening {
                Happening::LineCross { direction: crossed, .. } => direction = Some(*crossed),
                Happening::ZoneLeave { duration_s, .. } => stay_s = *duration_s,
                Happening::Alert(alert) => direction = alert.direction,
                _ => {}
            }
        }
        let kind = EventKind::of(&message.event);
        let owned = |field: Option<&str>| field.unwrap_or_default().to_string();
        Some(Self {
            time: Moment::of(message.header.moment),
            unset_clock: message.header.unset_clock.clone(),
            kind: Kind {
                event: kind.name.into(),
                model: owned(kind.model),
                camera: owned(kind.camera),
                label: owned(kind.label),
                place: owned(kind.place),
                direction: owned(direction),
            },
            sum: Some(Sum::of_one(stay_s)),
            json: match &snapshot {
                Some(snapshot) => snapshot.event.json(),
                None => outgoing.json()?,
            },
            snapshot,
            has_lost_snapshot: false,
            queued_at: Instant::now(),
        })
    }

    pub fn bytes(&self) -> u64 {
        stored_bytes(self.json.len() + self.snapshot.as_ref().map_or(0, |snapshot| snapshot.jpeg.len()))
    }

    /// `cause` becomes the event's `snapshot_error`. Returns how many snapshots went, which is 0 or 1.
    pub fn drop_snapshot(&mut self, cause: &str) -> u64 {
        let Some(snapshot) = self.snapshot.take() else { return 0 };
        self.json = snapshot.event.json_with_error(cause);
        self.has_lost_snapshot = true;
        1
    }
}

/// Returns about what an event with that many bytes of text and picture takes in the file.
pub fn stored_bytes(content: usize) -> u64 {
    content as u64 + ROW_OVERHEAD
}

/// What the sums need from the text of a stored event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub direction: String,
    duration_s: f64,
}

impl Details {
    /// An event whose text cannot be read is still counted.
    pub fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub fn are_needed_for(kind: &Kind) -> bool {
        kind.lacks_direction() || kind.ends_a_stay()
    }

    pub fn sum(&self, kind: &Kind) -> Sum {
        Sum::of_one(if kind.ends_a_stay() { self.duration_s } else { 0.0 })
    }
}
