//! The Rust library, as a host program uses it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use tasuki::{Appliance, ErrorKind, Message, Picture, PixelFormat, Spec, SpecBuilder, Tensor, Values};

use crate::support::*;

fn builder(project: &Project) -> SpecBuilder {
    Spec::builder().set("state_dir", project.path("state")).set("runtime.backend", "cpu")
}

fn walker(project: &Project) -> SpecBuilder {
    write_scene(project);
    let model = builder(project).set("models.m.file", project.path("walker.onnx"));
    model.set("models.m.decoder", "yolov10").set("models.m.resize", "stretch")
}

fn plain(color: [u8; 3], format: PixelFormat) -> Picture {
    Picture::new(48, 32, format, color.repeat(48 * 32)).unwrap()
}

#[test]
fn pushed_frames_are_tracked_by_their_own_times_and_the_end_comes_after_every_message() {
    let project = Project::new();
    let spec = walker(&project).camera("door", "push://").set("cameras.door.realtime", false);
    let spec = spec.set("models.m.lines.gate.from", [0.5, 1.0]).set("models.m.lines.gate.to", [0.5, 0.0]);
    let appliance = Appliance::start(&spec.build().unwrap()).unwrap();
    let time_of =
        |frame: u64| SystemTime::UNIX_EPOCH + Duration::from_nanos(1_700_000_000_123_456_789 + frame * 100_000_000);
    for frame in 0..50 {
        appliance.push("door", plain([0, 255, 5 * frame as u8], PixelFormat::Bgr), time_of(frame)).unwrap();
    }
    assert_eq!(
        appliance.push("back", plain([0; 3], PixelFormat::Rgb), time_of(0)).unwrap_err().kind(),
        ErrorKind::Invalid
    );

    // The last frames are still on their way, and the stop must finish them.
    appliance.stop().unwrap();

    let mut times = Vec::new();
    let mut events = Vec::new();
    let end = loop {
        match appliance.receive(Duration::MAX) {
            Ok(Some(Message::Result(result))) => {
                assert_eq!(result.findings.detections()[0].track_id, Some(1));
                times.push(result.time);
            }
            Ok(Some(Message::Event(event))) => events.extend(event.detection.map(|_| event.name)),
            other => break other.unwrap_err(),
        }
    };
    assert_eq!(times, (0..50).map(time_of).collect::<Vec<_>>());
    assert_eq!(
        (events, end.kind()),
        (["track_start", "line_cross", "track_end"].map(String::from).into(), ErrorKind::Stopped)
    );
}

/// It runs inside a runtime of the host's, as an async program's calls may.
#[test]
fn one_inference_is_answered_and_apply_is_all_or_nothing() {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let project = Project::new();
        let spec = walker(&project).serve("m").set("http.listen", "127.0.0.1:0");
        let appliance = Appliance::start(&spec.clone().build().unwrap()).unwrap();
        let second = Appliance::start(&spec.clone().build().unwrap()).err().unwrap();
        assert!(second.kind() == ErrorKind::Invalid && second.to_string().contains("its own `state_dir`"));

        let labels = || {
            let result = appliance.infer("m", &plain([200, 153, 0], PixelFormat::Rgb)).unwrap();
            result.findings.detections().iter().map(|found| found.class.label.clone()).collect::<Vec<_>>()
        };
        let named = spec.set("models.m.labels", ["walker"]).set("http.listen", "off");
        assert_eq!(appliance.apply(&named.clone().set("name", "other").build().unwrap()).unwrap(), ["name"]);
        assert_eq!(labels(), ["walker"]);
        let broken =
            named.clone().set("models.m.threshold", 0.7).set("models.n.file", project.write("cut.onnx", [8, 7]));
        assert_eq!(appliance.apply(&broken.serve("n").build().unwrap()).unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(labels(), ["walker"]);
        appliance.apply(&named.set("models.m.threshold", 0.7).build().unwrap()).unwrap();
        assert_eq!(labels(), [""; 0]);
    });
}

#[test]
fn tensors_go_in_and_come_out_in_their_own_types() {
    let project = Project::new();
    let file = project.write("mean.onnx", MeanColor { bytes: true, ..MeanColor::default() }.onnx());
    let appliance =
        Appliance::start(&builder(&project).set("models.m.file", file).serve("m").build().unwrap()).unwrap();
    let infer = |values| appliance.infer_tensors("m", vec![Tensor::new("image", &[1, 16, 16, 3], values)]);
    let expected = [
        Tensor::new("mean", &[1, 3], Values::Floats(vec![8.0, 64.0, 16.0])),
        Tensor::new("strongest", &[1, 1], Values::Integers(vec![1])),
    ];
    assert_eq!(infer(Values::Integers([8, 64, 16].repeat(256))).unwrap(), expected);
    for wrong in [Values::Integers(vec![256; 768]), Values::Integers(vec![0; 767]), Values::Floats(vec![0.0; 768])] {
        assert_eq!(infer(wrong).unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(Picture::new(48, 32, PixelFormat::Nv12, vec![0; 48 * 32]).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test_with::env(ORT_DYLIB_PATH)]
#[test]
fn a_second_appliance_of_one_program_can_use_onnx_runtime_too() {
    let project = Project::new();
    let spec = walker(&project).serve("m").set("runtime.backend", "onnxruntime").set("runtime.fallback", false);
    for _ in 0..2 {
        let appliance = Appliance::start(&spec.clone().build().unwrap()).unwrap();
        let result = appliance.infer("m", &plain([200, 255, 0], PixelFormat::Rgb)).unwrap();
        assert_eq!(result.findings.detections().len(), 1);
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_example_builds_its_engines_in_a_child_of_itself_and_catches_no_signal() {
    let project = Project::for_backend("tensorrt");
    let faces = test_data().join("models/version-RFB-320.onnx");
    let example = Path::new(env!("CARGO_BIN_EXE_tasuki")).with_file_name("examples/two_networks");
    let mut running = project
        .spawn(std::process::Command::new(example), &["test://", faces.to_str().unwrap(), faces.to_str().unwrap()]);
    wait_for("both models' results", || {
        ["large sees", "small sees"].iter().all(|phrase| running.output().contains(phrase)).then_some(())
    });
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap();
    let caught = u64::from_str_radix(status.split_once("SigCgt:\t").unwrap().1.lines().next().unwrap(), 16).unwrap();
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGCHLD] {
        assert_eq!(caught >> (signal - 1) & 1, 0, "{signal}");
    }
    running.wait(0);
    assert!(running.log().lines().all(|line| line.starts_with('{')), "{}", running.log());
    assert!(project.path("tasuki/cache-v1/engines").read_dir().unwrap().count() > 0);
}
