//! Measures what a stream's priority is worth, which is what the express lane relies on.

use std::sync::Arc;

use super::{DeviceBuffer, Gpu, Graph, Stopwatch, Stream};
use crate::backend::MemoryKind;
use crate::error::Result;

/// The long work is this many kernels, and the short work a few of the same.
const LONG_KERNELS: usize = 60;
const SHORT_KERNELS: usize = 6;
const KERNEL_MILLISECONDS: f64 = 0.5;
const REPEATS: usize = 5;

/// The median milliseconds that a short piece of work takes.
pub struct Overtaking {
    pub alone: f64,
    /// These three are beside a long piece on an ordinary stream.
    pub ordinary: f64,
    pub express: f64,
    /// `None` where the driver has no graphs.
    pub express_as_graph: Option<f64>,
}

pub fn measure_overtaking(gpu: &'static Gpu) -> Result<Overtaking> {
    // Before the streams, so that it is freed after their work has ended.
    let sink = DeviceBuffer::new(gpu, size_of::<f32>(), &Arc::default(), MemoryKind::Buffers)?;
    let busy = Stream::new(gpu, false)?;
    let ordinary = Stream::new(gpu, false)?;
    let express = Stream::new(gpu, true)?;
    // SAFETY: nothing else touches the sink, and it outlives the streams.
    let burn = |stream: &Stream, kernels, rounds| (0..kernels).try_for_each(|_| unsafe { stream.burn(rounds, &sink) });
    let mut rounds = 1;
    while rounds < 1 << 24 && Stopwatch::new(&busy)?.time(|| burn(&busy, 1, rounds))? < KERNEL_MILLISECONDS {
        rounds *= 2;
    }
    let median = |stream: &Stream, long_kernels: usize, work: &dyn Fn() -> Result<()>| {
        let mut times = Vec::new();
        for _ in 0..REPEATS {
            burn(&busy, long_kernels, rounds)?;
            times.push(Stopwatch::new(stream)?.time(work)?);
            busy.wait()?;
        }
        times.sort_by(f64::total_cmp);
        Ok(times[REPEATS / 2])
    };
    let short = |stream| burn(stream, SHORT_KERNELS, rounds);
    let graph = Graph::is_supported().then(|| Graph::capture(&express, || short(&express))).transpose()?;
    // SAFETY: the graph uses only the sink, and `median` waits for it.
    let as_graph = |graph: Graph| median(&express, LONG_KERNELS, &|| unsafe { graph.launch(&express) });
    Ok(Overtaking {
        alone: median(&ordinary, 0, &|| short(&ordinary))?,
        ordinary: median(&ordinary, LONG_KERNELS, &|| short(&ordinary))?,
        express: median(&express, LONG_KERNELS, &|| short(&express))?,
        express_as_graph: graph.map(as_graph).transpose()?,
    })
}
