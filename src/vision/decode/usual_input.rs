//! What the networks of each family are usually trained on.

use crate::vision::preprocess::PAD_PIXEL;
use crate::vision::{Color, Element, InputLayout, Preprocess, Resize, Smoothing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UsualInput {
    pub color: Color,
    pub resize: Resize,
    pub centred: bool,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub pad: f32,
    pub smoothing: Smoothing,
}

impl UsualInput {
    pub const fn normalised(self, mean: f32, std: f32) -> Self {
        Self { mean: [mean; 3], std: [std; 3], ..self }
    }

    pub fn for_layout(self, layout: InputLayout) -> Preprocess {
        // A network that takes bytes normalises them itself.
        let Self { color, resize, centred, mean, std, pad, smoothing } =
            if layout.element == Element::U8 { self.normalised(0.0, 1.0) } else { self };
        Preprocess { color, resize, centred, mean, std, pad, smoothing, ..Preprocess::plain(layout) }
    }
}

pub const STRETCHED: UsualInput = UsualInput {
    color: Color::Rgb,
    resize: Resize::Stretch,
    centred: true,
    mean: [0.0; 3],
    std: [255.0; 3],
    pad: PAD_PIXEL,
    smoothing: Smoothing::None,
};
pub const LETTERBOXED: UsualInput = UsualInput { resize: Resize::Letterbox, ..STRETCHED };
pub const TOP_LEFT: UsualInput = UsualInput { centred: false, ..LETTERBOXED };
pub const YOLOX_INPUT: UsualInput = UsualInput { color: Color::Bgr, ..TOP_LEFT }.normalised(0.0, 1.0);
pub const IMAGENET: UsualInput =
    UsualInput { mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375], ..STRETCHED };
pub const PADDLE_OCR_INPUT: UsualInput =
    UsualInput { color: Color::Bgr, resize: Resize::Height, pad: 127.5, ..STRETCHED }.normalised(127.5, 127.5);
pub const ULTRALYTICS_CLASSIFIER_INPUT: UsualInput = UsualInput { resize: Resize::Crop, ..STRETCHED };
