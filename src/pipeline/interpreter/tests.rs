//! The interpreter on made-up outputs, with no engine and no thread.

use std::time::Duration;

use super::*;
use crate::backend::{Outputs, Signature};
use crate::camera::{Captured, test_pattern};
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::item::FramePart;
use crate::pipeline::messages::Event;
use crate::pipeline::spec::{ModelSpec, PlaceSpec, Tracking};
use crate::vision::findings::Class;
use crate::vision::{
    ClassChoice, DecodeSettings, DecoderKind, Element, Happening, Shape, Tensor, TensorInfo, Tiles, Tiling,
};

const SIDE: usize = 64;
const FPS: f64 = 10.0;

/// A zone that covers the whole picture, and counts one label.
fn zone(name: &str, camera: &str, label: &str) -> PlaceSpec {
    let shape = Shape::Zone { polygon: vec![[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]] };
    PlaceSpec { name: name.into(), camera: camera.into(), shape, classes: Some(vec![ClassChoice::Label(label.into())]) }
}

fn tensor_info(name: &str, shape: &[usize]) -> TensorInfo {
    TensorInfo { name: name.into(), shape: shape.into(), element: Element::F32 }
}

/// A detector of one box, on the cameras `a` and `b`.
fn setup(labels: &[&str], places: Vec<PlaceSpec>) -> Setup {
    let kind = DecoderKind::named("yolov10");
    let model = ModelSpec {
        name: "m".into(),
        decode: DecodeSettings { kind, labels: Some(labels.iter().collect()), ..DecodeSettings::default() },
        tracking: Some(Tracking { places, ..Tracking::default() }),
        ..ModelSpec::default()
    };
    let signature = Signature {
        inputs: vec![tensor_info("image", &[1, 3, SIDE, SIDE])],
        outputs: vec![tensor_info("boxes", &[1, 1, 6])],
    };
    let facts = ModelFacts::new(crate::model::Metadata::default(), signature);
    let setup = Setup::new(&model, Some(Arc::new(Interpretation::new(&model, &facts).unwrap())));
    setup.with_camera("a", Some(FPS)).unwrap().with_camera("b", Some(FPS)).unwrap()
}

fn interpreter(places: Vec<PlaceSpec>) -> Interpreter {
    Interpreter::new(Identity::new("gate"), setup(&["person", "car"], places), PlaceTotals::new(), Numbering::default())
}

/// Each part of the frame gives the same box, with that score and class.
fn interpret_parts(
    interpreter: &mut Interpreter,
    camera: &str,
    frame: u64,
    found: (f32, u8),
    parts: &[FramePart],
) -> Interpreted {
    let captured = Captured::new(frame, test_pattern([SIDE; 2]).unwrap(), Instant::now());
    let preprocess = interpreter.setup.interpretation.as_ref().unwrap().preprocess.clone();
    let output = |part: &FramePart| {
        let values = vec![16.0, 16.0, 32.0, 48.0, found.0, found.1.into()];
        let outputs = Outputs::ready(vec![Tensor { values, ..Tensor::empty(tensor_info("boxes", &[1, 1, 6])) }]);
        EngineOutput { outputs, framing: Some(part.cut_from(&captured.frame, &preprocess).1) }
    };
    let items = parts.iter().map(output).collect();
    let job = JobOutputs {
        camera: Some(camera),
        stamp: captured.stamp,
        thumbnail: None,
        subject: None,
        threshold: None,
        device_time: 0.0,
        items,
    };
    interpreter.interpret(job, &|| None, captured.stamp.at + Duration::from_millis(7))
}

fn see(interpreter: &mut Interpreter, camera: &str, frame: u64, score: f32, class_id: u8) -> Interpreted {
    interpret_parts(interpreter, camera, frame, (score, class_id), &[FramePart::Whole])
}

fn names(events: &[PendingEvent]) -> Vec<String> {
    let name = |pending: &PendingEvent| match &pending.event {
        Event::Track(event) => match &event.occurrence.happening {
            Happening::ZoneEnter { zone, .. } => format!("enter {zone}"),
            Happening::ZoneLeave { zone, .. } => format!("leave {zone}"),
            other => other.name().into(),
        },
        other => panic!("{other:?}"),
    };
    events.iter().map(name).collect()
}

fn entries(interpreter: &Interpreter, zone: &str) -> u64 {
    interpreter.totals().get(&format!("zones/{zone}")).map_or(0, |counts| counts.values().map(|of| of.inward).sum())
}

#[test]
fn the_items_of_a_job_are_merged_in_the_cameras_pixels() {
    let quarter =
        |corners| FramePart::Around(Detection::new(Class { label: "a".into(), class_id: 0, score: 1.0 }, corners));
    let parts = [quarter([0.0, 0.0, 32.0, 32.0]), quarter([32.0, 32.0, 64.0, 64.0])];
    let Ok(result) = interpret_parts(&mut interpreter(Vec::new()), "a", 0, (0.9, 0), &parts).result else { panic!() };
    let boxes: Vec<_> = result.findings.detections().iter().map(|found| found.corners).collect();
    assert_eq!(boxes, [[8.0, 8.0, 16.0, 24.0], [40.0, 40.0, 48.0, 56.0]]);
    assert_eq!(result.latency_ms, 7.0);
}

#[test]
fn the_boxes_of_tiles_that_a_job_lacks_are_kept_until_they_may_be_wrong() {
    let tiled = |tiles: [usize; 2], of: &Setup| {
        let mut model = ModelSpec { cameras: vec!["a".into()], ..(*of.model).clone() };
        model.on_all_cameras.tiles = Some(Tiles::Grid(tiles));
        Setup { model: Arc::new(model), ..of.clone() }
    };
    let first = tiled([4, 4], &setup(&["person"], Vec::new()));
    let tiling = Tiling { tiles: Some(Tiles::Grid([4, 4])), ..Tiling::default() };
    let parts = tiling.parts([SIDE as i32; 2], [SIDE; 2]);
    let [region, corner] = [0, 16].map(|index| FramePart::Part(parts[index]));
    let boxes_after = |trouble: &dyn Fn(&mut Interpreter)| {
        let mut interpreter = interpreter(Vec::new());
        interpreter.configure(first.clone());
        interpret_parts(&mut interpreter, "a", 0, (0.9, 0), &[region.clone(), corner.clone()]);
        trouble(&mut interpreter);
        let result = interpret_parts(&mut interpreter, "a", 2, (0.9, 0), std::slice::from_ref(&region)).result;
        result.ok().unwrap().findings.detections().len()
    };
    assert_eq!(boxes_after(&|interpreter| drop(interpreter.configure(first.clone()))), 2);
    assert_eq!(boxes_after(&|interpreter| drop(interpreter.interrupt("b"))), 2);
    assert_eq!(boxes_after(&|interpreter| drop(interpreter.interrupt("a"))), 1);
    assert_eq!(boxes_after(&|interpreter| drop(see(interpreter, "a", 1, 7.0, 0))), 1);
    assert_eq!(boxes_after(&|interpreter| drop(interpreter.configure(tiled([2, 2], &first)))), 1);
    let other_decoder = tiled([4, 4], &setup(&["person"], Vec::new()));
    assert_eq!(boxes_after(&|interpreter| drop(interpreter.configure(other_decoder.clone()))), 1);
}

#[test]
fn an_impossible_result_is_dropped_and_disturbs_no_track_on_either_camera() {
    for impossible in [1.02, 7.0, f32::INFINITY] {
        let mut interpreter = interpreter(vec![zone("near", "a", "person"), zone("far", "b", "person")]);
        for frame in 0..200 {
            assert!(see(&mut interpreter, "a", frame, 0.9, 0).result.is_ok());
            let is_impossible = frame % 20 == 0;
            let result = see(&mut interpreter, "b", frame, if is_impossible { impossible } else { 0.9 }, 0).result;
            assert_eq!(result.err().map(|dropped| dropped.fails_model), is_impossible.then_some(false), "{frame}");
        }
        assert_eq!([entries(&interpreter, "near"), entries(&interpreter, "far")], [1, 1]);
        assert_eq!(interpreter.numbering().next_result, 390);
    }
}

#[test]
fn a_model_fails_only_when_impossible_results_last_on_all_its_cameras() {
    let mut interpreter = interpreter(vec![zone("far", "b", "person")]);
    let mut events = Vec::new();
    let mut failures = Vec::new();
    for frame in 0..100 {
        for (camera, good_frames) in [("a", 50), ("b", 20)] {
            let interpreted = see(&mut interpreter, camera, frame, if frame < good_frames { 0.9 } else { 7.0 }, 0);
            events.extend(names(&interpreted.events).into_iter().filter(|name| name.ends_with("far")));
            failures.extend(interpreted.result.is_err_and(|dropped| dropped.fails_model).then_some(frame));
        }
    }
    assert_eq!(events, ["enter far"], "the stay is held while nothing can be seen");
    assert_eq!(failures[0], 70);
    assert!(see(&mut interpreter, "a", 100, 0.9, 0).result.is_ok());
    assert!(see(&mut interpreter, "b", 100, 7.0, 0).result.is_err_and(|dropped| !dropped.fails_model));
    for frame in 101..120 {
        assert!(see(&mut interpreter, "b", frame, 0.9, 0).events.is_empty(), "the stay goes on");
    }
}

#[test]
fn tracks_go_by_label_when_new_weights_number_their_classes_differently() {
    let places = || vec![zone("people", "a", "person"), zone("cars", "a", "car")];
    let mut interpreter = interpreter(places());
    for frame in 0..20 {
        see(&mut interpreter, "a", frame, 0.9, 0);
    }
    assert!(interpreter.configure(setup(&["car", "person"], places()).with_weights(Some("second".into()))).is_empty());
    for frame in 20..50 {
        let interpreted = see(&mut interpreter, "a", frame, 0.9, 1);
        let Ok(result) = interpreted.result else { panic!() };
        let found = &result.findings.detections()[0];
        assert_eq!((&*found.class.label, found.class.class_id, found.track_id), ("person", 1, Some(1)));
        assert!(interpreted.events.is_empty());
    }
    let without_people = setup(&["dog", "car"], vec![zone("cars", "a", "car")]).with_weights(Some("third".into()));
    assert_eq!(names(&interpreter.configure(without_people)), ["leave people", "track_end"]);
    assert_eq!([entries(&interpreter, "people"), entries(&interpreter, "cars")], [1, 0]);
}

#[test]
fn stays_go_by_label_when_a_restart_brings_new_weights() {
    let places = || vec![zone("people", "a", "person")];
    let mut before = interpreter(places());
    for frame in 0..20 {
        see(&mut before, "a", frame, 0.9, 0);
    }
    let setup = setup(&["car", "person"], places()).with_weights(Some("second".into()));
    let mut after = Interpreter::new(Identity::new("gate"), setup, before.totals(), Numbering::default());
    assert!(after.restore(&before.stays()).unwrap().is_empty());
    for frame in 0..20 {
        assert!(see(&mut after, "a", frame, 0.9, 1).events.is_empty());
    }
    assert_eq!(names(&after.end_tracks("a", Reason::Ended)), ["leave people", "track_end"]);
    let counts = after.totals()["zones/people"]["person"];
    assert_eq!([counts.inward, counts.outward], [1, 1]);
}

#[test]
fn new_names_for_the_same_weights_rename_a_track_and_count_nobody_again() {
    let mut interpreter = interpreter(vec![zone("door", "a", "person")]);
    for frame in 0..20 {
        see(&mut interpreter, "a", frame, 0.9, 0);
    }
    assert!(interpreter.configure(setup(&["guest", "person"], vec![zone("door", "a", "guest")])).is_empty());
    let interpreted = see(&mut interpreter, "a", 20, 0.9, 0);
    let Ok(result) = interpreted.result else { panic!() };
    let found = &result.findings.detections()[0];
    assert_eq!((&*found.class.label, found.track_id), ("guest", Some(1)));
    assert!(interpreted.events.is_empty());
}

#[test]
fn one_unusable_camera_fails_no_model_while_the_other_is_idle() {
    let mut interpreter = interpreter(Vec::new());
    see(&mut interpreter, "a", 0, 0.9, 0);
    interpreter.interrupt("a");
    for frame in 0..100 {
        assert!(see(&mut interpreter, "b", frame, 7.0, 0).result.is_err_and(|dropped| !dropped.fails_model));
    }
}

#[test]
fn totals_follow_a_zone_to_another_camera_and_outlast_its_removal() {
    let mut interpreter = interpreter(Vec::new());
    for (round, camera) in [Some("a"), Some("b"), None, Some("a")].into_iter().enumerate() {
        interpreter
            .configure(setup(&["person"], camera.map(|camera| zone("door", camera, "person")).into_iter().collect()));
        for frame in 0..20 {
            see(&mut interpreter, camera.unwrap_or("a"), 20 * round as u64 + frame, 0.9, 0);
        }
    }
    assert_eq!(names(&interpreter.end_tracks("a", Reason::Ended)), ["leave door", "track_end"]);
    let counts = interpreter.totals()["zones/door"]["person"];
    assert_eq!([counts.inward, counts.outward], [3, 3]);
}
