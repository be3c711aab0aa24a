//! What systemd is told. Outside a service all of this does nothing.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use sd_notify::NotifyState;

use crate::util::activity::Activity;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}

/// Keeps the start from timing out, since downloads and builds take minutes, and shows them in `systemctl status`.
pub fn while_starting<T>(activity: &Activity, work: impl FnOnce() -> T) -> T {
    let (working, done) = channel::<()>();
    let activity = activity.clone();
    let extend = move || loop {
        let status =
            activity.current().map_or("Loading the models".into(), |step| format!("Loading the models: {step}"));
        notify(&[NotifyState::Status(&status), NotifyState::ExtendTimeoutUsec(90_000_000)]);
        let waited = done.recv_timeout(Duration::from_secs(1));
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
