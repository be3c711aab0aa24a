//! Raises a Jetson's clock, which its governor keeps at a tenth of the highest while the GPU has little to do.

use std::sync::Arc;

use super::{DeviceBuffer, Stopwatch, Stream};
use crate::backend::MemoryKind;
use crate::error::Result;

/// Long enough for several of the governor's steps, which are 50 ms apart.
const LOAD_MS: f64 = 300.0;
/// Launches grow until one takes this long, which leaves the GPU next to no idle time between them.
const LAUNCH_MS: f64 = 20.0;

/// Keeps an integrated GPU busy for a moment. At the lowest clock, kernels would look slow beside copies.
pub fn raise_clock(stream: &Stream) -> Result<()> {
    if !stream.gpu.integrated {
        return Ok(());
    }
    let sink = DeviceBuffer::new(stream.gpu, size_of::<f32>(), &Arc::default(), MemoryKind::Buffers)?;
    let stopwatch = Stopwatch::new(stream)?;
    let mut rounds: u32 = 256;
    let mut busy_ms = 0.0;
    while busy_ms < LOAD_MS {
        // SAFETY: the sink has room for one float, and is held until the wait.
        let launch_ms = stopwatch.time(|| stream.finish(unsafe { stream.burn(rounds, &sink) }))?;
        busy_ms += launch_ms;
        if launch_ms < LAUNCH_MS {
            rounds = rounds.saturating_mul(2);
        }
    }
    Ok(())
}
