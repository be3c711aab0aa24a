//! Nothing that blocks goes unseen, or holds up anything else.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::sources::watching;
use crate::support::*;

/// It gives one frame, and then blocks where it cannot be closed.
const BLOCKS: &str = "gst://videotestsrc is-live=true num-buffers=1 ! video/x-raw,format=I420,width=64,height=48 ! concat name=both \
    videotestsrc is-live=true ! video/x-raw,format=I420,width=64,height=48 ! identity sleep-time=600000000 ! both. both.";
const Y4M_HEADER: &[u8] = b"YUV4MPEG2 W16 H16 F30:1 Ip A1:1 C420\n";

fn model_on(camera: &str, source: &str) -> String {
    format!("[cameras.{camera}]\nsource = '{source}'\n[models.{camera}]\nsim_ms = 1\nfps = 5\ncamera = '{camera}'\n")
}

fn what_blocks_is_reported_and_tried_again(gstreamer: Gstreamer) {
    let mut project = Project::new();
    gstreamer.use_in(&mut project);
    project.shell("mkfifo unwritten");
    let cameras = [model_on("blocks", BLOCKS), model_on("unwritten", "unwritten"), model_on("healthy", "test://")];
    project.configure_with("", "source = 'test://'", &format!("{}{HTTP}", cameras.concat()));
    project.run(&["check", "tasuki.toml"], 0);
    let mut running = project.appliance();
    running.wait_for_results("healthy", 2);
    running.wait_for_messages("event", "camera_back", 1);
    let status = running.site().wait_for_status("both losses", |status| {
        ["blocks", "unwritten"].iter().all(|camera| status["cameras"][camera]["state"] == "lost")
    });
    assert!(status["cameras"]["unwritten"]["error"].as_str().unwrap().contains("writes a video into this pipe"));
    assert_eq!(status["cameras"]["healthy"]["state"], "running");
    running.terminate();
}

#[test]
fn a_pipeline_that_blocks_and_a_pipe_with_no_writer_are_reported_and_tried_again() {
    what_blocks_is_reported_and_tried_again(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn what_blocks_is_reported_on_jetpack_4_s_gstreamer() {
    what_blocks_is_reported_and_tried_again(Gstreamer::Old);
}

#[test]
fn a_pipe_that_stalls_is_lost_and_comes_back_with_its_next_writer() {
    let project = watching("source = 'pipe'");
    project.shell("mkfifo pipe");
    let mut running = project.appliance();
    let (path, frames) = (project.path("pipe"), [&b"FRAME\n"[..], &[128; 384]].concat().repeat(30));
    let write = || {
        let mut pipe = std::fs::File::options().write(true).open(&path).unwrap();
        pipe.write_all(&[Y4M_HEADER, &frames].concat()).ok();
        pipe
    };
    let stalled = write();
    running.wait_for_messages("type", "result", 1);
    running.wait_for_messages("event", "camera_lost", 1);
    drop(stalled);
    wait_for("the camera come back", || {
        drop(write());
        std::thread::sleep(Duration::from_millis(500));
        running.messages().iter().any(|message| message["event"] == "camera_back").then_some(())
    });
}

fn a_slow_pipe_s_frames_are_as_old_as_they_are(gstreamer: Gstreamer) {
    let mut project = watching(
        "source = 'gst://filesrc location=pipe blocksize=384 ! rawvideoparse width=16 height=16 framerate=30/1'",
    );
    gstreamer.use_in(&mut project);
    project.shell("mkfifo pipe");
    let mut running = project.appliance();
    // As a reader too, since `filesrc` opens and closes it once before it reads.
    let mut pipe = std::fs::File::options().read(true).write(true).open(project.path("pipe")).unwrap();
    pipe.write_all(&[128; 384]).unwrap();
    running.wait_for_messages("type", "result", 1);
    let mut written_at = vec![SystemTime::UNIX_EPOCH];
    for _ in 0..8 {
        written_at.push(SystemTime::now());
        pipe.write_all(&[128; 384]).unwrap();
        std::thread::sleep(Duration::from_millis(150));
    }
    let last =
        wait_for("a late frame", || running.messages().into_iter().find(|result| result["frame"].as_u64() > Some(4)));
    let written_at = written_at[last["frame"].as_u64().unwrap() as usize];
    assert!(time_of(&last) + Duration::from_millis(20) > written_at, "{last} is dated before it was written");
    running.terminate();
}

#[test]
fn a_pipe_that_is_slower_than_its_caps_say_has_its_true_latency() {
    a_slow_pipe_s_frames_are_as_old_as_they_are(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn a_slow_pipe_has_its_true_latency_on_jetpack_4_s_gstreamer() {
    a_slow_pipe_s_frames_are_as_old_as_they_are(Gstreamer::Old);
}

#[test]
fn a_log_that_nobody_reads_holds_nothing_up() {
    let project = watching("source = 'gst://videotestsrc num-buffers=3'");
    let (_unread, mut log) = std::io::pipe().unwrap();
    // A pipe holds 64 KiB.
    log.write_all(&[b'\n'; 64 << 10]).unwrap();
    let mut command = Command::new(binary());
    command.args(["run", "tasuki.toml", "--print", "--verbose", "--duration", "100"]).current_dir(project.path(""));
    let output = std::fs::File::create(project.path("output")).unwrap();
    let mut process = command.env("GST_DEBUG", "4").stdin(Stdio::null()).stdout(output).stderr(log).spawn().unwrap();
    wait_for("the camera come back twice", || {
        (std::fs::read_to_string(project.path("output")).unwrap().matches("camera_back").count() >= 2).then_some(())
    });
    rustix::process::kill_process(rustix::process::Pid::from_child(&process), rustix::process::Signal::TERM).unwrap();
    assert!(wait_for("its end", || process.try_wait().unwrap()).success());
}

#[test]
fn lines_for_a_standard_output_that_nobody_reads_are_counted_in_the_status() {
    let (project, port) = (Project::new(), free_port());
    let models: String = (0..8).map(|index| format!("[models.m{index}]\nsim_ms = 0.01\n")).collect();
    // The camera is live, since one with `realtime = false` would wait for the reader.
    let camera = "source = 'test://'\nwidth = 8\nheight = 8\nfps = 1000";
    project.configure_with("", camera, &format!("{models}[http]\nlisten = '127.0.0.1:{port}'"));
    let mut command = Command::new(binary());
    command.args(["run", "tasuki.toml", "--print", "--duration", "150"]).current_dir(project.path(""));
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the page", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    Site(format!("127.0.0.1:{port}")).wait_for_status("drops", |status| status["print_dropped"].as_u64() > Some(0));
    process.kill().unwrap();
    process.wait().unwrap();
}
