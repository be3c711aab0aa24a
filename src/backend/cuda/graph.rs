//! Work that is recorded once, and from then on queued with one call.

use std::ptr::null_mut;

use cudarc::driver::sys::CUgraphExec;

use super::driver::{call, function};
use super::{Gpu, Stream};
use crate::error::Result;

/// Other threads may go on allocating while this one captures.
const THREAD_LOCAL: u32 = 1;

/// It holds every address that its work had when it was captured. Whoever launches it must wait for
/// that work before dropping it.
pub struct Graph {
    gpu: &'static Gpu,
    executable: CUgraphExec,
}

// SAFETY: it belongs to a context, not to a thread.
unsafe impl Send for Graph {}

impl Graph {
    /// CUDA 10.0 has graphs too, but a capture there forbids every other thread to allocate.
    pub fn is_supported() -> bool {
        function!(cuStreamBeginCapture_v2).is_some()
    }

    /// Records what `queue` puts on the stream. None of it runs.
    pub fn capture(stream: &Stream, queue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let gpu = stream.gpu;
        let mut recorded = null_mut();
        let mut executable = null_mut();
        gpu.bind()?;
        // SAFETY: the stream is live, every pointer is to a local, and the capture is always ended.
        unsafe {
            call!(cuStreamBeginCapture_v2(stream.handle().cast(), THREAD_LOCAL))?;
            let queued = queue();
            let ended = call!(cuStreamEndCapture(stream.handle().cast(), &mut recorded));
            let made = queued.and(ended).and_then(|()| {
                if function!(cuGraphInstantiateWithFlags).is_some() {
                    call!(cuGraphInstantiateWithFlags(&mut executable, recorded, 0))
                } else if function!(cuGraphInstantiate_v2).is_some() {
                    call!(cuGraphInstantiate_v2(&mut executable, recorded, null_mut(), null_mut(), 0))
                } else {
                    call!(cuGraphInstantiate(&mut executable, recorded, null_mut(), null_mut(), 0))
                }
            });
            if !recorded.is_null() {
                gpu.release(|| call!(cuGraphDestroy(recorded)));
            }
            made.map(|()| Self { gpu, executable })
        }
    }

    /// # Safety
    /// The memory that the work uses must be left alone, and alive, until the stream has been waited for.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: both handles are live, and the caller vouches for the memory.
        unsafe { call!(cuGraphLaunch(self.executable, stream.handle().cast())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours, and is destroyed once.
        self.gpu.release(|| unsafe { call!(cuGraphExecDestroy(self.executable)) });
    }
}
