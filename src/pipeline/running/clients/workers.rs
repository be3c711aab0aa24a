//! The threads that parse, decode and encode for clients. They are few and of low priority, so a
//! flood takes the CPU from no camera, and they exist only while there is work.

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::denial::{Denial, Reason};
use crate::error::{Context, Result};

/// Only its pool for blocking work is used. `None` while it is dropped.
pub struct Workers(Option<Runtime>);

impl Workers {
    /// With one thread, a large picture would hold up every other client.
    pub fn for_computing() -> Result<Self> {
        Self::new(2)
    }

    /// A posted frame may wait long for its camera's models, and each camera may have one that does.
    pub fn for_waiting() -> Result<Self> {
        Self::new(32)
    }

    fn new(max_threads: usize) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder
            .max_blocking_threads(max_threads)
            .thread_name("clients")
            .on_thread_start(crate::util::priority::lower_this_thread);
        builder.build().map(|runtime| Self(Some(runtime))).or_fail("cannot start a thread")
    }

    /// If the future is dropped before the work has begun, that is not done.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        let (done, outcome) = oneshot::channel();
        if let Some(runtime) = &self.0 {
            runtime.spawn_blocking(move || !done.is_closed() && done.send(work()).is_ok());
        }
        outcome
            .await
            .unwrap_or_else(|_| Err(Reason::Failed.because("working on it panicked, which is a bug in tasuki")))
    }
}

/// The last owner may be a task, which must not wait.
impl Drop for Workers {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
