//! The memory of large frames is given back once a camera no longer has them.

use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::support::mocks::{read_head, serve};
use crate::support::*;

/// This is less than two 4K frames in the most compact format.
const MAX_KEPT_MIB: usize = 20;
const MODEL: &str = "[models.m]\nsim_ms = 1\ncamera = 'all'\n";

fn resident_mib(running: &Running) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() >> 10
}

fn has_seen(running: &Running, width: u64) -> bool {
    running.results("m").last().is_some_and(|result| result["width"] == width)
}

/// Returns the port of a camera that sends `head`, and then whatever it is given.
fn scripted_camera(head: &'static str) -> (u16, Sender<Vec<u8>>) {
    let (sender, receiver) = channel::<Vec<u8>>();
    let receiver = Mutex::new(receiver);
    let port = serve(None, move |link| {
        if !head.is_empty() {
            read_head(link)?;
            link.write_all(head.as_bytes())?;
        }
        receiver.lock().iter().try_for_each(|bytes| link.write_all(&bytes))
    });
    (port, sender)
}

/// Returns frames of one colour, which ffmpeg has encoded with these options.
fn encoded(project: &Project, size: &str, options: &str) -> Vec<u8> {
    project.shell(&format!("ffmpeg -v error -y -f lavfi -i color=blue:s={size}:r=25 {options} encoded"));
    std::fs::read(project.path("encoded")).unwrap()
}

/// Sends VGA, then large frames, and then VGA until the memory is back.
fn assert_shrinking_gives_back(project: &Project, source: &str, camera: &Sender<Vec<u8>>, small: &[u8], large: &[u8]) {
    // So low a rate lets a slow machine take its time over a large frame.
    project.configure_with("backend = 'sim'", &format!("source = '{source}'\nfps = 0.03"), MODEL);
    let running = project.appliance();
    let send_small_until = |what: &str, is_done: &dyn Fn() -> bool| {
        wait_for(what, || {
            camera.send(small.into()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(200));
            is_done().then_some(())
        });
    };
    send_small_until("small frames", &|| running.results("m").len() > 2);
    let before = resident_mib(&running);
    camera.send(large.into()).unwrap();
    let has_had_large = || running.results("m").iter().any(|result| result["width"] != 640);
    send_small_until("large frames come and go", &|| has_had_large() && has_seen(&running, 640));
    send_small_until("the memory given back", &|| resident_mib(&running) < before + MAX_KEPT_MIB);
    assert!(running.messages().iter().all(|message| message["event"] != "camera_lost"), "{}", running.log());
}

#[test]
fn mjpeg_frames_that_go_from_8k_and_4k_back_to_vga_give_their_memory_back() {
    let project = Project::new();
    let jpeg = |size: &str, count: u32| encoded(&project, size, &format!("-frames:v {count} -f mjpeg"));
    let (port, camera) = scripted_camera("HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace\r\n\r\n");
    // The allocator maps an 8K frame by itself, and keeps a 4K frame in its heap.
    let large = [jpeg("7680x4320", 2), jpeg("3840x2160", 3)].concat();
    assert_shrinking_gives_back(&project, &format!("http://127.0.0.1:{port}/"), &camera, &jpeg("640x480", 1), &large);
}

#[test]
fn a_video_decoder_whose_frames_go_back_to_vga_gives_its_memory_back() {
    let project = Project::new();
    let h264 = |size: &str| encoded(&project, size, "-frames:v 5 -c:v libx264 -preset ultrafast -f h264");
    let (port, camera) = scripted_camera("");
    let source = format!("gst://tcpclientsrc host=127.0.0.1 port={port} ! h264parse ! avdec_h264 max-threads=2");
    assert_shrinking_gives_back(&project, &source, &camera, &h264("640x480"), &h264("3840x2160"));
}

#[test]
fn a_camera_that_a_reload_replaces_or_removes_gives_its_memory_back() {
    let project = Project::new();
    let source = |width: u32, height: u32| {
        format!(
            "source = 'gst://videotestsrc is-live=true pattern=black ! video/x-raw,format=RGB,width={width},height={height},framerate=2/1'"
        )
    };
    let small = source(640, 480);
    let large = source(3840, 2160);
    project.configure_with("backend = 'sim'", &small, MODEL);
    let mut running = project.appliance();
    running.wait_for_results("m", 2);
    let before = resident_mib(&running);
    let large_results = || running.results("m").iter().filter(|result| result["width"] == 3840).count();
    for (front, other) in [(&large, String::new()), (&small, format!("[cameras.other]\n{large}"))] {
        let so_far = large_results();
        project.configure_with("backend = 'sim'", front, &format!("{MODEL}{other}"));
        running.signal(Signal::HUP);
        wait_for("large frames", || (large_results() >= so_far + 3).then_some(()));
        assert!(resident_mib(&running) > before + MAX_KEPT_MIB);

        project.configure_with("backend = 'sim'", &small, MODEL);
        running.signal(Signal::HUP);
        wait_for("the memory given back", || (resident_mib(&running) < before + MAX_KEPT_MIB).then_some(()));
    }
}
