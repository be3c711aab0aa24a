//! Every thread and task that the appliance needs is started here, so that none can die unseen.

use std::future::Future;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Instant;

use parking_lot::Mutex;

use crate::error::{Context, Error, Result};
use crate::util::stop::Stop;

/// Whatever fails through it requests `stop`.
#[derive(Clone, Default)]
pub struct Supervisor {
    pub stop: Stop,
    failure: Arc<Mutex<Option<Error>>>,
}

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

/// A thread that has no work yet. Dropping this ends it.
pub struct ReservedThread {
    sender: SyncSender<Work>,
    thread: Thread,
}

impl ReservedThread {
    pub fn run(self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Thread {
        // The thread does nothing but wait for this, so it is there to receive it.
        self.sender.send(Box::new(work)).ok();
        self.thread
    }
}

/// A supervised thread. Unlike a `JoinHandle`, it can be waited for with a deadline.
pub struct Thread {
    name: String,
    ended: Stop,
}

impl Thread {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_finished(&self) -> bool {
        self.ended.is_requested()
    }

    pub fn join(&self) {
        self.ended.wait();
    }

    /// Returns whether the thread has ended by the deadline.
    pub fn join_until(&self, deadline: Instant) -> bool {
        !self.ended.sleep_until(deadline)
    }
}

/// Reports the end, and any panic, of the thread or task that holds it.
struct Guard {
    supervisor: Supervisor,
    name: String,
    ended: Stop,
}

impl Drop for Guard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.supervisor.fail(Error::failure("it panicked, which is a bug in tasuki").about(&self.name));
        }
        self.ended.request();
    }
}

impl Supervisor {
    /// Only the first cause is kept: the later ones follow from it.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(Error::failure(error));
        self.stop.request_without_deadline();
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    /// An error or a panic in `work` fails the appliance.
    pub fn spawn(&self, name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Thread> {
        let ended = Stop::default();
        let guard = Guard { supervisor: self.clone(), name: name.into(), ended: ended.clone() };
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let guard = guard;
            if let Err(error) = work() {
                guard.supervisor.fail(error.about(&guard.name));
            }
        });
        thread.or_fail("cannot start a thread")?;
        Ok(Thread { name: name.into(), ended })
    }

    /// Starts a thread that waits for its work. A change reserves its threads while it is prepared, so that
    /// its commit cannot fail.
    pub fn reserve(&self, name: &str) -> Result<ReservedThread> {
        let (sender, receiver) = sync_channel::<Work>(1);
        let thread = self.spawn(name, move || receiver.recv().map_or(Ok(()), |work| work()))?;
        Ok(ReservedThread { sender, thread })
    }

    /// A panic in `work` fails the appliance. Must be called on the tokio runtime.
    pub fn spawn_task(
        &self,
        name: &str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let guard = Guard { supervisor: self.clone(), name: name.into(), ended: Stop::default() };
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
        supervisor.spawn("spool", || panic!("on purpose")).unwrap().join();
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
