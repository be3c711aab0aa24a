//! An event, taken apart for storing.

use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::moment::Moment;
use crate::outlets::outgoing::{BareEvent, EventKind, Outgoing};
use crate::pipeline::Report;

/// A row's place in its table and in the index add about this many bytes.
const ROW_OVERHEAD: u64 = 64;

pub struct Record {
    pub time: Moment,
    pub kind: Kind,
    /// The message, without its snapshot.
    pub json: Arc<str>,
    pub snapshot: Option<Snapshot>,
    pub queued_at: Instant,
}

/// A row of the table `kinds`. A field that the event lacks is empty.
pub struct Kind {
    pub event: &'static str,
    pub model: String,
    pub camera: String,
    pub label: String,
    pub place: String,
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
        let kind = EventKind::of(&message.event);
        let owned = |field: Option<&str>| field.unwrap_or_default().to_string();
        Some(Self {
            time: Moment::of(message.header.moment),
            kind: Kind {
                event: kind.name,
                model: owned(kind.model),
                camera: owned(kind.camera),
                label: owned(kind.label),
                place: owned(kind.place),
            },
            json: match &snapshot {
                Some(snapshot) => snapshot.event.json(),
                None => outgoing.json()?,
            },
            snapshot,
            queued_at: Instant::now(),
        })
    }

    pub fn bytes(&self) -> u64 {
        stored_bytes(self.json.len() + self.snapshot.as_ref().map_or(0, |snapshot| snapshot.jpeg.len()))
    }

    /// `cause` becomes the event's `snapshot_error`.
    pub fn drop_snapshot(&mut self, cause: &str) {
        if let Some(snapshot) = self.snapshot.take() {
            self.json = snapshot.event.json_with_error(cause);
        }
    }
}

/// Returns about what an event with that many bytes of text and picture takes in the file.
pub fn stored_bytes(content: usize) -> u64 {
    content as u64 + ROW_OVERHEAD
}
