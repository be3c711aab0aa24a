//! What systemd is told. Outside a service all of this does nothing.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use sd_notify::NotifyState;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}

/// Keeps the start from timing out: downloads and engine builds take minutes.
pub fn while_starting<T>(work: impl FnOnce() -> T) -> T {
    let (working, done) = channel::<()>();
    let extend = move || loop {
        notify(&[
            NotifyState::Status("Loading the models. Building an engine takes minutes, once"),
            NotifyState::ExtendTimeoutUsec(90_000_000),
        ]);
        let waited = done.recv_timeout(Duration::from_secs(15));
        if waited != Err(RecvTimeoutError::Timeout) {
            return;
        }
    };
    let extending = std::env::var_os("NOTIFY_SOCKET")
        .and_then(|_| std::thread::Builder::new().name("starting".into()).spawn(extend).ok());
    let outcome = work();
    drop(working);
    extending.map(std::thread::JoinHandle::join);
    outcome
}

pub fn ready() {
    notify(&[NotifyState::Ready, NotifyState::Status("Running")]);
}

pub fn feed_watchdog() {
    notify(&[NotifyState::Watchdog]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}
