//! Ends the process when the GPU does not answer before the start. A thread that is stuck in the
//! driver cannot be woken, and at that stage there is nothing to flush.

use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use crate::error::{Context, Result};

/// Dropping what it returns calls the deadline off.
pub fn or_exit_after(patience: Duration, model: &str) -> Result<SyncSender<()>> {
    let (guard, dropped) = sync_channel(0);
    let cause = hang(model, patience.as_secs_f64());
    let waiting = std::thread::Builder::new().name("deadline".into()).spawn(move || {
        if dropped.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            tracing::error!("{cause}");
            signal_hook::low_level::exit(1);
        }
    });
    waiting.map(|_| guard).or_fail("cannot start a thread")
}

pub fn hang(model: &str, seconds: f64) -> String {
    format!(
        "model {model}: an inference has hung for {seconds:.0} s. Only a restart mends that; see `dmesg` for faults of the GPU"
    )
}
