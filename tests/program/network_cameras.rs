//! Cameras on the network, with the quirks of real ones.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use image::ImageFormat::{Jpeg, Png};
use rustix::process::Signal;

use crate::sources::{BLUE, watching};
use crate::support::mocks::*;
use crate::support::*;

const FFMPEG_BLUE: &str = "ffmpeg -v error -f lavfi -i color=0x0a3cdc:s=64x48:r=10:d=4 -f lavfi -i sine=d=4 \
    -c:v libx264 -preset ultrafast -g 10 -pix_fmt yuv420p";

fn watch(project: &Project, camera: &str) -> Running {
    project.configure_with("backend = 'cpu'", camera, &format!("{}{HTTP}", MeanColor::TABLE));
    project.appliance()
}

/// At the first attempt.
#[track_caller]
fn assert_plays(project: &Project, camera: &str) -> Running {
    let mut running = watch(project, camera);
    let third = wait_for(camera, || {
        let messages = running.messages();
        assert!(messages.iter().all(|message| message["event"] != "camera_lost"), "{camera}: {}", running.log());
        messages.into_iter().filter(|message| message["type"] == "result").nth(2)
    });
    MeanColor::assert_sees(&third, BLUE, 5.0);
    running.wait_for_messages("type", "result", 3);
    running
}

#[track_caller]
fn reason_of_loss(project: &Project, camera: &str) -> String {
    watch(project, camera).wait_for_messages("event", "camera_lost", 1)[0]["reason"].as_str().unwrap().into()
}

#[test]
fn rtsp_keeps_its_first_key_frame_with_no_rtp_info_and_in_an_opening_burst() {
    let project = watching("");
    let mut camera = OneKeyFrameCamera::blue(&project);
    for burst in [0, 40] {
        camera.opening_burst = burst;
        let running = assert_plays(&project, &format!("source = 'rtsp://127.0.0.1:{}/live'", camera.start(None)));
        assert_eq!(running.site().status()["cameras"]["front"]["dropped"], 0);
    }
}

#[test]
fn certificates_are_checked_unless_the_user_says_otherwise() {
    let project = watching("");
    let tls = self_signed(&project);
    project.write("snapshot", picture(BLUE, Jpeg));
    project.shell(&format!("{FFMPEG_BLUE} -hls_time 1 -master_pl_name master.m3u8 -hls_flags omit_endlist live.m3u8"));
    let files = format!("https://admin:secret@127.0.0.1:{}", file_server(&project, tls.clone()));
    let rtsp = format!("rtsps://127.0.0.1:{}/live", OneKeyFrameCamera::blue(&project).start(tls));
    for url in [rtsp, format!("{files}/snapshot"), format!("{files}/master.m3u8")] {
        let reason = reason_of_loss(&project, &format!("source = '{url}'"));
        assert!(reason.contains("camera's certificate") && reason.contains("verify_tls"), "{url}: {reason}");
        assert_plays(&project, &format!("source = '{url}'\nverify_tls = false"));
        assert_plays(&project, &format!("source = '{url}'\nca_file = 'camera.pem'"));
        let misnamed = format!("source = '{}'\nca_file = 'camera.pem'", url.replace("127.0.0.1", "localhost"));
        assert!(reason_of_loss(&project, &misnamed).contains("camera's certificate"));
    }
}

#[test]
fn mjpeg_is_read_by_its_pictures_whatever_lies_between_them() {
    let (project, jpeg) = (watching(""), picture(BLUE, Jpeg));
    let (multipart, length) = ("multipart/x-mixed-replace;boundary=frame", jpeg.len());
    let cases = [
        (
            multipart,
            format!("--frame\r\nContent-type:image/jpeg\r\nContent-Length:{length}\r\n\r\n"),
            &jpeg[..],
            "\r\n",
        ),
        (multipart, format!("Content-Type: image/jpeg\r\nContent-Length: {length}\r\n\r\n"), &jpeg, "\r\n--frame\r\n"),
        (multipart, "--other\nContent-Length: 12\n\n".into(), &jpeg, "\n"),
        (multipart, "--frame\r\n\r\n".into(), &jpeg[..length - 2], "\r\n"),
        ("text/html", "--frame\r\n\r\n".into(), &jpeg, ""),
        ("application/octet-stream", String::new(), &jpeg, ""),
    ];
    for (content_type, before, jpeg, after) in cases {
        let url = endless_camera(content_type, [before.as_bytes(), jpeg, after.as_bytes()].concat());
        assert_plays(&project, &format!("source = '{url}'"));
    }
}

#[test]
fn every_frame_of_a_burst_arrives_and_only_half_a_jpeg_counts_as_damaged() {
    let (project, jpeg) = (watching(""), picture(BLUE, Jpeg));
    let half = [&jpeg[..jpeg.len() - 40], b"\xff\xd9"].concat();
    let port = serve(None, move |link| {
        read_head(link)?;
        let part = |jpeg: &[u8]| [b"--frame\r\nContent-Type: image/jpeg\r\n\r\n", jpeg, b"\r\n"].concat();
        let head = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n";
        link.write_all(&[&head[..], &part(&half), &part(&jpeg).repeat(200)].concat())?;
        loop {
            std::thread::sleep(Duration::from_secs(1));
            link.write_all(b"\r\n")?;
        }
    });
    // At so slow a rate, the silence after the burst is no loss.
    let running = watch(&project, &format!("source = 'http://127.0.0.1:{port}/'\nfps = 0.02"));
    let status = running.site().wait_for_status("all frames", |status| status["cameras"]["front"]["frames"] == 200);
    assert_eq!(status["cameras"]["front"]["dropped"], 1);
    running.assert_logged(&["cut short"]);
}

#[test]
fn snapshots_flv_hls_and_other_containers_play_over_http() {
    let project = watching("");
    project.write("snapshot.jpg", picture(BLUE, Jpeg));
    project.write("snapshot.png", picture(BLUE, Png));
    project.shell(&format!("{FFMPEG_BLUE} -c:a aac clip.flv; ffmpeg -v error -i clip.flv -c copy clip.ts"));
    project.shell("ffmpeg -v error -i clip.flv -c copy -hls_time 1 clip.m3u8 -c copy -movflags faststart clip.mp4");
    let port = file_server(&project, None);
    for file in ["snapshot.jpg", "snapshot.png", "clip.flv", "clip.ts", "clip.m3u8", "clip.mp4"] {
        let camera = format!("source = 'http://admin:secret@127.0.0.1:{port}/{file}'\nfps = 10\nloop = true");
        let running = assert_plays(&project, &camera);
        if file.starts_with("snapshot") {
            continue;
        }
        let first = running.results("m").remove(0);
        let frame_of = |result: &serde_json::Value| result["frame"].as_f64().unwrap();
        let later = wait_for("a second of the clip", || {
            running.results("m").into_iter().find(|result| frame_of(result) >= frame_of(&first) + 10.0)
        });
        // A busy machine can make the first frame late by up to 0.3 s, but no frame comes early.
        let min_seconds = (frame_of(&later) - frame_of(&first)) / 10.0 - 0.3;
        assert!(seconds_between(&first, &later) > min_seconds, "{file}: {first} and {later}");
    }
}

#[test]
fn rtmp_and_live_flv_play_from_a_server_that_takes_one_connection() {
    let project = watching("");
    project.shell(&format!("{FFMPEG_BLUE} -c:a aac clip.flv"));
    for (scheme, path) in [("rtmp", "/live/key"), ("http", "/live.flv"), ("tcp", "")] {
        let port = free_port();
        let url = format!("{scheme}://127.0.0.1:{port}{path}");
        let mut server = Command::new("timeout")
            .args("120 ffmpeg -v error -re -stream_loop -1 -i clip.flv -c copy -f flv -listen 1".split(' '))
            .arg(&url)
            .current_dir(project.path(""))
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let listening = format!("0100007F:{port:04X} 00000000:0000 0A");
        wait_for("ffmpeg", || std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening).then_some(()));
        assert_plays(&project, &format!("source = '{url}'"));
        // It ends once its viewer has gone.
        server.wait().unwrap();
    }
}

#[test]
fn an_rtmp_host_that_never_answers_is_named_as_the_cause() {
    // Once a listener's queue is full, the kernel ignores further requests, as a firewall does.
    let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = deaf.local_addr().unwrap();
    let connect = || std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_millis(500)).ok();
    let _queue: Vec<_> = std::iter::from_fn(connect).collect();
    let project = watching(&format!("source = 'rtmp://{address}/live/key'"));
    let mut running = project.appliance();
    running.wait_for_log("cannot connect: timed out");
    running.terminate();
}

#[test]
fn a_camera_that_answered_is_never_said_to_be_off() {
    let project = watching("");
    project.shell("ffmpeg -v error -f lavfi -i sine=d=1 -c:a aac sound.flv");
    let http = |status: &'static str, content_type: &'static str, body: &'static str| {
        let port =
            serve(None, move |link| read_head(link).and_then(|_| answer(link, status, content_type, body.as_bytes())));
        format!("http://127.0.0.1:{port}/?key=hunter2")
    };
    let rtsp = |status| format!("rtsp://127.0.0.1:{}/hunter2", refusing_rtsp_camera(status));
    let cases = [
        (http("200 OK", "text/html", "<!DOCTYPE html><title>Log in</title>"), "a page or other text (text/html)"),
        (http("200 OK", "image/jpeg", ""), "no pictures"),
        (http("403 Forbidden", "text/html", "<p>No"), "status 403"),
        (http("503 Service Unavailable", "text/html", "<p>Busy"), "how many viewers"),
        (rtsp("453 Not Enough Bandwidth"), "status 453"),
        (rtsp("500 Internal Server Error"), "status 500"),
        (format!("rtsp://127.0.0.1:{}/", serve(None, |link| read_head(link).map(drop))), "takes connections"),
        (format!("https://127.0.0.1:{}/", serve(None, greet_in_plain_text)), "does not speak TLS"),
        (format!("http://admin:secret@127.0.0.1:{}/sound.flv", file_server(&project, None)), "no video"),
    ];
    for (url, cause) in cases {
        let reason = reason_of_loss(&project, &format!("source = '{url}'"));
        assert!(reason.contains(cause) && !reason.contains("is on") && !reason.contains("hunter2"), "{url}: {reason}");
    }
}

#[test]
fn gstreamer_has_nothing_to_say_of_an_http_camera_that_is_down() {
    let mut project = watching("");
    project.set("G_DEBUG", "fatal-criticals");
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let hanging_up = serve(None, move |link| read_head(link).map(|_| _ = counted.fetch_add(1, Ordering::Relaxed)));
    let cameras = format!(
        "source = 'http://127.0.0.1:{hanging_up}/'\n[cameras.off]\nsource = 'http://127.0.0.1:{}/'",
        free_port()
    );
    project.configure_with("", &cameras, "[models.m]\nsim_ms = 1\ncamera = 'all'");
    let mut running = project.appliance();
    running.wait_for_messages("event", "camera_lost", 2);
    wait_for("another attempt", || (requests.load(Ordering::Relaxed) > 1).then_some(()));
    running.terminate();
}

fn greet_in_plain_text(link: &mut dyn Link) -> std::io::Result<()> {
    answer(link, "400 Bad Request", "text/plain", b"")?;
    std::io::copy(link, &mut std::io::sink()).map(drop)
}

#[test]
fn an_rtsp_camera_that_refuses_tcp_is_asked_for_udp() {
    let mut server = RtspServer::new(H264);
    server.refuses_tcp = true;
    server.start();
    let project = watching(&server.source());
    let mut running = project.appliance();
    running.wait_for_messages("type", "result", 1);
    running.assert_logged(&["no video over this transport", "over UDP"]);
}

/// The camera is absent at first, freezes after its second return, and is killed after every other.
/// Returns the appliance's resources after each return.
pub fn interrupt_an_rtsp_camera(rounds: usize) -> Vec<[usize; 3]> {
    const FROZEN_AFTER_ROUND: usize = 2;
    let mut server = RtspServer::new(H264);
    let project = Project::new();
    let tables = "[cameras.other]\nsource = 'test://'\n\
        [models.m]\nsim_ms = 1\nfps = 10\ncamera = 'front'\n\
        [models.n]\nsim_ms = 1\nfps = 2\ncamera = 'other'";
    project.configure_with("", &server.source(), tables);
    let mut running = project.appliance();
    running.wait_for_results("n", 2);
    running.wait_for_log("Check that the camera is on");

    let mut delays = Vec::new();
    let mut resources = Vec::new();
    for round in 1..=rounds {
        running.wait_for_messages("event", "camera_lost", round);
        let results = running.results("m").len();
        if round == FROZEN_AFTER_ROUND + 1 {
            server.signal(Signal::CONT);
        } else {
            server.start();
        }
        let returned_at = Instant::now();
        running.wait_for_messages("event", "camera_back", round);
        running.wait_for_results("m", results + 2);
        delays.push(returned_at.elapsed().as_secs_f64());
        resources.push(running.resources());
        if round == FROZEN_AFTER_ROUND {
            server.signal(Signal::STOP);
        } else {
            server.kill();
        }
    }
    eprintln!("the RTSP camera's results were back after {delays:.1?} s");
    assert!(running.messages().iter().all(|message| message["type"] == "result" || message["camera"] != "other"));
    assert!(!(running.log() + &running.output()).contains("p@ss"));
    resources
}

#[test]
fn an_rtsp_camera_that_is_absent_frozen_or_killed_comes_back() {
    interrupt_an_rtsp_camera(5);
}
