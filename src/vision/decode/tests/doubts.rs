//! What is not read rightly is doubted aloud.

use fastrand::Rng;

use super::scene::*;
use super::*;

#[test]
fn permuted_and_rescaled_columns_give_the_right_boxes_or_a_doubt() {
    let random = &mut Rng::with_seed(15);
    let forms = ["x1 y1 x2 y2", "y1 x1 y2 x2", "cx cy w h", "cy cx h w", "x1 y1 w h", "x1 x2 y1 y2", "w h cx cy"];
    let mut right = 0;
    let mut doubted = 0;
    for case in 0..800 {
        let (rows, rest) = match case % 5 {
            0 => (dense(random, 1), vec!["scores"]),
            1 => (dense(random, 1), vec!["score", "class"]),
            2 => (dense(random, 3), vec!["objectness", "given_object"]),
            3 => (queries(random), vec![random.choice(["score class", "class score", "scores", "logits"]).unwrap()]),
            _ => (padded(), vec!["score", "class"]),
        };
        let mut form: Vec<&str> = random.choice(forms).unwrap().split(' ').collect();
        if random.u8(..4) == 0 {
            random.shuffle(&mut form);
        }
        let form = form.join(" ");
        let mut blocks = [vec![&*form], rest].concat();
        if random.u8(..3) == 0 {
            random.shuffle(&mut blocks);
        }
        let columns = blocks.join(" ");
        let unit = random.choice([PIXELS, PIXELS, FRACTIONS, FRACTIONS, 0.5, 2.0, 100.0 * FRACTIONS]).unwrap();
        let mut output = table("out", &rows, &columns, unit);
        if rows.len() > 300 && random.bool() {
            output = transposed(output);
        }
        match automatic(&[output]) {
            Ok(outcome) if boxes(outcome.findings.detections()) == expected() => right += 1,
            Ok(outcome) if outcome.doubts.is_empty() => {
                panic!("{} rows of {columns} × {unit}: {outcome:?}", rows.len())
            }
            _ => doubted += 1,
        }
    }
    assert!(right > 10 && doubted > 100, "{right} right and {doubted} doubted");
}

#[test]
fn a_wrong_decoder_fails_with_what_is_impossible_and_the_one_that_fits() {
    let random = &mut Rng::with_seed(5);
    let cells = dense(random, 1);
    let few = queries(random);
    let cases: [(&str, Vec<Tensor>, &[&str]); 5] = [
        (
            "yolov10",
            vec![table("output0", &few, "cx cy w h score class", FRACTIONS)],
            &["as fractions would be", "decoder = \"rtdetr\""],
        ),
        (
            "yolov8",
            vec![table("out", &cells, "x1 y1 x2 y2 score class", PIXELS)],
            &["outside 0 to 1", "decoder = \"deepstream-yolo\""],
        ),
        (
            "yolov10",
            vec![table("out", &few, "x1 y1 x2 y2 class score", PIXELS)],
            &["columns = \"x1 y1 x2 y2 score class\""],
        ),
        ("yolov8", vec![table("out", &cells, "cy cx h w scores", PIXELS)], &["y comes before x"]),
        ("yolov8", vec![filled("out", &[1, 84, 1344], f32::NAN)], &["NaN", "precision = \"fp32\""]),
    ];
    for (decoder, outputs, phrases) in cases {
        assert_mentions(&attempt(&named(decoder), &Hints::default(), &outputs).unwrap_err(), phrases);
    }
}

#[test]
fn a_wrong_decoder_whose_values_are_possible_is_warned_of() {
    let random = &mut Rng::with_seed(6);
    let cells = dense(random, 1);
    let few = queries(random);
    let tensorflow = [("boxes", "y1 x1 y2 x2"), ("scores", "score"), ("classes", "coco_id")]
        .map(|(name, columns)| table(&format!("detection_{name}:0"), &few, columns, FRACTIONS));
    let cases: [(&str, Vec<Tensor>, &[&str]); 5] = [
        (
            "yolov8",
            vec![table("out", &dense(random, 3), "cx cy w h objectness given_object", PIXELS)],
            &["those of yolov5"],
        ),
        ("nms", [&tensorflow[..], &[filled("num_detections:0", &[1], 300.0)]].concat(), &["those of tensorflow"]),
        (
            "ssd",
            vec![table("boxes", &cells, "x1 y1 x2 y2", FRACTIONS), table("confs", &cells, "scores", PIXELS)],
            &["background", "\"yolov4\""],
        ),
        (
            "detr",
            vec![table("logits", &few, "logits", PIXELS), table("boxes", &few, "cx cy w h", FRACTIONS)],
            &["background", "\"rtdetr\""],
        ),
        ("yolov10", vec![table("out", &cells, "x1 y1 x2 y2 score class", PIXELS)], &["several boxes", "nms = true"]),
    ];
    for (decoder, outputs, phrases) in cases {
        assert_mentions(&attempt(&named(decoder), &Hints::default(), &outputs).unwrap().doubts.concat(), phrases);
    }
}

#[test]
fn an_objectness_that_comes_last_and_classes_that_count_from_one_are_warned_of() {
    let random = &mut Rng::with_seed(10);
    let last = [table("out", &dense(random, 3), "cx cy w h given_object objectness", PIXELS)];
    let as_yolov5 = attempt(&named("yolov5"), &Hints::default(), &last).unwrap();
    assert_mentions(&as_yolov5.doubts.concat(), &["the last score like an objectness", "`columns`"]);
    assert_mentions(&automatic(&last).unwrap().doubts.concat(), &["only the values suggest"]);
    let from_one = table("out", &dense(random, 1), "x1 y1 x2 y2 score class_from_one", PIXELS);
    assert_mentions(&automatic(&[from_one]).unwrap().doubts.concat(), &["class 80", "`class_offset`"]);
}

#[test]
fn auto_asks_only_about_the_readings_that_the_values_leave() {
    let rows = dense(&mut Rng::with_seed(8), 1);
    let error = automatic(&[table("output", &rows, "cx cy w h one scores", PIXELS)]).unwrap_err();
    assert_mentions(&error, &["could be yolov5 or yolox-decoded. Say which with `decoder`"]);
    let outputs = [table("output", &rows, "cx cy w h one scores", PIXELS)];
    let outcome = attempt(&named("yolox-decoded"), &Hints::default(), &outputs).unwrap();
    assert_eq!(boxes(outcome.findings.detections()), expected());
    assert_mentions(&automatic(&[filled("mask", &[1, 21, 64, 64], 0.0)]).unwrap_err(), &["no decoder is known"]);
}

#[test]
fn a_family_that_shows_only_later_is_asked_about_if_it_needs_another_input() {
    let nothing = [filled("output0", &[1, 100, 6], 0.0)];
    let mut decoder = Decoder::new(&DecodeSettings::default(), &Hints::default(), INPUT, &infos(&nothing)).unwrap();
    decoder.study(&nothing).unwrap();
    let sampling = sampling_for(&mut decoder, [SIDE; 2]);
    let outputs = [table("output0", &padded(), "cx cy w h score class", FRACTIONS)];
    assert_mentions(&decoder.decode(&outputs, &sampling).unwrap_err().to_string(), &["Set decoder = \"rtdetr\""]);
}

#[test]
fn labels_that_contradict_the_model_are_named() {
    let outputs = [table("output0", &padded(), "x1 y1 x2 y2 score class", PIXELS)];
    let with = |labels: Option<Labels>| DecodeSettings { labels, ..DecodeSettings::default() };
    let hints = Hints { labels: Labels::coco(80), ..Hints::default() };
    let frigate = with(Some(Labels::coco(91).unwrap().names().skip(1).chain(["hair brush"]).collect()));
    assert_mentions(&attempt(&frigate, &hints, &outputs).unwrap_err(), &["91 labels", "names 80 classes"]);
    assert_mentions(&attempt(&frigate, &Hints::default(), &outputs).unwrap().doubts.concat(), &["without gaps"]);
    let too_few = labelled(&["a", "b"], DecodeSettings::default());
    assert_mentions(&attempt(&too_few, &Hints::default(), &outputs).unwrap().doubts.concat(), &["class 2", "2 labels"]);

    let dense = [transposed(table("output0", &dense(&mut Rng::with_seed(9), 1), "cx cy w h scores", PIXELS))];
    let one_short = with(Some(Labels::coco(80).unwrap().names().skip(1).collect()));
    assert_mentions(&attempt(&one_short, &Hints::default(), &dense).unwrap_err(), &["79 labels", "finds 80 classes"]);
    // A file that is numbered from 1.
    let outcome = attempt(&with(Labels::coco(81)), &Hints::default(), &dense).unwrap();
    assert_eq!(boxes(outcome.findings.detections()), expected());
}
