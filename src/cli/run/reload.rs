//! Applies the configuration, and the files that it names, as they are now: on each SIGHUP, and with `--watch` after
//! each change.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use signal_hook::iterator::{Handle, Signals};

use super::watch::{self, Watch};
use crate::cli::config_source::ConfigSource;
use crate::error::Result;
use crate::library::{Appliance, Spec};
use crate::util::supervisor::Thread;

/// A configuration that can be loaded again.
pub struct Reloadable {
    pub config: ConfigSource,
    pub watch: Option<Watch>,
}

impl Reloadable {
    pub fn load(&mut self) -> Result<Spec> {
        match &mut self.watch {
            Some(watch) => watch.load(|note| super::load(&self.config, note)),
            None => super::load(&self.config, &|_| {}),
        }
    }

    /// Waits until there is something to apply or to refuse. Returns `None` once the appliance stops.
    fn next_reload(&mut self, hangups: &mut Signals, appliance: &Appliance) -> Option<Result<Spec>> {
        let Some(watch) = &mut self.watch else {
            hangups.forever().next()?;
            return Some(self.load());
        };
        while appliance.supervisor().stop.sleep(watch::INTERVAL) {
            if hangups.pending().count() > 0 {
                return Some(self.load());
            }
            if let Some(spec) = watch.load_if_changed(Instant::now(), |note| super::load(&self.config, note)) {
                return Some(spec);
            }
            appliance.set_pending_reload(watch.pending_change());
        }
        None
    }

    fn note_outcome(&mut self, is_applied: bool, appliance: &Appliance) {
        let Some(watch) = &mut self.watch else { return };
        watch.add(&appliance.status_reader().model_files());
        if is_applied {
            watch.note_applied();
        }
    }
}

/// Reloads on a thread of its own, since a build takes minutes. Any number of signals meanwhile make one more reload.
pub struct Reloader {
    hangups: Handle,
    /// This is locked during a reload.
    reloading: Arc<Mutex<()>>,
    thread: Thread,
}

impl Reloader {
    pub fn start(mut config: Reloadable, mut hangups: Signals, appliance: Arc<Appliance>) -> Result<Self> {
        let handle = hangups.handle();
        let reloading = Arc::<Mutex<()>>::default();
        let lock = reloading.clone();
        config.note_outcome(true, &appliance);
        let thread = appliance.supervisor().clone().spawn("reload", move || {
            while let Some(spec) = config.next_reload(&mut hangups, &appliance) {
                let _reloading = lock.lock();
                if appliance.supervisor().stop.is_requested() {
                    break;
                }
                // `apply` itself logs and publishes how it went.
                let spec = spec.inspect_err(|error| appliance.announce_failed_reload(error));
                let is_applied = spec.is_ok_and(|spec| appliance.apply(&spec).is_ok());
                config.note_outcome(is_applied, &appliance);
            }
            Ok(())
        })?;
        Ok(Self { hangups: handle, reloading, thread })
    }

    /// Ends the thread, after the appliance has stopped. Returns false if it is in the middle of a reload, or is
    /// stuck in reading a file.
    pub fn end(self) -> bool {
        self.hangups.close();
        !self.reloading.is_locked() && self.thread.join_until(Instant::now() + watch::INTERVAL)
    }
}
