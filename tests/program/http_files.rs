//! A file over HTTP plays as one on this machine does, and a live stream stays live.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::sources::watching;
use crate::support::mocks::*;
use crate::support::*;

/// It has 20 frames.
const CLIP: &str = "ffmpeg -v error -f lavfi -i testsrc=s=64x48:r=10:d=2 -c:v libx264 -preset veryfast -g 5 \
    -pix_fmt yuv420p clip.mp4; ffmpeg -v error -i clip.mp4";

fn start(project: &Project, camera: &str) -> Running {
    project.configure_with("backend = 'cpu'", camera, MeanColor::TABLE);
    project.appliance()
}

#[track_caller]
fn assert_each_frame_once(mut running: Running, what: &str) -> Running {
    running.wait(0);
    let tenths = |result: &Value| (result["position_s"].as_f64().unwrap() * 10.0).round() as u32;
    assert_eq!(running.results("m").iter().map(tenths).collect::<Vec<_>>(), Vec::from_iter(0..20), "{what}");
    running
}

/// Answers with no length, and closes the connection after the body.
fn server_of(body: Vec<u8>) -> String {
    let port = serve(None, move |link| {
        read_head(link)?;
        write!(link, "HTTP/1.0 200 OK\r\n\r\n")?;
        // A live MP4's first box comes by itself.
        let (first, rest) = body.split_at(32);
        link.write_all(first)?;
        std::thread::sleep(Duration::from_millis(50));
        link.write_all(rest)
    });
    format!("source = 'http://127.0.0.1:{port}/'")
}

#[test]
fn a_file_or_a_finished_playlist_plays_once_or_in_a_loop() {
    let project = watching("");
    project.shell(&format!(
        "{CLIP} -c copy -movflags faststart first.mp4 -c copy clip.ts -c copy -hls_time 1 clip.m3u8 clip.gif \
         -f mjpeg clip.mjpeg clip.ogv -c copy -movflags frag_keyframe+empty_moov fragments.mp4"
    ));
    // `qtdemux` gives up on an index that is this far in, unless the server can send from an offset.
    let mut padded = std::fs::read(project.path("clip.mp4")).unwrap();
    let index = padded.windows(4).rposition(|name| name == b"moov").unwrap() - 4;
    padded.splice(index..index, [&(11_u32 << 20).to_be_bytes()[..], b"free", &vec![0; (11 << 20) - 8]].concat());
    project.write("last.mp4", padded);
    let port = file_server(&project, None);
    let source = |file: &str| format!("source = 'http://admin:secret@127.0.0.1:{port}/{file}'\nfps = 10");
    for file in ["first.mp4", "last.mp4", "fragments.mp4", "clip.ts", "clip.m3u8", "clip.gif", "clip.mjpeg", "clip.ogv"]
    {
        assert_each_frame_once(start(&project, &format!("{}\nrealtime = false", source(file))), file);
    }
    let with_no_length = server_of(std::fs::read(project.path("first.mp4")).unwrap());
    assert_each_frame_once(start(&project, &format!("{with_no_length}\nrealtime = false")), "no length");

    let mut looping = start(&project, &format!("{}\nrealtime = false\nloop = true", source("clip.m3u8")));
    assert_eq!(looping.wait_for_results("m", 42)[41]["position_s"], 0.1);
    assert!(looping.messages().iter().all(|message| message["event"] != "camera_lost"));
}

#[test]
fn a_file_whose_connection_breaks_goes_on_where_it_was_unless_it_breaks_there_again() {
    let project = watching("");
    project.shell(&format!("{CLIP} -c:v rawvideo -pix_fmt yuv420p -vf scale=320:240 raw.mkv"));
    let breaking = |times: usize| {
        let file = std::fs::read(project.path("raw.mkv")).unwrap();
        let requests = AtomicUsize::new(0);
        let port = serve(None, move |link| {
            read_head(link)?;
            write!(link, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", file.len())?;
            let is_cut = requests.fetch_add(1, Ordering::Relaxed) < times;
            link.write_all(&file[..if is_cut { file.len() * 3 / 4 } else { file.len() }])
        });
        start(&project, &format!("source = 'http://127.0.0.1:{port}/'\nrealtime = false"))
    };
    assert_each_frame_once(breaking(1), "broken once").assert_logged(&["tried again"]);
    breaking(usize::MAX).wait(2);
}

#[test]
fn a_stream_with_no_true_length_is_opened_again_when_it_ends() {
    let project = watching("");
    project.shell(&format!("{CLIP} -c copy -movflags frag_keyframe+empty_moov live.mp4"));
    for headers in ["", "Content-Length: 2147483647\r\n"] {
        let body = std::fs::read(project.path("live.mp4")).unwrap();
        let port = serve(None, move |link| {
            read_head(link)?;
            write!(link, "HTTP/1.0 200 OK\r\n{headers}\r\n")?;
            link.write_all(&body)?;
            std::io::copy(link, &mut std::io::sink()).map(drop)
        });
        let source = format!("source = 'http://127.0.0.1:{port}/'");
        start(&project, &format!("{source}\nrealtime = false")).wait_for_log("it is live");
    }
    let mut running = start(&project, &server_of(std::fs::read(project.path("live.mp4")).unwrap()));
    running.wait_for_messages("event", "camera_back", 1);
    assert!(running.results("m").iter().all(|result| result["position_s"].is_null()));
}

#[test]
fn mjpeg_is_live_if_its_pictures_come_one_by_one_and_a_file_if_it_is_stored() {
    let project = watching("");
    project.shell(&format!("{CLIP} -f mpjpeg parts.mjpg -frames:v 1 one.jpg"));
    for length in [9_999_999_u64, 123_456_789, 12_345_678_901] {
        let jpeg = std::fs::read(project.path("one.jpg")).unwrap();
        let port = serve(None, move |link| {
            read_head(link)?;
            write!(link, "HTTP/1.0 200 OK\r\nContent-Length: {length}\r\n\r\n")?;
            loop {
                link.write_all(&jpeg)?;
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        start(&project, &format!("source = 'http://127.0.0.1:{port}/'")).wait_for_results("m", 5);
    }

    let file = std::fs::read(project.path("parts.mjpg")).unwrap();
    let port = serve(None, move |link| {
        read_head(link)?;
        write!(link, "HTTP/1.0 200 OK\r\nETag: \"1\"\r\nContent-Length: {}\r\n\r\n", file.len())?;
        link.write_all(&file)
    });
    let mut running = start(&project, &format!("source = 'http://127.0.0.1:{port}/'\nrealtime = false"));
    running.wait(0);
    assert_eq!(running.results("m").len(), 20);
}

#[test]
fn an_animation_plays_though_it_takes_longer_to_come_than_a_camera_may_be_silent() {
    let project = watching("");
    project.shell(&format!("{CLIP} clip.gif"));
    let file = std::fs::read(project.path("clip.gif")).unwrap();
    let port = serve(None, move |link| {
        read_head(link)?;
        write!(link, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", file.len())?;
        for piece in file.chunks(file.len() / 28) {
            link.write_all(piece)?;
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    });
    assert_each_frame_once(start(&project, &format!("source = 'http://127.0.0.1:{port}/'\nrealtime = false")), "slow");
}

#[test]
fn a_live_playlist_that_gets_an_end_is_a_camera_that_has_stopped() {
    let project = watching("");
    project.shell(&format!("{CLIP} -c copy -hls_time 1 -hls_flags omit_endlist live.m3u8"));
    let port = file_server(&project, None);
    let mut running = start(&project, &format!("source = 'http://admin:secret@127.0.0.1:{port}/live.m3u8'"));
    running.wait_for_results("m", 1);
    project.shell("(cat live.m3u8; echo '#EXT-X-ENDLIST') >ended; mv ended live.m3u8");
    running.wait_for_messages("event", "camera_lost", 1);
    project.shell("grep -v ENDLIST live.m3u8 >going; mv going live.m3u8");
    running.wait_for_messages("event", "camera_back", 1);
    assert!(running.results("m").iter().all(|result| result["position_s"].is_null()));
}
