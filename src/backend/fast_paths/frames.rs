//! The trial of mapped frames: from pixels in RAM to a network's input.

use std::sync::Arc;

use super::{Contest, PictureSize, TrialOutcome, Way, race};
use crate::backend::MemoryKind;
use crate::backend::cuda::{DeviceBuffer, Frames, Gpu, PinnedBuffer, Stream};
use crate::error::{Result, fail};
use crate::vision::{Element, Frame, InputLayout, PixelFormat, Plane, Preprocess, Sampling, YuvEncoding};

/// A frame whose pixels have been brought to the device.
struct FrameOnDevice {
    sampling: Sampling,
    address: u64,
    /// The address holds for as long as the frame lives.
    _frame: Frame,
}

/// Makes a network's input of a frame, in the steps that a camera and an engine take.
pub struct Preprocessor<'a> {
    stream: &'a Stream,
    layout: InputLayout,
    tensor: DeviceBuffer,
    host_buffer: PinnedBuffer,
    frame: Option<FrameOnDevice>,
}

impl<'a> Preprocessor<'a> {
    pub fn new(gpu: &'static Gpu, stream: &'a Stream, input: PictureSize) -> Result<Self> {
        let PictureSize { width, height } = input;
        let layout = InputLayout { width, height, channels: 3, channels_last: false, element: Element::F32 };
        let bytes = input.pixels() * layout.channels * layout.element.size();
        let ledger = Arc::default();
        let tensor = DeviceBuffer::new(gpu, bytes, &ledger, MemoryKind::Buffers)?;
        Ok(Self { stream, layout, tensor, host_buffer: PinnedBuffer::new(gpu, bytes, &ledger)?, frame: None })
    }

    pub fn bring_to_device(&mut self, frames: &Arc<Frames>, frame: Frame) -> Result<()> {
        let sampling = Preprocess::plain(self.layout).sampling(&frame);
        self.frame = Some(FrameOnDevice { sampling, address: frames.address_of(&frame)?, _frame: frame });
        Ok(())
    }

    pub fn run(&self) -> Result<()> {
        let Some(frame) = &self.frame else { fail!("no frame has been brought to the device") };
        // SAFETY: the sampling is this frame's and this tensor's, and both are held until the wait.
        self.stream.finish(unsafe { self.stream.preprocess(&frame.sampling, frame.address, &self.tensor) })
    }

    /// Returns the input, and lets go of the frame.
    pub fn finish(&mut self) -> Result<Vec<f32>> {
        self.frame = None;
        // SAFETY: the two have one size, and are held until the wait.
        let queued = unsafe { self.stream.download(self.tensor.address(), &mut self.host_buffer, self.tensor.bytes()) };
        self.stream.finish(queued)?;
        let bytes = self.host_buffer.contents().to_vec();
        let mut values = Vec::new();
        self.layout.element.widen(&bytes, &mut values);
        Ok(values)
    }
}

struct MappedFrames<'a> {
    size: PictureSize,
    /// The rounds use these in turn and in the same block, which shows if the GPU still sees the last.
    pictures: [Arc<Vec<u8>>; 2],
    round: usize,
    uploaded: Arc<Frames>,
    mapped: Arc<Frames>,
    preprocessor: Preprocessor<'a>,
}

impl Contest for MappedFrames<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        self.round = round;
        Ok(())
    }

    fn before_turn(&mut self, way: Way) -> Result<()> {
        let PictureSize { width, height } = self.size;
        let planes = [0, width * height].map(|offset| Plane { offset, stride: width });
        let pixels = self.pictures[self.round % 2].clone();
        let frame = Frame::new(PixelFormat::Nv12, YuvEncoding::default(), [width, height], &planes, pixels)?;
        self.preprocessor.bring_to_device(if way == Way::Fast { &self.mapped } else { &self.uploaded }, frame)
    }

    fn in_turn(&mut self, _: Way) -> Result<()> {
        self.preprocessor.run()
    }

    fn outputs(&mut self) -> Result<Vec<f32>> {
        self.preprocessor.finish()
    }
}

pub fn try_mapped_frames(gpu: &'static Gpu, frame: PictureSize, input: PictureSize) -> Result<TrialOutcome> {
    let noise = |seed| {
        let mut pixels = vec![0; frame.pixels() * 3 / 2];
        fastrand::Rng::with_seed(seed).fill(&mut pixels);
        Arc::new(pixels)
    };
    let stream = Stream::new(gpu, false)?;
    let mut contest = MappedFrames {
        size: frame,
        pictures: [noise(1), noise(2)],
        round: 0,
        uploaded: Frames::new(gpu, Arc::default())?,
        mapped: Frames::new(gpu, Arc::default())?,
        preprocessor: Preprocessor::new(gpu, &stream, input)?,
    };
    contest.mapped.set_mapped(true);
    race(&stream, &mut contest)
}
