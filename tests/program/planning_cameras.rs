//! What `plan` counts of decoding the cameras' frames, and what it says that it leaves out.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use serde_json::{Value, json};

use crate::support::*;

/// Each camera is a name with its table's lines. One model, whose table has the lines `model`, runs on all of them.
fn configure(project: &Project, cameras: &[(String, String)], model: &str) {
    let tables: String = cameras.iter().map(|(name, lines)| format!("[cameras.{name}]\n{lines}\n")).collect();
    let names: Vec<&String> = cameras.iter().map(|(name, _)| name).collect();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write("tasuki.toml", format!("[runtime]\nbackend = 'cpu'\n{tables}{model}\ncamera = {names:?}\n"));
}

fn camera(name: &str, source: &str) -> (String, String) {
    (name.into(), format!("source = '{source}'"))
}

fn mode_of(camera: &Value) -> Value {
    json!([camera["width"], camera["height"], camera["fps"], camera["decoded_fps"]])
}

#[test]
fn eight_large_cameras_do_not_fit_a_core_that_eight_small_ones_do() {
    // The program inherits this thread's one core.
    let mut one_core = CpuSet::new();
    one_core.set(sched_getcpu());
    sched_setaffinity(None, &one_core).unwrap();
    let project = Project::new();
    for (name, size, fps) in [("small", "64x48", 10), ("large", "1920x1080", 300)] {
        project.shell(&format!(
            "ffmpeg -v error -f lavfi -i testsrc2=s={size}:r={fps} -frames:v 10 -preset ultrafast {name}.mp4"
        ));
    }
    let eight = |file: &str| (0..8).map(|index| camera(&format!("c{index}"), file)).collect::<Vec<_>>();
    let model = format!("{}fps = 1", MeanColor::TABLE);

    configure(&project, &eight("small.mp4"), &model);
    let small = project.report("plan")["decoding"].take();
    assert_eq!(mode_of(&small["cameras"]["c7"]), json!([64, 48, 10.0, 10.0]));
    assert!(small["available_cores"] == 1 && small["inference_cores"].as_f64() > Some(0.0), "{small}");
    assert_close(
        &numbers(&json!([small["utilization"]])),
        &[8.0 * small["cameras"]["c0"]["cores"].as_f64().unwrap()],
        1e-3,
    );

    configure(&project, &eight("large.mp4"), &model);
    let text = project.run(&["plan", "tasuki.toml"], 3).output();
    for phrase in ["decoding the cameras' frames needs", "this machine has 1: have the cameras send", "1920 × 1080"] {
        assert!(text.contains(phrase), "{text}");
    }

    configure(&project, &[camera("c0", "large.mp4")], "[models.m]\nsim_ms = 5\nfps = 1");
    let elsewhere = project.report("plan")["decoding"].take();
    assert!(elsewhere["cameras"]["c0"]["not_counted"].to_string().contains("sim_ms"), "{elsewhere}");
    let frame_ms = |decoding: &Value| decoding["cameras"]["c0"]["cpu_ms"].as_f64().unwrap();
    assert!(frame_ms(&elsewhere) > 2.0 * frame_ms(&small), "{elsewhere} {small}");
}

#[test]
fn a_live_camera_is_planned_with_its_real_size_and_rate_and_only_jpeg_frames_are_skipped() {
    let mut h264 = RtspServer::new(H264);
    h264.refuses_tcp = true;
    h264.start();
    let jpeg = "gst://videotestsrc is-live=true ! video/x-raw,width=160,height=120,framerate=12/1 ! jpegenc ! jpegdec";
    let project = Project::new();
    let watched = ("watched".into(), format!("source = '{jpeg}'\nhealth = true"));
    let cameras = [("h264".into(), h264.source()), camera("jpeg", jpeg), watched];
    configure(
        &project,
        &cameras,
        "[models.m.cameras.watched]\nmax_fps = 1\n[models.m]\nsim_ms = 1\nfps = 1\nmax_fps = 4",
    );
    let planned = project.report("plan")["decoding"]["cameras"].take();
    assert_eq!(mode_of(&planned["h264"]), json!([320, 240, 30.0, 30.0]));
    assert_eq!(mode_of(&planned["jpeg"]), json!([160, 120, 12.0, 4.0]));
    assert_eq!(planned["watched"]["decoded_fps"], 2.0);

    configure(&project, &cameras[1..2], "[models.m]\nsim_ms = 1\nfps = 20");
    assert!(project.run(&["plan", "tasuki.toml"], 3).output().contains("its camera gives 12"));
}

#[test]
fn a_camera_that_is_too_slow_to_time_keeps_its_size_and_is_not_taken_for_a_fast_one() {
    let project = Project::new();
    let slow = "gst://videotestsrc ! video/x-raw,width=160,height=120,framerate=1/3 ! identity sync=true";
    configure(&project, &[camera("slow", slow)], "[models.m]\nsim_ms = 1\nfps = 2");
    let text = project.run(&["plan", "tasuki.toml"], 3).output();
    assert!(text.contains("but its camera gives 0.") && text.contains("160 × 120"), "{text}");
}

#[test]
fn plan_says_which_cameras_it_leaves_out_and_takes_nothing_from_a_pipe() {
    let project = Project::new();
    project.shell("mkfifo pipe");
    let mut pipe = File::options().read(true).write(true).open(project.path("pipe")).unwrap();
    pipe.write_all(b"first").unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = |port: u16| format!("rtsp://admin:hunter2@127.0.0.1:{port}/stream?token=hunter2");
    let mut cameras = vec![camera("piped", "pipe"), camera("pushed", "push://"), camera("off", &address(free_port()))];
    let rtp = format!("gst://udpsrc address=127.0.0.1 port={} ! rtpjpegdepay ! jpegdec", free_port());
    cameras.push(camera("rtp", &rtp));
    // Waited for in turn, these would take longer than a test may.
    let port = silent.local_addr().unwrap().port();
    cameras.extend((0..26).map(|index| camera(&format!("silent{index}"), &format!("{}{index}", address(port)))));
    configure(&project, &cameras, "[models.m]\nsim_ms = 1\nfps = 1");

    let run = project.run(&["plan", "tasuki.toml"], 0);
    let text = run.output();
    for phrase in [
        "not counted for the camera piped: what is read from a pipe",
        "not counted for the camera pushed: its frames are decoded by the program",
        "not counted for the camera rtp: a second reader of a UDP port",
        "not counted for the camera off: rtsp://",
        "not counted for the camera silent25: rtsp://",
        "The plan assumes 1280 × 720 at 30 FPS",
    ] {
        assert!(text.contains(phrase), "{text}");
    }
    assert!(!(text + &run.log()).contains("hunter2"));
    pipe.write_all(b"later").unwrap();
    let mut left = [0; 5];
    pipe.read_exact(&mut left).unwrap();
    assert_eq!(&left, b"first");
}
