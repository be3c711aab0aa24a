//! One model on the GPU: its stream, its parts, and the buffers that join them.

use std::sync::Arc;

use super::runtime::{Binding, LoadedPlan};
use super::scratch::{Claim, Scratch};
use crate::backend::cuda::{DeviceBuffer, Gpu, PinnedBuffer, Stream};
use crate::backend::{Engine, EngineSettings, Ledger, Purpose, Signature, tensor_info};
use crate::error::{Result, fail, refuse};
use crate::vision::{Frame, Sampling, Tensor, TensorInfo};

struct Download {
    /// Into `GpuEngine::tensors`.
    tensor: usize,
    pinned: PinnedBuffer,
}

/// The fields drop in this order: the stream waits for its work, and only then does memory go.
pub struct GpuEngine {
    stream: Stream,
    parts: Vec<LoadedPlan>,
    scratch: Claim,
    /// The first is the model's input. What crosses a cut never leaves the device.
    tensors: Vec<(TensorInfo, DeviceBuffer)>,
    frame: Option<(PinnedBuffer, DeviceBuffer)>,
    /// The serial number of the pixels in `frame`.
    uploaded: Option<u64>,
    downloads: Vec<Download>,
    outputs: Vec<Tensor>,
    cached_copy: Vec<u8>,
    signature: Signature,
    gpu: &'static Gpu,
    ledger: Arc<Ledger>,
}

impl GpuEngine {
    /// Without `output_names`, the outputs are those of the one part.
    pub fn new(
        gpu: &'static Gpu,
        mut parts: Vec<LoadedPlan>,
        output_names: Option<&[String]>,
        scratch: &Arc<Scratch>,
        settings: &EngineSettings,
    ) -> Result<Self> {
        let ledger = settings.ledger.clone();
        let mut tensors: Vec<(TensorInfo, DeviceBuffer)> = Vec::new();
        for (number, part) in parts.iter_mut().enumerate() {
            let mut bindings =
                if number == 0 { with_input_size(part, settings.input_size)? } else { part.bindings(false)? };
            bindings.sort_by_key(|binding| !binding.is_input);
            for binding in bindings {
                let info = sized(&binding)?;
                let known = tensors.iter().position(|(known, _)| known.name == info.name);
                if known.is_some_and(|known| tensors[known].0 != info)
                    || known.is_none() && binding.is_input && number > 0
                {
                    fail!("TensorRT built the tensor {info} differently on the two sides of a cut. Set slices = 1");
                }
                if known.is_none() {
                    let buffer = DeviceBuffer::new(gpu, info.bytes(), &ledger, Purpose::Buffers)?;
                    tensors.push((info, buffer));
                }
                part.bind(binding.index, &tensors[known.unwrap_or(tensors.len() - 1)].1)?;
            }
        }
        let download = |name: &String| match tensors.iter().position(|(info, _)| info.name == *name) {
            Some(tensor) => {
                Ok(Download { tensor, pinned: PinnedBuffer::new(gpu, tensors[tensor].0.bytes(), &ledger)? })
            }
            None => fail!("the engine has no output {name:?}"),
        };
        let downloads: Vec<Download> = match output_names {
            Some(names) => names.iter().map(download).collect::<Result<_>>()?,
            None => tensors[1..].iter().map(|(info, _)| download(&info.name)).collect::<Result<_>>()?,
        };
        let outputs: Vec<TensorInfo> = downloads.iter().map(|download| tensors[download.tensor].0.clone()).collect();
        Ok(Self {
            stream: Stream::new(gpu, settings.express)?,
            scratch: scratch.claim(parts.iter().map(LoadedPlan::scratch_size).max().unwrap_or(0)),
            outputs: outputs.iter().cloned().map(Tensor::empty).collect(),
            signature: Signature { input: tensors[0].0.clone(), outputs },
            parts,
            tensors,
            frame: None,
            uploaded: None,
            downloads,
            cached_copy: Vec::new(),
            gpu,
            ledger,
        })
    }
}

fn with_input_size(part: &mut LoadedPlan, size: Option<[usize; 2]>) -> Result<Vec<Binding>> {
    let bindings = part.bindings(false)?;
    let inputs: Vec<&Binding> = bindings.iter().filter(|binding| binding.is_input).collect();
    let [input] = inputs[..] else {
        refuse!("the engine has {} inputs, and only a picture can be supplied. Build it with one", inputs.len())
    };
    let shape = input.declared.shape_for(size)?;
    if input.declared.fixed_shape().is_some() {
        return Ok(bindings);
    }
    part.set_shape(input.index, &shape)?;
    part.bindings(true)
}

fn sized(binding: &Binding) -> Result<TensorInfo> {
    if binding.declared.shape.contains(&None) {
        refuse!(
            "the size of the output {:?} depends on the picture. Export the model without NMS, or with outputs of a fixed size",
            binding.declared.name
        );
    }
    tensor_info(&binding.declared)
}

impl Engine for GpuEngine {
    fn signature(&self) -> Option<&Signature> {
        Some(&self.signature)
    }

    fn scratch_bytes(&self) -> u64 {
        self.scratch.bytes as u64
    }

    fn is_newly_built(&self) -> bool {
        self.parts.iter().any(|part| part.is_newly_built)
    }

    fn stage(&mut self, frame: &Frame, sampling: &Sampling) -> Result<()> {
        let (pixels, (input, tensor)) = (frame.bytes(), &self.tensors[0]);
        assert_eq!(sampling.tensor_elements() * sampling.element_size as usize, input.bytes());
        // All the crops of one frame share one upload.
        let is_uploaded = self.uploaded.take() == Some(frame.serial()) && frame.is_crop();
        let (pinned, on_device) =
            match self.frame.take().filter(|(pinned, _)| (pixels.len()..=2 * pixels.len()).contains(&pinned.bytes())) {
                Some(buffers) => self.frame.insert(buffers),
                None => {
                    let pinned = PinnedBuffer::new(self.gpu, pixels.len(), &self.ledger)?;
                    self.frame
                        .insert((pinned, DeviceBuffer::new(self.gpu, pixels.len(), &self.ledger, Purpose::Buffers)?))
                }
            };
        // SAFETY: the sampling is this frame's and this input's, and the next call is `run`, which waits.
        unsafe {
            if !is_uploaded {
                pinned.contents()[..pixels.len()].copy_from_slice(pixels);
                self.stream.upload(pinned, on_device, pixels.len())?;
            }
            self.uploaded = Some(frame.serial());
            self.stream.preprocess(sampling, on_device, tensor)
        }
    }

    fn run(&mut self, slice: usize) -> Result<()> {
        let downloads = if slice + 1 == self.parts.len() { &mut self.downloads[..] } else { &mut [] };
        self.scratch.using(|scratch| {
            // SAFETY: `new` bound every tensor and claimed the scratch, and the wait below is not skipped.
            let queued = unsafe {
                self.parts[slice].enqueue(scratch, &self.stream).and_then(|()| {
                    downloads.iter_mut().try_for_each(|download| {
                        self.stream.download(&self.tensors[download.tensor].1, &mut download.pinned)
                    })
                })
            };
            self.stream.wait().and(queued)
        })
    }

    fn outputs(&mut self) -> &[Tensor] {
        for (download, output) in self.downloads.iter_mut().zip(&mut self.outputs) {
            // One straight copy: reading uncached memory value by value is many times slower.
            download.pinned.contents().clone_into(&mut self.cached_copy);
            output.info.element.widen(&self.cached_copy, &mut output.values);
        }
        &self.outputs
    }
}
