//! Files as cameras. The generated network reports each frame's colour.

use crate::support::*;

const RED: [u8; 3] = [200, 20, 20];
pub const BLUE: [u8; 3] = [10, 60, 220];

pub fn watching(camera: &str) -> Project {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure_with("backend = 'cpu'", camera, MeanColor::TABLE);
    project
}

#[test]
fn a_folder_loops_in_name_order_and_skips_what_is_damaged() {
    let project = watching("source = 'frames'\nfps = 20\nrotate = 90\nloop = true");
    project.write_picture("frames/2.PNG", BLUE);
    project.write_picture("frames/1.bmp", RED);
    project.write("frames/3.jpg", "not a picture");
    project.write("frames/notes.txt", "nor this");
    let mut running = project.appliance();
    for result in running.wait_for_messages("type", "result", 6) {
        MeanColor::assert_sees(&result, [RED, BLUE][result["frame"].as_u64().unwrap() as usize % 2], 0.01);
        assert_eq!((result["width"].as_u64(), result["height"].as_u64()), (Some(32), Some(48)));
    }
    running.assert_logged(&["skipping a damaged frame", "3.jpg"]);
}

#[test]
fn videos_keep_their_colours_and_loop() {
    let encodings = [
        "video/x-raw,format=I420,colorimetry=bt709 ! matroskamux",
        "video/x-raw,format=RGB ! jpegenc ! avimux",
        "video/x-raw,format=I420 ! avenc_mpeg4 ! qtmux",
        "video/x-raw,format=Y444,colorimetry=bt601 ! theoraenc ! oggmux",
    ];
    for encoding in encodings {
        // Its name would break a pipeline that was put together as text.
        let project = watching("source = 'a ! \"clip\"'\nloop = true");
        let source = "videotestsrc num-buffers=5 pattern=solid-color foreground-color=0xff0a3cdc ! video/x-raw,format=RGB,width=98,height=50,framerate=25/1";
        project.launch(&format!("{source} ! videoconvert ! {encoding} ! filesink location=clip"));
        std::fs::rename(project.path("clip"), project.path("a ! \"clip\"")).unwrap();
        let mut running = project.appliance();
        MeanColor::assert_sees(&running.wait_for_messages("type", "result", 12)[11], BLUE, 4.0);
        assert!(running.messages().iter().all(|message| message["type"] == "result"), "{}", running.log());
    }
}

#[test]
fn a_file_that_is_not_real_time_gives_every_frame_to_the_model() {
    let project = watching("source = 'clip.mkv'\nrealtime = false\nloop = true");
    project
        .launch("videotestsrc num-buffers=30 ! video/x-raw,framerate=1/60 ! matroskamux ! filesink location=clip.mkv");
    let results = project.appliance().wait_for_messages("type", "result", 100);
    assert!(results.iter().all(|result| result["frame"] == result["seq"]));
}

/// Its left half is red, and its right half blue.
const TWO_HALVES: &str = "ffmpeg -v error -y -f lavfi -i color=0xc81414:s=32x32:d=1,pad=64:32:color=0x0a3cdc";

/// The size of a frame, and whether its top right corner is red.
fn look_at(project: &Project, camera: &str) -> ([u64; 2], bool) {
    project.configure_with(
        "backend = 'cpu'",
        &format!("{camera}\nloop = true"),
        &format!("{}{HTTP}", MeanColor::TABLE),
    );
    let mut running = project.appliance();
    let result = running.wait_for_messages("type", "result", 1).remove(0);
    let picture = running.site().picture("front");
    let [red, _, blue] = picture.get_pixel(picture.width() - 3, 2).0;
    (["width", "height"].map(|side| result[side].as_u64().unwrap()), red > blue)
}

/// The videos are not compressed, so that any GStreamer plays them.
fn videos_play_as_in_a_player(gstreamer: Gstreamer) {
    let mut project = watching("");
    gstreamer.use_in(&mut project);
    let raw = "-c:v rawvideo -pix_fmt uyvy422";
    project
        .shell(&format!("{TWO_HALVES} {raw} plain.mov; {TWO_HALVES},setsar=2 -c:v rawvideo -pix_fmt yuv420p wide.mkv"));
    // The matrix in the track's header, as a phone that is held upright writes it.
    let mut video = std::fs::read(project.path("plain.mov")).unwrap();
    let matrix = video.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    let quarter_turn: Vec<u8> = [0, 1, 0, -1, 0].iter().flat_map(|value: &i32| (value << 16).to_be_bytes()).collect();
    video[matrix..matrix + 20].copy_from_slice(&quarter_turn);
    project.write("phone.mov", video);
    assert_eq!(look_at(&project, "source = 'phone.mov'"), ([32, 64], true));
    assert_eq!(look_at(&project, "source = 'phone.mov'\nwidth = 20\nheight = 50"), ([20, 50], true));
    assert_eq!(look_at(&project, "source = 'phone.mov'\nrotate = 90"), ([32, 64], true));
    assert_eq!(look_at(&project, "source = 'phone.mov'\nrotate = 0"), ([64, 32], false));
    assert_eq!(look_at(&project, "source = 'wide.mkv'"), ([128, 32], false));
    assert_eq!(look_at(&project, "source = 'wide.mkv'\nwidth = 40\nheight = 40"), ([40, 40], false));

    // It states 25 FPS, and its frames are 0.5 and 0.7 s apart in turn.
    let uneven = "'setpts=(0.6*N-0.1*mod(N\\,2))/TB' -fps_mode passthrough -enc_time_base 1:1000";
    project.shell(&format!("{TWO_HALVES} -vf {uneven} -c:v rawvideo -pix_fmt yuv420p uneven.mkv"));
    project.configure_with("backend = 'cpu'", "source = 'uneven.mkv'\nloop = true", MeanColor::TABLE);
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("at 1.67 FPS"));
    let results = project.appliance().wait_for_messages("type", "result", 3);
    assert!(seconds_between(&results[0], &results[2]) > 0.8, "{results:?}");
}

#[test]
fn videos_play_upright_in_their_true_shape_and_at_their_true_speed() {
    videos_play_as_in_a_player(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn videos_play_the_same_on_jetpack_4_s_gstreamer() {
    videos_play_as_in_a_player(Gstreamer::Old);
}

#[test]
fn half_a_jpeg_file_is_refused_and_whole_ones_of_every_kind_are_read() {
    let project = watching("source = 'test://'");
    for format in ["yuvj420p", "yuvj422p", "yuvj444p"] {
        project.shell(&format!(
            "ffmpeg -v error -y -f lavfi -i testsrc=s=322x242 -frames:v 1 -slices 4 -pix_fmt {format} whole.jpg"
        ));
        project.infer("whole.jpg");
        let whole = std::fs::read(project.path("whole.jpg")).unwrap();
        for end in [&b""[..], b"\xff\xd9"] {
            project.write("half.jpg", [&whole[..whole.len() / 2], end].concat());
            project.run(&["infer", "tasuki.toml", "m", "half.jpg"], 2).assert_logged(&["cut short"]);
        }
    }
}
