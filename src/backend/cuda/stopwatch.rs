//! Times work by the device's own clock.

use std::ptr::null_mut;

use cudarc::driver::sys::CUevent;

use super::Stream;
use super::driver::call;
use crate::error::Result;

const BLOCKING_SYNC: u32 = 1;

pub struct Stopwatch<'a> {
    stream: &'a Stream,
    start: CUevent,
    end: CUevent,
}

impl<'a> Stopwatch<'a> {
    pub fn new(stream: &'a Stream) -> Result<Self> {
        let mut this = Self { stream, start: null_mut(), end: null_mut() };
        stream.gpu.bind()?;
        // SAFETY: both pointers are to live fields.
        unsafe {
            call!(cuEventCreate(&mut this.start, BLOCKING_SYNC))?;
            call!(cuEventCreate(&mut this.end, BLOCKING_SYNC))?;
        }
        Ok(this)
    }

    /// The milliseconds from now until `work` has returned and the stream is idle. On a stream that
    /// is idle at the start, that counts the host's part of the work too.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let stream = self.stream.handle().cast();
        let mut milliseconds = 0.0;
        // SAFETY: the handles are live, and the pointer is to a local.
        unsafe {
            call!(cuEventRecord(self.start, stream))?;
            let worked = work();
            call!(cuEventRecord(self.end, stream))?;
            call!(cuEventSynchronize(self.end))?;
            worked?;
            call!(cuEventElapsedTime(&mut milliseconds, self.start, self.end))?;
        }
        Ok(milliseconds.into())
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        for event in [self.start, self.end].into_iter().filter(|event| !event.is_null()) {
            // SAFETY: the event is ours, and is destroyed once.
            self.stream.gpu.release(|| unsafe { call!(cuEventDestroy_v2(event)) });
        }
    }
}
