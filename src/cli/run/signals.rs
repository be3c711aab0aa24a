//! SIGTERM and SIGINT stop it cleanly, and SIGHUP has it read its configuration again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::error::{Context, Result};
use crate::util::stop::Stop;

/// After a signal, whatever is stuck.
const MAX_STOP: Duration = Duration::from_millis(2800);

#[derive(Default)]
struct State {
    running: OnceLock<Stop>,
    status: AtomicU8,
}

#[derive(Clone)]
pub struct Signals {
    state: Arc<State>,
    hangup: Arc<AtomicBool>,
}

impl Signals {
    pub fn listen(for_hangup_too: bool) -> Result<Self> {
        let (this, doing) = (Self { state: Arc::default(), hangup: Arc::default() }, "cannot listen for signals");
        if for_hangup_too {
            signal_hook::flag::register(SIGHUP, this.hangup.clone()).or_fail(doing)?;
        }
        let (mut signals, state) =
            (signal_hook::iterator::Signals::new([SIGTERM, SIGINT]).or_fail(doing)?, this.state.clone());
        let listener = std::thread::Builder::new().name("signals".into()).spawn(move || {
            signals.forever().next();
            // Before the appliance runs there is nothing to flush: every file is written atomically.
            if let Some(stop) = state.running.get() {
                stop.request();
                std::thread::sleep(MAX_STOP);
            }
            crate::util::stdio::exit_now(state.status.load(Relaxed));
        });
        listener.map(|_| this).or_fail("cannot start a thread")
    }

    pub fn stop_with(&self, stop: &Stop) {
        self.state.running.get_or_init(|| stop.clone());
    }

    /// The status to end with, should stopping take too long.
    pub fn exit_with(&self, status: u8) {
        self.state.status.store(status, Relaxed);
    }

    /// Set by SIGHUP.
    pub fn hangups(&self) -> Arc<AtomicBool> {
        self.hangup.clone()
    }
}
