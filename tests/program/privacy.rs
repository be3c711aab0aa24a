//! What is private is in no picture that leaves, and in no result.

use std::io::{BufRead, BufReader, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{Rgb, RgbImage};
use serde_json::Value;

use crate::support::*;

/// A real face detector, which tracks the face over a line. Its events have pictures, and its alerts show the face close up.
fn heads(fps: u8) -> String {
    format!(
        "[models.m]\nfile = {:?}\nfps = {fps}\nsnapshots = true\nlines.l = {{ from = [0.45, 1], to = [0.45, 0] }}\n\
         [alerts.a]\nmodel = 'm'\ncrosses = 'any'\n",
        test_data().join("models/version-RFB-320.onnx")
    )
}

fn faces(fps: u8) -> String {
    format!("[models.faces]\nfile = {:?}\nfps = {fps}\n", test_data().join("models/version-RFB-320.onnx"))
}

/// The astronaut moves to the right and back, by 16 pixels a frame. The right edge has stripes, which show any blur.
fn write_video(project: &Project, change: impl Fn(Rgb<u8>) -> Rgb<u8>) {
    let mut astronaut =
        image::open(test_data().join("images/astronaut.png")).unwrap().crop_imm(100, 0, 260, 300).into_rgb8();
    astronaut.pixels_mut().for_each(|pixel| *pixel = change(*pixel));
    for step in 0..24_i64 {
        let mut frame = RgbImage::from_fn(640, 360, |x, y| Rgb([if x > 600 && y / 8 % 2 == 0 { 255 } else { 90 }; 3]));
        image::imageops::overlay(&mut frame, &astronaut, 60 + 16 * (12 - (step - 12).abs()), 30);
        frame.save(project.write(&format!("video/{step}.png"), "")).unwrap();
    }
}

fn has_sharp_stripes(picture: &[u8]) -> bool {
    let picture = image::load_from_memory(picture).unwrap().into_luma8();
    picture[(picture.width() - 4, 4)].0[0] > picture[(picture.width() - 4, 12)].0[0].saturating_add(100)
}

/// Returns in how many of the pictures either of two face detectors finds a face. One of them is not the one that blurs.
fn pictures_with_faces(pictures: &[Vec<u8>]) -> usize {
    let project = Project::new();
    for (number, picture) in pictures.iter().enumerate() {
        let extension = image::guess_format(picture).unwrap().extensions_str()[0];
        project.write(&format!("left/{number}.{extension}"), picture);
    }
    let mut files = std::collections::BTreeSet::new();
    for model in ["models/version-RFB-320.onnx", "tasks/models/yunet_n_320_320.onnx"] {
        project.configure("cpu", &format!("[models.m]\nfile = {:?}\nthreshold = 0.5", test_data().join(model)));
        let results = project.run(&["infer", "tasuki.toml", "left"], 0).messages();
        assert_eq!(results.len(), pictures.len());
        files.extend(
            results
                .iter()
                .filter(|result| result["detections"][0].is_object())
                .map(|result| result["file"].to_string()),
        );
    }
    files.len()
}

fn snapshots(messages: &[Value]) -> Vec<Vec<u8>> {
    messages.iter().filter(|message| message["snapshot"].is_string()).map(snapshot_of).collect()
}

/// Returns the next JPEG of a stream.
fn next_part(stream: &mut impl BufRead) -> Vec<u8> {
    let mut lines = stream.by_ref().lines().map(Result::unwrap);
    let length = lines.find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap();
    lines.next();
    let mut jpeg = vec![0; length];
    stream.read_exact(&mut jpeg).unwrap();
    jpeg
}

fn open_stream(site: &Site, token: &str) -> impl BufRead + use<> {
    let request = ureq::get(format!("http://{}/cameras/front/stream.mjpg", site.0))
        .header("authorization", format!("Bearer {token}"));
    BufReader::new(request.config().proxy(None).build().call().unwrap().into_body().into_reader())
}

/// Takes pictures by every way that HTTP has, from the very start, until two alerts have been posted.
fn pictures_of_a_live_run(project: &Project, blur_model: &str) -> Vec<Vec<u8>> {
    project.launch(
        "multifilesrc location=video/%d.png caps=image/png,framerate=24/1 ! pngdec ! videoconvert ! jpegenc ! qtmux ! \
         filesink location=video.mov",
    );
    let receiver = Receiver::accepting();
    let rest = format!("{}{blur_model}\n[webhooks.w]\nurl = '{}'\n{HTTP}", heads(12), receiver.url());
    project.configure_with("backend = 'cpu'", "source = 'video.mov'\nloop = true\nblur = ['faces']", &rest);
    let mut running = project.appliance();
    let site = running.site();
    let mut stream = open_stream(&site, "");
    let mut pictures = Vec::new();
    for _ in 0..4 {
        pictures.push(next_part(&mut stream));
        pictures.push(
            wait_for("a picture", || {
                Some(site.ask("/cameras/front/snapshot.jpg", "")).filter(|(status, _)| *status == 200)
            })
            .1,
        );
        let view =
            wait_for("a view", || serde_json::from_slice::<Value>(&site.ask("/cameras/front/view.json", "").1).ok());
        pictures.push(STANDARD.decode(view["jpeg"].as_str().unwrap()).unwrap());
    }
    let posted = receiver.wait_for(2);
    pictures.extend(snapshots(&posted.iter().take(2).map(Post::json).collect::<Vec<_>>()));
    let stored = wait_for("a stored picture", || {
        let page: Value = serde_json::from_str(&site.text("/api/events?event=alert")).unwrap();
        page["events"][0]["snapshot_url"].as_str().map(String::from)
    });
    pictures.push(site.ask(&stored, "").1);
    running.terminate();
    pictures.extend(snapshots(&running.messages()).into_iter().take(8));
    pictures
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn no_face_leaves_a_live_camera_whose_blur_model_takes_other_frames() {
    let project = Project::new();
    write_video(&project, |pixel| pixel);
    assert_eq!(pictures_with_faces(&pictures_of_a_live_run(&project, &faces(5))), 0);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn no_face_leaves_while_the_blur_model_is_failing() {
    let project = Project::new();
    write_video(&project, |Rgb([red, green, blue])| Rgb([red, green, blue / 2]));
    // Its score is impossible in a picture that has this much more red than blue.
    let slopes = [[0.0, 0.0, 0.0, 0.0, 50.0, 0.0], [0.0; 6], [0.0, 0.0, 0.0, 0.0, -50.0, 0.0]];
    project.write("broken.onnx", detector(&[[0.0, 0.0, 1.0, 1.0, 0.5, 0.0]], slopes));
    let pictures =
        pictures_of_a_live_run(&project, "[models.faces]\nfile = 'broken.onnx'\ndecoder = 'yolov10'\nfps = 10");
    assert!(!pictures.iter().any(|picture| has_sharp_stripes(picture)));
    assert_eq!(pictures_with_faces(&pictures), 0);
}

#[test_with::env(TASUKI_TEST_DATA, ORT_DYLIB_PATH)]
#[test]
fn no_face_leaves_a_recording_or_infer_and_the_rest_of_the_picture_stays_sharp() {
    let project = Project::for_backend("onnxruntime");
    write_video(&project, |pixel| pixel);
    let configure = |blur: &str| {
        project.configure_with(
            "backend = 'onnxruntime'\nfallback = false",
            &format!("source = 'video'\nrealtime = false\n{blur}"),
            &(heads(10) + &faces(10)),
        );
    };
    configure("");
    let unblurred = snapshots(&project.run(&["run", "tasuki.toml", "--print"], 0).messages());
    assert_eq!(pictures_with_faces(&unblurred), 5, "without `blur`, each of the five events shows the face");

    configure("blur = ['faces']");
    let mut pictures = snapshots(&project.run(&["run", "tasuki.toml", "--print"], 0).messages());
    let inferred = project.run(&["infer", "tasuki.toml", "m", "video", "--draw", "drawn"], 0);
    assert!(snapshots(&inferred.messages()) == pictures && has_sharp_stripes(&pictures[0]));
    project.run(&["infer", "tasuki.toml", "m", "video/5.png", "--draw", "one.png"], 0);
    for name in ["drawn/0.png", "drawn/12.png", "drawn/23.png", "one.png"] {
        pictures.push(std::fs::read(project.path(name)).unwrap());
        assert!(has_sharp_stripes(&pictures[pictures.len() - 1]), "{name}");
    }
    assert_eq!(pictures_with_faces(&pictures), 0);
}

#[test]
fn a_privacy_polygon_that_a_reload_adds_is_black_for_viewers_and_models_and_reports_nothing() {
    let project = Project::new();
    Spot::write_detector(&project);
    Spot::write_picture(&project, "scene.png", [320, 240], [200, 60, 260, 180]);
    project.write("mean.onnx", MeanColor::default().onnx());
    project.write("token", "sesame");
    let configure = |privacy: &str| {
        let mean = MeanColor::TABLE.replace("models.m", "models.mean");
        let rest = format!(
            "{}fps = 10\nzones.z.polygon = [[0.1, 0.1], [0.4, 0.1], [0.4, 0.9]]\n{mean}fps = 10\n{HTTP}token_file = 'token'",
            Spot::TABLE
        );
        project.configure_with("backend = 'cpu'", &format!("source = 'scene.png'\n{privacy}"), &rest);
    };
    configure("");
    let mut running = project.appliance();
    let site = running.site();
    assert_eq!(site.ask("/cameras/front/stream.mjpg", "").0, 401);
    assert_eq!(site.ask("/cameras/back/stream.mjpg", "Authorization: Bearer sesame\r\n").0, 404);
    let mut stream = open_stream(&site, "sesame");
    let next_picture = |stream: &mut _| image::load_from_memory(&next_part(stream)).unwrap().into_rgb8();
    let picture = wait_for("the scene", || Some(next_picture(&mut stream)).filter(|picture| picture.width() == 320));
    let [red, green, _] = picture[(80, 24)].0;
    assert!(picture[(230, 120)].0[0] > 240 && red > green + 50, "the spot and the zone's edge show");
    assert!(running.wait_for_results("m", 1)[0]["detections"][0].is_object());

    configure("privacy = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]");
    running.signal(rustix::process::Signal::HUP);
    running.wait_for_messages("event", "reloaded", 1);
    let picture = next_picture(&mut open_stream(&site, "sesame"));
    assert!(picture.enumerate_pixels().all(|(x, _, pixel)| x < 176 || pixel.0.iter().all(|value| *value < 4)));
    let counts = ["m", "mean"].map(|model| running.results(model).len() + 1);
    assert!(running.wait_for_results("m", counts[0]).pop().unwrap()["detections"][0].is_null());
    MeanColor::assert_sees(&running.wait_for_results("mean", counts[1]).pop().unwrap(), [15; 3], 0.5);

    // A player can read it, and a new token ends it.
    let url = format!("http://viewer:sesame@{}/cameras/front/stream.mjpg", site.0);
    project.shell(&format!(
        "no_proxy='*' ffmpeg -loglevel error -probesize 32 -i {url} -frames:v 2 played%d.png && test -s played2.png"
    ));
    project.write("token", "another");
    running.signal(rustix::process::Signal::HUP);
    stream.read_to_end(&mut Vec::new()).unwrap();
    running.terminate();
}
