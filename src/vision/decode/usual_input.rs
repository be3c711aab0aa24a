//! What the networks of each family are usually trained on, and which input one model gets by default.

use super::family::{Family, Form, TENSORFLOW_NAME};
use super::settings::Anchors;
use super::variants::{Method, ModelDescription, Variant};
use crate::vision::preprocess::PAD_PIXEL;
use crate::vision::{Color, Element, InputLayout, Preprocess, Resize, Smoothing};

const ARCFACE_SIZE: [usize; 2] = [112, 112];
/// With and without a class for the background.
const IMAGENET_CLASSES: [usize; 2] = [1000, 1001];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UsualInput {
    pub color: Color,
    pub resize: Resize,
    pub centred: bool,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub pad: f32,
    pub crop: f32,
    pub smoothing: Smoothing,
}

impl UsualInput {
    pub const fn normalised(self, mean: f32, std: f32) -> Self {
        Self { mean: [mean; 3], std: [std; 3], ..self }
    }

    const fn smoothed(self) -> Self {
        Self { smoothing: Smoothing::Bilinear, ..self }
    }

    fn for_layout(self, layout: InputLayout) -> Preprocess {
        let Self { color, resize, centred, mean, std, pad, crop, smoothing } = self;
        Preprocess { color, resize, centred, mean, std, pad, crop, smoothing, ..Preprocess::plain(layout) }
    }
}

/// The input of another family, whose models are also exported with this family's outputs.
#[derive(Debug)]
pub struct OtherInput {
    name: &'static str,
    input: UsualInput,
}

pub const STRETCHED: UsualInput = UsualInput {
    color: Color::Rgb,
    resize: Resize::Stretch,
    centred: true,
    mean: [0.0; 3],
    std: [255.0; 3],
    pad: PAD_PIXEL,
    crop: 1.0,
    smoothing: Smoothing::None,
};
pub const LETTERBOXED: UsualInput = UsualInput { resize: Resize::Letterbox, ..STRETCHED };
pub const TOP_LEFT: UsualInput = UsualInput { centred: false, ..LETTERBOXED };
pub const YOLOX_INPUT: UsualInput = UsualInput { color: Color::Bgr, ..TOP_LEFT }.normalised(0.0, 1.0);
pub const IMAGENET: UsualInput =
    UsualInput { mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375], ..STRETCHED };
pub const PADDLE_OCR_INPUT: UsualInput =
    UsualInput { color: Color::Bgr, resize: Resize::Height, pad: 127.5, ..STRETCHED }.normalised(127.5, 127.5);
pub const DARKNET_INPUT: UsualInput = UsualInput { pad: 128.0, ..STRETCHED };
const ULTRALYTICS_CLASSIFIER_INPUT: UsualInput = UsualInput { resize: Resize::Crop, ..STRETCHED }.smoothed();
/// It is resized to 256 and cropped to 224, as torchvision and most of timm's models have it.
const IMAGENET_CLASSIFIER_INPUT: UsualInput = UsualInput { resize: Resize::Crop, crop: 0.875, ..IMAGENET }.smoothed();
pub const BGR_IMAGENET: UsualInput =
    UsualInput { color: Color::Bgr, mean: [103.53, 116.28, 123.675], std: [57.375, 57.12, 58.395], ..STRETCHED };

/// For outputs that exporters put behind detectors of any family.
pub const ANY_DETECTOR: &[OtherInput] = &[
    OtherInput { name: "YOLOX", input: YOLOX_INPUT },
    OtherInput { name: "PP-YOLOE", input: IMAGENET },
    OtherInput { name: "RTMDet", input: UsualInput { resize: Resize::Letterbox, ..BGR_IMAGENET } },
    OtherInput { name: "DAMO-YOLO", input: STRETCHED.normalised(0.0, 1.0) },
];
pub const FIRST_YOLOX: &[OtherInput] =
    &[OtherInput { name: "the first YOLOX", input: UsualInput { mean: IMAGENET.mean, std: IMAGENET.std, ..TOP_LEFT } }];
pub const PP_YOLOE_PLUS: &[OtherInput] = &[OtherInput { name: "PP-YOLOE+", input: STRETCHED }];
pub const LARGER_DEIM: &[OtherInput] = &[OtherInput { name: "DEIMv2 S to X", input: IMAGENET }];

impl ModelDescription {
    /// What the file states comes first, then what trying has found, and then the family's own.
    pub fn usual_input(&self, family: &Family, method: &Method) -> Preprocess {
        let is_found = |other: &&OtherInput| self.hints.found_input.as_deref() == Some(other.name);
        let found = family.other_inputs.iter().find(is_found);
        let preprocess = self.as_stated(found.map_or_else(|| self.own_input(family, method), |other| other.input));
        Preprocess { align: self.is_arcface(family), ..preprocess }
    }

    pub fn possible_inputs(&self, variant: &Variant) -> Vec<(Option<&'static str>, Preprocess)> {
        let mut inputs = vec![(None, self.as_stated(self.own_input(variant.family, &variant.method)))];
        if !self.hints.input.normalises() && self.input.element != Element::U8 {
            inputs.extend(
                variant.family.other_inputs.iter().map(|other| (Some(other.name), self.as_stated(other.input))),
            );
        }
        inputs
    }

    fn is_arcface(&self, family: &Family) -> bool {
        family.form == Form::Embedding && [self.input.width, self.input.height] == ARCFACE_SIZE
    }

    fn own_input(&self, family: &Family, method: &Method) -> UsualInput {
        let has_letter_box =
            matches!(&self.settings.anchors, Some(Anchors::ByHead(heads)) if heads.iter().any(|head| head.letter_box));
        match method {
            Method::Classes(_) if self.hints.task.is_some() => ULTRALYTICS_CLASSIFIER_INPUT,
            // A box is the object already. Of other classifiers it is not known that they may do without the edges.
            Method::Classes(classifier)
                if IMAGENET_CLASSES.contains(&classifier.classes) && !self.hints.is_on_boxes =>
            {
                IMAGENET_CLASSIFIER_INPUT
            }
            Method::Embedding if self.is_arcface(family) => family.input.normalised(127.5, 127.5),
            // ImageNet's numbers are for colours, and a network that takes grey has not started from its weights.
            Method::Classes(_) | Method::Embedding if self.input.channels == 1 => STRETCHED.smoothed(),
            Method::Classes(_) | Method::Embedding => family.input.smoothed(),
            _ if family.input == DARKNET_INPUT && has_letter_box => {
                UsualInput { resize: Resize::Letterbox, ..family.input }
            }
            // TensorFlow's own exports normalise inside, in a loop.
            Method::Boxes(layout)
                if family.name == TENSORFLOW_NAME && layout.count.is_some() && self.input.channels_last =>
            {
                family.input.normalised(0.0, 1.0)
            }
            _ => family.input,
        }
    }

    fn as_stated(&self, usual: UsualInput) -> Preprocess {
        let color = match (usual.color, self.hints.reverses_channels) {
            (Color::Rgb, false) | (Color::Bgr, true) => Color::Rgb,
            (Color::Bgr, false) | (Color::Rgb, true) => Color::Bgr,
        };
        let mut preprocess = Preprocess { color, ..usual.for_layout(self.input) }.with(&self.hints.input);
        // Means and deviations go with their colours.
        if preprocess.color != usual.color && !self.hints.input.normalises() {
            preprocess.mean.reverse();
            preprocess.std.reverse();
        }
        // A network that takes bytes normalises them itself.
        if self.input.element == Element::U8 {
            preprocess.mean = [0.0; 3];
            preprocess.std = [1.0; 3];
        }
        preprocess
    }
}
