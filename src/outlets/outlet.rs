//! What every outlet does.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::metrics::Metrics;
use super::outgoing::Outgoing;
use super::settings::OutletSettings;
use super::status::TelemetryMessage;
use crate::error::Result;
use crate::pipeline::Handles;
use crate::util::state_folder::StateFolder;
use crate::util::supervisor::Supervisor;

/// A prepared change. Calling it puts the change into effect, and cannot fail. Dropping it undoes the preparation.
pub type Commit<'a> = Box<dyn FnOnce(&Handles) + 'a>;

/// Somewhere that reports go. An outlet lives as long as the appliance, and does nothing while its settings
/// do not ask for it. Its queues are bounded, and count what they drop.
pub trait Outlet: Send + Sync {
    /// Does every part of a change that can fail, such as opening files and starting threads, and changes nothing
    /// that runs. The start is the first change.
    fn prepare(&self, _settings: &OutletSettings) -> Result<Commit<'_>> {
        Ok(Box::new(|_| {}))
    }

    /// This is called on the threads that make results and events, so it must never wait.
    fn take(&self, _outgoing: &Outgoing) {}

    /// This is called on the telemetry thread, once for each reading.
    fn take_telemetry(&self, _message: &TelemetryMessage) {}

    /// Returns whether, by the deadline, the reports of a few more frames fit without any being dropped.
    /// An outlet that cannot get room by waiting, as on a full disk, returns true.
    fn wait_for_room(&self, _deadline: Instant) -> bool {
        true
    }

    /// Returns whether, by the deadline, all that was taken up to the moment `taken_by` is stored or delivered.
    /// An outlet that cannot get there by waiting returns true.
    fn wait_until_flushed(&self, _taken_by: Instant, _deadline: Instant) -> bool {
        true
    }

    /// Adds the outlet's own fields to the telemetry message and to `/api/status`.
    fn add_status(&self, _fields: &mut Map<String, Value>) {}

    fn add_metrics(&self, _message: &TelemetryMessage, _metrics: &mut Metrics) {}

    /// Stores or delivers all that waits, and returns by the deadline. The error says how much was lost.
    fn close(&self, _deadline: Instant) -> Result<()> {
        Ok(())
    }
}

/// What the appliance lends to its outlets.
#[derive(Clone)]
pub struct Resources {
    /// The appliance's name.
    pub device: String,
    pub state_dir: StateFolder,
    pub supervisor: Supervisor,
    /// Runs tasks on the network thread, where nothing may take long.
    pub network: tokio::runtime::Handle,
    /// This is locked while a change is committed. An outlet locks it to control the pipeline, so that a command
    /// never meets half of a change.
    pub commit_lock: Arc<Mutex<()>>,
}
