//! Passes between plain threads and futures.

use tokio::task::JoinHandle;

/// Waits for a future that needs no timer or socket of its own. tokio's `block_on` would panic in a host
/// program that calls the library from a task.
pub fn wait_for<T>(future: impl Future<Output = T>) -> T {
    pollster::block_on(tokio::task::unconstrained(future))
}

/// What the task held, such as a port, is free once this returns. An abort alone frees it some time later.
pub fn abort_and_wait(task: JoinHandle<()>) {
    task.abort();
    wait_for(task).ok();
}

/// Runs work that may wait for a lock or the disk, without holding up the network thread.
pub async fn off_the_network_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}
