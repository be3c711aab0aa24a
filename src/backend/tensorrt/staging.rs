//! Page-locked memory through which a client's tensors reach the device.

use std::sync::Arc;

use super::bound::BoundPlans;
use crate::backend::Ledger;
use crate::backend::cuda::{Gpu, PinnedBuffer, Stream};
use crate::error::{Result, fail};
use crate::vision::{RawTensor, Tensor};

/// Whoever queues its work must wait for that before dropping it.
pub struct Staging {
    gpu: &'static Gpu,
    ledger: Arc<Ledger>,
    /// One for each of the plans' inputs, from the first tensors on. A model that only watches cameras has none.
    buffers: Vec<PinnedBuffer>,
}

impl Staging {
    pub fn new(gpu: &'static Gpu, ledger: Arc<Ledger>) -> Self {
        Self { gpu, ledger, buffers: Vec::new() }
    }

    pub fn is_in_use(&self) -> bool {
        !self.buffers.is_empty()
    }

    pub fn fill(&mut self, plans: &BoundPlans, tensors: &[RawTensor]) -> Result<()> {
        if !self.is_in_use() {
            let buffers = plans.inputs().map(|(input, _)| PinnedBuffer::new(self.gpu, input.bytes(), &self.ledger));
            self.buffers = buffers.collect::<Result<_>>()?;
        }
        for ((input, _), buffer) in plans.inputs().zip(&mut self.buffers) {
            let is_for_it =
                |given: &&RawTensor| given.info.name == input.name && given.info.elements() == input.elements();
            let Some(given) = tensors.iter().find(is_for_it) else {
                fail!("the engine's input {input} is not the file's")
            };
            if given.info.element == input.element {
                buffer.contents().copy_from_slice(&given.bytes);
            } else {
                // An older TensorRT carries bytes as floats, and 64-bit integers in 32 bits.
                let mut widened = Tensor::empty(given.info.clone());
                widened.read_bytes(&given.bytes);
                widened.write_bytes(input.element, buffer.contents())?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// It must have been filled for these plans. Both must be left alone, and alive, until the stream
    /// has been waited for.
    pub unsafe fn upload(&self, plans: &BoundPlans, stream: &Stream) -> Result<()> {
        for ((_, tensor), buffer) in plans.inputs().zip(&self.buffers) {
            // SAFETY: each buffer has its tensor's size, and the caller vouches for the rest.
            unsafe { stream.upload(buffer, tensor.address(), buffer.bytes()) }?;
        }
        Ok(())
    }
}
