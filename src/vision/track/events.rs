//! What a counter reports.

use std::sync::Arc;

use serde::Serialize;

use super::place::PlaceName;
use crate::vision::Detection;

/// When a frame was captured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    /// This never goes back for one counter. Its zero is the caller's choice.
    pub seconds: f64,
    pub frame: u64,
}

impl Moment {
    /// Returns the moment at that share of the way to a later one, with the first frame that is not before it.
    pub(super) fn towards(self, later: Self, share: f32) -> Self {
        let share = f64::from(share);
        // A camera that has been replaced numbers its frames from 0 again.
        let frames = later.frame.saturating_sub(self.frame);
        Self {
            seconds: self.seconds + share * (later.seconds - self.seconds),
            frame: later.frame.saturating_sub(((1.0 - share) * frames as f64) as u64),
        }
    }
}

/// Why a stay or a track is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// It was seen to go, out of the zone or over an edge of the picture.
    Left,
    /// It vanished inside the picture or during an outage, and has not been found again.
    Lost,
    /// The file ended.
    Ended,
    /// A reload took away its zone, camera, model or label.
    Removed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    TrackStart,
    TrackEnd {
        duration_s: f64,
        reason: Reason,
    },
    ZoneEnter {
        zone: String,
        occupancy: usize,
    },
    ZoneLeave {
        zone: String,
        occupancy: usize,
        duration_s: f64,
        reason: Reason,
        /// The stay is counted under this label, if its track has another by now.
        #[serde(skip_serializing_if = "Option::is_none")]
        entered_as: Option<Arc<str>>,
    },
    LineCross {
        line: String,
        direction: &'static str,
    },
    /// The interpreter makes these two, from what a counter reports.
    Alert(AlertFields),
    AlertEnded(AlertFields),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AlertFields {
    pub alert: String,
    /// The key of the configuration that has raised it, which tells what `value` is.
    pub trigger: &'static str,
    #[serde(flatten)]
    pub place: Option<PlaceName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<&'static str>,
    /// Seconds, a count, or metres a second.
    pub value: serde_json::Number,
    /// Why the stay that it was about has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Happening {
    /// The names of those that a counter reports.
    pub const NAMES: [&str; 5] = ["track_start", "track_end", "zone_enter", "zone_leave", "line_cross"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::TrackStart => "track_start",
            Self::TrackEnd { .. } => "track_end",
            Self::ZoneEnter { .. } => "zone_enter",
            Self::ZoneLeave { .. } => "zone_leave",
            Self::LineCross { .. } => "line_cross",
            Self::Alert(_) => "alert",
            Self::AlertEnded(_) => "alert_ended",
        }
    }

    pub fn place(&self) -> Option<PlaceName> {
        match self {
            Self::TrackStart | Self::TrackEnd { .. } => None,
            Self::ZoneEnter { zone, .. } | Self::ZoneLeave { zone, .. } => Some(PlaceName::Zone(zone.clone())),
            Self::LineCross { line, .. } => Some(PlaceName::Line(line.clone())),
            Self::Alert(alert) | Self::AlertEnded(alert) => alert.place.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Occurrence {
    #[serde(flatten)]
    pub happening: Happening,
    /// The track, as it was last seen.
    #[serde(flatten)]
    pub detection: Detection,
    /// A crossing or an entry has the moment at which the line or the edge was passed. Anything else has that of the latest result.
    #[serde(skip)]
    pub at: Moment,
}
