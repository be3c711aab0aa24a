//! Each family of raw heads, on an input that is not square and that the stride 64 does not divide. One cell has an
//! object, and the box that it must give is worked out from the family's own formulas.

use fastrand::Rng;

use super::heads::{HIGH, Heads, LOW, LOW_LOGITS, Level, Noise, OFFSETS, WIDE};
use super::scene::{self, PIXELS, Row, logit};
use super::*;

fn started(settings: &DecodeSettings, input: InputLayout, outputs: &[Tensor]) -> Result<(Decoder, Sampling)> {
    let mut decoder = Decoder::new(settings, &Hints::default(), input, &infos(outputs))?;
    decoder.study(outputs)?;
    let sampling = sampling_for(&mut decoder, [input.width, input.height]);
    Ok((decoder, sampling))
}

/// The decoder must be chosen with no doubt. Gives each label with its box and its first point, in whole pixels.
#[track_caller]
fn found_on(input: InputLayout, name: &str, settings: &DecodeSettings, outputs: &[Tensor]) -> String {
    let (mut decoder, sampling) = started(settings, input, outputs).unwrap_or_else(|error| panic!("{name}: {error}"));
    let findings = decoder.decode(outputs, &sampling).unwrap();
    let doubts: Vec<String> = decoder.take_doubts().iter().map(Doubt::to_string).collect();
    assert_eq!((decoder.name(), doubts), (name, Vec::new()));
    let words = |found: &Detection| {
        let point = found.keypoints.first().map(|point| format!(" {:?}", point.at.map(|at| at.round() as i32)));
        format!("{} {:?}{}", found.class.label, found.corners.map(|at| at.round() as i32), point.unwrap_or_default())
    };
    findings.detections().iter().map(words).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn found(name: &str, outputs: &[Tensor]) -> String {
    found_on(WIDE, name, &DecodeSettings::default(), outputs)
}

/// The last anchor of the stride 16 is 16 × 30.
fn with_anchors(heads: usize, first_stride: usize) -> DecodeSettings {
    let all = [[4.0, 4.0], [6.0, 8.0], [12.0, 12.0], [16.0, 30.0], [60.0, 60.0], [90.0, 70.0]];
    let anchors = all[first_stride / 16 * 2..][..2 * heads].to_vec();
    DecodeSettings { anchors: Some(Anchors::SmallestFirst(anchors)), ..DecodeSettings::default() }
}

/// For the strides 16 and 32. Every anchor of the first is 16 × 30.
fn with_three_anchors_a_head() -> DecodeSettings {
    let anchors = [[[16.0, 30.0]; 3], [[60.0, 60.0]; 3]].concat();
    DecodeSettings { anchors: Some(Anchors::SmallestFirst(anchors)), ..DecodeSettings::default() }
}

/// For distances of 2, 1, 3 and 2 strides. The first is the mean of two bins.
fn distributions(bins: usize) -> Vec<f32> {
    let edge = |likely: &'static [usize]| (0..bins).map(move |bin| if likely.contains(&bin) { 20.0 } else { -3.0 });
    [&[1, 3][..], &[1], &[3], &[2]].into_iter().flat_map(edge).collect()
}

/// The last class is found.
fn distribution_heads(strides: &[usize], classes: usize, bins: usize, are_logits: bool) -> Heads {
    let levels: Vec<_> = strides.iter().map(|stride| (*stride, 1)).collect();
    let (nothing, score) = if are_logits { (LOW_LOGITS, 2.0) } else { (LOW, 0.9) };
    let others = vec![nothing.start; classes - 1];
    Heads::of_nothing(&levels, &[(classes, nothing), (4 * bins, -3.0..3.0)]).with(&[
        &others,
        &[score],
        &distributions(bins),
    ])
}

#[test]
fn nanodet_and_picodet_have_distributions_for_each_stride_in_any_order() {
    for (name, strides) in [("nanodet", &[8, 16, 32][..]), ("picodet", &[8, 16, 32, 64])] {
        // With 32 or 44 classes, the scores have the shape of distributions.
        for (classes, bins) in [(1, 8), (3, 11), (32, 8), (44, 8)] {
            for are_logits in [false, true] {
                let heads = distribution_heads(strides, classes, bins, are_logits);
                let ranges = [0..classes, classes..classes + 4 * bins];
                let expected = format!("{} [56, 40, 136, 88]", classes - 1);
                let mut outputs = heads.each(&ranges, Level::table);
                assert_eq!(found(name, &outputs), expected);
                outputs.reverse();
                assert_eq!(found(name, &outputs), expected);
                assert_eq!(found(name, &heads.each(&ranges, Level::channels_first)), expected);
            }
        }
    }
}

#[test]
fn nanodet_plus_has_one_output_and_measures_from_the_corner_of_a_cell() {
    for (classes, bins, are_logits) in [(1, 8, false), (20, 8, false), (20, 11, false), (20, 8, true)] {
        let output = distribution_heads(&[8, 16, 32, 64], classes, bins, are_logits).joined(0..classes + 4 * bins);
        assert_eq!(found("nanodet-plus", &[output]), format!("{} [48, 32, 128, 80]", classes - 1));
    }
    let legacy = distribution_heads(&[8, 16, 32], 80, 8, false).joined(0..112);
    assert_eq!(found("nanodet", &[legacy]), "toothbrush [56, 40, 136, 88]");
}

#[test]
fn picodet_with_decoded_boxes_is_told_from_yolo_nas_by_its_four_strides() {
    let mut rows = scene::dense(&mut Rng::with_seed(1), 1);
    rows.extend_from_within(..16);
    let scores = scene::transposed(scene::table("b", &rows, "scores", PIXELS));
    let outcome = automatic(&[scene::table("a", &rows, "x1 y1 x2 y2", PIXELS), scores]).unwrap();
    assert_eq!((outcome.decoder, boxes(outcome.findings.detections())), ("picodet", scene::expected()));
}

/// Its score is 0.6 ^ 0.6 × 0.9 ^ 0.4 = 0.706, which is above the threshold although the objectness is not.
fn fastestdet_output() -> Vec<Tensor> {
    let noise = [(1, LOW), (2, OFFSETS), (2, -3.0..-1.0), (1, 0.994..0.996), (2, 0.001..0.002)];
    let object = [0.6, 0.5_f32.atanh(), 0.0, logit(0.25), logit(0.25), 0.05, 0.9, 0.05];
    Heads::of_nothing(&[(16, 1)], &noise).with(&[&object]).whole(Level::channels_first)
}

#[test]
fn fastestdet_weighs_its_objectness_against_the_class() {
    let outputs = fastestdet_output();
    assert_eq!(found("fastestdet", &outputs), "1 [52, 28, 124, 68]");
    let (decoder, sampling) = started(&DecodeSettings::default(), WIDE, &outputs).unwrap();
    assert!((decoder.read(&outputs, &sampling).detections()[0].class.score - 0.706).abs() < 1e-3);
}

#[test]
fn yolo_fastest_v2_shares_the_class_scores_among_the_anchors_of_a_cell() {
    let levels = [(16, 2), (32, 2)];
    let object = [logit(0.75), 0.0, logit(0.75), 0.0, 3.0];
    let boxes = Heads::of_nothing(&levels, &[(4, OFFSETS), (1, LOW_LOGITS)]).with_at(0, [5, 3], &[&object]);
    let classes = Heads::of_nothing(&[(16, 1), (32, 1)], &[(3, OFFSETS)]).with_at(0, [5, 3], &[&[-3.0, -3.0, 3.0]]);
    let six = [boxes.each(&[0..4, 4..5], Level::channels_first), classes.whole(Level::channels_first)].concat();
    assert_eq!(found_on(WIDE, "yolo-fastestv2", &with_anchors(2, 16), &six), "2 [78, 41, 114, 71]");
    assert_mentions(&started(&DecodeSettings::default(), WIDE, &six).unwrap_err().to_string(), &["needs `anchors`"]);

    let activated = |(boxes, classes): (&Level, &Level)| {
        let cell = |(pair, classes): (&[Vec<f32>], &Vec<f32>)| {
            let logits = [&pair[0][..4], &pair[1][..4], &[pair[0][4], pair[1][4]]].concat();
            logits.into_iter().map(scores::sigmoid).chain(scores::softmax(classes))
        };
        let values: Vec<f32> = boxes.rows.chunks(2).zip(&classes.rows).flat_map(cell).collect();
        tensor("out", &[1, boxes.size[1], boxes.size[0], 13], &values)
    };
    let two: Vec<Tensor> = boxes.0.iter().zip(&classes.0).map(activated).collect();
    assert_eq!(found_on(WIDE, "yolo-fastestv2", &with_anchors(2, 16), &two), "2 [78, 41, 114, 71]");
}

#[test]
fn a_yolo_fastest_v2_in_one_table_is_asked_for_its_anchors_and_then_read() {
    for classes in [1, 3, 80] {
        let share = 1.0 / classes as f32;
        let noise = [(12, 0.2..0.8), (3, LOW), (classes, 0.99 * share..share)];
        let object = [&[0.75, 0.5, 0.75, 0.5][..], &[0.5; 8], &[0.95, 0.0, 0.0, 1.0], &vec![0.0; classes - 1]].concat();
        let heads = Heads::of_nothing(&[(16, 1), (32, 1)], &noise).with_at(0, [5, 3], &[&object]);
        let table = [heads.joined(0..15 + classes)];

        let refusal = started(&DecodeSettings::default(), WIDE, &table).unwrap_err().to_string();
        assert_mentions(&refusal, &["look like those of yolo-fastestv2", "needs `anchors`"]);
        let settings = with_three_anchors_a_head();
        assert_mentions(&found_on(WIDE, "yolo-fastestv2", &settings, &table), &[" [78, 41, 114, 71]"]);
    }
}

#[test]
fn outputs_of_one_width_are_paired_by_their_order_unless_their_names_tell() {
    // Three anchors and three classes make the objectnesses as wide as the class scores.
    let object = [logit(0.75), 0.0, logit(0.75), 0.0, 3.0];
    let boxes = Heads::of_nothing(&[(16, 3), (32, 3)], &[(4, OFFSETS), (1, LOW_LOGITS)]).with_at(0, [5, 3], &[&object]);
    let classes = Heads::of_nothing(&[(16, 1), (32, 1)], &[(3, LOW_LOGITS)]).with_at(0, [5, 3], &[&[-3.0, -3.0, 3.0]]);
    let settings = with_three_anchors_a_head();
    let mut six = [boxes.each(&[0..4, 4..5], Level::channels_first), classes.whole(Level::channels_first)].concat();
    for names in [["1", "2", "3", "4", "5", "6"], ["1", "2", "output0", "4", "5", "6"]] {
        for (output, name) in six.iter_mut().zip(names) {
            output.info.name = name.into();
        }
        assert_eq!(found_on(WIDE, "yolo-fastestv2", &settings, &six), "2 [78, 41, 114, 71]");
    }
}

#[test]
fn yolov8_and_yolox_as_maps_need_no_anchors_and_are_named_where_they_could_have_some() {
    let levels = [(8, 1), (16, 1), (32, 1)];
    // With 16 classes, a YOLOv8 has the shapes of YOLOv8-face.
    for classes in [1, 2, 16, 80] {
        let others = vec![-9.0; classes - 1];
        let noise = [(64, -3.0..3.0), (classes, LOW_LOGITS)];
        let yolov8 = Heads::of_nothing(&levels, &noise).with(&[&distributions(16), &[2.0], &others]);
        let noise = [(4, OFFSETS), (1, 0.0..0.001), (classes, 0.01..0.2)];
        let yolox =
            Heads::of_nothing(&levels, &noise).with(&[&[0.5, 0.5, 0.0, 0.0, 0.9, 0.9], &vec![0.05; classes - 1]]);
        for (name, heads, corners) in [("yolov8", yolov8, " [56, 40, 136, 88]"), ("yolox", yolox, " [80, 48, 96, 64]")]
        {
            let maps = heads.whole(Level::channels_first);
            assert_mentions(&found_on(WIDE, name, &named(name), &maps), &[corners]);
            if maps[0].info.shape[1] % 3 == 0 {
                let refusal = started(&DecodeSettings::default(), WIDE, &maps).unwrap_err().to_string();
                assert_mentions(&refusal, &["needs `anchors`", &format!("{name:?}")]);
            } else {
                assert_eq!(found(name, &maps), found_on(WIDE, name, &named(name), &maps));
            }
        }
    }
}

#[test]
fn heads_with_their_anchors_among_the_channels_are_yolov5_s_if_the_network_has_silu_or_their_sigmoid() {
    let object = [logit(0.75), 0.0, logit(0.75), 0.0, 3.0, 3.0];
    let heads = Heads::of_nothing(&[(8, 2), (16, 2), (32, 2)], &[(4, OFFSETS), (1, LOW_LOGITS), (1, 1.0..3.0)]);
    let logits = heads.with(&[&object]).whole(Level::channels_first);
    let mut with_sigmoid = logits.clone();
    for value in with_sigmoid.iter_mut().flat_map(|output| &mut output.values) {
        *value = scores::sigmoid(*value);
    }
    let settings = with_anchors(3, 8);
    assert_eq!(found_on(WIDE, "yolov7", &settings, &with_sigmoid), "0 [78, 41, 114, 71]");
    let stated = DecodeSettings { kind: DecoderKind::named("yolov7"), ..settings.clone() };
    for (settings, has_silu, name, doubts) in
        [(&settings, true, "yolov7", 0), (&stated, false, "yolov7", 0), (&settings, false, "yolov3", 1)]
    {
        let mut decoder =
            Decoder::new(settings, &Hints { has_silu, ..Hints::default() }, WIDE, &infos(&logits)).unwrap();
        decoder.study(&logits).unwrap();
        assert_eq!((decoder.name(), decoder.take_doubts().len()), (name, doubts));
        let sampling = sampling_for(&mut decoder, [WIDE.width, WIDE.height]);
        let corners = decoder.read(&logits, &sampling).detections()[0].corners.map(f32::round);
        assert_eq!(corners == [78.0, 41.0, 114.0, 71.0], name == "yolov7");
    }
}

#[test]
fn a_map_of_probabilities_is_not_a_fastestdet_and_columns_without_grids_name_the_family() {
    let heat = Heads::of_nothing(&[(16, 1)], &[(17, 0.0..0.9)]).whole(Level::channels_first);
    let refusal = started(&DecodeSettings::default(), WIDE, &heat).unwrap_err().to_string();
    assert_mentions(&refusal, &["No decoder reads masks or heat maps"]);

    let mut settings = described("objectness cx cy w h scores");
    let refusal = started(&settings, WIDE, &fastestdet_output()).unwrap_err().to_string();
    assert_mentions(&refusal, &["set decoder = \"fastestdet\" as well"]);
    settings.kind = DecoderKind::named("fastestdet");
    assert_eq!(found_on(WIDE, "fastestdet", &settings, &fastestdet_output()), "1 [52, 28, 124, 68]");
}

#[test]
fn a_yolox_with_the_same_two_strides_is_not_asked_for_anchors() {
    let noise = [(2, OFFSETS), (2, 0.0..2.0), (1, 0.0..0.0005), (20, 0.01..0.2)];
    let heads = Heads::of_nothing(&[(16, 1), (32, 1)], &noise);
    let heads = heads.with_at(0, [5, 3], &[&[0.5, 0.5, 0.0, 0.0, 0.9, 0.9], &[0.05; 19]]);
    assert_eq!(found("yolox", &[heads.joined(0..25)]), "0 [80, 48, 96, 64]");
}

fn blazeface_heads(levels: &[(usize, usize)]) -> Heads {
    let noise = [(1, LOW_LOGITS), (2, -4.0..4.0), (2, 20.0..40.0), (12, -9.0..9.0)];
    Heads::of_nothing(levels, &noise).with(&[&[logit(0.9), 2.0, -4.0, 20.0, 16.0], &[3.0; 12]])
}

#[test]
fn blazeface_has_offsets_in_pixels_in_two_outputs_or_four() {
    for (levels, expected) in [
        (&[(8, 2), (16, 6)][..], "face [80, 44, 100, 60] [91, 59]"),
        (&[(16, 2), (32, 6)], "face [168, 100, 188, 116] [179, 115]"),
        (&[(4, 1)], "face [14, 2, 34, 18] [25, 17]"),
    ] {
        let heads = blazeface_heads(levels);
        assert_eq!(found("blazeface", &[heads.joined(1..17), heads.joined(0..1)]), expected);
        assert_eq!(found("blazeface", &heads.each(&[0..1, 1..17], Level::table)), expected);
    }
}

#[test]
fn blazeface_averages_the_boxes_of_one_face_by_their_scores() {
    // From the next cell, this box and its points are 5 pixels further right, and they count for two fifths.
    let second = [logit(0.6), -9.0, -4.0, 20.0, 16.0];
    let heads = blazeface_heads(&[(8, 2), (16, 6)]).with_at(1, [6, 3], &[&second, [[-8.0, 3.0]; 6].as_flattened()]);
    let outputs = [heads.joined(0..1), heads.joined(1..17)];
    assert_eq!(found("blazeface", &outputs), "face [82, 44, 102, 60] [93, 59]");
    let mut plain = DecodeSettings::default();
    plain.output.blend = Some(false);
    assert_eq!(found_on(WIDE, "blazeface", &plain, &outputs), "face [80, 44, 100, 60] [91, 59]");
}

const ULTRA_LIGHT_LEVELS: [(usize, usize); 4] = [(8, 3), (16, 2), (32, 2), (64, 3)];
/// Offsets from a prior: a sixteenth of its width to the right, at half its size.
const FROM_PRIOR: [f32; 4] = [0.625, 0.0, -3.4657, -3.4657];

#[test]
fn ultra_light_spreads_its_priors_evenly_and_cuts_them_to_the_input() {
    let heads = Heads::of_nothing(&ULTRA_LIGHT_LEVELS, &[(1, HIGH), (1, LOW), (4, OFFSETS)]);
    // The cells are 57.6 × 53.3, and the prior is 256 × 160.
    let heads = heads.with_at(3, [2, 1], &[&[0.1, 0.9], &FROM_PRIOR]);
    assert_eq!(found("ultra-light", &[heads.joined(0..2), heads.joined(2..6)]), "face [96, 40, 224, 120]");
}

#[test]
fn ultra_light_with_decoded_boxes_is_not_decoded_twice() {
    let mut heads = Heads::of_nothing(&ULTRA_LIGHT_LEVELS, &[(1, HIGH), (1, LOW), (4, 0.02..0.06)]);
    for level in &mut heads.0 {
        let (boxes, [across, down]) = (level.boxes(), level.size);
        for (index, row) in level.rows.iter_mut().enumerate() {
            let x = ((index / boxes % across) as f32 + 0.5) / across as f32;
            let y = ((index / boxes / across) as f32 + 0.5) / down as f32;
            let corners = [x - row[2], y - row[3], x + row[4], y + row[5]];
            row[2..].copy_from_slice(&corners);
        }
    }
    let heads = heads.with(&[&[0.1, 0.9, 0.25, 0.25, 0.375, 0.5]]);
    let outputs = [heads.joined(0..2), heads.joined(2..6)];
    assert_eq!(found("ssd", &outputs), "1 [72, 40, 108, 80]");
    let error = started(&named("ultra-light"), WIDE, &outputs).unwrap_err().to_string();
    assert_mentions(&error, &["already places in the picture", "decoder = \"ssd\""]);
}

#[test]
fn retinaface_has_points_from_its_priors() {
    let own = [(8, 2), (16, 2), (32, 2)];
    for (levels, [background, face], scores, expected) in [
        (&own[..], [HIGH, LOW], [0.1, 0.9], "face [64, 24, 128, 88] [104, 40]"),
        (&own, [2.0..5.0, LOW_LOGITS], [-1.0, 2.0], "face [64, 24, 128, 88] [104, 40]"),
        (&ULTRA_LIGHT_LEVELS, [HIGH, LOW], [0.1, 0.9], "face [79, 44, 103, 68] [94, 50]"),
    ] {
        let heads = Heads::of_nothing(levels, &[(4, OFFSETS), (1, background), (1, face), (10, OFFSETS)]);
        let heads = heads.with(&[&FROM_PRIOR, &scores, [[1.25, -1.25]; 5].as_flattened()]);
        assert_eq!(found("retinaface", &[0..4, 4..6, 6..16].map(|columns| heads.joined(columns))), expected);
    }
}

#[test]
fn raw_yolo_heads_of_faces_are_told_from_those_with_as_many_classes() {
    let heads = |rest: &[Noise], values: &[f32]| {
        let noise = [&[(4, OFFSETS), (1, LOW_LOGITS)], rest].concat();
        Heads::of_nothing(&[(8, 2), (16, 2), (32, 2)], &noise)
            .with(&[&[logit(0.75), 0.0, logit(0.75), 0.0, 3.0], values])
    };
    let found = |name, outputs: Vec<Tensor>| found_on(WIDE, name, &with_anchors(3, 8), &outputs);
    let yolov5 = heads(&[(10, OFFSETS), (1, 4.0..5.0)], &[[[1.0, 0.5]; 5].as_flattened(), &[4.0]].concat());
    assert_eq!(found("yolov5-face", yolov5.whole(Level::anchors_apart)), "face [78, 41, 114, 71] [96, 63]");
    assert_eq!(found("yolov5-face", yolov5.whole(Level::channels_first)), "face [78, 41, 114, 71] [96, 63]");
    let yolov7 = heads(&[(1, 4.0..5.0), (15, OFFSETS)], &[&[4.0], [[1.0, 0.5, 2.0]; 5].as_flattened()].concat());
    assert_eq!(found("yolov7-face", yolov7.whole(Level::anchors_apart)), "face [78, 41, 114, 71] [104, 56]");
    for classes in [11, 16] {
        let plain = heads(&[(classes, -5.0..-2.0)], &[vec![-5.0; classes - 1], vec![4.0]].concat());
        assert_eq!(found("yolov7", plain.whole(Level::anchors_apart)), format!("{} [78, 41, 114, 71]", classes - 1));
    }
    let error = started(&DecodeSettings::default(), WIDE, &yolov5.whole(Level::anchors_apart)).unwrap_err();
    assert_mentions(&error.to_string(), &["needs `anchors`"]);
}

#[test]
fn raw_heads_of_yolov8_face_have_distributions_and_points() {
    let heads = Heads::of_nothing(&[(8, 1), (16, 1), (32, 1)], &[(64, -3.0..3.0), (1, LOW_LOGITS), (15, OFFSETS)]);
    let heads = heads.with(&[&distributions(16), &[2.0], [[1.0, 0.5, 2.0]; 5].as_flattened()]);
    assert_eq!(found("yolov8-face", &heads.whole(Level::channels_first)), "face [56, 40, 136, 88] [112, 64]");
}

#[test]
fn decoded_yolo_faces_have_their_five_points() {
    let table = |anchors, columns: fn(&Row, [f32; 2]) -> Vec<f32>| {
        let rows = scene::dense(&mut Rng::with_seed(1), anchors);
        let row = |row: &Row| [&row.centre()[..], &row.size(), &[row.score], &columns(row, row.centre())].concat();
        let values: Vec<f32> = rows.iter().flat_map(row).collect();
        tensor("output", &[1, rows.len(), values.len() / rows.len()], &values)
    };
    for (name, output) in [
        ("yolov5-face", table(3, |_, point| [point.repeat(5), vec![1.0]].concat())),
        ("yolov7-face", table(3, |_, [x, y]| [vec![1.0], [x, y, 0.9].repeat(5)].concat())),
        ("yolov8-face", scene::transposed(table(1, |_, [x, y]| [x, y, 0.9].repeat(5)))),
    ] {
        let faces = found_on(INPUT, name, &DecodeSettings::default(), &[output]);
        assert!(
            faces.starts_with("face [150, 40, 190, 160] [170, 100]; face [20, 170, 120, 230] [70, 200]"),
            "{faces}"
        );
    }
}

#[test]
fn scrfd_has_three_or_five_strides_with_or_without_points() {
    for levels in [&[(8, 2), (16, 2), (32, 2)][..], &[(8, 1), (16, 1), (32, 1), (64, 1), (128, 1)]] {
        let heads = Heads::of_nothing(levels, &[(1, LOW), (4, 1.0..2.0), (10, OFFSETS)]);
        let heads = heads.with(&[&[0.9, 2.0, 1.0, 3.0, 2.0], &[0.5; 10]]);
        assert_eq!(found("scrfd", &heads.each(&[0..1, 1..5], Level::table)), "face [48, 32, 128, 80]");
        assert_eq!(found("scrfd", &heads.each(&[0..1, 1..5, 5..15], Level::table)), "face [48, 32, 128, 80] [88, 56]");
    }
}

#[test]
fn raw_heads_in_one_table_give_the_same_when_it_is_thinned() {
    let nanodet_plus = vec![distribution_heads(&[8, 16, 32, 64], 3, 8, false).joined(0..35)];
    for outputs in [fastestdet_output(), nanodet_plus] {
        let (mut decoder, sampling) = started(&DecodeSettings::default(), WIDE, &outputs).unwrap();
        let [table] = &decoder.score_tables(decoder.threshold)[..] else { panic!("{}", decoder.name()) };
        let thinned = scene::thinned(&outputs[0], table);
        assert_eq!(thinned.kept_rows.as_ref().unwrap().len(), 1);
        let expected = decoder.decode(&outputs, &sampling).unwrap();
        assert_eq!(decoder.decode(&[thinned], &sampling).unwrap(), expected);
        assert!(decoder.take_doubts().is_empty());
    }
}

#[test]
fn a_broken_value_in_a_raw_head_fails_its_result() {
    for are_logits in [false, true] {
        let good = [distribution_heads(&[8, 16, 32, 64], 3, 8, are_logits).joined(0..35)];
        let (mut decoder, sampling) = started(&DecodeSettings::default(), WIDE, &good).unwrap();
        let object = 35 * (36 * 20 + 3 * 18 + 5);
        for (index, value) in [(36, f32::NAN), (36, f32::INFINITY), (object + 9, f32::NAN)] {
            let mut broken = good.clone();
            broken[0].values[index] = value;
            assert_mentions(&decoder.decode(&broken, &sampling).unwrap_err().to_string(), &["NaN or infinite"]);
        }
    }
}

#[test]
fn a_wrong_description_of_grids_names_the_key_to_change() {
    let outputs = distribution_heads(&[8, 16, 32], 3, 8, false).each(&[0..3, 3..35], Level::table);
    let settings = |columns: &str, grid: GridSettings| {
        let columns = OutputColumns::parse_unnamed(columns).unwrap();
        DecodeSettings { output: OutputSettings { columns, grid, ..OutputSettings::default() }, ..Default::default() }
    };
    let right = || GridSettings { strides: Some(vec![8, 16, 32]), bins: Some(8), ..GridSettings::default() };
    let columns = "scores | distributions";
    assert_eq!(found_on(WIDE, "custom", &settings(columns, right()), &outputs), "2 [48, 32, 128, 80]");
    for (columns, grid, phrase) in [
        (columns, GridSettings { bins: None, ..right() }, "`bins` must say"),
        (columns, GridSettings { bins: Some(7), ..right() }, "check `bins`"),
        (
            columns,
            GridSettings { strides: Some(vec![4, 8, 16]), ..right() },
            "`strides` gives grids of [2880, 720, 180]",
        ),
        (columns, GridSettings { rows_per_cell: Some(vec![1, 1]), ..right() }, "`rows_per_cell` has 2 numbers"),
        (columns, GridSettings { coding: Some(Coding::Priors), ..right() }, "needs `anchors`"),
        ("scores distributions", right(), "with | between them"),
        ("scores | distributions | count", right(), "cannot have count"),
    ] {
        assert_mentions(&started(&settings(columns, grid), WIDE, &outputs).unwrap_err().to_string(), &[phrase]);
    }
    for mut settings in [DecodeSettings::default(), named("nanodet")] {
        settings.output.grid.bins = Some(9);
        assert_mentions(&started(&settings, WIDE, &outputs).unwrap_err().to_string(), &["remove `strides`, `bins`"]);
    }
    let no_grid = [scene::table("output0", &scene::padded(), "x1 y1 x2 y2 score class", PIXELS)];
    let mut only_keys = DecodeSettings::default();
    only_keys.output.grid = right();
    assert_mentions(&started(&only_keys, INPUT, &no_grid).unwrap_err().to_string(), &["Add `columns`, or remove"]);
}

#[test]
fn pytorch_s_lprnet_has_its_characters_first_and_its_blank_last() {
    let plate = InputLayout { width: 94, height: 24, ..INPUT };
    let steps = [3, 0, 0, 3, 0, 2, 3, 3, 1, 3, 3, 3];
    let logits = |index: usize| steps.map(|step| if step == index { 9.0 } else { -20.0 });
    let first = tensor("out", &[1, 4, 12], [0, 1, 2, 3].map(logits).as_flattened());
    for output in [scene::reshaped(first.clone(), &[4, 12]), scene::transposed(first.clone()), first] {
        let outputs = [output];
        for alphabet in [&["AB7"][..], &["AB7-"], &["A", "B", "7", "-"]] {
            let (mut decoder, sampling) = started(&labelled(alphabet, Default::default()), plate, &outputs).unwrap();
            assert_eq!(
                decoder.decode(&outputs, &sampling).unwrap(),
                Findings::Text { text: "AA7B".into(), score: 1.0 }
            );
            assert_mentions(&decoder.usual_preprocess().to_string(), &["bgr, stretch, mean 127.5, std 128"]);
            assert!(decoder.take_doubts().is_empty());
        }
        let error = |settings| started(&settings, plate, &outputs).unwrap_err().to_string();
        assert_mentions(&error(DecodeSettings::default()), &["needs an alphabet"]);
        assert_mentions(&error(labelled(&["ABCDEFG"], DecodeSettings::default())), &["the alphabet has 7 characters"]);
    }
}
