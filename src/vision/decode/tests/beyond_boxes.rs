//! Points, masks, oriented boxes, text and vectors.

use std::f32::consts::FRAC_PI_2;

use fastrand::Rng;
use serde_json::json;

use super::scene::*;
use super::*;
use crate::vision::Transform;

/// The scene's table, with more columns after each row.
fn extended(rows: &[Row], columns: &str, mut more: impl FnMut(&Row) -> Vec<f32>) -> Tensor {
    let row = |row: &Row| [table("", &[*row], columns, PIXELS).values, more(row)].concat();
    let values: Vec<f32> = rows.iter().flat_map(row).collect();
    tensor("output0", &[1, rows.len(), values.len() / rows.len()], &values)
}

#[test]
fn points_go_with_their_box_plain_and_end_to_end_and_through_a_crop() {
    let points = |row: &Row| (0..17).flat_map(|point| [row.corners[0] + point as f32, row.corners[1], 0.75]).collect();
    let plain = transposed(extended(&dense(&mut Rng::with_seed(1), 1), "cx cy w h score", points));
    for output in [plain, extended(&padded(), "x1 y1 x2 y2 score class", points)] {
        let outputs = [output];
        let outcome = attempt(&DecodeSettings::default(), &from_ultralytics("pose", "Pose"), &outputs).unwrap();
        assert_eq!(outcome.doubts, [""; 0]);
        let mut person = outcome.findings.detections()[0].clone();
        person.transform(&Transform::shift([10.0, 100.0]));
        assert_eq!(json!(person)["keypoints"][16], json!([176.0, 140.0, 0.75]));

        let without_metadata = automatic(&outputs).unwrap();
        assert_eq!((without_metadata.decoder, without_metadata.doubts.len()), ("pose", 1));
    }
}

#[test]
fn a_mask_is_what_its_logits_enlarged_to_the_frame_give_within_the_box() {
    // A ring round (170, 100) in the input, cut by the person's box into an upper and a lower arc.
    let logit_at = |x: f32, y: f32| 10.0 - ((x - 170.0).hypot(y - 100.0) - 40.0).abs();
    let cell = |index: usize| (index as f32 + 0.5) * 4.0;
    let ring: Vec<f32> = (0..64 * 64).map(|index| logit_at(cell(index % 64), cell(index / 64))).collect();
    let prototypes = tensor("output1", &[1, 2, 64, 64], &[vec![-1.0; 64 * 64], ring].concat());
    let coefficients = |row: &Row| if row.class == 0 { vec![0.0, 1.0] } else { vec![1.0, 0.0] };
    let outputs = [extended(&padded(), "x1 y1 x2 y2 score class", coefficients), prototypes];
    let mut decoder = Decoder::new(&named("segment"), &Hints::default(), INPUT, &infos(&outputs)).unwrap();
    let sampling = sampling_for(&mut decoder, [3 * SIDE; 2]);
    let findings = decoder.decode(&outputs, &sampling).unwrap();
    let [person] = findings.detections() else { panic!("empty masks must be dropped: {findings:?}") };
    let mask = person.mask.as_ref().unwrap();

    let logit_of = |[x, y]: [f32; 2]| logit_at((x + 0.5) / 3.0, (y + 0.5) / 3.0);
    let pixels = (120..480).flat_map(|y| (450..570).map(move |x| [x as f32, y as f32]));
    let area = pixels.filter(|pixel| logit_of(*pixel) > 0.0).count() as u64;
    assert!(mask.area.abs_diff(area) < area / 100, "{} and {area}", mask.area);
    assert_eq!(mask.outlines.len(), 2);
    for outline in &mask.outlines {
        assert!((4..40).contains(&outline.len()), "{outline:?}");
        let is_on_the_edge = |point: &[f32; 2]| logit_of(*point).abs() < 0.6 || [450.0, 569.0].contains(&point[0]);
        assert!(outline.iter().all(is_on_the_edge), "{outline:?}");
    }
}

#[test]
fn rf_detr_has_a_map_for_each_query() {
    let left_half: Vec<f32> = (0..8 * 8).map(|cell| if cell % 8 < 4 { 5.0 } else { -5.0 }).collect();
    let outputs = [
        tensor("dets", &[1, 2, 4], &[0.5; 8]),
        tensor("labels", &[1, 2, 2], &[-9.0, -9.0, 3.0, -9.0]),
        tensor("masks", &[1, 2, 8, 8], &[vec![5.0; 64], left_half].concat()),
    ];
    let found = json!(automatic(&outputs).unwrap().findings.detections());
    assert_eq!(found[0]["outlines"], json!([[[64.0, 64.0], [127.0, 64.0], [127.0, 191.0], [64.0, 191.0]]]));
    assert_eq!(found[0]["area"], 64 * 128);
}

#[test]
fn a_hole_has_no_outline_and_no_area() {
    let mut bitmap = outline::Bitmap::new([10, 20], [5, 5]);
    for (y, run) in [(0, 0..5), (1, 0..5), (2, 0..2), (2, 3..5), (3, 0..5), (4, 0..5)] {
        bitmap.fill(y, run);
    }
    let square = [[10.0, 20.0], [14.0, 20.0], [14.0, 24.0], [10.0, 24.0]];
    assert_eq!(json!(bitmap.into_mask()), json!({"outlines": [square], "area": 24}));
}

#[test]
fn oriented_boxes_are_turned_and_without_metadata_are_no_extra_class() {
    let random = &mut Rng::with_seed(2);
    let rows = dense(random, 1);
    for spread in [0.9, 2.3] {
        let angle = |row: &Row| vec![if row.score > 0.5 { 0.5 } else { spread * random.f32() }];
        let outcome = automatic(&[transposed(extended(&rows, "cx cy w h scores", angle))]).unwrap();
        assert_eq!((outcome.decoder, outcome.findings.detections().len(), outcome.doubts.len()), ("obb", 3, 1));
    }
    let outputs = [extended(&padded(), "cx cy w h score class", |_| vec![FRAC_PI_2])];
    let outcome = attempt(&DecodeSettings::default(), &from_ultralytics("obb", "OBB"), &outputs).unwrap();
    let person = json!(outcome.findings.detections()[0]);
    assert_eq!(person["corners"], json!([[110.0, 120.0], [230.0, 120.0], [230.0, 80.0], [110.0, 80.0]]));
    assert_eq!(person["box"], json!([110.0, 80.0, 230.0, 120.0]));
    assert!((person["angle"].as_f64().unwrap() as f32 - FRAC_PI_2).abs() < 1e-5);
}

#[test]
fn oriented_boxes_that_cross_both_stay() {
    let mut values = [[0.0; 6]; 1344];
    values[..3]
        .copy_from_slice(&[0.0, 0.05, FRAC_PI_2].map(|angle| [128.0, 128.0, 100.0, 10.0, 0.9 - angle / 10.0, angle]));
    let outputs = [tensor("output0", &[1, 1344, 6], values.as_flattened())];
    let found = attempt(&named("obb"), &Hints::default(), &outputs).unwrap().findings;
    let angles: Vec<f32> =
        found.detections().iter().map(|found| found.oriented.as_ref().unwrap().angle.round()).collect();
    assert_eq!(angles, [0.0, 2.0]);
}

fn steps(indices: &[usize], width: usize) -> Tensor {
    let step = |index: &usize| {
        (0..width).map(|slot| if slot == *index { 0.75 } else { 0.25 / (width - 1) as f32 }).collect::<Vec<_>>()
    };
    tensor("out", &[1, indices.len(), width], &indices.iter().flat_map(step).collect::<Vec<_>>())
}

#[test]
fn text_by_ctc_with_the_blank_at_either_end_and_by_slots() {
    let chosen =
        |indices: &[f32]| vec![tensor("tf_op_layer_ArgMax", &[1, 7], indices), filled("tf_op_layer_Max", &[1, 7], 0.5)];
    let cases: [(&[&str], Vec<Tensor>, &str, f64); 6] = [
        (&["A", "B", "7"], vec![steps(&[0, 1, 1, 0, 1, 4, 3, 0], 5)], "AA 7", 0.75),
        (&["A", "B", "7"], vec![steps(&[0, 1, 1, 0, 1, 3, 0, 0], 4)], "AA7", 0.75),
        (&["AB7"], vec![steps(&[3, 0, 0, 3, 0, 2, 3, 3], 4)], "AA7", 0.75),
        (&["AB7_"], vec![steps(&[0, 0, 2, 3], 4)], "AA7", 0.75),
        (&["AB7_"], vec![reshaped(steps(&[0, 0, 2, 3], 4), &[1, 16])], "AA7", 0.75),
        (&["A", "B", "7"], chosen(&[3.0, 0.0, 0.0, 3.0, 0.0, 2.0, 3.0]), "AA7", 0.125),
    ];
    for (alphabet, outputs, text, score) in cases {
        let outcome = attempt(&labelled(alphabet, named("text")), &Hints::default(), &outputs).unwrap();
        assert_eq!((json!(outcome.findings), outcome.doubts), (json!({"text": text, "score": score}), Vec::new()));
    }
    let outputs = [steps(&[0, 1], 40)];
    assert_mentions(&attempt(&named("text"), &Hints::default(), &outputs).unwrap_err(), &["needs an alphabet"]);
    let error = attempt(&labelled(&["AB7"], named("text")), &Hints::default(), &outputs).unwrap_err();
    assert_mentions(&error, &["3 characters", "[1, 2, 40]"]);
}

#[test]
fn an_embedding_has_length_one_and_is_not_taken_for_classes_in_silence() {
    let outcome = attempt(&named("embedding"), &Hints::default(), &[tensor("out", &[1, 2], &[30.0, -40.0])]).unwrap();
    assert_eq!(serde_json::to_string(&outcome.findings).unwrap(), r#"{"embedding":[0.6,-0.8]}"#);
    assert_mentions(
        &automatic(&[filled("out", &[1, 512], 3.0)]).unwrap().doubts.concat(),
        &["decoder = \"embedding\""],
    );
    assert_eq!(automatic(&[filled("out", &[1, 1000], 3.0)]).unwrap().doubts, [""; 0]);
}

#[test]
fn a_classifier_gets_the_activation_that_its_graph_lacks() {
    let best = |last_operator: &str, labels: &[&str], values: &[f32]| {
        let hints = Hints { last_operator: Some(last_operator.into()), ..Hints::default() };
        let outputs = [tensor("out", &[1, values.len()], values)];
        let outcome = attempt(&labelled(labels, DecodeSettings::default()), &hints, &outputs).unwrap();
        assert_eq!(outcome.doubts, [""; 0]);
        outcome.findings.summary()
    };
    assert_eq!(best("Div", &["a", "b"], &[0.1, 0.9]), "b (0.90)");
    assert_eq!(best("Gemm", &["a", "b"], &[3_f32.ln(), 0.0]), "a (0.75)");
    assert_eq!(best("Sigmoid", &["a", "b"], &[0.8, 0.9]), "b (0.90)");
    assert_eq!(best("Sigmoid", &["helmet"], &[0.3]), "helmet (0.30)");
    assert_eq!(best("Gemm", &["helmet"], &[0.0]), "helmet (0.50)");
    assert_eq!(best("Sigmoid", &["cat", "dog"], &[0.3]), "cat (0.70)");
}
