//! What a model's file states of the pictures that it takes. Each exporter has keys of its own for that.

use serde_json::Value;

use super::Properties;
use super::literals::{scalar, whole_number};

/// What is `None` is not stated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatedInput {
    pub is_bgr: Option<bool>,
    /// The graph begins by reversing the channels, so it takes the other order than the network behind that.
    pub reverses_channels: bool,
    /// The graph begins by subtracting a mean.
    pub subtracts_mean: bool,
    pub normalisation: Option<Normalisation>,
    pub fitting: Option<Fitting>,
    /// The name of Pillow's filter that the pictures were resized with.
    pub smoothing: Option<String>,
    pub pad: Option<f32>,
    /// The width and the height that it was exported for, which matter where the graph leaves them open.
    pub size: Option<[usize; 2]>,
}

/// The input's value is (pixel from 0 to 255 − mean) ÷ std, with the channels in the input's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalisation {
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

/// How a picture is fitted to the input's size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fitting {
    Stretch,
    Letterbox {
        centred: bool,
    },
    /// With the share of the short side that is kept.
    Crop(f32),
}

impl Normalisation {
    pub const ZERO_TO_255: Self = Self::uniform(0.0, 1.0);
    pub const ZERO_TO_ONE: Self = Self::uniform(0.0, 255.0);
    pub const MINUS_ONE_TO_ONE: Self = Self::uniform(127.5, 127.5);
    pub const IMAGENET: Self = Self { mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375] };
    const VIDEO_RANGE: Self = Self::uniform(-16.0 * 255.0 / 219.0, 255.0 / 219.0);

    const fn uniform(mean: f32, std: f32) -> Self {
        Self { mean: [mean; 3], std: [std; 3] }
    }

    /// This one, and after it a subtraction of `mean` and a division by `std`. `None` unless those make sense.
    fn then(self, mean: Option<[f32; 3]>, std: Option<[f32; 3]>) -> Option<Self> {
        let mean = mean?;
        let std = std.filter(|std| std.iter().all(|std| std.is_normal()))?;
        Some(Self {
            mean: [0, 1, 2].map(|channel| self.mean[channel] + mean[channel] * self.std[channel]),
            std: [0, 1, 2].map(|channel| self.std[channel] * std[channel]),
        })
    }
}

impl StatedInput {
    pub(super) fn of(properties: &Properties) -> Self {
        let sources = [from_rf_detr, from_onnx_standard, from_openvino, from_timm, from_ultralytics];
        sources.iter().map(|read| read(properties)).fold(Self::default(), Self::or)
    }

    /// Takes from `other` what this one does not state.
    pub fn or(self, other: Self) -> Self {
        Self {
            is_bgr: self.is_bgr.or(other.is_bgr),
            reverses_channels: self.reverses_channels || other.reverses_channels,
            subtracts_mean: self.subtracts_mean || other.subtracts_mean,
            normalisation: self.normalisation.or(other.normalisation),
            fitting: self.fitting.or(other.fitting),
            smoothing: self.smoothing.or(other.smoothing),
            pad: self.pad.or(other.pad),
            size: self.size.or(other.size),
        }
    }
}

/// One number for all channels, or three.
fn by_channel(numbers: impl Iterator<Item = Option<f32>>) -> Option<[f32; 3]> {
    let finite = numbers.map(|number| number.filter(|number| number.is_finite()));
    match finite.collect::<Option<Vec<f32>>>()?[..] {
        [all] => Some([all; 3]),
        [first, second, third] => Some([first, second, third]),
        _ => None,
    }
}

fn list_by_channel(list: &Value) -> Option<[f32; 3]> {
    by_channel(list.as_array()?.iter().map(|item| scalar(item)?.parse().ok()))
}

fn from_rf_detr(properties: &Properties) -> StatedInput {
    let stated = &properties.rf_detr;
    if stated.is_null() {
        return StatedInput::default();
    }
    let side = |axis: usize| whole_number(&stated["input_shape"][axis]);
    let filter = if stated["resize_antialias"] == true { scalar(&stated["resize_interpolation"]) } else { None };
    StatedInput {
        is_bgr: stated["channel_order"].as_str().map(|order| order == "BGR"),
        normalisation: Normalisation::ZERO_TO_ONE
            .then(list_by_channel(&stated["means"]), list_by_channel(&stated["stds"])),
        smoothing: filter,
        size: side(3).zip(side(2)).map(Into::into),
        ..StatedInput::default()
    }
}

/// The keys `Image.*` of ONNX's own specification, and those that Azure Custom Vision writes beside them.
fn from_onnx_standard(properties: &Properties) -> StatedInput {
    let word = |key: &str| properties.text(key).map(|text| text.trim().to_ascii_lowercase());
    let format = word("Image.BitmapPixelFormat");
    let range = match word("Image.NominalPixelRange").as_deref() {
        Some("normalized_0_1") => Some(Normalisation::ZERO_TO_ONE),
        Some("normalized_1_1") => Some(Normalisation::MINUS_ONE_TO_ONE),
        Some("nominalrange_16_235") => Some(Normalisation::VIDEO_RANGE),
        Some("nominalrange_0_255") => Some(Normalisation::ZERO_TO_255),
        _ => None,
    };
    let list = |key: &str| list_by_channel(&properties.literal(key)?);
    let mean = list("CustomVision.Preprocess.NormalizeMean");
    let std = list("CustomVision.Preprocess.NormalizeStd");
    StatedInput {
        is_bgr: format.filter(|format| format != "gray8").map(|format| format.starts_with("bgr")),
        normalisation: range.map(|range| range.then(mean, std).unwrap_or(range)),
        fitting: custom_vision_fitting(properties),
        ..StatedInput::default()
    }
}

fn custom_vision_fitting(properties: &Properties) -> Option<Fitting> {
    if !properties.text("CustomVision.Preprocess.ResizeMethod")?.starts_with("ByShorterSide") {
        return Some(Fitting::Stretch);
    }
    let width = |of: &str| properties.number(&format!("CustomVision.Preprocess.{of}Width"));
    let share = width("Crop").zip(width("Target")).map(|(cropped, resized)| cropped / resized);
    Some(Fitting::Crop(share.filter(|share| (0.1..=1.0).contains(share)).unwrap_or(1.0)))
}

/// The keys of OpenVINO's Model API, which Geti and OTX write. Its `reverse_input_channels` is not read, since its
/// writers differ in the order that they start from.
fn from_openvino(properties: &Properties) -> StatedInput {
    let list = |key: &str| by_channel(properties.text(key)?.split_whitespace().map(|word| word.parse().ok()));
    let fitting = match properties.text("model_info resize_type") {
        Some("standard") => Some(Fitting::Stretch),
        Some("crop") => Some(Fitting::Crop(1.0)),
        Some("fit_to_window") => Some(Fitting::Letterbox { centred: false }),
        Some("fit_to_window_letterbox") => Some(Fitting::Letterbox { centred: true }),
        _ => None,
    };
    let mean = list("model_info mean_values").unwrap_or_default();
    StatedInput {
        normalisation: Normalisation::ZERO_TO_255.then(Some(mean), list("model_info scale_values")),
        fitting,
        pad: properties.number("model_info pad_value").filter(|pad| (0.0..=255.0).contains(pad)),
        ..StatedInput::default()
    }
}

/// timm's names for how a classifier's pictures are cut and resized.
fn from_timm(properties: &Properties) -> StatedInput {
    let Some(share) = properties.fraction("crop_pct").filter(|share| *share >= 0.1) else {
        return StatedInput::default();
    };
    StatedInput {
        fitting: Some(Fitting::Crop(share)),
        smoothing: properties.text("interpolation").map(String::from),
        ..StatedInput::default()
    }
}

fn from_ultralytics(properties: &Properties) -> StatedInput {
    let size = match properties.whole_numbers("imgsz").as_deref() {
        Some(&[height, width]) => Some([width, height]),
        _ => None,
    };
    StatedInput { size, ..StatedInput::default() }
}
