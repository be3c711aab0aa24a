//! Argus, the hardware decoder and `nvvidconv`, as stand-ins with the faults of the real ones.
//! They print to standard output, where every line that a test reads must be JSON.

use image::ImageFormat::Jpeg;

use crate::sources::{BLUE, watching};
use crate::support::mocks::{endless_camera, picture};
use crate::support::*;

const BLUE_SOURCE: &str = "videotestsrc pattern=solid-color foreground-color=0xff0a3cdc";

fn on_jetson(gstreamer: Gstreamer, camera: &str) -> Project {
    let mut project = watching(camera);
    gstreamer.use_as_jetson_in(&mut project);
    project
}

#[track_caller]
fn sees_blue(project: &Project) -> Running {
    sees_blue_within(project, 4.0)
}

#[track_caller]
fn sees_blue_within(project: &Project, tolerance: f64) -> Running {
    let mut running = project.appliance();
    MeanColor::assert_sees(&running.wait_for_messages("type", "result", 5)[4], BLUE, tolerance);
    running
}

/// The first is above 576 lines, where GStreamer would take BT.601 for BT.709.
fn argus_gives_true_colours(gstreamer: Gstreamer) {
    let cases: [(&str, &[&str]); 5] = [
        ("csi://1", &["stand-in sensor-id=1", "stand-in output-buffers=12"]),
        ("gst://nvarguscamerasrc", &["stand-in nvvidconv"]),
        ("gst://nvarguscamerasrc ! decodebin", &["stand-in nvvidconv"]),
        ("gst://nvarguscamerasrc ! nvvidconv ! video/x-raw,height=600 ! videoconvert ! video/x-raw,format=BGR", &[]),
        (&format!("gst://{BLUE_SOURCE} ! decodebin"), &[]),
    ];
    for (source, logged) in cases {
        sees_blue(&on_jetson(gstreamer, &format!("source = '{source}'"))).assert_logged(logged);
    }
}

#[test]
fn argus_frames_are_brought_out_of_nvmm_as_bt_601() {
    argus_gives_true_colours(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn argus_works_on_jetpack_4_s_gstreamer() {
    argus_gives_true_colours(Gstreamer::Old);
    a_restarted_daemon_takes_one_new_process(Gstreamer::Old);
}

#[test]
fn the_decoder_is_used_and_holds_no_frames_back_where_there_are_no_b_frames() {
    for (profile, lines, is_shortened) in
        [("baseline", "", true), ("high", "", false), ("high", "b_frames = false", true)]
    {
        let encoder = format!(
            "x264enc tune=zerolatency key-int-max=15 ! video/x-h264,profile={profile} ! rtph264pay config-interval=1"
        );
        let mut server = RtspServer::new(&encoder);
        server.start();
        let project = on_jetson(Gstreamer::System, &(server.source() + lines));
        let running = sees_blue(&project);
        running.assert_logged(&["stand-in nvv4l2decoder", "stand-in nvvidconv"]);
        assert_eq!(running.log().contains("stand-in disable-dpb=1"), is_shortened, "{profile} {lines}");
    }
    let project = on_jetson(Gstreamer::System, "source = 'gst://filesrc location=clip.mp4 ! decodebin'");
    project.shell("ffmpeg -v error -f lavfi -i sine=d=9 -f lavfi -i color=0x0a3cdc:s=64x48:d=9 -map 0 -map 1 -pix_fmt yuv420p clip.mp4");
    sees_blue(&project).assert_logged(&["stand-in nvv4l2decoder"]);
    project.configure_with("backend = 'cpu'", "source = 'clip.mp4'", MeanColor::TABLE);
    let planned = project.report("plan")["decoding"]["cameras"]["front"].take();
    assert!(planned["not_counted"].to_string().contains("in hardware, by nvv4l2decoder"), "{planned}");
    assert!(project.run(&["check", "tasuki.toml", "--verbose"], 0).log().contains("NvMMLiteOpen"));
}

#[test]
fn jpeg_goes_to_the_hardware_decoder_and_to_the_cpu_where_that_fails() {
    let mut rtsp = RtspServer::new(
        "videoconvert ! video/x-raw,format=RGB ! videoconvert ! video/x-raw,format=I420,colorimetry=1:4:7:1 ! jpegenc ! rtpjpegpay",
    );
    rtsp.start();
    let http = format!("source = '{}'", endless_camera("multipart/x-mixed-replace", picture(BLUE, Jpeg)));
    for (source, fault) in [(rtsp.source(), "error"), (http.clone(), "error"), (http, "silence")] {
        let mut project = on_jetson(Gstreamer::System, &source);
        // GStreamer rounds in each of the conversions on the way.
        let working = sees_blue_within(&project, 10.0);
        working.assert_logged(&["stand-in mjpeg=1"]);
        assert!(!working.log().contains("on the CPU"), "{}", working.log());
        drop(working);
        sees_blue_within(project.set("STANDIN_JPEG_FAULT", fault), 10.0).assert_logged(&["now decoded on the CPU"]);
    }
}

fn a_restarted_daemon_takes_one_new_process(gstreamer: Gstreamer) {
    let mut project = on_jetson(gstreamer, "source = 'csi://0'\nwidth = 64\nheight = 48");
    let daemon = project.write("daemon", "first");
    let mut first = sees_blue(project.set("STANDIN_ARGUS_DAEMON", daemon));
    project.write("daemon", "second");
    first.wait(1);
    let events: Vec<_> = first.messages().into_iter().filter(|message| message["reason"].is_string()).collect();
    assert_eq!([&events[0]["event"], &events[1]["event"]], ["camera_lost", "failure"]);
    assert!(events[1]["reason"].as_str().unwrap().contains("Only a new process"));

    let mut second = sees_blue(&project);
    project.write("daemon", "third");
    second.wait_for_log("that waits until 10m after");
    second.terminate();
}

#[test]
fn a_restarted_argus_daemon_ends_the_process_but_not_in_a_loop() {
    a_restarted_daemon_takes_one_new_process(Gstreamer::System);
}

#[test]
fn a_stuck_decoder_is_tried_three_times_and_then_ends_the_process_with_all_spooled() {
    let mut server = RtspServer::new(H264);
    server.start();
    let mut project = on_jetson(Gstreamer::System, "");
    project.configure_with(
        "backend = 'cpu'",
        &server.source(),
        &format!("{}{}", MeanColor::TABLE, Broker::new().table()),
    );
    let mut running = project.set("STANDIN_DECODER_HANGS", "10").appliance();
    running.wait(1);
    assert_eq!(running.log().matches("stand-in nvv4l2decoder").count(), 3, "{}", running.log());
    let spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    let query = "SELECT count(*) FROM events WHERE CAST(payload AS TEXT) LIKE '%\"failure\"%decoder is stuck%'";
    assert_eq!(spool.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap(), 1);
}

#[test]
fn a_decoder_that_is_too_slow_skips_to_a_key_frame() {
    let mut server = RtspServer::new(H264);
    server.start();
    let mut project = on_jetson(Gstreamer::System, "");
    project.configure_with("backend = 'cpu'", &server.source(), &format!("{}{HTTP}", MeanColor::TABLE));
    let mut running = project.set("STANDIN_DECODER_SLOW", "1").appliance();
    running.site().wait_for_status("drops", |status| status["cameras"]["front"]["dropped"].as_u64() > Some(0));
    running.assert_logged(&["its decoder does not keep up"]);
    let results = running.wait_for_messages("type", "result", 0).len();
    running.wait_for_messages("type", "result", results + 4);
}
