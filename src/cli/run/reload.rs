//! Applies the configuration file as it is now, on each SIGHUP.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::error::Result;
use crate::library::Appliance;
use crate::util::supervisor::Thread;

/// How often it looks whether SIGHUP has come.
const POLL: Duration = Duration::from_millis(50);

/// Reloads on a thread of its own, since a build takes minutes. Any number of signals meanwhile make one more.
pub fn listen(file: &Path, hangup: Arc<AtomicBool>, appliance: Arc<Appliance>) -> Result<Thread> {
    let (file, supervisor) = (file.to_path_buf(), appliance.service.supervisor.clone());
    let stop = supervisor.stop.clone();
    supervisor.spawn("reload", move || {
        while stop.sleep(POLL) {
            if hangup.swap(false, Ordering::Relaxed) {
                match super::load(&file) {
                    // It logs and publishes how it went.
                    Ok(spec) => drop(appliance.apply(&spec)),
                    Err(error) => appliance.service.announce_failed_change(&error),
                }
            }
        }
        Ok(())
    })
}
