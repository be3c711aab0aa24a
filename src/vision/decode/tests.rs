//! The layouts that no real test model has, `auto`, and hostile numbers.

use std::sync::Arc;

use super::DecoderKind::*;
use super::*;
use crate::vision::Frame;

const INPUT: InputLayout =
    InputLayout { width: 64, height: 64, channels: 3, channels_last: false, element: Element::F32 };
/// 8² + 4² + 2²
const CELLS: usize = 84;

fn zeros(name: &str, shape: &[usize]) -> Tensor {
    let info = TensorInfo { name: name.into(), shape: shape.to_vec(), element: Element::F32 };
    Tensor { values: vec![0.0; info.elements()], info }
}

fn tensor(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    Tensor { values: values.to_vec(), ..zeros(name, shape) }
}

fn decoder(settings: &DecodeSettings, outputs: &[Tensor]) -> Result<Decoder> {
    Decoder::new(
        settings,
        &Hints::default(),
        INPUT,
        &outputs.iter().map(|output| output.info.clone()).collect::<Vec<_>>(),
    )
}

/// Of a 128 × 64 frame, which a letterbox halves and moves down by 16.
fn decode(settings: &DecodeSettings, outputs: &[Tensor]) -> Findings {
    let decoder = decoder(settings, outputs).unwrap();
    let frame = Frame::from_rgb([128, 64], Arc::new(vec![0; 128 * 64 * 3])).unwrap();
    decoder.decode(outputs, &decoder.usual_preprocess().sampling(&frame))
}

fn boxes(settings: &DecodeSettings, outputs: &[Tensor]) -> Vec<(String, [f32; 4])> {
    let Findings::Detections(detections) = decode(settings, outputs) else { panic!("no detections") };
    detections.iter().map(|found| (found.class.label.to_string(), found.corners.map(f32::round))).collect()
}

#[test]
fn yolov10_is_mapped_back_clipped_and_filtered() {
    let mut output = zeros("out", &[1, 300, 6]);
    output.values[..18]
        .copy_from_slice(&[8., 20., 70., 30., 0.9, 2., 8., 20., 16., 30., 0.8, 0., 1., 20., 5., 30., 0.1, 0.]);
    let outputs = [output];
    let car = ("car".to_string(), [16.0, 8.0, 128.0, 28.0]);
    assert_eq!(boxes(&DecodeSettings::default(), &outputs), [car.clone(), ("person".into(), [16.0, 8.0, 32.0, 28.0])]);
    let only = |choice| DecodeSettings { classes: Some(vec![choice]), ..Default::default() };
    assert_eq!(boxes(&only(ClassChoice::Label("Car".into())), &outputs), std::slice::from_ref(&car));
    assert_eq!(boxes(&only(ClassChoice::Id(2)), &outputs), [car]);
    let error = decoder(&only(ClassChoice::Label("persn".into())), &outputs).unwrap_err();
    assert!(error.to_string().contains("nearest is \"person\""), "{error}");
}

#[test]
fn nms_obeys_the_count_in_pixels_and_in_fractions() {
    for unit in [1.0, 64.0] {
        let outputs = [
            tensor("num_dets", &[1, 1], &[1.0]),
            tensor("det_classes", &[1, 2], &[16.0, 0.0]),
            tensor("det_boxes", &[1, 2, 4], &[16., 16., 32., 32., 9., 20., 30., 30.].map(|pixels| pixels / unit)),
            tensor("det_scores", &[1, 2], &[0.7, 0.9]),
        ];
        assert_eq!(boxes(&DecodeSettings::default(), &outputs), [("dog".into(), [32.0, 0.0, 64.0, 32.0])]);
    }
}

#[test]
fn yolov3_gives_the_small_anchors_to_the_fine_grid() {
    let [coarse, mut fine] = [2, 4].map(|side| tensor("head", &[1, 14, side, side], &vec![-9.0; 14 * side * side]));
    // The second anchor, in column 1 of row 2: centred, twice as wide, and of class 1.
    for (field, value) in [0.0, 0.0, 2_f32.ln(), 0.0, 9.0, -9.0, 9.0].into_iter().enumerate() {
        fine.values[(7 + field) * 16 + 9] = value;
    }
    let outputs = [coarse, fine];
    let settings =
        DecodeSettings { anchors: vec![[2.0, 2.0], [4.0, 6.0], [20.0, 20.0], [40.0, 40.0]], ..Default::default() };
    assert_eq!(boxes(&settings, &outputs), [("1".into(), [40.0, 42.0, 56.0, 54.0])]);
    assert!(decoder(&DecodeSettings::default(), &outputs).unwrap_err().to_string().contains("needs `anchors`"));
}

#[test]
fn one_class_yolov8_reads_the_same_either_way_round() {
    let rows = [[32.0, 32.0, 10.0, 10.0, 0.9], [33.0, 32.0, 10.0, 10.0, 0.8]];
    let (mut usual, mut transposed) = (zeros("out", &[1, 5, CELLS]), zeros("out", &[1, CELLS, 5]));
    for (index, value) in rows.as_flattened().iter().enumerate() {
        usual.values[index % 5 * CELLS + index / 5] = *value;
        transposed.values[index] = *value;
    }
    for output in [usual, transposed] {
        assert_eq!(boxes(&DecodeSettings::default(), &[output]), [("0".into(), [54.0, 22.0, 74.0, 42.0])]);
    }
}

#[test]
fn probabilities_are_not_put_through_softmax_again() {
    let best = |values: &[f32]| match decode(&DecodeSettings::default(), &[tensor("out", &[1, 2], values)]) {
        Findings::Classes(classes) => (classes[0].class_id, (classes[0].score * 100.0).round()),
        other => panic!("{other:?}"),
    };
    assert_eq!(best(&[0.1, 0.9]), (1, 90.0));
    assert_eq!(best(&[3_f32.ln(), 0.0]), (0, 75.0));
}

#[test]
fn raw_passes_values_through_up_to_its_limit() {
    let raw = DecodeSettings { kind: Some(Raw), ..Default::default() };
    let json = serde_json::to_string(&decode(&raw, &[tensor("out", &[1, 2], &[0.5, -1.0])])).unwrap();
    assert_eq!(json, r#"{"outputs":[{"name":"out","shape":[1,2],"values":[0.5,-1.0]}]}"#);
    assert!(decoder(&raw, &[zeros("out", &[1, 70_000])]).unwrap_err().to_string().contains("at most 65536"));
}

#[test]
fn auto_asks_where_the_shapes_are_ambiguous() {
    let kind = |labels: Option<&[&str]>, outputs: &[Tensor]| {
        let settings = DecodeSettings { labels: labels.map(|labels| labels.iter().collect()), ..Default::default() };
        decoder(&settings, outputs).map(|decoder| decoder.kind).map_err(|error| error.to_string())
    };
    let seven_fields = [zeros("out", &[1, CELLS, 7])];
    assert!(kind(None, &seven_fields).unwrap_err().contains("yolox or yolov8"));
    assert_eq!(kind(Some(&["a", "b"]), &seven_fields), Ok(Yolox));
    assert_eq!(kind(Some(&["a", "b", "c"]), &seven_fields), Ok(Yolov8));
    assert_eq!(kind(None, &[zeros("out", &[1, 3 * CELLS, 6])]), Ok(Yolov5));
    assert!(kind(None, &[zeros("a", &[1, 100, 9]), zeros("b", &[1, 100, 4])]).unwrap_err().contains("ssd or detr"));
    assert!(kind(None, &[zeros("mask", &[1, 21, 64, 64])]).unwrap_err().contains("no decoder is known"));
}

#[test]
fn no_shape_and_no_number_makes_a_decoder_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut decoded = 0;
    for _ in 0..30_000 {
        let rows = random.choice([0, 1, 6, CELLS]).unwrap();
        let output = |_| {
            let fields = random.choice([0, 1, 4, 5, 6, 14]).unwrap();
            let shape = random.choice([
                vec![1],
                vec![1, rows],
                vec![1, rows, fields],
                vec![1, fields, rows],
                vec![1, fields, 2, 2],
                vec![],
            ]);
            let mut output = zeros("out", &shape.unwrap());
            output.values.fill_with(|| {
                random.choice([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -1.0, 0.5, 30.0, 1e30]).unwrap()
            });
            output
        };
        let outputs: Vec<Tensor> = (0..[1, 1, 2, 4][decoded % 4]).map(output).collect();
        let settings = DecodeSettings {
            kind: random.choice(DecoderKind::NAMES).map(|(_, kind)| kind),
            anchors: vec![[4.0; 2]; 4],
            ..Default::default()
        };
        if decoder(&settings, &outputs).is_ok() {
            decoded += 1;
            if let Findings::Detections(detections) = decode(&settings, &outputs) {
                assert!(detections.iter().all(|found| found.class.score.is_finite()
                    && found.corners.iter().all(|corner| (0.0..=128.0).contains(corner))));
            }
        }
    }
    assert!(decoded > 1000);
}
