//! The way back to the frame, `classes`, `raw`, and hostile numbers.

use super::*;

#[test]
fn boxes_are_mapped_back_clipped_and_filtered() {
    let rows = [32., 80., 280., 120., 0.9, 2., 32., 80., 64., 120., 0.8, 0., 4., 80., 20., 120., 0.1, 0.];
    let outputs = [tensor("output0", &[1, 3, 6], &rows)];
    // A letterbox doubles this frame, and moves it down by 64.
    let found = |classes: Option<ClassChoice>| {
        let settings = DecodeSettings { classes: classes.map(|choice| vec![choice]), ..DecodeSettings::default() };
        let mut decoder = Decoder::new(&settings, &Hints::default(), INPUT, &infos(&outputs))?;
        let sampling = sampling_for(&mut decoder, [128, 64]);
        decoder.decode(&outputs, &sampling).map(|findings| boxes(findings.detections()))
    };
    let car = ("car".to_string(), [16.0, 8.0, 128.0, 28.0]);
    assert_eq!(found(None).unwrap(), [car.clone(), ("person".into(), [16.0, 8.0, 32.0, 28.0])]);
    assert_eq!(found(Some(ClassChoice::Label("Car".into()))).unwrap(), std::slice::from_ref(&car));
    assert_eq!(found(Some(ClassChoice::Id(2))).unwrap(), [car]);
    let error = found(Some(ClassChoice::Label("persn".into()))).unwrap_err();
    assert_mentions(&error.to_string(), &["nearest is \"person\""]);
}

#[test]
fn rows_beyond_the_count_are_not_read() {
    let outputs = [
        tensor("num_dets", &[1, 1], &[1.0]),
        tensor("det_classes", &[1, 2], &[16.0, 0.5]),
        tensor("det_boxes", &[1, 2, 4], &[16., 16., 32., 32., 9., 20., 30., 30.]),
        tensor("det_scores", &[1, 2], &[0.7, 90.0]),
    ];
    assert_eq!(boxes(automatic(&outputs).unwrap().findings.detections()), [("dog".into(), [16.0, 16.0, 32.0, 32.0])]);
}

#[test]
fn one_class_yolov8_reads_the_same_either_way_round() {
    let mut usual = filled("out", &[1, 1344, 5], 0.0);
    usual.values[..10].copy_from_slice(&[32.0, 32.0, 10.0, 10.0, 0.9, 33.0, 32.0, 10.0, 10.0, 0.8]);
    for output in [scene::transposed(usual.clone()), usual] {
        assert_eq!(
            boxes(automatic(&[output]).unwrap().findings.detections()),
            [("0".into(), [27.0, 27.0, 37.0, 37.0])]
        );
    }
}

#[test]
fn raw_passes_values_through_up_to_its_limit() {
    let raw = |output| attempt(&named("raw"), &Hints::default(), &[output]);
    let json = serde_json::to_string(&raw(tensor("out", &[1, 2], &[0.5, -1.0])).unwrap().findings).unwrap();
    assert_eq!(json, r#"{"outputs":[{"name":"out","shape":[1,2],"values":[0.5,-1.0]}]}"#);
    assert_mentions(&raw(filled("out", &[1, 70_000], 0.0)).unwrap_err(), &["at most 65536"]);
}

#[test]
fn no_shape_and_no_number_makes_a_decoder_panic() {
    const SMALL: InputLayout = InputLayout { width: 64, height: 64, ..INPUT };
    let mut random = fastrand::Rng::with_seed(5);
    let mut decoded = 0;
    for round in 0..20_000 {
        let rows = random.choice([0, 1, 6, 84]).unwrap();
        let output = |_| {
            let fields = random.choice([0, 1, 4, 5, 6, 7, 14, 57]).unwrap();
            let side = random.choice([2, 4]).unwrap();
            let shapes = [
                vec![1],
                vec![1, rows],
                vec![rows, fields],
                vec![1, rows, fields],
                vec![1, fields, rows],
                vec![1, fields, side, side],
                vec![],
            ];
            let mut output = filled("out", &random.choice(shapes).unwrap(), 0.0);
            let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -1.0, 0.5, 1.0, 30.0, 1e30];
            output.values.fill_with(|| random.choice(odd).unwrap());
            output
        };
        let outputs: Vec<Tensor> = (0..[1, 1, 2, 4][round % 4]).map(output).collect();
        let settings = DecodeSettings {
            kind: random.choice(DecoderKind::choices()).map(|(_, kind)| kind).filter(|_| round % 50 > 0),
            anchors: Some(Anchors::SmallestFirst(vec![[4.0; 2]; 4])),
            labels: (round % 7 == 0).then(|| ["abcd"].iter().collect()),
            ..DecodeSettings::default()
        };
        let Ok(mut decoder) = Decoder::new(&settings, &Hints::default(), SMALL, &infos(&outputs)) else { continue };
        decoded += 1;
        let sampling = sampling_for(&mut decoder, [128, 64]);
        drop(decoder.decode(&outputs, &sampling));
        for found in decoder.read(&outputs, &sampling).detections() {
            let is_inside = found.corners.iter().all(|corner| (0.0..=128.0).contains(corner));
            assert!(found.class.score.is_finite() && (is_inside || found.oriented.is_some()));
        }
    }
    assert!(decoded > 1000, "{decoded}");
}
