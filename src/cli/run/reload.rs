//! Applies the configuration, and the files that it names, as they are now, on each SIGHUP.

use std::sync::Arc;

use parking_lot::Mutex;
use signal_hook::iterator::{Handle, Signals};

use crate::cli::config_source::ConfigSource;
use crate::error::Result;
use crate::library::Appliance;
use crate::util::supervisor::Thread;

/// Reloads on a thread of its own, since a build takes minutes. Any number of signals meanwhile make one more reload.
pub struct Reloader {
    hangups: Handle,
    /// This is locked during a reload.
    reloading: Arc<Mutex<()>>,
    thread: Thread,
}

impl Reloader {
    pub fn start(config: &ConfigSource, mut hangups: Signals, appliance: Arc<Appliance>) -> Result<Self> {
        let config = config.clone();
        let handle = hangups.handle();
        let reloading = Arc::<Mutex<()>>::default();
        let lock = reloading.clone();
        let thread = appliance.supervisor().clone().spawn("reload", move || {
            for _ in hangups.forever() {
                let _reloading = lock.lock();
                if appliance.supervisor().stop.is_requested() {
                    break;
                }
                match super::load(&config) {
                    // The appliance logs and publishes how it went.
                    Ok(spec) => drop(appliance.apply(&spec)),
                    Err(error) => appliance.announce_failed_reload(&error),
                }
            }
            Ok(())
        })?;
        Ok(Self { hangups: handle, reloading, thread })
    }

    /// Ends the thread, after the appliance has stopped. Returns false if it is in the middle of a reload.
    pub fn end(self) -> bool {
        self.hangups.close();
        if self.reloading.is_locked() {
            return false;
        }
        self.thread.join();
        true
    }
}
