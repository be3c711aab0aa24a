//! Each family's layout gives the scene's boxes, with no setting and no doubt.

use fastrand::Rng;

use super::scene::*;
use super::*;

#[track_caller]
fn assert_finds(
    decoder: &str,
    settings: &DecodeSettings,
    hints: &Hints,
    outputs: &[Tensor],
    wanted: &[(String, [f32; 4])],
) {
    let outcome = attempt(settings, hints, outputs).unwrap_or_else(|error| panic!("{decoder}: {error}"));
    assert_eq!((outcome.decoder, &outcome.doubts[..]), (decoder, &[][..]));
    assert_eq!(boxes(outcome.findings.detections()), wanted, "{decoder}");
    let stated = DecodeSettings { kind: DecoderKind::named(decoder), ..settings.clone() };
    let again = attempt(&stated, hints, outputs).unwrap_or_else(|error| panic!("{decoder}, stated: {error}"));
    assert_eq!((again.findings, again.doubts), (outcome.findings, Vec::new()));
}

#[track_caller]
fn assert_finds_the_scene(decoder: &str, outputs: &[Tensor]) {
    assert_finds(decoder, &DecodeSettings::default(), &Hints::default(), outputs, &expected());
}

#[test]
fn dense_tables() {
    let random = &mut Rng::with_seed(1);
    let cells = dense(random, 1);
    let anchored = dense(random, 3);
    let yolov8 = |name, rows: &[Row], unit| transposed(table(name, rows, "cx cy w h scores", unit));
    assert_finds_the_scene("yolov8", &[yolov8("output0", &cells, PIXELS)]);
    assert_finds_the_scene("yolov8", &[yolov8("Identity", &cells, FRACTIONS)]);
    assert_finds_the_scene("yolov8", &[table("output0", &cells, "cx cy w h scores", PIXELS)]);
    // YOLOv9's auxiliary head comes first.
    let auxiliary: Vec<Row> = cells.iter().map(|row| Row { class: 5, ..*row }).collect();
    assert_finds_the_scene("yolov8", &[yolov8("output0", &auxiliary, PIXELS), yolov8("1876", &cells, PIXELS)]);

    let yolov5 = table("output", &anchored, "cx cy w h objectness given_object", PIXELS);
    let raw_heads = [32, 16, 8].map(|side| filled("head", &[1, 3, side, side, 85], -3.0));
    assert_finds_the_scene("yolov5", std::slice::from_ref(&yolov5));
    assert_finds_the_scene("yolov5", &[&[yolov5], &raw_heads[..]].concat());

    for rows in [&cells, &anchored] {
        let column = |name, columns, unit| table(name, rows, columns, unit);
        assert_finds_the_scene("deepstream-yolo", &[column("output", "x1 y1 x2 y2 score class", PIXELS)]);
        let apart = [("boxes", "cx cy w h"), ("scores", "score"), ("classes", "class")];
        assert_finds_the_scene("deepstream-yolo", &apart.map(|(name, columns)| column(name, columns, PIXELS)));
        let corners = reshaped(column("boxes", "x1 y1 x2 y2", FRACTIONS), &[1, rows.len(), 1, 4]);
        assert_finds_the_scene("yolov4", &[corners.clone(), column("confs", "scores", PIXELS)]);
        assert_finds_the_scene("ssd", &[column("scores", "with_background", PIXELS), corners]);
    }
    let plugin = table("detections", &anchored, "x1 y1 w h objectness class one", FRACTIONS);
    assert_finds_the_scene("yolov4", &[reshaped(plugin, &[1, 7 * anchored.len(), 1, 1])]);
    assert_finds_the_scene(
        "yolo-nas",
        &[table("912", &cells, "x1 y1 x2 y2", PIXELS), table("904", &cells, "scores", PIXELS)],
    );
}

#[test]
fn the_detr_family() {
    let rows = queries(&mut Rng::with_seed(2));
    let column = |name, columns| table(name, &rows, columns, FRACTIONS);
    for columns in ["cx cy w h score class", "cx cy w h scores"] {
        assert_finds_the_scene("rtdetr", &[column("output0", columns)]);
        let hints = from_ultralytics("detect", "RTDETRDecoder");
        assert_finds("rtdetr", &DecodeSettings::default(), &hints, &[column("out", columns)], &expected());
    }
    assert_finds_the_scene("rtdetr", &[column("logits", "logits"), column("pred_boxes", "cx cy w h")]);
    // The scene's scores are below DETR's own threshold.
    let lower = DecodeSettings { threshold: Some(0.5), ..DecodeSettings::default() };
    let detr = [column("logits", "softmax_logits"), column("pred_boxes", "cx cy w h")];
    assert_finds("detr", &lower, &Hints::default(), &detr, &expected());
    assert_finds_the_scene("rf-detr", &[column("dets", "cx cy w h"), column("labels", "logits")]);
    let [labels, scores] =
        [("labels", "class"), ("scores", "score")].map(|(name, word)| reshaped(column(name, word), &[1, 300]));
    assert_finds_the_scene("rtdetr", &[labels, table("boxes", &rows, "x1 y1 x2 y2", PIXELS), scores]);
}

#[test]
fn rf_detr_gives_each_class_of_a_query_and_passes_over_the_slot_that_is_said_to_be_spare() {
    let outputs = [tensor("dets", &[1, 1, 4], &[0.5; 4]), tensor("labels", &[1, 1, 3], &[2.0, 1.0, 3.0])];
    let both = ["cat", "dog"].map(|label| (label.to_string(), [64.0, 64.0, 192.0, 192.0]));
    let mut settings = labelled(&["cat", "dog"], DecodeSettings::default());
    settings.output.background = Some(Background::Last);
    assert_finds("rf-detr", &settings, &Hints::default(), &outputs, &both);
}

#[test]
fn outputs_after_nms() {
    let rows = padded();
    let flat = |name, columns| reshaped(table(name, &OBJECTS, columns, PIXELS), &[3, 7]);
    assert_finds_the_scene("yolov10", &[table("output0", &rows, "x1 y1 x2 y2 score class", PIXELS)]);
    assert_finds_the_scene("yolov7", &[flat("output", "image x1 y1 x2 y2 class score")]);
    assert_finds_the_scene("yolo-nas", &[flat("graph2_flat_predictions", "image x1 y1 x2 y2 score class")]);

    let four = |names: [&str; 4], corners, class, unit| {
        let list = |name, word| reshaped(table(name, &rows, word, unit), &[1, 100]);
        [
            tensor(names[0], &[1, 1], &[3.0]),
            table(names[1], &rows, corners, unit),
            list(names[2], "score"),
            list(names[3], class),
        ]
    };
    let detections = ["num_detections", "detection_boxes", "detection_scores", "detection_classes"];
    assert_finds_the_scene(
        "nms",
        &four(["num_dets", "det_boxes", "det_scores", "det_classes"], "x1 y1 x2 y2", "class", PIXELS),
    );
    assert_finds_the_scene("nms", &four(["num_predictions", "pred_boxes", "a", "b"], "x1 y1 x2 y2", "class", PIXELS));
    assert_finds_the_scene(
        "nms",
        &four(["num_detections", "nmsed_boxes", "nmsed_scores", "nmsed_classes"], "x1 y1 x2 y2", "class", FRACTIONS),
    );
    assert_finds_the_scene("nms", &four(detections, "x1 y1 x2 y2", "class", PIXELS));

    let unbatched = |name, columns, shape: &[usize]| reshaped(table(name, &OBJECTS, columns, PIXELS), shape);
    assert_finds_the_scene(
        "torchvision",
        &[
            unbatched("boxes", "x1 y1 x2 y2", &[3, 4]),
            unbatched("labels", "coco_id", &[3]),
            unbatched("scores", "score", &[3]),
        ],
    );

    let tensorflow = four(detections, "y1 x1 y2 x2", "coco_id", FRACTIONS);
    assert_finds_the_scene("tensorflow", &tensorflow);
    let extras =
        [filled("raw_detection_boxes", &[1, 1917, 4], 0.5), filled("detection_anchor_indices", &[1, 100], 7.0)];
    assert_finds_the_scene("tensorflow", &[&extras[..], &tensorflow].concat());
    // It may well find nothing in the test picture.
    let channels_last = InputLayout { channels_last: true, element: Element::U8, ..INPUT };
    let mut decoder =
        Decoder::new(&DecodeSettings::default(), &Hints::default(), channels_last, &infos(&tensorflow)).unwrap();
    decoder.study(&tensorflow.clone().map(|output| filled(&output.info.name, &output.info.shape, 0.0))).unwrap();
    let sampling = sampling_for(&mut decoder, [SIDE; 2]);
    assert_eq!(boxes(decoder.decode(&tensorflow, &sampling).unwrap().detections()), expected());
    // Label files for it have 80 lines, or 90 from the first class, or 91 from the background.
    let sparse = Labels::coco(91).unwrap();
    for labels in [Labels::coco(80).unwrap(), sparse.names().skip(1).collect(), sparse] {
        let settings = DecodeSettings { labels: Some(labels), ..DecodeSettings::default() };
        assert_finds("tensorflow", &settings, &Hints::default(), &tensorflow, &expected());
    }
    let engine = reshaped(table("NMS", &rows, "image coco_id score x1 y1 x2 y2", FRACTIONS), &[1, 1, 100, 7]);
    assert_finds_the_scene("tensorflow", &[engine, filled("NMS_1", &[1, 1, 1, 1], 3.0)]);
}

#[test]
fn rows_that_come_and_go_are_read_once_there_are_some() {
    let row = |columns| reshaped(table("result", &OBJECTS[1..2], columns, PIXELS), &[1, 7]);
    for (name, columns) in [("yolov7", "image x1 y1 x2 y2 class score"), ("yolo-nas", "image x1 y1 x2 y2 score class")]
    {
        let none = [tensor("result", &[0, 7], &[])];
        let mut decoder = Decoder::new(&DecodeSettings::default(), &Hints::default(), INPUT, &infos(&none)).unwrap();
        decoder.study(&none).unwrap();
        let sampling = sampling_for(&mut decoder, [SIDE; 2]);
        assert!(decoder.decode(&none, &sampling).unwrap().is_empty());
        assert_eq!(boxes(decoder.decode(&[row(columns)], &sampling).unwrap().detections()), expected()[1..2]);
        assert_eq!(decoder.name(), name);
    }
}

/// Two heads with two anchors and two classes. The second anchor of the fine head, in column 5 of row 9, has `values`.
fn heads(axes: &str, nothing: f32, values: [f32; 7]) -> Vec<Tensor> {
    let head = |side: usize| match axes {
        "channels first" => filled("head", &[1, 14, side, side], nothing),
        "channels last" => filled("head", &[1, side, side, 14], nothing),
        _ => filled("head", &[1, 2, side, side, 7], nothing),
    };
    let mut fine = head(16);
    let cell = 9 * 16 + 5;
    for (field, value) in values.into_iter().enumerate() {
        fine.values[match axes {
            "channels first" => (7 + field) * 256 + cell,
            "channels last" => cell * 14 + 7 + field,
            _ => (256 + cell) * 7 + field,
        }] = value;
    }
    vec![head(8), fine]
}

#[test]
fn raw_heads() {
    let [small, large] = [vec![[4.0, 4.0], [20.0, 30.0]], vec![[60.0, 60.0], [90.0, 90.0]]];
    let by_head = |change: fn(Head) -> Head| {
        Anchors::ByHead([&large, &small].map(|anchors| change(Head::with_anchors(anchors.clone()))).into())
    };
    let logits = [logit(0.75), 0.0, 2_f32.ln(), 0.0, 9.0, -9.0, 9.0];
    let squared = [logit(0.75), 0.0, logit(0.75), 0.0, 9.0, -9.0, 9.0];
    let probabilities = [0.75, 0.5, 0.75, 0.5, 0.99, 0.01, 0.99];
    let smallest_first = Anchors::SmallestFirst([&small[..], &large].concat());
    let scaled = by_head(|head| Head { centre_scale: Some(1.5), new_coords: Some(false), ..head });
    let new_coords = by_head(|head| Head { centre_scale: Some(2.0), new_coords: Some(true), ..head });
    for (decoder, anchors, outputs, corners) in [
        ("yolov3", by_head(|head| head), heads("channels last", -9.0, logits), [72.0, 137.0, 112.0, 167.0]),
        ("yolov3", scaled, heads("channels first", -9.0, logits), [74.0, 137.0, 114.0, 167.0]),
        ("yolov3", new_coords, heads("channels first", 0.01, probabilities), [74.0, 137.0, 119.0, 167.0]),
        ("yolov7", by_head(|head| head), heads("anchors apart", -9.0, squared), [74.0, 137.0, 119.0, 167.0]),
    ] {
        let settings = DecodeSettings { anchors: Some(anchors), ..DecodeSettings::default() };
        assert_finds(decoder, &settings, &Hints::default(), &outputs, &[("1".into(), corners)]);
    }
    // Without a `.cfg`, nothing shows that these are Darknet's.
    let listed = DecodeSettings { anchors: Some(smallest_first), ..DecodeSettings::default() };
    let confirmed = DecodeSettings { kind: DecoderKind::named("yolov3"), ..listed.clone() };
    let outputs = heads("channels first", -9.0, logits);
    let darknets_box = [("1".into(), [72.0, 137.0, 112.0, 167.0])];
    assert_finds("yolov3", &confirmed, &Hints::default(), &outputs, &darknets_box);
    let assumed = attempt(&listed, &Hints::default(), &outputs).unwrap();
    assert_eq!(boxes(assumed.findings.detections()), darknets_box);
    assert_mentions(&assumed.doubts.concat(), &["read as Darknet's", "\"yolov7\""]);
    assert_mentions(&automatic(&heads("channels first", -9.0, logits)).unwrap_err(), &["needs `anchors`", ".cfg"]);
    let error = attempt(&confirmed, &Hints::default(), &heads("channels first", 0.01, probabilities)).unwrap_err();
    assert_mentions(&error, &["already probabilities"]);
}

#[test]
fn keras_heads_get_its_own_anchors_and_say_so() {
    let [coarse, mut fine] = [8, 16].map(|side| filled("conv", &[1, side, side, 18], -9.0));
    fine.values[(4 * 16 + 3) * 18..][..6].copy_from_slice(&[0.0, 0.0, 2_f32.ln(), 2_f32.ln(), 9.0, 9.0]);
    let outcome = automatic(&[coarse, fine]).unwrap();
    assert_eq!(boxes(outcome.findings.detections()), [("0".into(), [33.0, 45.0, 79.0, 99.0])]);
    assert_mentions(&outcome.doubts.concat(), &["anchors of Keras YOLOv3 are assumed"]);
}

#[test]
fn detectnet() {
    let (mut coverage, mut edges) = (
        filled("output_cov/Sigmoid:0", &[1, 3, 16, 16], 0.001),
        filled("output_bbox/BiasAdd:0", &[1, 12, 16, 16], 0.1),
    );
    let cell = 6 * 16 + 4;
    coverage.values[2 * 256 + cell] = 0.8;
    for (edge, pixels) in [14.5, 26.5, 35.5, 43.5].into_iter().enumerate() {
        edges.values[(8 + edge) * 256 + cell] = pixels / 35.0;
    }
    let face = [("face".into(), [50.0, 70.0, 100.0, 140.0])];
    assert_finds("detectnet", &DecodeSettings::default(), &Hints::default(), &[edges, coverage], &face);
}

#[test]
fn a_described_layout_is_read_in_either_unit() {
    let rows = dense(&mut Rng::with_seed(3), 1);
    for unit in [PIXELS, FRACTIONS] {
        let outputs = [transposed(table("out", &rows, "scores one h w y1 x1", unit))];
        let outcome = attempt(&described("scores skip h w y1 x1"), &Hints::default(), &outputs).unwrap();
        assert_eq!((boxes(outcome.findings.detections()), outcome.doubts), (expected(), Vec::new()));
    }
    let mut from_one = described("class score y1 x1 y2 x2");
    from_one.output.class_offset = Some(1);
    let shifted: Vec<Row> = padded().iter().map(|row| Row { class: row.class + 1, ..*row }).collect();
    let outcome = attempt(&from_one, &Hints::default(), &[table("out", &shifted, "class score y1 x1 y2 x2", PIXELS)]);
    assert_eq!(boxes(outcome.unwrap().findings.detections()), expected());
}

#[test]
fn a_thinned_table_gives_what_the_whole_one_does() {
    let random = &mut Rng::with_seed(4);
    let mut yolox = filled("output", &[1, 1344, 85], 0.1);
    for row in [7, 1030, 1340] {
        (yolox.values[row * 85 + 4], yolox.values[row * 85 + 9]) = (0.9, 0.9);
    }
    let yolov8 = transposed(table("output0", &dense(random, 1), "cx cy w h scores", PIXELS));
    for whole in [yolov8, table("output", &dense(random, 3), "cx cy w h objectness given_object", PIXELS), yolox] {
        let outputs = [whole.clone()];
        let mut decoder = Decoder::new(&DecodeSettings::default(), &Hints::default(), INPUT, &infos(&outputs)).unwrap();
        decoder.study(&outputs).unwrap();
        let [table] = &decoder.score_tables(decoder.threshold)[..] else { panic!("{}", whole.info) };
        let thinned = thinned(&whole, table);
        let sampling = sampling_for(&mut decoder, [SIDE; 2]);
        let expected = decoder.decode(&outputs, &sampling).unwrap();
        assert_eq!(expected.detections().len(), 3);
        assert_eq!(decoder.decode(&[thinned], &sampling).unwrap(), expected);
        assert!(decoder.take_doubts().is_empty());
    }
}
