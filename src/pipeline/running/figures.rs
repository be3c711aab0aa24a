//! What a model shows of itself. Only its interpreter writes here, but for `clients`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::serving::ClientBoard;
use super::statistics::Recent;
use super::status::PlaceStatus;
use crate::camera::{Captured, Stamp};
use crate::schedule::CameraId;
use crate::vision::Findings;

pub struct ModelBoard {
    pub numbering: Arc<Numbering>,
    pub cameras: Mutex<BTreeMap<CameraId, Seen>>,
    pub clients: Arc<ClientBoard>,
}

/// It goes by the model's name and outlasts the model, so that one which is removed and added
/// again repeats no `seq` and no track id within a `boot`.
pub struct Numbering {
    pub results: AtomicU64,
    pub next_track_id: AtomicU64,
}

impl Default for Numbering {
    fn default() -> Self {
        Self { results: AtomicU64::new(0), next_track_id: AtomicU64::new(1) }
    }
}

/// What a model has seen through one camera.
#[derive(Clone, Default)]
pub struct Seen {
    pub recent: Recent,
    /// `None` while it is blind.
    pub latest: Option<Latest>,
    /// `None` if it does not track.
    pub tracks: Option<usize>,
    pub places: Arc<Vec<(String, PlaceStatus)>>,
}

#[derive(Clone)]
pub struct Latest {
    pub stamp: Stamp,
    pub findings: Arc<Findings>,
    /// Only while the camera is watched.
    pub pixels: Option<Arc<Captured>>,
}
