//! A GStreamer sample as a frame, without copying its pixels.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer_video::{VideoColorMatrix, VideoColorRange, VideoFormat, VideoInfo, VideoMeta};

use crate::camera::picture::DeepSamples;
use crate::error::{Context, Result, fail};
use crate::vision::{Frame, PixelFormat, Pixels, Plane, YuvEncoding, check_frame_size};

/// The feature in caps that marks a Jetson's own video memory.
pub const NVMM: &str = "memory:NVMM";

/// What the samplers read as it is, so that `videoconvert` passes it through untouched.
pub const FORMATS: [(VideoFormat, PixelFormat); 11] = [
    (VideoFormat::Nv12, PixelFormat::Nv12),
    (VideoFormat::I420, PixelFormat::I420),
    (VideoFormat::Yuy2, PixelFormat::Yuyv),
    (VideoFormat::Uyvy, PixelFormat::Uyvy),
    (VideoFormat::Bgrx, PixelFormat::Bgrx),
    (VideoFormat::Bgra, PixelFormat::Bgrx),
    (VideoFormat::Rgbx, PixelFormat::Rgbx),
    (VideoFormat::Rgba, PixelFormat::Rgbx),
    (VideoFormat::Rgb, PixelFormat::Rgb),
    (VideoFormat::Bgr, PixelFormat::Bgr),
    (VideoFormat::Gray8, PixelFormat::Grey),
];

/// Thermal cameras give this. `videoconvert` would keep only its high byte, which hardly varies, so it is converted here.
pub const DEEP_GREY: VideoFormat = VideoFormat::Gray16Le;

pub fn video_info(sample: &gst::Sample) -> Result<VideoInfo> {
    let Some(caps) = sample.caps() else { fail!("a frame came with no format") };
    VideoInfo::from_caps(caps).or_fail("a frame's format is not understood")
}

/// Counts the buffers of one pipeline that frames still hold.
#[derive(Default)]
pub struct BufferLoans(Arc<()>);

impl BufferLoans {
    /// Cameras and converters have few buffers, and stop when all are lent. So beyond this many,
    /// as when a burst waits in a queue, the pixels are copied.
    const MAX_LOANS: usize = 4;

    fn lend_or_copy(&self, buffer: gst::MappedBuffer<gst::buffer::Readable>) -> Pixels {
        if Arc::strong_count(&self.0) > Self::MAX_LOANS {
            return Arc::new(buffer.to_vec());
        }
        Arc::new(Loan { buffer, _counted: self.0.clone() })
    }
}

struct Loan {
    buffer: gst::MappedBuffer<gst::buffer::Readable>,
    _counted: Arc<()>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

pub fn check_intact(sample: &gst::Sample) -> Result<()> {
    if sample.buffer().is_some_and(|buffer| buffer.flags().contains(gst::BufferFlags::CORRUPTED)) {
        fail!("the decoder marked a frame as corrupt");
    }
    Ok(())
}

pub fn to_frame(sample: &gst::Sample, loans: &BufferLoans) -> Result<Frame> {
    let info = video_info(sample)?;
    let Some(buffer) = sample.buffer_owned() else { fail!("a frame came empty") };
    check_intact(sample)?;
    let planes = |offsets: &[usize], strides: &[i32]| -> Vec<Plane> {
        offsets
            .iter()
            .zip(strides)
            .map(|(offset, stride)| Plane { offset: *offset, stride: *stride as usize })
            .collect()
    };
    // A decoder that pads its planes says so on the buffer, not in the format.
    let planes = buffer
        .meta::<VideoMeta>()
        .map_or_else(|| planes(info.offset(), info.stride()), |meta| planes(meta.offset(), meta.stride()));
    let colorimetry = info.colorimetry();
    let yuv = YuvEncoding {
        bt709: colorimetry.matrix() == VideoColorMatrix::Bt709,
        full_range: colorimetry.range() == VideoColorRange::Range0_255,
    };
    let Ok(pixels) = buffer.into_mapped_buffer_readable() else { fail!("a frame's memory cannot be read") };
    let size = [info.width() as usize, info.height() as usize];
    match (FORMATS.iter().find(|(format, _)| *format == info.format()), &planes[..]) {
        (Some((_, format)), _) => Frame::new(*format, yuv, size, &planes, loans.lend_or_copy(pixels)),
        (None, [plane]) if info.format() == DEEP_GREY => frame_of_deep_grey(&pixels, *plane, size),
        _ => fail!("a frame came as {}", info.format()),
    }
}

fn frame_of_deep_grey(bytes: &[u8], plane: Plane, size: [usize; 2]) -> Result<Frame> {
    let [width, height] = size;
    check_frame_size(width, height)?;
    let index = |x: usize, y: usize| plane.offset + y * plane.stride + 2 * x;
    if plane.stride > bytes.len() || index(width, height - 1) > bytes.len() {
        fail!("a frame has too few bytes for its size");
    }
    let at = |x, y, _| f32::from(u16::from_le_bytes([bytes[index(x, y)], bytes[index(x, y) + 1]]));
    let pixels = DeepSamples { size, colours: 1, white: u16::MAX.into(), at }.to_8_bits();
    Frame::new(PixelFormat::Grey, YuvEncoding::default(), size, &[Plane { offset: 0, stride: width }], Arc::new(pixels))
}
