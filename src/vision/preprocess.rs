//! How a frame becomes a network's input: the description that the CPU and the GPU both follow.

use std::fmt;
use std::ops::Range;

use super::frame::{Channel, Frame, check_frame_size};
use super::tensor::{Element, TensorInfo};
use super::transform::Transform;
use crate::error::{Result, refuse};

/// The grey that the YOLO family is trained to see around a letterboxed picture.
pub const PAD_PIXEL: f32 = 114.0;
/// Networks that are not smoothed were trained on 8-bit pictures from OpenCV, whose fixed-point resize
/// rounds up only from about 0.625. Doing the same halves the number of pixels that differ from its.
const ROUNDING: f32 = 0.375;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Rgb,
    Bgr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    Letterbox,
    Stretch,
    Crop,
    /// To the input's height, at the left. A picture that would then be too wide is squeezed.
    Height,
}

impl Resize {
    pub const NAMES: [(&str, Self); 4] =
        [("letterbox", Self::Letterbox), ("stretch", Self::Stretch), ("crop", Self::Crop), ("height", Self::Height)];
}

/// How the frame's pixels are mixed into one pixel of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Smoothing {
    /// The four nearest pixels, however much the picture shrinks, as with OpenCV's `INTER_LINEAR`.
    None,
    /// Pillow's filter of that name. It widens as the picture shrinks, so that every pixel counts.
    Bilinear,
    /// Pillow's filter of that name, which is twice as wide as `Bilinear`, and sharper.
    Bicubic,
}

impl Smoothing {
    pub const NAMES: [(&str, Self); 3] =
        [("none", Self::None), ("bilinear", Self::Bilinear), ("bicubic", Self::Bicubic)];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, smoothing)| smoothing)
    }
}

/// What the user set. The decoder's usual values fill in the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreprocessSettings {
    pub color: Option<Color>,
    pub resize: Option<Resize>,
    pub crop: Option<f32>,
    pub smoothing: Option<Smoothing>,
    pub centred: Option<bool>,
    pub pad: Option<f32>,
    pub mean: Option<[f32; 3]>,
    pub std: Option<[f32; 3]>,
    pub margin: Option<f32>,
    pub align: Option<bool>,
}

impl PreprocessSettings {
    /// Whether they say what range the input's values have.
    pub fn normalises(&self) -> bool {
        self.mean.is_some() || self.std.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputLayout {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub channels_last: bool,
    pub element: Element,
}

impl InputLayout {
    pub fn of(input: &TensorInfo) -> Result<Self> {
        let (channels, height, width, channels_last) = match input.shape[..] {
            [1, channels @ (1 | 3), height, width] => (channels, height, width, false),
            [1, height, width, channels @ (1 | 3)] => (channels, height, width, true),
            _ => refuse!(
                "the input {input} is not one picture. Export the model with an input of [1, 3, height, width] or [1, height, width, 3]"
            ),
        };
        if !matches!(input.element, Element::F32 | Element::F16 | Element::U8) {
            refuse!(
                "the input {input} is of type {:?}. Export the model with a float32, float16 or uint8 input",
                input.element
            );
        }
        check_frame_size(width, height).map_err(|error| error.about(format!("the input {input}")))?;
        Ok(Self { width, height, channels, channels_last, element: input.element })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Preprocess {
    pub layout: InputLayout,
    pub color: Color,
    pub resize: Resize,
    /// With `Resize::Crop`, the share of the frame's short side that is kept. timm calls it `crop_pct`.
    pub crop: f32,
    pub smoothing: Smoothing,
    /// A letterboxed picture sits in the middle, or else at the top left.
    pub centred: bool,
    /// In the order of the tensor's channels, as is `std`.
    pub mean: [f32; 3],
    pub std: [f32; 3],
    /// The grey level around a picture that does not fill the input.
    pub pad: f32,
    /// For a model on another's boxes: the share of a box's width and height that is added on each side.
    pub margin: f32,
    /// For a model on another's faces: each is turned upright by its five points.
    pub align: bool,
}

/// In the words of the configuration.
impl fmt::Display for Preprocess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let color = match (self.layout.channels, self.color) {
            (1, _) => "grey",
            (_, Color::Rgb) => "rgb",
            (_, Color::Bgr) => "bgr",
        };
        let InputLayout { width, height, .. } = self.layout;
        write!(f, "{width} × {height}, {color}, {}", name_of(self.resize, &Resize::NAMES))?;
        if self.resize == Resize::Crop && self.crop < 1.0 {
            write!(f, " {}", self.crop)?;
        }
        if self.smoothing != Smoothing::None {
            write!(f, ", smoothing {}", name_of(self.smoothing, &Smoothing::NAMES))?;
        }
        write!(f, ", mean {}, std {}", numbers(self.mean), numbers(self.std))?;
        if self.resize == Resize::Letterbox && !self.centred {
            f.write_str(", not centred")?;
        }
        if matches!(self.resize, Resize::Letterbox | Resize::Height) && self.pad != PAD_PIXEL {
            write!(f, ", pad {}", self.pad)?;
        }
        if self.margin > 0.0 {
            write!(f, ", margin {}", self.margin)?;
        }
        f.write_str(if self.align { ", aligned" } else { "" })
    }
}

fn numbers(values: [f32; 3]) -> String {
    match values {
        [first, second, third] if first == second && first == third => first.to_string(),
        _ => format!("{values:?}"),
    }
}

fn name_of<T: PartialEq>(choice: T, names: &[(&'static str, T)]) -> &'static str {
    names.iter().find(|(_, named)| *named == choice).map_or("", |(name, _)| name)
}

/// Everything that the sampler needs to turn one frame into one tensor.
/// `backend/cuda/kernels.cu` has the same struct.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Sampling {
    pub channels: [Channel; 3],
    /// For each channel of the tensor: a factor for each of the frame's, then a constant.
    pub matrix: [[f32; 4]; 3],
    /// The tensor's value is `pixel * scale + bias`.
    pub scale: [f32; 3],
    pub bias: [f32; 3],
    pub pad: f32,
    /// Added to a pixel before its fraction is dropped.
    pub rounding: f32,
    /// This and the following pairs are x, then y.
    pub frame_size: [i32; 2],
    pub tensor_size: [i32; 2],
    /// Where the resized frame lies in the tensor. A crop reaches beyond it.
    pub content_origin: [i32; 2],
    pub content_size: [i32; 2],
    /// Frame pixels for each tensor pixel.
    pub step: [f32; 2],
    pub tensor_channels: i32,
    /// In elements.
    pub pixel_stride: i32,
    pub channel_stride: i32,
    /// 4 for FP32, 2 for FP16, 1 for bytes.
    pub element_size: i32,
    /// 1 if `warp` takes the place of the content's origin, size and step. Beyond the frame is then black.
    pub is_warped: i32,
    /// From a pixel of the tensor to a position in the frame, both with the first pixel's centre at 0.
    pub warp: Transform,
    /// A warp is never smoothed.
    pub smoothing: Smoothing,
    /// The axis along which neighbouring pixels are neighbours in memory: 0, or 1 in a frame turned by a quarter.
    pub line_axis: i32,
}

impl Preprocess {
    /// The pixels as they are, stretched to the input.
    pub fn plain(layout: InputLayout) -> Self {
        Self {
            layout,
            color: Color::Rgb,
            resize: Resize::Stretch,
            crop: 1.0,
            smoothing: Smoothing::None,
            centred: true,
            mean: [0.0; 3],
            std: [1.0; 3],
            pad: PAD_PIXEL,
            margin: 0.0,
            align: false,
        }
    }

    pub fn with(self, settings: &PreprocessSettings) -> Self {
        Self {
            color: settings.color.unwrap_or(self.color),
            resize: settings.resize.unwrap_or(self.resize),
            crop: settings.crop.unwrap_or(self.crop),
            smoothing: settings.smoothing.unwrap_or(self.smoothing),
            centred: settings.centred.unwrap_or(self.centred),
            pad: settings.pad.unwrap_or(self.pad),
            mean: settings.mean.unwrap_or(self.mean),
            std: settings.std.unwrap_or(self.std),
            margin: settings.margin.unwrap_or(self.margin),
            align: settings.align.unwrap_or(self.align),
            ..self
        }
    }

    /// The keys of the configuration that give a detector this input.
    pub fn as_keys(&self) -> String {
        let color = if self.color == Color::Bgr { "bgr" } else { "rgb" };
        let resize = name_of(self.resize, &Resize::NAMES);
        let placing = if self.resize == Resize::Letterbox && !self.centred { ", centred = false" } else { "" };
        format!(
            "color = {color:?}, resize = {resize:?}{placing}, mean = {}, std = {}",
            numbers(self.mean),
            numbers(self.std)
        )
    }

    pub fn sampling(&self, frame: &Frame) -> Sampling {
        let layout = &self.layout;
        let frame_size = frame.size();
        let tensor_size = [layout.width as i32, layout.height as i32];
        let [across, down] = [0, 1].map(|axis| f64::from(tensor_size[axis]) / f64::from(frame_size[axis]));
        let zoomed = |zoom: f64| frame_size.map(|extent| ((f64::from(extent) * zoom).round() as i32).max(1));
        let content_size = match self.resize {
            Resize::Stretch => tensor_size,
            Resize::Letterbox => zoomed(across.min(down)),
            Resize::Crop => self.size_before_crop(frame_size),
            Resize::Height => {
                [((f64::from(frame_size[0]) * down).ceil() as i32).clamp(1, tensor_size[0]), tensor_size[1]]
            }
        };
        let content_origin = [0, 1].map(|axis| {
            let spare = tensor_size[axis] - content_size[axis];
            match self.resize {
                // torchvision's `CenterCrop` rounds as Python does.
                Resize::Crop => (f64::from(spare) / 2.0).round_ties_even() as i32,
                Resize::Letterbox if self.centred => spare / 2,
                Resize::Letterbox | Resize::Stretch | Resize::Height => 0,
            }
        });
        let [red, green, blue] = frame.rgb_matrix();
        let matrix = match (layout.channels, self.color) {
            (1, _) => [std::array::from_fn(|at| 0.299 * red[at] + 0.587 * green[at] + 0.114 * blue[at]); 3],
            (_, Color::Rgb) => [red, green, blue],
            (_, Color::Bgr) => [blue, green, red],
        };
        let (pixel_stride, channel_stride) =
            if layout.channels_last { (layout.channels, 1) } else { (1, layout.width * layout.height) };
        let channels = frame.channels();
        Sampling {
            channels,
            matrix,
            scale: self.std.map(f32::recip),
            bias: [0, 1, 2].map(|channel| -self.mean[channel] / self.std[channel]),
            pad: self.pad,
            rounding: if self.smoothing == Smoothing::None { ROUNDING } else { 0.5 },
            frame_size,
            tensor_size,
            content_origin,
            content_size,
            step: [0, 1].map(|axis| frame_size[axis] as f32 / content_size[axis] as f32),
            tensor_channels: layout.channels as i32,
            pixel_stride: pixel_stride as i32,
            channel_stride: channel_stride as i32,
            element_size: layout.element.size() as i32,
            is_warped: 0,
            warp: Transform::IDENTITY,
            smoothing: self.smoothing,
            line_axis: i32::from(channels[0].y_step.abs() < channels[0].x_step.abs()),
        }
    }

    /// The size that the frame is resized to, before the input is cut from its middle. Both sides are rounded down,
    /// as timm and torchvision round them.
    fn size_before_crop(&self, frame_size: [i32; 2]) -> [i32; 2] {
        // A share such as 0.8 is not exact in binary, and must not make 279 of 224 ÷ 0.8.
        const TOLERANCE: f64 = 1e-3;
        let [min_width, min_height] = [self.layout.width, self.layout.height]
            .map(|side| (side as f64 / f64::from(self.crop) + TOLERANCE).floor());
        let [frame_width, frame_height] = frame_size.map(f64::from);
        let width = min_width.max(min_height * frame_width / frame_height);
        let height = min_height.max(min_width * frame_height / frame_width);
        [width as i32, height as i32]
    }
}

impl Sampling {
    /// Takes its pixels through `warp`, as OpenCV's `warpAffine` does, which rounds to the nearest.
    pub fn warped(self, warp: Transform) -> Self {
        Self { is_warped: 1, warp, rounding: 0.5, smoothing: Smoothing::None, ..self }
    }

    pub fn tensor_elements(&self) -> usize {
        (self.tensor_size[0] * self.tensor_size[1] * self.tensor_channels) as usize
    }

    /// From the tensor's pixels to the frame's.
    pub fn to_frame(self) -> Transform {
        Transform::scale_then_shift(self.step, [0, 1].map(|axis| -self.content_origin[axis] as f32 * self.step[axis]))
    }

    /// The corners of the frame, in the tensor's pixels.
    pub fn content(&self) -> [f32; 4] {
        let [left, top] = self.content_origin;
        let [width, height] = self.content_size;
        [left, top, left + width, top + height].map(|edge| edge as f32)
    }

    /// The tensor's pixels on one axis that are not padding.
    pub fn content_range(&self, axis: usize) -> Range<usize> {
        let origin = self.content_origin[axis];
        origin.max(0) as usize..(origin + self.content_size[axis]).min(self.tensor_size[axis]) as usize
    }

    /// The two frame pixels that a tensor pixel lies between on one axis, and the weight of the
    /// second. Centres are at half pixels, as in OpenCV. `None` in the padding.
    pub fn taps(&self, axis: usize, at: i32) -> Option<(i32, i32, f32)> {
        let inside = at - self.content_origin[axis];
        (0..self.content_size[axis]).contains(&inside).then(|| {
            let last = self.frame_size[axis] - 1;
            let position = ((inside as f32 + 0.5) * self.step[axis] - 0.5).clamp(0.0, last as f32);
            let first = position as i32;
            (first, (first + 1).min(last), position - first as f32)
        })
    }
}
