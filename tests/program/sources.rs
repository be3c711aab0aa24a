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
    let project = watching("source = 'frames'\nfps = 20\nrotate = 90");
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
        let project = watching("source = 'a ! \"clip\"'");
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
    let project = watching("source = 'clip.mkv'\nrealtime = false");
    project
        .launch("videotestsrc num-buffers=30 ! video/x-raw,framerate=1/60 ! matroskamux ! filesink location=clip.mkv");
    let results = project.appliance().wait_for_messages("type", "result", 100);
    assert!(results.iter().all(|result| result["frame"] == result["seq"]));
}
