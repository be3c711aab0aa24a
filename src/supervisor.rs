//! Every thread and task that the appliance needs is started here, so that none can die unseen.

use std::future::Future;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::error::{Context, Error, Result};
use crate::stop::Stop;

/// Whatever fails through it requests `stop`.
#[derive(Clone, Default)]
pub struct Supervisor {
    pub stop: Stop,
    failure: Arc<Mutex<Option<Error>>>,
}

/// Reports a panic of the thread or task that holds it.
struct Guard {
    supervisor: Supervisor,
    name: String,
}

impl Drop for Guard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.supervisor.fail(Error::failure("it panicked, which is a bug in tasuki").about(&self.name));
        }
    }
}

impl Supervisor {
    /// Only the first cause is kept: the later ones follow from it.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(Error::failure(error));
        self.stop.request();
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    /// An error or a panic in `work` fails the appliance.
    pub fn spawn(&self, name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<JoinHandle<()>> {
        let guard = Guard { supervisor: self.clone(), name: name.into() };
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let guard = guard;
            if let Err(error) = work() {
                guard.supervisor.fail(error.about(&guard.name));
            }
        });
        thread.or_fail("cannot start a thread")
    }

    /// A panic in `work` fails the appliance. Must be called on the tokio runtime.
    pub fn spawn_task(
        &self,
        name: &str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let guard = Guard { supervisor: self.clone(), name: name.into() };
        tokio::spawn(async move {
            let _guard = guard;
            work.await;
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_thread_or_a_task_is_a_failure_and_an_aborted_task_is_none() {
        let supervisor = Supervisor::default();
        supervisor.spawn("spool", || panic!("on purpose")).unwrap().join().unwrap_err();
        assert!(supervisor.failure().unwrap().to_string().starts_with("spool: it panicked"));
        assert!(supervisor.stop.is_requested());

        let supervisor = Supervisor::default();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let replaced = supervisor.spawn_task("HTTP", std::future::pending());
            tokio::task::yield_now().await;
            replaced.abort();
            replaced.await.unwrap_err();
            assert!(supervisor.failure().is_none());
            supervisor.spawn_task("MQTT", async { panic!("on purpose") }).await.unwrap_err();
        });
        assert!(supervisor.failure().unwrap().to_string().starts_with("MQTT: it panicked"));
    }
}
