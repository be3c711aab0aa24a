//! What one model has in its zones, in the form in which it outlasts a restart.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::alerts::SavedAlert;
use super::details::SavedAttributes;
use crate::error::Result;
use crate::vision::{Backdrop, Counter, SavedStays};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ModelStays {
    /// The digest of the model's file shows whether the tracks' class ids still mean the same.
    pub(super) weights: Option<String>,
    /// A camera with nothing in its zones is left out.
    pub(super) cameras: BTreeMap<String, CameraStays>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CameraStays {
    /// The time and the number of the frame that the tracks last had, from which their own times count.
    #[serde(with = "unix_seconds")]
    pub time: SystemTime,
    pub frame: u64,
    /// With this, a start in the dark is not taken for an empty scene.
    pub backdrop: Option<Backdrop>,
    pub tracks: SavedStays,
    #[serde(default, skip_serializing_if = "SavedAttributes::is_empty")]
    pub attributes: SavedAttributes,
    /// These have been raised and have not ended, so a restart must not raise them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<SavedAlert>,
}

impl CameraStays {
    fn is_like(&self, other: &Self) -> bool {
        let has_same_alerts = self.alerts.len() == other.alerts.len()
            && self.alerts.iter().zip(&other.alerts).all(|(own, other)| own.is_same_as(other));
        has_same_alerts && self.tracks.is_like(&other.tracks)
    }
}

impl ModelStays {
    pub fn is_empty(&self) -> bool {
        self.cameras.is_empty()
    }

    /// Returns an error if they could not be restored.
    pub fn check(&self) -> Result<()> {
        self.cameras.values().try_for_each(|camera| Counter::restore(&camera.tracks, 0.0).map(drop))
    }

    /// Returns whether both have the same stays and alerts, and nothing has come to rest elsewhere.
    pub fn is_like(&self, other: &Self) -> bool {
        self.weights == other.weights && self.matches(other, CameraStays::is_like)
    }

    /// Returns whether no camera has given a frame between the two.
    pub fn is_as_old_as(&self, other: &Self) -> bool {
        self.matches(other, |own, other| own.time == other.time && own.frame == other.frame)
    }

    fn matches(&self, other: &Self, is_match: impl Fn(&CameraStays, &CameraStays) -> bool) -> bool {
        self.cameras.keys().eq(other.cameras.keys())
            && self.cameras.values().zip(other.cameras.values()).all(|(own, other)| is_match(own, other))
    }
}

/// Serde's own form cannot hold a time before 1970, at which a board with no battery can wake up.
mod unix_seconds {
    use std::time::{Duration, SystemTime};

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    /// A later time could not be published, since RFC 3339 ends with the year 9999.
    const MAX_SECONDS: f64 = 2.5e11;

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        match f64::deserialize(deserializer)? {
            seconds @ 0.0..=MAX_SECONDS => Ok(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds)),
            seconds => Err(D::Error::custom(format!("{seconds} is no time"))),
        }
    }
}
