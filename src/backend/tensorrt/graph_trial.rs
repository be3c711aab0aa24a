//! The trial of CUDA graphs, on a model's own plans.

use std::sync::Arc;

use half::f16;

use super::api::Api;
use super::bound::BoundPlans;
use super::runtime::Runtime;
use crate::backend::MemoryKind;
use crate::backend::cuda::{DeviceBuffer, Gpu, PinnedBuffer, Readback, Stream};
use crate::backend::fast_paths::{Contest, TrialOutcome, Way, race};
use crate::error::{Error, Result};
use crate::model::Cache;
use crate::vision::{Element, TensorInfo};

/// An input on the device, and what the rounds put there in turn.
struct NoisyInput {
    address: u64,
    contents: [PinnedBuffer; 2],
}

/// The fields drop in this order, as the graphs hold the scratch block's address.
struct Graphs<'a> {
    plans: BoundPlans,
    scratch: DeviceBuffer,
    inputs: Vec<NoisyInput>,
    readback: Readback,
    /// The addresses of what `readback` fetches.
    sources: Vec<u64>,
    stream: &'a Stream,
}

impl Contest for Graphs<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        for input in &self.inputs {
            let content = &input.contents[round % 2];
            // SAFETY: the two have one size, and are held until the wait.
            self.stream.finish(unsafe { self.stream.upload(content, input.address, content.bytes()) })?;
        }
        Ok(())
    }

    fn in_turn(&mut self, way: Way) -> Result<()> {
        let as_graph = way == Way::Fast;
        for slice in 0..self.plans.slices() {
            if as_graph {
                self.plans.capture(slice, &self.scratch, self.stream)?;
            }
            // SAFETY: the block has the plans' size, and is held with the tensors until the wait.
            self.stream.finish(unsafe { self.plans.launch(slice, as_graph, &self.scratch, self.stream) })?;
        }
        Ok(())
    }

    fn outputs(&mut self) -> Result<Vec<f32>> {
        // SAFETY: the addresses are the outputs', which are held until the wait.
        let finish = self.stream.finish(unsafe { self.readback.queue(self.stream, &self.sources, &[]) })?;
        Ok(finish()?().into_iter().flat_map(|output| output.values).collect())
    }
}

/// On the plans in those entries of the cache, or where there are none, on `ready_plan`.
pub fn try_graphs(
    api: Api,
    gpu: &'static Gpu,
    cache: &Cache,
    plan_entries: &[String],
    ready_plan: &[u8],
    input_size: Option<[usize; 2]>,
) -> Result<TrialOutcome> {
    let runtime = Arc::new(Runtime::new(api, gpu)?);
    let ledger = Arc::default();
    let cached = |entry: &String| {
        let plan = cache.get(entry).ok_or_else(|| Error::failure("the engine is no longer in the cache"))?;
        runtime.load(&plan, true, &ledger)
    };
    let plans = match plan_entries {
        [] => vec![runtime.load(ready_plan, false, &ledger)?],
        entries => entries.iter().map(cached).collect::<Result<_>>()?,
    };
    // Every piece of work below is waited for, so the stream may outlive the buffers.
    let stream = Stream::new(gpu, false)?;
    let plans = BoundPlans::new(gpu, plans, input_size, &stream, &ledger)?;
    let scratch = DeviceBuffer::new(gpu, plans.scratch_size(), &ledger, MemoryKind::Scratch)?;
    let mut inputs = Vec::new();
    for (input, buffer) in plans.main_inputs() {
        inputs.push(NoisyInput { address: buffer.address(), contents: [noise(gpu, input, 1)?, noise(gpu, input, 2)?] });
    }
    let outputs = plans.output_names.iter().map(|name| plans.tensor(name)).collect::<Result<Vec<_>>>()?;
    let sources: Vec<u64> = outputs.iter().map(|(_, buffer)| buffer.address()).collect();
    let readback = Readback::new(gpu, outputs.iter().map(|(info, _)| info.clone()).collect(), false, &ledger)?;
    race(&stream, &mut Graphs { plans, scratch, inputs, readback, sources, stream: &stream })
}

fn noise(gpu: &'static Gpu, input: &TensorInfo, seed: u64) -> Result<PinnedBuffer> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::with_capacity(input.bytes());
    while bytes.len() < input.bytes() {
        match input.element {
            Element::F32 => bytes.extend(random.f32().to_ne_bytes()),
            Element::F16 => bytes.extend(f16::from_f32(random.f32()).to_ne_bytes()),
            Element::U8 | Element::I8 => bytes.push(random.u8(..)),
            // These may be indices.
            Element::I32 | Element::I64 | Element::Bool => bytes.push(0),
        }
    }
    let mut buffer = PinnedBuffer::new(gpu, bytes.len(), &Arc::default())?;
    buffer.contents().copy_from_slice(&bytes);
    Ok(buffer)
}
