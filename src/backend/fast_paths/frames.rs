//! The trial of mapped frames: from pixels in RAM to a network's input.

use std::sync::Arc;

use super::{TrialOutcome, Way, race};
use crate::backend::MemoryKind;
use crate::backend::cuda::{DeviceBuffer, Frames, Gpu, PinnedBuffer, Stream};
use crate::error::Result;
use crate::vision::{Element, Frame, InputLayout, PixelFormat, Plane, Preprocess, YuvEncoding};

const SIZE: [usize; 2] = [1280, 720];
const INPUT: InputLayout =
    InputLayout { width: 320, height: 180, channels: 3, channels_last: false, element: Element::F32 };

/// Makes a network's input of a frame, as an engine does.
pub struct Preprocessor<'a> {
    stream: &'a Stream,
    tensor: DeviceBuffer,
    host_buffer: PinnedBuffer,
}

impl<'a> Preprocessor<'a> {
    pub fn new(gpu: &'static Gpu, stream: &'a Stream) -> Result<Self> {
        let bytes = INPUT.width * INPUT.height * INPUT.channels * INPUT.element.size();
        let ledger = Arc::default();
        let tensor = DeviceBuffer::new(gpu, bytes, &ledger, MemoryKind::Buffers)?;
        Ok(Self { stream, tensor, host_buffer: PinnedBuffer::new(gpu, bytes, &ledger)? })
    }

    pub fn run(&mut self, frames: &Arc<Frames>, frame: &Frame) -> Result<()> {
        let sampling = Preprocess::plain(INPUT).sampling(frame);
        let pixels = frames.address_of(frame)?;
        // SAFETY: the sampling is this frame's and this tensor's, and both are held until the wait.
        self.stream.finish(unsafe { self.stream.preprocess(&sampling, pixels, &self.tensor) })
    }

    pub fn values(&mut self) -> Result<Vec<f32>> {
        // SAFETY: the two have one size, and are held until the wait.
        let queued = unsafe { self.stream.download(self.tensor.address(), &mut self.host_buffer, self.tensor.bytes()) };
        self.stream.finish(queued)?;
        let bytes = self.host_buffer.contents().to_vec();
        let mut values = Vec::new();
        INPUT.element.widen(&bytes, &mut values);
        Ok(values)
    }
}

pub fn try_mapped_frames(gpu: &'static Gpu) -> Result<TrialOutcome> {
    let [width, height] = SIZE;
    let noise = |seed| {
        let mut pixels = vec![0; width * height * 3 / 2];
        fastrand::Rng::with_seed(seed).fill(&mut pixels);
        Arc::new(pixels)
    };
    // A block is used again for the other picture, which shows if the GPU still sees the last.
    let pictures = [noise(1), noise(2)];
    let planes = [0, width * height].map(|offset| Plane { offset, stride: width });
    let plain = Frames::new(gpu, Arc::default(), false)?;
    let mapped = Frames::new(gpu, Arc::default(), true)?;
    let stream = Stream::new(gpu, false)?;
    let work = |preprocessor: &mut Preprocessor, way, round: usize| {
        let frame = Frame::new(PixelFormat::Nv12, YuvEncoding::default(), SIZE, &planes, pictures[round % 2].clone())?;
        preprocessor.run(if way == Way::Fast { &mapped } else { &plain }, &frame)
    };
    race(&stream, &mut Preprocessor::new(gpu, &stream)?, work, Preprocessor::values)
}
