//! Alerts, attributes and speeds, on scripted boxes at 10 FPS.

use std::sync::{Arc, LazyLock};
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};

use crate::backend::{Outputs, Signature};
use crate::camera::{Captured, test_pattern};
use crate::config;
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::interpreter::{CascadeVote, Interpreter, JobOutputs, Numbering, PlaceTotals, Setup};
use crate::pipeline::item::{EngineOutput, FramePart};
use crate::pipeline::messages::{Identity, PendingEvent};
use crate::vision::{Element, Frame, Reason, Tensor, TensorInfo, Vote};

const SIZE: [usize; 2] = [768, 576];
const MAX_BOXES: usize = 20;
/// The zone is the picture's right half, and the line its left edge. A pixel is 5 cm of ground.
const SITE: &str = "
    [cameras.c]
    source = 'test://'
    ground = { picture = [[0, 0], [1, 0], [1, 1], [0, 1]], metres = [[0, 0], [38.4, 0], [38.4, 28.8], [0, 28.8]] }
    [models.m]
    sim_ms = 1
    decoder = 'yolov10'
    labels = ['person', 'car']
    zones.z.polygon = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
    lines.l = { from = [0.5, 1], to = [0.5, 0] }
    lines.edge = { from = [0.96, 1], to = [0.96, 0] }
    [models.plate]
    sim_ms = 1
    on = 'm'
    on_classes = ['car']
";

/// Left, top, right, bottom, score and class.
type Row = [f32; 6];

fn person(x: f32, row: u8) -> Row {
    let top = 30.0 + 100.0 * f32::from(row);
    [x - 15.0, top, x + 15.0, top + 80.0, 0.9, 0.0]
}

fn car(x: f32) -> Row {
    [x - 40.0, 300.0, x + 40.0, 350.0, 0.9, 1.0]
}

fn info(name: &str, shape: &[usize]) -> TensorInfo {
    TensorInfo { name: name.into(), shape: shape.into(), element: Element::F32 }
}

fn setup_of(text: String) -> Setup {
    let spec = config::Config::of_generated(text).unwrap().spec;
    let signature = Signature {
        inputs: vec![info("image", &[1, 3, SIZE[1], SIZE[0]])],
        outputs: vec![info("boxes", &[1, MAX_BOXES, 6])],
    };
    let facts = ModelFacts::new(Default::default(), signature);
    let interpretation = Interpretation::new(&spec.models[0], &facts).unwrap();
    let setup = Setup::new(&spec.models[0], Some(Arc::new(interpretation)));
    setup.within(&spec).unwrap().with_camera("c", Some(10.0)).unwrap()
}

fn setup(alert: &str) -> Setup {
    setup_of(format!("{SITE}\n[alerts.a]\n{alert}"))
}

struct Rig {
    interpreter: Interpreter,
    frame: u64,
    time: SystemTime,
    /// Each has the frame after which it came as `after`, and that of its picture as `picture`.
    events: Vec<Value>,
    boxes: Value,
}

impl Rig {
    fn new(setup: Setup) -> Self {
        let interpreter = Interpreter::new(Identity::new("gate"), setup, PlaceTotals::new(), Numbering::default());
        Self { interpreter, frame: 0, time: SystemTime::now(), events: Vec::new(), boxes: Value::Null }
    }

    fn note(&mut self, events: Vec<PendingEvent>) {
        for event in events {
            let mut fields = json!(event.event);
            fields["after"] = self.frame.into();
            fields["picture"] = json!(event.frame().map(|captured| captured.stamp.number));
            self.events.push(fields);
        }
    }

    fn see(&mut self, rows: &[Row]) {
        static PIXELS: LazyLock<Frame> = LazyLock::new(|| test_pattern(SIZE).unwrap());
        let mut captured = Captured::new(self.frame, PIXELS.clone(), Instant::now());
        captured.stamp.time = self.time;
        let mut values = rows.concat();
        values.resize(6 * MAX_BOXES, 0.0);
        let outputs = Outputs::ready(vec![Tensor::new(info("boxes", &[1, MAX_BOXES, 6]), values)]);
        let preprocess = &self.interpreter.setup.interpretation.as_ref().unwrap().preprocess;
        let items = vec![EngineOutput { outputs, framing: Some(FramePart::Whole.cut_from(&PIXELS, preprocess).1) }];
        let stamp = captured.stamp;
        let job = JobOutputs {
            camera: Some("c"),
            stamp,
            thumbnail: None,
            subject: None,
            threshold: None,
            device_time: 0.0,
            items,
        };
        let interpreted = self.interpreter.interpret(job, &|| Some(Arc::new(captured.clone())), stamp.at);
        self.boxes = json!(interpreted.result.map_err(|dropped| dropped.cause).unwrap().findings.detections());
        self.note(interpreted.events);
        self.frame += 1;
    }

    /// `scene` gets the number of the step.
    fn play(&mut self, frames: u16, scene: impl Fn(f32) -> Vec<Row>) {
        (0..frames).for_each(|step| self.see(&scene(step.into())));
    }

    fn read_plate(&mut self, text: &str) {
        let vote = Vote { value: text.into(), score: 0.9, is_text: true, crop_size: 50.0 };
        let track_id = self.boxes[0]["track_id"].as_u64().unwrap();
        self.interpreter.add_vote("c", CascadeVote { cascade: "plate".into(), track_id, vote });
    }

    /// A car goes through the whole picture to the right, and is over the line from its 9th frame on. `plate` gives
    /// each frame's reading.
    fn drive(&mut self, plate: impl Fn(u8) -> Option<&'static str>) {
        for step in 0..28 {
            self.see(&[car(220.0 + 20.0 * f32::from(step))]);
            plate(step).into_iter().for_each(|text| self.read_plate(text));
        }
        self.play(30, |_| Vec::new());
    }

    /// Returns those fields of each alert and each end of one.
    fn alerts(&self, fields: &[&str]) -> Value {
        let alerts = self.events.iter().filter(|event| event["alert"].is_string());
        alerts.map(|event| fields.iter().map(|field| event[field].clone()).collect::<Value>()).collect()
    }

    fn restart(&mut self, setup: Setup) {
        let events = self.interpreter.end_tracks_outside_zones("c");
        self.note(events);
        let saved = serde_json::to_string(&self.interpreter.stays()).unwrap();
        self.interpreter = Self::new(setup).interpreter;
        let events = self.interpreter.restore(&serde_json::from_str(&saved).unwrap()).unwrap();
        self.note(events);
    }
}

#[test]
fn a_long_stay_is_raised_once_while_it_lasts_and_ends_with_its_whole_length() {
    let mut rig = Rig::new(setup("stays = '3s'"));
    // One stays for 8 s and is hidden for two of them. The other vanishes after 2 s, and is waited for in vain.
    rig.play(20, |_| vec![person(420.0, 0), person(600.0, 2)]);
    rig.play(20, |_| vec![person(420.0, 0)]);
    rig.play(20, |_| Vec::new());
    rig.play(17, |_| vec![person(420.0, 0)]);
    rig.play(20, |step| vec![person(420.0 - 10.0 * step, 0)]);
    rig.play(400, |_| Vec::new());
    let expected = json!([["alert", "z", 1, 3.0, 30, null], ["alert_ended", "z", 1, 8.0, null, "left"]]);
    assert_eq!(rig.alerts(&["event", "zone", "track_id", "value", "picture", "reason"]), expected);
}

#[test]
fn a_crowd_is_one_alert_through_a_hidden_member_and_an_exchange_and_another_when_it_forms_again() {
    let mut rig = Rig::new(setup("more_than = 2\nclasses = ['person']"));
    let two_and = |others: Vec<Row>| [vec![person(600.0, 0), person(600.0, 1), car(700.0)], others].concat();
    let comes = |step: f32| (300.0 + 10.0 * step).min(450.0);
    let goes = |step: f32| (450.0 - 10.0 * step).max(300.0);
    rig.play(30, |_| two_and(Vec::new()));
    assert_eq!(rig.alerts(&["event"]), json!([]));
    rig.play(30, |step| two_and(vec![person(comes(step), 3)]));
    rig.play(30, |_| two_and(Vec::new()));
    rig.play(10, |_| two_and(vec![person(450.0, 3)]));
    rig.play(30, |step| two_and(vec![person(goes(step), 3), person(comes(step - 4.0), 4)]));
    assert_eq!(rig.alerts(&["event", "value", "track_id"]), json!([["alert", 3, 4]]));
    assert_eq!(rig.interpreter.active_alerts("c", "a"), 1);
    rig.play(40, |step| two_and(vec![person(300.0, 3), person(goes(step), 4)]));
    rig.play(30, |step| two_and(vec![person(comes(step), 3), person(comes(step - 8.0), 4)]));
    let events = rig.interpreter.end_tracks("c", Reason::Ended);
    rig.note(events);
    assert_eq!(
        rig.alerts(&["event", "value"]),
        json!([["alert", 3], ["alert_ended", 3], ["alert", 3], ["alert_ended", 4]])
    );
}

#[test]
fn a_crossing_counts_in_its_direction_and_for_its_classes_and_not_during_the_cooldown() {
    let mut rig = Rig::new(setup("line = 'l'\ncrosses = 'out'\nclasses = ['person']\ncooldown = '10s'"));
    // Both go in and out every 6 s.
    let x = |step: f32| 309.0 + 5.0 * (30.0 - (step % 60.0 - 30.0).abs());
    rig.play(300, |step| vec![person(x(step), 0), car(x(step))]);
    let expected = json!([["l", "out", "person", 45], ["l", "out", "person", 165], ["l", "out", "person", 285]]);
    assert_eq!(rig.alerts(&["line", "direction", "label", "frame"]), expected);
}

#[test]
fn hours_may_run_over_midnight_and_a_stay_from_before_them_is_raised_when_they_begin() {
    let at = |hour, minute| {
        let local = jiff::civil::date(2027, 1, 5).at(hour, minute, 0, 0);
        SystemTime::try_from(jiff::tz::TimeZone::system().to_timestamp(local).unwrap()).unwrap()
    };
    for (between, quiet, watched) in
        [("['22:00', '6:00']", at(6, 0), at(5, 59)), ("[09:00:00, '24:00']", at(8, 59), at(9, 0))]
    {
        let mut rig = Rig::new(setup(&format!("stays = 1\nbetween = {between}")));
        rig.time = quiet;
        rig.play(50, |_| vec![person(600.0, 0)]);
        rig.time = watched;
        rig.play(50, |_| vec![person(600.0, 0)]);
        assert_eq!(rig.alerts(&["after", "value"]), json!([[50, 5.0]]), "{between}");
    }
}

#[test]
fn a_list_waits_for_the_plate_and_the_alert_keeps_the_picture_and_the_time_of_the_crossing() {
    const UNLISTED: &str = "line = 'l'\ncrosses = 'in'\nattribute = 'plate'\nnone_of = ['ad 799-kb']";
    let mut rig = Rig::new(setup(UNLISTED));
    // At the line, each has only been misread, as the other.
    rig.drive(|step| [(step == 9).then_some("XY123"), (step > 13).then_some("AD799KB")].into_iter().flatten().next());
    assert_eq!(rig.alerts(&["event"]), json!([]));
    rig.drive(|step| [(step == 9).then_some("AD799KB"), (step > 13).then_some("XY123")].into_iter().flatten().next());
    let plate = json!({"plate": {"value": "XY123", "score": 0.9, "votes": 3}});
    assert_eq!(rig.alerts(&["frame", "picture", "after", "attributes"]), json!([[58 + 9, 58 + 9, 58 + 17, plate]]));
    let ends = rig.events.iter().filter(|event| event["event"] == "track_end");
    assert_eq!(
        ends.map(|end| end["attributes"]["plate"]["value"].clone()).collect::<Value>(),
        json!(["AD799KB", "XY123"])
    );

    // A covered plate is on no list. A walker has no plate to read, and is no unknown car.
    let mut rig = Rig::new(setup(UNLISTED));
    rig.drive(|_| None);
    rig.play(200, |step| vec![person((300.0 + 5.0 * step).min(500.0), 0)]);
    assert_eq!(rig.alerts(&["label", "picture", "attributes"]), json!([["car", 9, null]]));
}

#[test]
fn a_stays_alert_follows_an_attribute_that_changes() {
    let mut rig = Rig::new(setup("stays = 0\nattribute = 'plate'\none_of = ['open']"));
    for state in ["shut", "open", "shut", "open"] {
        for _ in 0..60 {
            rig.see(&[car(600.0)]);
            rig.read_plate(state);
        }
    }
    assert_eq!(rig.alerts(&["event", "after"]), json!([["alert", 71], ["alert_ended", 131], ["alert", 191]]));
}

#[test]
fn readings_that_waver_neither_end_a_stays_alert_nor_raise_it_again() {
    let mut rig = Rig::new(setup("stays = 0\nattribute = 'plate'\none_of = ['open']"));
    for step in 0..400 {
        rig.see(&[car(600.0)]);
        rig.read_plate(["open", "shut", "shut", "open"][step % 4]);
    }
    assert_eq!(rig.alerts(&["event"]), json!([["alert"]]));
}

#[test]
fn a_stay_that_is_over_before_its_plate_is_known_or_within_one_result_is_still_raised() {
    let mut rig = Rig::new(setup("stays = 0\nattribute = 'plate'\nnone_of = ['AD799KB']"));
    rig.drive(|_| None);
    rig.drive(|step| (step == 20).then_some("AD799KB"));
    assert_eq!(rig.alerts(&["event", "track_id", "picture"]), json!([["alert", 1, 9], ["alert_ended", 1, null]]));

    let narrow = SITE.replace("[[0.5, 0], [1, 0], [1, 1], [0.5, 1]]", "[[0.5, 0], [0.54, 0], [0.54, 1], [0.5, 1]]");
    let mut rig = Rig::new(setup_of(narrow + "[alerts.a]\nstays = 0"));
    rig.play(9, |step| vec![car(90.0 + 70.0 * step)]);
    assert_eq!(rig.alerts(&["event", "after"]), json!([["alert", 5], ["alert_ended", 5]]));
}

#[test]
fn a_box_that_jumps_is_no_speed_even_at_a_low_rate() {
    let mut rig = Rig::new(setup("faster_than = '1m/s'"));
    for step in 0..20 {
        rig.see(&[person(if step == 1 || step == 10 { 630.0 } else { 600.0 }, 0)]);
        rig.frame += 9;
    }
    assert_eq!([rig.alerts(&["value"]), rig.boxes[0]["speed"].clone()], [json!([]), json!(0.0)]);
}

#[test]
fn a_new_private_area_ends_the_stays_in_it_and_a_stay_is_summed_under_the_label_that_it_began_with() {
    let mut rig = Rig::new(setup("stays = 1"));
    rig.play(30, |_| vec![car(600.0)]);
    rig.play(30, |_| vec![[560.0, 300.0, 640.0, 350.0, 0.9, 0.0]]);
    let private = SITE.replace(
        "source = 'test://'",
        "source = 'test://'\nprivacy = [[0.7, 0.4], [0.9, 0.4], [0.9, 0.7], [0.7, 0.7]]",
    );
    let events = rig.interpreter.configure(setup_of(private + "[alerts.a]\nstays = 1"));
    rig.note(events);
    assert_eq!(rig.alerts(&["event", "reason"]), json!([["alert", null], ["alert_ended", "removed"]]));
    let leave = rig.events.iter().find(|event| event["event"] == "zone_leave").unwrap();
    assert_eq!([&leave["label"], &leave["entered_as"]], ["person", "car"]);
}

#[test]
fn too_fast_is_raised_once_for_a_track_and_its_speed_is_on_its_boxes_and_events() {
    for (place, line) in [("", json!(null)), ("zone = 'z'", json!(null)), ("line = 'l'", json!("l"))] {
        let mut rig = Rig::new(setup(&format!("faster_than = '30 km/h'\n{place}")));
        // The walker does 2.5 m/s and the car 10.
        rig.play(40, |step| vec![person(300.0 + 5.0 * step, 0)]);
        assert_eq!(rig.boxes[0]["speed"], 2.5);
        rig.drive(|_| None);
        assert_eq!(rig.alerts(&["label", "value", "speed", "line"]), json!([["car", 10.0, 10.0, line]]), "{place}");
        let crossings = rig.events.iter().filter(|event| event["event"] == "line_cross" && event["line"] == "l");
        assert_eq!(crossings.map(|event| event["speed"].clone()).collect::<Value>(), json!([2.5, 10.0]));
    }
}

#[test]
fn a_crossing_that_is_counted_after_the_car_has_gone_shows_the_car() {
    let mut rig = Rig::new(setup("line = 'edge'\ncrosses = 'any'"));
    rig.play(10, |step| vec![car(160.0 + 60.0 * step)]);
    rig.play(30, |_| Vec::new());
    let alerts = rig.alerts(&["picture", "after"]);
    assert!(alerts[0][0] == 9 && alerts[0][1].as_u64().unwrap() > 9 && alerts[1].is_null(), "{alerts}");
}

#[test]
fn a_restart_or_a_new_limit_raises_nothing_again_and_keeps_the_plate_and_removing_the_alert_ends_it() {
    for (trigger, changed) in [("stays = 1", "stays = 2"), ("more_than = 0", "more_than = 0\ncooldown = 5")] {
        let mut rig = Rig::new(setup(trigger));
        for _ in 0..30 {
            rig.see(&[car(600.0)]);
            rig.read_plate("AD799KB");
        }
        rig.restart(setup(trigger));
        rig.play(30, |_| vec![car(600.0)]);
        assert_eq!(rig.boxes[0]["attributes"]["plate"]["votes"], 30);
        let events = rig.interpreter.configure(setup(changed));
        rig.note(events);
        rig.play(30, |_| vec![car(600.0)]);
        assert_eq!(rig.alerts(&["event"]), json!([["alert"]]), "{trigger}");
        rig.restart(setup_of(SITE.into()));
        assert_eq!(rig.alerts(&["event", "reason"]), json!([["alert", null], ["alert_ended", "removed"]]), "{trigger}");
    }
}

/// Returns the rows of one of MOT15's files, whose columns are frame, id, left, top, width, height, score, x and y.
fn mot_rows(name: &str) -> Vec<Vec<f64>> {
    let folder = std::path::PathBuf::from(std::env::var_os("TASUKI_TEST_DATA").unwrap());
    let text = std::fs::read_to_string(folder.join("tasks/tracking/PETS09-S2L1").join(name)).unwrap();
    text.lines().map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
}

/// The truth is the way that each walker comes in the second around the frame, by the video's own rate.
#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn on_the_clip_of_pedestrians_the_median_error_of_speed_is_at_most_a_quarter_metre_a_second() {
    let picture = [[100.0, 200.0], [700.0, 200.0], [700.0, 500.0], [100.0, 500.0]].map(|[x, y]| [x / 768.0, y / 576.0]);
    let mut rig = Rig::new(setup_of(format!(
        "[cameras.c]\nsource = 'test://'\nground.picture = {picture:?}\n\
         ground.metres = [[-5.37, 5.28], [0.93, -10.24], [-15.38, -15.46], [-19.10, -8.57]]\n\
         [models.m]\nsim_ms = 1\ndecoder = 'yolov10'\ntrack = true\nthreshold = 0.6"
    )));
    let corners = |row: &[f64]| [row[2], row[3], row[2] + row[4], row[3] + row[5]].map(|edge| edge as f32);
    let detections = mot_rows("det.txt");
    let truth = mot_rows("gt.txt");
    let by_frame_and_id: std::collections::HashMap<_, _> =
        truth.iter().map(|row| ((row[0] as i64, row[1] as i64), row)).collect();
    let mut errors = Vec::new();
    for frame in 1..=795 {
        let in_frame = |row: &&Vec<f64>| row[0] as i64 == frame;
        let row_of = |row: &Vec<f64>| {
            let [left, top, right, bottom] = corners(row);
            [left, top, right, bottom, row[6] as f32, 0.0]
        };
        rig.see(&detections.iter().filter(in_frame).map(row_of).collect::<Vec<_>>());
        for walker in truth.iter().filter(in_frame) {
            let is_same = |found: &&Value| {
                crate::vision::overlap(serde_json::from_value(found["box"].clone()).unwrap(), corners(walker)) >= 0.5
            };
            let speed = rig.boxes.as_array().unwrap().iter().find(is_same).and_then(|found| found["speed"].as_f64());
            let [before, after] = [frame - 5, frame + 5].map(|frame| by_frame_and_id.get(&(frame, walker[1] as i64)));
            if let (Some(speed), Some(before), Some(after)) = (speed, before, after) {
                errors.push((speed - (after[7] - before[7]).hypot(after[8] - before[8])).abs());
            }
        }
    }
    errors.sort_by(f64::total_cmp);
    let median = errors[errors.len() / 2];
    println!("the median error is {median:.3} m/s, over {} boxes", errors.len());
    assert!(errors.len() > 2500 && median <= 0.25);
}
