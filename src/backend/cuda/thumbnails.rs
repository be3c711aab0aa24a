//! Makes thumbnails of frames that are on a GPU, so that only the thumbnail comes to RAM.

use std::sync::Arc;

use super::{DeviceBuffer, Gpu, PinnedBuffer, Stream};
use crate::backend::{Ledger, MemoryKind};
use crate::error::Result;
use crate::vision::{Thumbnail, ThumbnailSampling};

pub struct ThumbnailBuffers {
    on_device: DeviceBuffer,
    in_ram: PinnedBuffer,
}

impl ThumbnailBuffers {
    pub fn new(gpu: &'static Gpu, ledger: &Arc<Ledger>) -> Result<Self> {
        Ok(Self {
            on_device: DeviceBuffer::new(gpu, Thumbnail::SAMPLES, ledger, MemoryKind::Buffers)?,
            in_ram: PinnedBuffer::new(gpu, Thumbnail::SAMPLES, ledger)?,
        })
    }

    /// # Safety
    /// `sampling` must be for the frame at that address, which must live until this returns.
    pub unsafe fn make(&mut self, stream: &Stream, sampling: &ThumbnailSampling, frame: u64) -> Result<Thumbnail> {
        // SAFETY: both buffers have a thumbnail's size and are held until the wait. The caller vouches for the frame.
        let queued = unsafe {
            stream
                .thumbnail(sampling, frame, &self.on_device)
                .and_then(|()| stream.download(self.on_device.address(), &mut self.in_ram, Thumbnail::SAMPLES))
        };
        stream.finish(queued)?;
        Ok(Thumbnail::from_samples(self.in_ram.contents()))
    }
}
