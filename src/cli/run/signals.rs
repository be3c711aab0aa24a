//! SIGTERM and SIGINT stop it cleanly, and SIGHUP has it read its configuration again.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator;

use crate::error::{Context, Result};
use crate::util::stdio::exit_now;
use crate::util::stop::Stop;

/// A process that is still there this long after the stop's deadline is ended, before systemd would kill it.
const EXIT_MARGIN: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    stop: OnceLock<Stop>,
    early_exit_status: AtomicU8,
    hangups: Mutex<Option<iterator::Signals>>,
}

#[derive(Clone)]
pub struct Signals(Arc<Shared>);

impl Signals {
    pub fn listen(for_hangup_too: bool) -> Result<Self> {
        let doing = "cannot listen for signals";
        let shared = Arc::<Shared>::default();
        if for_hangup_too {
            *shared.hangups.lock() = Some(iterator::Signals::new([SIGHUP]).or_fail(doing)?);
        }
        let mut terminations = iterator::Signals::new([SIGTERM, SIGINT]).or_fail(doing)?;
        let signals = Self(shared.clone());
        let listener = std::thread::Builder::new().name("signals".into()).spawn(move || {
            terminations.forever().next();
            // Before anything runs there is nothing to flush, since every file is written atomically.
            let Some(stop) = shared.stop.get() else { exit_now(shared.early_exit_status.load(Relaxed)) };
            let deadline = stop.request();
            std::thread::sleep((deadline + EXIT_MARGIN).saturating_duration_since(Instant::now()));
            tracing::error!("the stop has not finished in time, so what was not stored yet is lost");
            exit_now(1)
        });
        listener.or_fail("cannot start a thread")?;
        Ok(signals)
    }

    /// From now on a signal requests this stop, and does not end the process at once.
    pub fn stop_with(&self, stop: &Stop) {
        self.0.stop.get_or_init(|| stop.clone());
    }

    /// Sets the exit status for a signal that comes before `stop_with`.
    pub fn exit_with(&self, status: u8) {
        self.0.early_exit_status.store(status, Relaxed);
    }

    /// Returns the SIGHUPs, with any that have come so far, to the first caller.
    pub fn take_hangups(&self) -> Option<iterator::Signals> {
        self.0.hangups.lock().take()
    }
}
