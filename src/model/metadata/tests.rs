use super::*;

fn metadata(pairs: &[(&str, &str)]) -> Metadata {
    Metadata::from_properties(pairs.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect())
}

/// The values that black and white get in the first channel, to two places.
fn range(metadata: &Metadata) -> [f32; 2] {
    let Normalisation { mean, std } = metadata.input.normalisation.unwrap();
    [0.0, 255.0].map(|pixel| ((pixel - mean[0]) / std[0] * 100.0).round() / 100.0)
}

#[test]
fn onnxs_standard_keys_are_read_in_any_case() {
    for (name, values) in [
        ("NominalRange_0_255", [0.0, 255.0]),
        ("Normalized_0_1", [0.0, 1.0]),
        ("NORMALIZED_1_1", [-1.0, 1.0]),
        ("NominalRange_16_235", [16.0, 235.0]),
    ] {
        assert_eq!(range(&metadata(&[("image.nominalpixelrange", name)])), values);
    }
    for (format, is_bgr) in [("Bgr8", Some(true)), ("rgb8", Some(false)), ("Gray8", None)] {
        assert_eq!(metadata(&[("Image.BitmapPixelFormat", format)]).input.is_bgr, is_bgr);
    }
}

#[test]
fn custom_vision_states_its_crop_and_a_normalisation_behind_the_range() {
    let stated = metadata(&[
        ("Image.NominalPixelRange", "Normalized_0_1"),
        ("CustomVision.Preprocess.NormalizeMean", "[0.5, 0.5, 0.5]"),
        ("CustomVision.Preprocess.NormalizeStd", "[0.25, 0.25, 0.25]"),
        ("CustomVision.Preprocess.ResizeMethod", "ByShorterSide"),
        ("CustomVision.Preprocess.TargetWidth", "256"),
        ("CustomVision.Preprocess.CropWidth", "224"),
        ("CustomVision.Postprocess.Yolo.NmsThreshold", "0.0"),
    ]);
    assert_eq!((range(&stated), stated.input.fitting, stated.iou), ([-2.0, 2.0], Some(Fitting::Crop(0.875)), None));
}

#[test]
fn rf_detr_states_its_names_by_slot() {
    let stated = metadata(&[(
        "rfdetr_inference",
        r#"{"input_shape": [-1, 3, 384, 512], "means": [0.5, 0.5, 0.5], "stds": [0.5, 0.5, 0.5], "channel_order": "RGB",
            "resize_interpolation": "bilinear", "resize_antialias": false, "class_id_to_name": {"1": "cat", "2": "dog"}}"#,
    )]);
    assert_eq!(stated.names.as_deref().unwrap(), ["", "cat", "dog"]);
    assert_eq!((range(&stated), stated.input.size, stated.input.smoothing), ([-1.0, 1.0], Some([512, 384]), None));
}

#[test]
fn openvinos_keys_give_names_limits_and_the_input() {
    let stated = metadata(&[
        ("model_info labels", "helmet no_helmet"),
        ("model_info mean_values", "0.0 0.0 0.0"),
        ("model_info scale_values", "255.0 255.0 255.0"),
        ("model_info resize_type", "fit_to_window"),
        ("model_info confidence_threshold", "0.375"),
        ("model_info iou_threshold", "0.5"),
    ]);
    assert_eq!(stated.names.as_deref().unwrap(), ["helmet", "no_helmet"]);
    assert_eq!((range(&stated), stated.threshold, stated.iou), ([0.0, 1.0], Some(0.375), Some(0.5)));
    assert_eq!(stated.input.fitting, Some(Fitting::Letterbox { centred: false }));
}

#[test]
fn what_makes_no_sense_is_not_taken_for_a_statement() {
    let stated = metadata(&[
        ("classes", "80"),
        ("model_info scale_values", "0 0 0"),
        ("model_info confidence_threshold", "40"),
        ("crop_pct", "NaN"),
        ("imgsz", "[640]"),
    ]);
    assert_eq!((stated.names, stated.threshold, stated.input), (None, None, StatedInput::default()));
}
