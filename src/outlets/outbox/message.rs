//! A message as it waits, and the two changes that it may undergo meanwhile.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::pipeline::redate;
use crate::util::wall_clock::UnsetClock;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
    /// This is the clock that gave the message its time, if that is still to be corrected.
    pub unset_clock: Option<UnsetClock>,
}

impl Message {
    pub fn new(topic: String, payload: impl Into<Arc<str>>) -> Self {
        Self { topic, payload: Bytes::from_owner(Arc::<[u8]>::from(payload.into())), unset_clock: None }
    }

    /// The size includes an allowance for what keeping the message takes.
    pub fn size(&self) -> usize {
        self.topic.len() + self.payload.len() + 128
    }

    /// Returns the message with its time corrected, if it needs that and the clock has been set.
    pub fn with_true_time(&self) -> Self {
        let correction_ms = self.unset_clock.as_ref().and_then(UnsetClock::correction_ms);
        correction_ms.and_then(|correction_ms| self.redated(correction_ms)).unwrap_or_else(|| self.clone())
    }

    /// Returns `None` for a message that is not marked `clock_unset`.
    pub fn redated(&self, correction_ms: i64) -> Option<Self> {
        Some(Self::new(self.topic.clone(), redate(&self.payload, correction_ms)?))
    }

    /// `cause` becomes the event's `snapshot_error`. Returns `None` for a message that has no snapshot.
    pub fn without_snapshot(&self, cause: &str) -> Option<Self> {
        let mut fields: Map<String, Value> = serde_json::from_slice(&self.payload).ok()?;
        fields.shift_remove("snapshot")?;
        fields.insert("snapshot_error".into(), cause.into());
        Some(Self { payload: Value::Object(fields).to_string().into(), ..self.clone() })
    }
}

/// Events come first, as they do in sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Event,
    Result,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Event, Self::Result];
}

/// Numbers rise over both kinds. After a restart they go on from the highest in the spool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageId {
    pub kind: Kind,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ByKind<T> {
    pub events: T,
    pub results: T,
}

impl<T> std::ops::Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        match kind {
            Kind::Event => &self.events,
            Kind::Result => &self.results,
        }
    }
}

impl<T> std::ops::IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        match kind {
            Kind::Event => &mut self.events,
            Kind::Result => &mut self.results,
        }
    }
}

/// What has been given up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropped {
    pub messages: ByKind<u64>,
    /// These are of events that were kept.
    pub snapshots: u64,
}
