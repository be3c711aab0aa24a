//! Notices when the GPU does not answer before the start. A thread that is stuck in the driver
//! cannot be woken, so another has to say so.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use crate::error::{Context, Error, Result};

pub type Alarm = Arc<dyn Fn(Error) + Send + Sync>;

/// Dropping what it returns calls the deadline off.
pub fn raise_after(timeout: Duration, model: &str, alarm: &Alarm) -> Result<SyncSender<()>> {
    let (guard, dropped) = sync_channel(0);
    let cause = Error::fatal(hang(model, timeout.as_secs_f64()));
    let alarm = alarm.clone();
    let waiting = std::thread::Builder::new().name("deadline".into()).spawn(move || {
        if dropped.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            alarm(cause);
        }
    });
    waiting.map(|_| guard).or_fail("cannot start a thread")
}

pub fn end_the_process(cause: Error) {
    tracing::error!("{cause}");
    crate::util::stdio::exit_now(1);
}

pub fn hang(model: &str, seconds: f64) -> String {
    format!(
        "model {model}: an inference has hung for {seconds:.0} s. Only a restart mends that; see `dmesg` for faults of the GPU"
    )
}
