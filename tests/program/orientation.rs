//! Pictures and videos come out turned and mirrored as a player shows them.

use image::{ImageEncoder, Rgb, RgbImage};

use crate::fast_paths::{on_jetson, runtime};
use crate::sources::watching;
use crate::support::mocks::*;
use crate::support::*;

const CPU: &str = "backend = 'cpu'";
const WIDE: [u64; 2] = [64, 32];
const TALL: [u64; 2] = [32, 64];

/// It is 64 × 32, and black but for its red top left quarter.
fn marked() -> RgbImage {
    RgbImage::from_fn(64, 32, |x, y| Rgb([if x < 32 && y < 16 { 255 } else { 0 }, 0, 0]))
}

/// Checks the size of the first five frames, and returns where the latest is red.
#[track_caller]
fn red_corner(project: &Project, runtime: &str, camera: &str, size: [u64; 2]) -> (&'static str, Running) {
    project.configure_with(runtime, camera, &format!("{}fps = 20\n{HTTP}", MeanColor::TABLE));
    let mut running = project.appliance();
    for result in running.wait_for_results("m", 5) {
        assert_eq!([&result["width"], &result["height"]], size, "{camera}");
    }
    let picture = running.site().picture("front");
    let [right, bottom] = [picture.width() - 4, picture.height() - 4];
    let corners =
        [("top left", 3, 3), ("top right", right, 3), ("bottom left", 3, bottom), ("bottom right", right, bottom)];
    (corners.into_iter().max_by_key(|(_, x, y)| picture.get_pixel(*x, *y).0[0]).unwrap().0, running)
}

/// EXIF's orientation 7 mirrors it across the diagonal that starts at the top right. One preview is inside its EXIF
/// data, and one follows its end, as cameras write them.
fn photograph() -> Vec<u8> {
    let mut preview = Vec::new();
    image::codecs::jpeg::JpegEncoder::new(&mut preview).encode_image(&RgbImage::new(16, 8)).unwrap();
    let mut jpeg = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut jpeg);
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x07\0\0\0\0\0\0\0";
    encoder.set_exif_metadata([&exif[..], &preview].concat()).unwrap();
    marked().write_with_encoder(encoder).unwrap();
    [jpeg, preview].concat()
}

#[test]
fn a_jpeg_over_http_is_shown_as_its_exif_says_and_its_previews_are_no_frames() {
    let mut project = watching("");
    let with_length =
        serve(None, |link| read_head(link).and_then(|_| answer(link, "200 OK", "image/jpeg", &photograph())));
    let with_no_length = serve(None, |link| {
        read_head(link)?;
        link.write_all(&[&b"HTTP/1.0 200 OK\r\n\r\n"[..], &photograph()].concat())
    });
    let snapshots = [with_length, with_no_length].map(|port| format!("http://127.0.0.1:{port}/"));
    let mjpeg = endless_camera("multipart/x-mixed-replace", [&b"--frame\r\n\r\n"[..], &photograph(), b"\r\n"].concat());
    for url in snapshots.iter().chain([&mjpeg]) {
        let (corner, running) = red_corner(&project, CPU, &format!("source = '{url}'"), TALL);
        assert_eq!(corner, "bottom right");
        assert!(!running.log().contains("CRITICAL") && !running.output().contains("camera_lost"), "{}", running.log());
    }
    assert_eq!(red_corner(&project, CPU, &format!("source = '{mjpeg}'\nrotate = 90"), TALL).0, "top right");

    Gstreamer::System.use_as_jetson_in(&mut project);
    let (corner, running) = red_corner(&project, CPU, &format!("source = '{mjpeg}'"), TALL);
    assert_eq!(corner, "bottom right");
    running.assert_logged(&["stand-in mjpeg=1"]);
}

/// Writes `name` with the first four numbers of its track's matrix replaced.
fn write_video(project: &Project, encoding: &str, [a, b, c, d]: [i32; 4], name: &str) {
    if !project.path("plain.mov").exists() {
        marked().save(project.path("marked.png")).unwrap();
        project.shell(&format!("ffmpeg -v error -loop 1 -i marked.png -t 1 {encoding} -movflags faststart plain.mov"));
    }
    let mut video = std::fs::read(project.path("plain.mov")).unwrap();
    let matrix = video.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    video[matrix..matrix + 20].copy_from_slice([a, b, 0, c, d].map(|value| (value << 16).to_be_bytes()).as_flattened());
    project.write(name, video);
}

/// The video is not compressed, so that any GStreamer plays it.
fn mirrored_videos_play_as_in_a_player(gstreamer: Gstreamer) {
    let mut project = watching("");
    gstreamer.use_in(&mut project);
    for (matrix, lines, size, corner) in [
        ([-1, 0, 0, 1], "", WIDE, "top right"),
        ([1, 0, 0, -1], "", WIDE, "bottom left"),
        ([0, 1, 1, 0], "", TALL, "top left"),
        ([0, -1, -1, 0], "width = 20\nheight = 50", [20, 50], "bottom right"),
    ] {
        write_video(&project, "-c:v rawvideo -pix_fmt uyvy422", matrix, "mirrored.mov");
        let camera = format!("source = 'mirrored.mov'\nloop = true\n{lines}");
        assert_eq!(red_corner(&project, CPU, &camera, size).0, corner, "{matrix:?}");
    }
}

#[test]
fn a_video_is_mirrored_as_its_matrix_says() {
    mirrored_videos_play_as_in_a_player(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn a_video_is_mirrored_the_same_on_jetpack_4_s_gstreamer() {
    mirrored_videos_play_as_in_a_player(Gstreamer::Old);
}

#[test]
fn a_video_over_http_is_mirrored_while_its_frames_stay_in_nvmm() {
    let (project, standin) = on_jetson("8.2.1");
    write_video(&project, "-c:v libx264 -pix_fmt yuv420p", [0, -1, -1, 0], "mirrored.mov");
    let camera =
        format!("source = 'http://admin:secret@127.0.0.1:{}/mirrored.mov'\nloop = true", file_server(&project, None));
    let (corner, mut running) = red_corner(&project, &runtime(true), &camera, TALL);
    assert_eq!(corner, "bottom right");
    MeanColor::assert_sees(&running.results("m")[4], [64, 0, 0], 5.0);
    running.terminate();
    assert!(standin.take_clean_calls().iter().any(|call| call.name == "cuMemcpy2DAsync_v2"));
}
