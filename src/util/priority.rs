//! Work that gives way to the rest of the process. Linux keeps a priority for each thread, and new
//! threads and child processes inherit it. It can be lowered, but not raised again.

use rustix::process::{getpriority_process, setpriority_process};
use rustix::thread::gettid;

/// Beside a thread of normal priority on one core, this leaves about a tenth of the time.
const NICENESS: i32 = 10;

pub fn lower_this_thread() {
    // The process's first thread has the normal priority, however often this is called.
    let lowered = getpriority_process(Some(rustix::process::getpid()))
        .and_then(|normal| setpriority_process(Some(gettid()), normal + NICENESS));
    if let Err(error) = lowered {
        tracing::debug!("cannot lower a thread's priority: {error}");
    }
}

/// Waits for `work`, which runs on a thread of low priority.
pub fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            lower_this_thread();
            work()
        });
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
