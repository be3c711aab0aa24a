//! A picture in its camera's own pixel format. Every format and rotation is described as three
//! channels with strides, so that one sampler, on the CPU or the GPU, reads them all.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

use super::thumbnail::{Thumbnail, ThumbnailSampling};
use super::track::geometry::{Point, crossings_at};
use crate::error::{Result, refuse};

const MAX_FRAME_SIDE: usize = 8192;

pub type Pixels = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A frame's bytes in a device's memory, which they keep for as long as this lives.
pub trait DevicePixels: Send + Sync {
    fn address(&self) -> u64;

    /// Makes the frame's thumbnail on the device. If that fails, it logs why and returns `None`.
    fn thumbnail(&self, sampling: &ThumbnailSampling) -> Option<Thumbnail>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    Rgb,
    Bgr,
    Rgbx,
    Bgrx,
    Grey,
    Nv12,
    I420,
    Yuyv,
    Uyvy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct YuvEncoding {
    /// Otherwise BT.601.
    pub bt709: bool,
    pub full_range: bool,
}

/// Clockwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rotation {
    #[default]
    None,
    Quarter,
    Half,
    ThreeQuarters,
}

#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub offset: usize,
    pub stride: usize,
}

/// Pixel (x, y) is the byte at `offset + (x >> x_shift) * x_step + (y >> y_shift) * y_step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Channel {
    pub offset: i32,
    pub x_step: i32,
    pub y_step: i32,
    pub x_shift: i32,
    pub y_shift: i32,
}

impl Channel {
    pub fn column(&self, x: i32) -> i32 {
        (x >> self.x_shift) * self.x_step
    }

    pub fn row(&self, y: i32) -> i32 {
        self.offset + (y >> self.y_shift) * self.y_step
    }

    fn turned(self, height: i32) -> Self {
        Self {
            offset: self.row(height - 1),
            x_step: -self.y_step,
            y_step: self.x_step,
            x_shift: self.y_shift,
            y_shift: self.x_shift,
        }
    }
}

#[derive(Clone)]
pub struct Frame {
    width: i32,
    height: i32,
    channels: [Channel; 3],
    /// `None`: the channels are red, green and blue.
    yuv: Option<YuvEncoding>,
    pixels: Pixels,
    /// By the device's index. Clones and crops share them.
    on_devices: Arc<Mutex<BTreeMap<usize, Arc<dyn DevicePixels>>>>,
    /// This is set if the pixels were never in RAM. Reading them then fetches them.
    only_on_device: Option<Arc<dyn DevicePixels>>,
}

pub fn check_frame_size(width: usize, height: usize) -> Result<()> {
    if !(1..=MAX_FRAME_SIDE).contains(&width) || !(1..=MAX_FRAME_SIDE).contains(&height) {
        refuse!(
            "a frame of {width} × {height} is outside the limit of 1 to {MAX_FRAME_SIDE} pixels a side. Use another size"
        );
    }
    Ok(())
}

impl Frame {
    /// Checks that every pixel lies inside `pixels`: the CUDA kernel relies on it.
    pub fn new(
        format: PixelFormat,
        yuv: YuvEncoding,
        size: [usize; 2],
        planes: &[Plane],
        pixels: Pixels,
    ) -> Result<Self> {
        Self::of_length(format, yuv, size, planes, (*pixels).as_ref().len(), pixels)
    }

    /// A frame whose `length` bytes are on that device. They come to RAM only if `bytes` is called.
    pub fn on_device(
        format: PixelFormat,
        yuv: YuvEncoding,
        size: [usize; 2],
        planes: &[Plane],
        length: usize,
        device: usize,
        pixels: Arc<impl DevicePixels + AsRef<[u8]> + 'static>,
    ) -> Result<Self> {
        let frame = Self::of_length(format, yuv, size, planes, length, pixels.clone())?;
        frame.on_devices.lock().insert(device, pixels.clone());
        Ok(Self { only_on_device: Some(pixels), ..frame })
    }

    fn of_length(
        format: PixelFormat,
        yuv: YuvEncoding,
        [width, height]: [usize; 2],
        planes: &[Plane],
        length: usize,
        pixels: Pixels,
    ) -> Result<Self> {
        check_frame_size(width, height)?;
        let length = length.min(i32::MAX as usize);
        let channel = |plane: usize, byte: usize, x_step: usize, x_shift: i32, y_shift: i32| {
            let Plane { offset, stride } = *planes.get(plane)?;
            let last_row = ((height - 1) >> y_shift).checked_mul(stride)?.checked_add(offset)?;
            let last = last_row.checked_add(byte + ((width - 1) >> x_shift) * x_step)?;
            let y_step = i32::try_from(stride).ok()?;
            (last < length).then(|| Channel {
                offset: (offset + byte) as i32,
                x_step: x_step as i32,
                y_step,
                x_shift,
                y_shift,
            })
        };
        let packed = |bytes: [usize; 3], size| (bytes.map(|byte| channel(0, byte, size, 0, 0)), None);
        let (channels, yuv) = match format {
            PixelFormat::Rgb => packed([0, 1, 2], 3),
            PixelFormat::Bgr => packed([2, 1, 0], 3),
            PixelFormat::Rgbx => packed([0, 1, 2], 4),
            PixelFormat::Bgrx => packed([2, 1, 0], 4),
            PixelFormat::Grey => packed([0, 0, 0], 1),
            PixelFormat::Nv12 => ([channel(0, 0, 1, 0, 0), channel(1, 0, 2, 1, 1), channel(1, 1, 2, 1, 1)], Some(yuv)),
            PixelFormat::I420 => ([channel(0, 0, 1, 0, 0), channel(1, 0, 1, 1, 1), channel(2, 0, 1, 1, 1)], Some(yuv)),
            PixelFormat::Yuyv => ([channel(0, 0, 2, 0, 0), channel(0, 1, 4, 1, 0), channel(0, 3, 4, 1, 0)], Some(yuv)),
            PixelFormat::Uyvy => ([channel(0, 1, 2, 0, 0), channel(0, 0, 4, 1, 0), channel(0, 2, 4, 1, 0)], Some(yuv)),
        };
        let [Some(first), Some(second), Some(third)] = channels else {
            refuse!("{length} bytes are too few for a {width} × {height} {format:?} frame");
        };
        let width = width as i32;
        let height = height as i32;
        let channels = [first, second, third];
        Ok(Self { width, height, channels, yuv, pixels, on_devices: Arc::default(), only_on_device: None })
    }

    pub fn from_rgb(size: [usize; 2], pixels: Pixels) -> Result<Self> {
        let plane = Plane { offset: 0, stride: size[0].saturating_mul(3) };
        Self::new(PixelFormat::Rgb, YuvEncoding::default(), size, &[plane], pixels)
    }

    /// No pixel moves: only the strides change.
    pub fn rotated(mut self, rotation: Rotation) -> Self {
        for _ in 0..rotation as usize {
            self.channels = self.channels.map(|channel| channel.turned(self.height));
            (self.width, self.height) = (self.height, self.width);
        }
        self
    }

    /// Swaps left and right. No pixel moves.
    pub fn mirrored(self) -> Self {
        let mirrored = |channel: Channel| Channel {
            offset: channel.offset + channel.column(self.width - 1),
            x_step: -channel.x_step,
            ..channel
        };
        Self { channels: self.channels.map(mirrored), ..self }
    }

    /// The part within `corners`, and where its top left lies. No pixel moves here either.
    pub fn cropped(&self, corners: [f32; 4]) -> (Self, [i32; 2]) {
        let size = self.size();
        // Even, so that it starts with a whole sample of colour.
        let [left, top] = [0, 1].map(|axis| (corners[axis] as i32).clamp(0, size[axis] - 1) & !1);
        let [width, height] = [(0, left), (1, top)]
            .map(|(axis, start)| (corners[axis + 2].ceil() as i32).clamp(start + 1, size[axis]) - start);
        let channels =
            self.channels.map(|channel| Channel { offset: channel.row(top) + channel.column(left), ..channel });
        (Self { width, height, channels, ..self.clone() }, [left, top])
    }

    /// A copy that can be kept: a camera has few buffers, and needs its own back.
    pub fn detached(&self) -> Self {
        if self.only_on_device.is_some() {
            return self.clone();
        }
        Self { pixels: Arc::new(self.bytes().to_vec()), ..self.clone() }
    }

    /// Returns a copy in RAM that is black where the polygons lie within `part`. All are in pixels.
    pub fn with_black(&self, polygons: &[Vec<Point>], part: [f32; 4]) -> Self {
        let black = match self.yuv {
            None => [0; 3],
            Some(yuv) => [if yuv.full_range { 0 } else { 16 }, 128, 128],
        };
        let mut bytes = self.bytes().to_vec();
        let column = |x: f32| (x.min(part[2].ceil()).max(part[0].floor()).round() as i32).clamp(0, self.width);
        for y in (part[1] as i32).max(0)..(part[3].ceil() as i32).min(self.height) {
            let crossings = polygons.iter().flat_map(|polygon| crossings_at(polygon, y as f32 + 0.5));
            let columns: Vec<i32> = crossings.map(column).collect();
            for (channel, value) in self.channels.iter().zip(black) {
                for x in columns.as_chunks().0.iter().flat_map(|[start, end]| *start..*end) {
                    bytes[(channel.row(y) + channel.column(x)) as usize] = value;
                }
            }
        }
        Self { pixels: Arc::new(bytes), on_devices: Arc::default(), only_on_device: None, ..self.clone() }
    }

    /// Where the bytes are on that device, for as long as this frame lives. `bring` is called once
    /// for a frame with all its clones and crops.
    pub fn address_on(&self, device: usize, bring: impl FnOnce(&[u8]) -> Result<Arc<dyn DevicePixels>>) -> Result<u64> {
        match self.on_devices.lock().entry(device) {
            Entry::Occupied(there) => Ok(there.get().address()),
            Entry::Vacant(place) => Ok(place.insert(bring(self.bytes())?).address()),
        }
    }

    pub fn size(&self) -> [i32; 2] {
        [self.width, self.height]
    }

    pub fn channels(&self) -> [Channel; 3] {
        self.channels
    }

    /// Returns `None` if the channels are red, green and blue.
    pub fn yuv(&self) -> Option<YuvEncoding> {
        self.yuv
    }

    /// Returns the pixels if they were never in RAM. The first call of `bytes` then fetches the whole frame.
    pub fn only_on_device(&self) -> Option<&dyn DevicePixels> {
        self.only_on_device.as_deref()
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.pixels).as_ref()
    }

    /// Rows for red, green and blue: a factor for each channel, then a constant.
    pub fn rgb_matrix(&self) -> [[f32; 4]; 3] {
        let Some(yuv) = self.yuv else {
            return [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        };
        let (red, blue): (f32, f32) = if yuv.bt709 { (0.2126, 0.0722) } else { (0.299, 0.114) };
        let green = 1.0 - red - blue;
        let (luma, black, chroma) = if yuv.full_range { (1.0, 0.0, 1.0) } else { (255.0 / 219.0, 16.0, 255.0 / 224.0) };
        let from_v = 2.0 * (1.0 - red) * chroma;
        let from_u = 2.0 * (1.0 - blue) * chroma;
        [(0.0, from_v), (-from_u * blue / green, -from_v * red / green), (from_u, 0.0)]
            .map(|(u, v)| [luma, u, v, -luma * black - 128.0 * (u + v)])
    }
}
