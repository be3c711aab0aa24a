//! A model's plans, one for each slice, with the buffers on the device that join them.

use std::sync::Arc;

use super::runtime::{Binding, LoadedPlan};
use crate::backend::cuda::{DeviceBuffer, Gpu, Graph, PinnedBuffer, Stream};
use crate::backend::{Ledger, MemoryKind, tensor_info};
use crate::error::{Error, Result, fail, refuse};
use crate::model::SIZE_INPUT;
use crate::vision::{InputLayout, Tensor, TensorInfo};

/// The fields drop in this order, as the graph runs the plan's kernels.
struct Slice {
    graph: Option<Graph>,
    plan: LoadedPlan,
    /// The scratch block's address in its last run. A graph holds that address too.
    last_scratch: Option<u64>,
}

/// Whoever queues its work must wait for that before dropping it.
pub struct BoundPlans {
    slices: Vec<Slice>,
    /// What crosses a cut never leaves the device.
    tensors: Vec<(TensorInfo, DeviceBuffer)>,
    /// The places in `tensors` of those that no slice makes.
    inputs: Vec<usize>,
    /// For a model that takes a picture and its size: that input's place, and what belongs there.
    own_size: Option<(usize, PinnedBuffer)>,
    /// Those of the last slice.
    pub output_names: Vec<String>,
}

impl BoundPlans {
    pub fn new(
        gpu: &'static Gpu,
        mut plans: Vec<LoadedPlan>,
        input_size: Option<[usize; 2]>,
        stream: &Stream,
        ledger: &Arc<Ledger>,
    ) -> Result<Self> {
        let mut tensors = Vec::<(TensorInfo, DeviceBuffer)>::new();
        let mut inputs = Vec::new();
        let mut output_names = Vec::new();
        for (number, plan) in plans.iter_mut().enumerate() {
            let mut bindings = if number == 0 { with_input_size(plan, input_size)? } else { plan.bindings(false)? };
            bindings.sort_by_key(|binding| !binding.is_input);
            output_names.clear();
            for binding in bindings {
                let info = sized(&binding)?;
                let known = tensors.iter().position(|(known, _)| known.name == info.name);
                if known.is_some_and(|known| tensors[known].0 != info) {
                    return Err(differs_across_a_cut(&info));
                }
                output_names.extend((!binding.is_input).then(|| info.name.clone()));
                if known.is_none() {
                    inputs.extend(binding.is_input.then_some(tensors.len()));
                    let buffer = DeviceBuffer::new(gpu, info.bytes(), ledger, MemoryKind::Buffers)?;
                    tensors.push((info, buffer));
                }
                plan.bind(binding.index, &tensors[known.unwrap_or(tensors.len() - 1)].1)?;
            }
        }
        let slices = plans.into_iter().map(|plan| Slice { graph: None, plan, last_scratch: None }).collect();
        let mut this = Self { slices, tensors, inputs, own_size: None, output_names };
        this.own_size = this.stage_own_size(gpu)?;
        if this.own_size.is_some() {
            // SAFETY: it is waited for here.
            stream.finish(unsafe { this.restore_size(stream) })?;
        }
        Ok(this)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &(TensorInfo, DeviceBuffer)> {
        self.inputs.iter().map(|place| &self.tensors[*place])
    }

    /// All but one for the picture's size.
    pub fn main_inputs(&self) -> impl Iterator<Item = &(TensorInfo, DeviceBuffer)> {
        self.inputs().filter(|(info, _)| info.name != SIZE_INPUT)
    }

    /// With the input's own size, boxes come in the input's pixels.
    fn stage_own_size(&self, gpu: &'static Gpu) -> Result<Option<(usize, PinnedBuffer)>> {
        let place = self.inputs.iter().copied().find(|place| self.tensors[*place].0.name == SIZE_INPUT);
        let picture = self.main_inputs().find_map(|(info, _)| InputLayout::of(info).ok());
        let Some((place, picture)) = place.zip(picture) else { return Ok(None) };
        let info = &self.tensors[place].0;
        if info.elements() != 2 {
            refuse!("the input {info} is not one width and height. Build the engine for a batch of 1");
        }
        let mut staging = PinnedBuffer::new(gpu, info.bytes(), &Arc::default())?;
        let size = Tensor::of_integers(info.clone(), vec![picture.width as i64, picture.height as i64]);
        size.write_bytes(info.element, staging.contents())?;
        Ok(Some((place, staging)))
    }

    /// Puts the picture's size back, where a client's may have taken its place.
    ///
    /// # Safety
    /// The tensors must be left alone, and alive, until the stream has been waited for.
    pub unsafe fn restore_size(&self, stream: &Stream) -> Result<()> {
        let Some((place, staging)) = &self.own_size else { return Ok(()) };
        // SAFETY: the two have one size, and the caller vouches for the rest.
        unsafe { stream.upload(staging, self.tensors[*place].1.address(), staging.bytes()) }
    }

    pub fn slices(&self) -> usize {
        self.slices.len()
    }

    pub fn scratch_size(&self) -> usize {
        self.slices.iter().map(|slice| slice.plan.scratch_size()).max().unwrap_or(0)
    }

    pub fn tensor(&self, name: &str) -> Result<&(TensorInfo, DeviceBuffer)> {
        match self.tensors.iter().find(|(info, _)| info.name == name) {
            Some(tensor) => Ok(tensor),
            None => fail!("the engine has no output {name:?}"),
        }
    }

    /// Whether the slice has no graph, and has run in this block before: TensorRT does work in a first run that
    /// cannot be captured.
    pub fn is_ready_to_capture(&self, slice: usize, scratch: &DeviceBuffer) -> bool {
        let Slice { graph, last_scratch, .. } = &self.slices[slice];
        graph.is_none() && *last_scratch == Some(scratch.address())
    }

    /// Captures the slice as a graph, if it is ready for that.
    pub fn capture(&mut self, slice: usize, scratch: &DeviceBuffer, stream: &Stream) -> Result<()> {
        if self.is_ready_to_capture(slice, scratch) {
            let Slice { graph, plan, .. } = &mut self.slices[slice];
            // SAFETY: nothing runs in a capture, and the graph is dropped when the block has moved.
            *graph = Some(Graph::capture(stream, || unsafe { plan.enqueue(scratch, stream) })?);
        }
        Ok(())
    }

    /// Launches the slice's graph, or its layers where it has no graph or `as_graph` is false.
    ///
    /// # Safety
    /// `scratch` must have `scratch_size`. It and the tensors must be left alone, and alive, until
    /// the stream has been waited for.
    pub unsafe fn launch(
        &mut self,
        slice: usize,
        as_graph: bool,
        scratch: &DeviceBuffer,
        stream: &Stream,
    ) -> Result<()> {
        let Slice { graph, plan, last_scratch } = &mut self.slices[slice];
        if last_scratch.replace(scratch.address()) != Some(scratch.address()) {
            *graph = None;
        }
        // SAFETY: `new` bound every tensor, a graph has this block's address, and the caller vouches for the rest.
        unsafe {
            match graph {
                Some(graph) if as_graph => graph.launch(stream),
                _ => plan.enqueue(scratch, stream),
            }
        }
    }
}

pub fn differs_across_a_cut(tensor: &TensorInfo) -> Error {
    Error::failure(format!("TensorRT built the tensor {tensor} differently on the two sides of a cut. Set slices = 1"))
}

fn with_input_size(plan: &mut LoadedPlan, size: Option<[usize; 2]>) -> Result<Vec<Binding>> {
    let mut has_set_any = false;
    for input in plan.bindings(false)?.iter().filter(|binding| binding.is_input) {
        let shape = if input.declared.name == SIZE_INPUT { vec![1, 2] } else { input.declared.served_shape(size)? };
        if input.declared.shape.contains(&None) {
            plan.set_shape(input.index, &shape)?;
            has_set_any = true;
        }
    }
    plan.bindings(has_set_any)
}

fn sized(binding: &Binding) -> Result<TensorInfo> {
    if binding.declared.shape.contains(&None) {
        refuse!(
            "the size of the output {:?} depends on the picture. Name the model's .onnx file, or export it without NMS",
            binding.declared.name
        );
    }
    tensor_info(&binding.declared)
}
