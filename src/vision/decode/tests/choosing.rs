//! A decoder is chosen once. After that, a result with impossible values fails by itself and changes nothing.

use fastrand::Rng;

use super::scene::*;
use super::*;

fn open(settings: &DecodeSettings, outputs: &[Tensor]) -> (Decoder, Sampling) {
    let mut decoder = Decoder::new(settings, &Hints::default(), INPUT, &infos(outputs)).unwrap();
    let sampling = sampling_for(&mut decoder, [SIDE; 2]);
    (decoder, sampling)
}

fn with_value(output: &Tensor, index: usize, value: f32) -> [Tensor; 1] {
    let mut changed = output.clone();
    changed.values[index] = value;
    [changed]
}

/// A layout of the scene, and the places of some of its scores in rows that found nothing.
fn layouts() -> [(&'static str, Tensor, Vec<usize>); 4] {
    let random = &mut Rng::with_seed(7);
    let cells = dense(random, 1);
    [
        ("yolov8", transposed(table("output0", &cells, "cx cy w h scores", PIXELS)), vec![4 * 1344, 84 * 1344 - 1]),
        ("yolov8", table("output0", &cells, "cx cy w h scores", PIXELS), vec![4, 84 * 701 + 50]),
        ("yolov5", table("output", &dense(random, 3), "cx cy w h objectness given_object", PIXELS), vec![85 * 9 + 4]),
        ("yolov10", table("output0", &queries(random), "x1 y1 x2 y2 score class", PIXELS), vec![6 * 250 + 4]),
    ]
}

#[test]
fn one_impossible_score_fails_its_own_result_whenever_it_comes() {
    for (name, good, places) in layouts() {
        for settings in [DecodeSettings::default(), named(name)] {
            let good = [good.clone()];
            let (mut decoder, sampling) = open(&settings, &good);
            // The rounds go beyond the first results, which are looked at more closely. The very first is bad.
            for _ in 0..=FIRST_REVIEWS + 1 {
                for place in &places {
                    for score in [1.02, f32::NAN, f32::INFINITY, -0.5] {
                        let outcome = decoder.decode(&with_value(&good[0], *place, score), &sampling);
                        assert!(outcome.is_err(), "{name} with {score} at {place}: {outcome:?}");
                    }
                }
                assert_eq!(boxes(decoder.decode(&good, &sampling).unwrap().detections()), expected());
                assert!(decoder.is_chosen() && decoder.name() == name && decoder.take_doubts().is_empty());
            }
        }
    }
}

#[test]
fn each_kind_of_impossible_value_is_named_and_rounding_is_none() {
    let good = table("output0", &padded(), "x1 y1 x2 y2 score class", PIXELS);
    let (mut decoder, sampling) = open(&named("yolov10"), std::slice::from_ref(&good));
    for _ in 0..20 {
        decoder.decode(std::slice::from_ref(&good), &sampling).unwrap();
    }
    for (column, value, phrase) in [
        (4, 76.0, "a score is 76"),
        (5, 0.5, "a class is 0.5"),
        (0, f32::NAN, "NaN"),
        (3, f32::INFINITY, "infinite"),
        (2, 10.0, "end before they begin"),
        (2, 60_000.0, "far outside"),
    ] {
        let error = decoder.decode(&with_value(&good, column, value), &sampling).unwrap_err();
        assert_mentions(&error.to_string(), &[phrase]);
    }
    let rounded = decoder.decode(&with_value(&good, 4, 1.0005), &sampling).unwrap();
    assert_eq!(boxes(rounded.detections()), expected());
    assert_eq!(rounded.detections()[0].class.score, 1.0);
}

#[test]
fn values_that_would_fit_another_decoder_do_not_change_the_chosen_one() {
    let rows = |columns| [reshaped(table("result", &OBJECTS, columns, PIXELS), &[3, 7])];
    let as_yolov7 = rows("image x1 y1 x2 y2 class score");
    let as_yolo_nas = rows("image x1 y1 x2 y2 score class");
    let (mut decoder, sampling) = open(&DecodeSettings::default(), &as_yolov7);
    assert!(decoder.decode(&with_value(&as_yolov7[0], 6, 1.02), &sampling).is_err());
    assert!(!decoder.is_chosen());
    decoder.decode(&as_yolov7, &sampling).unwrap();
    for _ in 0..2 * REVIEW_INTERVAL {
        assert!(decoder.decode(&as_yolo_nas, &sampling).is_err());
        assert_eq!(boxes(decoder.decode(&as_yolov7, &sampling).unwrap().detections()), expected());
    }
    assert_eq!(decoder.name(), "yolov7");
}

#[test]
fn variants_that_always_agree_do_not_stay_open() {
    let outputs = [tensor("result", &[1, 7], &[0.0, 20.0, 30.0, 80.0, 90.0, 1.0, 1.0])];
    let (mut decoder, sampling) = open(&DecodeSettings::default(), &[tensor("result", &[0, 7], &[])]);
    decoder.decode(&outputs, &sampling).unwrap();
    assert_eq!(decoder.open_names(), ["yolov7", "yolo-nas"]);
    for _ in 0..10 {
        decoder.decode(&outputs, &sampling).unwrap();
    }
    assert!(decoder.is_chosen());
}

#[test]
fn a_result_that_is_refused_for_its_family_s_input_leaves_the_decoder_as_it_was() {
    let (mut decoder, sampling) = open(&DecodeSettings::default(), &[filled("output0", &[1, 100, 6], 0.0)]);
    let as_rtdetr = [table("output0", &padded(), "cx cy w h score class", FRACTIONS)];
    assert!(decoder.decode(&as_rtdetr, &sampling).is_err());
    let as_yolov10 = [table("output0", &padded(), "x1 y1 x2 y2 score class", PIXELS)];
    assert_eq!(boxes(decoder.decode(&as_yolov10, &sampling).unwrap().detections()), expected());
}
