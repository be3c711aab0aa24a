//! Puts what a model's file states into the decoder's terms.

use crate::model::{Fitting, Metadata, StatedInput};
use crate::vision::{Color, Hints, PreprocessSettings, Resize, Smoothing};

pub fn of(metadata: &Metadata) -> Hints {
    Hints {
        labels: metadata.names.as_ref().map(|names| names.iter().collect()),
        labels_fault: metadata.names_fault.clone(),
        task: metadata.task.clone(),
        head: metadata.head.clone(),
        alphabet: metadata.alphabet.as_ref().map(|letters| letters.iter().collect()),
        keypoint_shape: metadata.keypoint_shape,
        last_operator: metadata.last_operator.clone(),
        has_silu: metadata.has_silu,
        threshold: metadata.threshold,
        iou: metadata.iou,
        input: settings_of(&metadata.input),
        reverses_channels: metadata.input.reverses_channels,
        centres_its_input: metadata.input.subtracts_mean,
        ..Hints::default()
    }
}

fn settings_of(stated: &StatedInput) -> PreprocessSettings {
    let mut settings = PreprocessSettings {
        color: stated.is_bgr.map(|is_bgr| if is_bgr { Color::Bgr } else { Color::Rgb }),
        mean: stated.normalisation.map(|normalisation| normalisation.mean),
        std: stated.normalisation.map(|normalisation| normalisation.std),
        smoothing: stated.smoothing.as_deref().and_then(Smoothing::named),
        pad: stated.pad,
        ..PreprocessSettings::default()
    };
    match stated.fitting {
        Some(Fitting::Stretch) => settings.resize = Some(Resize::Stretch),
        Some(Fitting::Letterbox { centred }) => {
            settings.resize = Some(Resize::Letterbox);
            settings.centred = Some(centred);
        }
        Some(Fitting::Crop(share)) => {
            settings.resize = Some(Resize::Crop);
            settings.crop = Some(share);
        }
        None => {}
    }
    settings
}
