//! Live cameras through GStreamer.

use crate::sources::{BLUE, watching};
use crate::support::*;

const H265: &str = "x265enc tune=zerolatency speed-preset=ultrafast key-int-max=15 option-string=log-level=none ! rtph265pay config-interval=1";
const BLUE_SOURCE: &str = "videotestsrc pattern=solid-color foreground-color=0xff0a3cdc";

#[track_caller]
fn assert_sees_blue(running: &mut Running) {
    MeanColor::assert_sees(&running.wait_for_messages("type", "result", 5)[4], BLUE, 4.0);
}

#[test]
fn rtsp_gives_h264_and_h265_over_tcp_and_udp() {
    for (encoder, lines) in [(H264, ""), (H265, ""), (H264, "transport = 'udp'")] {
        let mut server = RtspServer::new(encoder);
        server.start();
        let project = watching(&(server.source() + lines));
        let mut running = project.start(&["run", "tasuki.toml", "--print", "--verbose"]);
        assert_sees_blue(&mut running);
        running.terminate();
        assert!(!running.log().contains("p@ss") && !running.log().contains("%2F"));
    }
}

#[test]
fn a_wrong_password_path_or_plugin_each_get_their_remedy() {
    let mut server = RtspServer::new(H264);
    server.start();
    let http = MjpegServer::start(BLUE);
    let cases = [
        (server.source().replace("p@ss%2F1", "hunter2"), "the camera refused the login"),
        (server.source().replace("/stream", "/other?password=hunter2"), "Check the path"),
        (
            format!("source = 'http://admin:hunter2@127.0.0.1:{}/?key=hunter2'", http.port),
            "the camera refused the login",
        ),
        ("source = 'gst://nosuchsrc pw=hunter2'".into(), "no element \"nosuchsrc\""),
        ("source = 'gst://videotestsrc pattern=hunter2'".into(), "a property has a wrong value"),
        ("source = 'csi://0'".into(), "GStreamer has no nvarguscamerasrc"),
        ("source = '/dev/video-absent'".into(), "not plugged in"),
        ("source = '/dev/null'".into(), "not a video device"),
    ];
    for (source, remedy) in cases {
        let project = watching(&source);
        let mut running = project.appliance();
        let reason =
            running.wait_for_messages("event", "camera_lost", 1)[0]["reason"].to_string().replace("\\\"", "\"");
        assert!(
            reason.contains(remedy) && !(reason.clone() + &running.log()).contains("hunter2"),
            "{source}: {reason}"
        );
    }
    let mut project = watching(&server.source());
    project
        .set("GST_PLUGIN_FEATURE_RANK", "avdec_h264:0,openh264dec:0")
        .appliance()
        .wait_for_log("GStreamer has no H.264");
}

#[test]
fn mjpeg_over_http_survives_cut_frames_and_a_new_size_and_decodes_only_what_is_used() {
    let (server, mut broker, project) = (MjpegServer::start(BLUE), Broker::new(), watching(""));
    broker.start(true);
    let source = format!("source = 'http://admin:secret@127.0.0.1:{}/video'", server.port);
    project.configure_with("backend = 'cpu'", &source, &format!("{}fps = 5\n{}", MeanColor::TABLE, broker.table()));
    let mut running = project.appliance();
    assert_sees_blue(&mut running);
    server.resize(32);
    let telemetry = broker.wait_for_message("tasuki/gate/telemetry", |message| {
        let camera = &message["cameras"]["front"];
        camera["width"] == 32 && camera["skipped"].as_u64() > Some(20)
    });
    let camera = &telemetry["cameras"]["front"];
    assert!(
        camera["state"] == "running" && camera["dropped"].as_u64() > Some(0) && camera["reconnections"] == 0,
        "{camera}"
    );
    running.assert_logged(&["a JPEG frame is cut short"]);
}

fn own_pipelines_work_and_restart(prepare: impl Fn(&mut Project)) {
    for format in ["NV12", "I420", "YUY2", "UYVY", "BGRx", "RGBA", "RGB", "BGR", "Y444"] {
        let mut project = watching(&format!(
            "source = 'gst://{BLUE_SOURCE} is-live=true ! video/x-raw,format={format},width=101,height=75 ! appsink drop=1'"
        ));
        prepare(&mut project);
        assert_sees_blue(&mut project.appliance());
    }
    let mut project = watching(&format!("source = 'gst://{BLUE_SOURCE} num-buffers=6'\nwidth = 40\nheight = 30"));
    prepare(&mut project);
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_back", 2);
    assert_eq!(running.messages()[0]["width"], 40);
}

#[test]
fn a_pipeline_of_the_user_s_own_works_in_any_format() {
    own_pipelines_work_and_restart(|_| {});
}

/// That installation has no H.264 or JPEG decoder, so its streams are raw.
#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn files_rtsp_and_pipelines_work_on_jetpack_4_s_gstreamer() {
    let prepare = |project: &mut Project| Gstreamer::Old.use_in(project);
    own_pipelines_work_and_restart(prepare);

    let mut project = watching("source = 'clip.avi'\nloop = true");
    project.launch(&format!(
        "{BLUE_SOURCE} num-buffers=3 ! video/x-raw,format=I420 ! avimux ! filesink location=clip.avi"
    ));
    prepare(&mut project);
    let mut running = project.appliance();
    assert_sees_blue(&mut running);
    assert!(
        std::fs::read_to_string(format!("/proc/{}/maps", running.id())).unwrap().contains("libgstreamer-1.0.so.0.1405")
    );

    let mut server = RtspServer::new("rtpvrawpay");
    let mut project = watching(&server.source());
    prepare(&mut project);
    let mut running = project.appliance();
    for round in 1..=2 {
        running.wait_for_messages("event", "camera_lost", round);
        server.start();
        running.wait_for_messages("event", "camera_back", round);
        assert_sees_blue(&mut running);
        server.kill();
    }
}

#[test]
fn init_writes_a_valid_file_and_replaces_none() {
    let mut project = Project::new();
    Standin::install(&mut project, "8.2.1");
    project.set("STANDIN_DEVICES", "100,200").set("HF_HUB_CACHE", "/absent").run(&["init"], 0);
    assert!(std::fs::read_to_string(project.path("tasuki.toml")).unwrap().contains("backend = \"tensorrt\""));
    project.run(&["check", "tasuki.toml"], 0);
    project.run(&["init"], 2).assert_logged(&["never replaced"]);
    assert!(project.run(&["devices"], 0).output().contains("  1: Stand-in GPU"));
}
