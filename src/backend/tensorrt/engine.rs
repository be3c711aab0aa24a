//! One model on the GPU. A turn of it holds GPU work and nothing else: the frame is on the device
//! before it, and the outputs are read after it. Only a client's tensors are uploaded within it.

use std::sync::Arc;

use super::bound::BoundPlans;
use super::outputs::Assembly;
use super::runtime::LoadedPlan;
use super::scratch::{Claim, Scratch};
use super::staging::Staging;
use super::trials::Trials;
use crate::backend::cuda::{DeviceBuffer, Frames, Readback, Stream};
use crate::backend::fast_paths::{FastPath, TrialSizes};
use crate::backend::{Engine, EngineBuild, EngineSettings, InFlight, Input, Outputs, Signature};
use crate::error::Result;
use crate::vision::{Sampling, ScoreTable, TensorInfo};

/// Any thread that waits for the whole device breaks a capture that is under way, and TensorRT may do so as it loads
/// another engine. So graphs are given up only when this many captures in a row have failed.
const MAX_FAILED_CAPTURES: u32 = 5;

/// What an engine shares with the others on its GPU.
pub struct SharedOnGpu {
    pub frames: Arc<Frames>,
    pub scratch: Arc<Scratch>,
    pub trials: Arc<Trials>,
}

/// The fields drop in this order: the stream waits for its work, and only then does memory go.
pub struct GpuEngine {
    stream: Stream,
    plans: BoundPlans,
    staging: Staging,
    readback: Readback,
    /// The addresses of what `readback` fetches.
    sources: Vec<u64>,
    assembly: Arc<Assembly>,
    /// The score tables of the result that is under way, numbered by their places in `sources`.
    tables: Vec<ScoreTable>,
    scratch: Claim,
    frames: Arc<Frames>,
    trials: Arc<Trials>,
    uses_graphs: bool,
    /// The captures that have failed since the last that succeeded.
    failed_captures: u32,
    build: Option<EngineBuild>,
    signature: Signature,
    name: String,
}

impl GpuEngine {
    pub fn new(
        plans: Vec<LoadedPlan>,
        build: Option<EngineBuild>,
        mut assembly: Assembly,
        SharedOnGpu { frames, scratch, trials }: SharedOnGpu,
        settings: &EngineSettings,
    ) -> Result<Self> {
        let gpu = frames.gpu();
        let stream = Stream::new(gpu, settings.express)?;
        let plans = BoundPlans::new(gpu, plans, settings.input_size, &stream, &settings.ledger)?;
        let fetched = assembly.fetch_from(&plans.output_names).iter().map(|name| plans.tensor(name));
        let fetched: Vec<&(TensorInfo, DeviceBuffer)> = fetched.collect::<Result<_>>()?;
        let infos: Vec<TensorInfo> = fetched.iter().map(|(info, _)| info.clone()).collect();
        let inputs: Vec<TensorInfo> = plans.inputs().map(|(info, _)| info.clone()).collect();
        // A ready engine tells its sizes only once it has been loaded.
        trials.include_sizes(TrialSizes::of_engine(settings.frame_size, &inputs, &infos));
        trials.try_shared_paths(settings.is_beside_others);
        frames.set_mapped(trials.is_used(FastPath::MappedFrames, None));
        Ok(Self {
            signature: assembly.signature(inputs, &infos)?,
            staging: Staging::new(gpu, settings.ledger.clone()),
            readback: Readback::new(gpu, infos, trials.are_enabled, &settings.ledger)?,
            sources: fetched.iter().map(|(_, buffer)| buffer.address()).collect(),
            assembly: Arc::new(assembly),
            tables: Vec::new(),
            scratch: scratch.claim(plans.scratch_size()),
            uses_graphs: trials.is_used(FastPath::CudaGraphs, Some(&settings.name)),
            failed_captures: 0,
            name: settings.name.clone(),
            stream,
            plans,
            frames,
            trials,
            build,
        })
    }
}

impl Engine for GpuEngine {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn scratch_bytes(&self) -> u64 {
        self.scratch.bytes as u64
    }

    fn build(&self) -> Option<&EngineBuild> {
        self.build.as_ref()
    }

    fn submit<'a>(&'a mut self, slice: usize, input: Option<Input<'a>>) -> Result<InFlight<'a>> {
        let Self {
            stream,
            plans,
            staging,
            readback,
            sources,
            assembly,
            tables,
            scratch,
            frames,
            trials,
            uses_graphs,
            failed_captures,
            signature,
            name,
            ..
        } = self;
        let stream: &Stream = stream;
        if let Some(Input::Tensors(tensors)) = input {
            signature.check(tensors)?;
            staging.fill(plans, tensors)?;
        }
        let block = scratch.block()?;
        if *uses_graphs && plans.is_ready_to_capture(slice, &block) {
            // After a failure the slice has no graph, so this turn launches its layers.
            match plans.capture(slice, &block, stream) {
                Ok(()) => *failed_captures = 0,
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) if *failed_captures + 1 < MAX_FAILED_CAPTURES => {
                    *failed_captures += 1;
                    tracing::debug!("model {name}: a CUDA graph will be captured again, since {error}");
                }
                Err(error) => {
                    *uses_graphs = false;
                    trials.withdraw(FastPath::CudaGraphs, Some(name), &error);
                }
            }
        }
        let is_last = slice + 1 == plans.slices();
        let queue = || {
            // SAFETY: the sampling is this frame's and this tensor's, and `sources` are the outputs'
            // addresses. The `InFlight` holds the frame, the engine and the block until it has waited.
            unsafe {
                match input {
                    Some(Input::Picture { frame, sampling, score_tables }) => {
                        *tables = if trials.uses_thinning() { assembly.as_fetched(score_tables) } else { Vec::new() };
                        let (info, tensor) = plans.tensor(&signature.picture()?.name)?;
                        // A model of bytes may have been rewritten to take floats.
                        let sampling = Sampling { element_size: info.element.size() as i32, ..*sampling };
                        assert_eq!(sampling.tensor_elements(), info.elements());
                        stream.preprocess(&sampling, frames.address_of(frame)?, tensor)?;
                        if staging.is_in_use() {
                            plans.restore_size(stream)?;
                        }
                    }
                    Some(Input::Tensors(_)) => {
                        tables.clear();
                        staging.upload(plans, stream)?;
                    }
                    None => {}
                }
                plans.launch(slice, *uses_graphs, &block, stream)?;
                is_last.then(move || readback.queue(stream, sources, tables)).transpose()
            }
        };
        let queued = queue();
        let assembly = self.assembly.clone();
        Ok(InFlight::new(move || {
            let finish = stream.finish(queued);
            drop(block);
            let Some(finish) = finish? else { return Ok(Outputs::none()) };
            let read = finish()?;
            Ok(Outputs::deferred(move || Ok(read())).finished_by(assembly))
        }))
    }
}
