//! Files as people bring them give the same result as clean ones.

use image::{DynamicImage, ImageEncoder, Rgb, RgbImage};

use crate::sources::watching;
use crate::support::*;

#[test]
fn pictures_that_are_grey_deep_transparent_or_turned() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("cpu", MeanColor::TABLE);
    let [colour, grey] = [[200, 100, 50], [90; 3]];
    let of = |pixel| DynamicImage::from(RgbImage::from_pixel(48, 32, Rgb(pixel)));
    let pictures: [(DynamicImage, _); 5] = [
        (of(grey).to_luma8().into(), grey),
        (of(grey).to_luma_alpha16().into(), grey),
        (of(colour).to_rgb16().into(), colour),
        (of(colour).to_rgba8().into(), colour),
        (of(colour).to_rgba16().into(), colour),
    ];
    for (picture, expected) in pictures {
        picture.save_with_format(project.path("A Picture.JPG"), image::ImageFormat::Png).unwrap();
        MeanColor::assert_sees(&project.infer("A Picture.JPG"), expected, 0.01);
    }
    // A TIFF header with one entry: orientation 6, a quarter turn.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(std::fs::File::create(project.path("turned.jpg")).unwrap());
    encoder.set_exif_metadata(exif.into()).unwrap();
    of(colour).write_with_encoder(encoder).unwrap();
    let result = project.infer("turned.jpg");
    assert!(result["width"] == 32 && result["height"] == 48, "{result}");
}

#[test]
fn label_files_in_every_form_and_encoding_and_paths_from_home() {
    let mut project = Project::new();
    write_scene_without_names(&project);
    let home = project.path("my home");
    project
        .set("HOME", home)
        .configure("CPU", &format!("{}labels = '~/the labels'", WALKER.replace("yolov10", "YOLOv10")));
    for text in ["歩行者\nкот\n\n", "0 歩行者\n1 кот", "nc: 2\nnames:\n  0: 歩行者\n  1: кот\n"] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in
            [text.into(), windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
        {
            project.write("my home/the labels", bytes);
            assert_eq!(project.infer("walk/00.png")["detections"][0]["label"], "歩行者");
        }
    }
    project.write("my home/the labels", b"caf\xe9");
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["the labels:1: the file is neither UTF-8 nor UTF-16"]);
}

#[test]
fn weights_in_a_file_beside_the_model() {
    let project = Project::new();
    project.write("models/mean.onnx", MeanColor { external: true, ..MeanColor::default() }.onnx());
    project.write_picture("red.png", [200, 10, 20]);
    project.configure("cpu", &format!("{}slices = 2", MeanColor::TABLE.replace("mean.onnx", "models/mean.onnx")));
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["mean.onnx.data"]);
    let unit = [1_f32, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0].map(f32::to_le_bytes).concat();
    project.write("models/mean.onnx.data", [&[0; 8], &unit[..]].concat());
    MeanColor::assert_sees(&project.infer("red.png"), [200, 10, 20], 0.01);
}

/// Runs the camera to its end, and returns the mean of red in each frame.
fn reds_of(project: &Project, source: &str) -> (Vec<f64>, Running) {
    project.configure_with("backend = 'cpu'", &format!("source = '{source}'\nrealtime = false"), MeanColor::TABLE);
    let running = project.run(&["run", "tasuki.toml", "--print"], 0);
    let red = |result: &serde_json::Value| {
        let mean = result["outputs"].as_array().unwrap().iter().find(|output| output["name"] == "mean").unwrap();
        mean["values"][0].as_f64().unwrap()
    };
    (running.results("m").iter().map(red).collect(), running)
}

#[test]
fn a_folder_plays_every_kind_of_picture_in_the_numbers_order_and_names_what_it_leaves_out() {
    use image::ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    let project = watching("");
    let files = [
        ("1.jfif", Jpeg),
        ("2.TIFF", Tiff),
        ("03.jpe", Jpeg),
        ("9.gif", Gif),
        ("10", Png),
        ("11.dat", Bmp),
        ("20.jpg", WebP),
        ("100.ppm", Pnm),
    ];
    for (index, (name, format)) in (1..).zip(files) {
        project.write(&format!("frames/{name}"), mocks::picture([20 * index, 0, 0], format));
    }
    // These are the kinds that ffmpeg makes of a video and of a GIF.
    project.shell(
        "ffmpeg -v error -f lavfi -i color=0xb40000:s=64x48 -frames:v 1 frames/101.tif; \
         ffmpeg -v error -i frames/9.gif -vf 'split[a][b];[a]palettegen[p];[b][p]paletteuse' frames/102.tif",
    );
    project.write("frames/notes.txt", "P1 is the north gate");
    project.write_picture("frames/older/1.png", [0; 3]);
    let (reds, running) = reds_of(&project, "frames");
    assert_close(&reds, &[20.0, 40.0, 60.0, 80.0, 100.0, 120.0, 140.0, 160.0, 180.0, 80.0], 4.0);
    assert_eq!(running.log().matches(r#"not a picture: "notes.txt", "older""#).count(), 1, "{}", running.log());
    project.run(&["infer", "tasuki.toml", "m", "frames", "--draw", "drawn"], 0);
    assert!(["2.TIFF", "10.png", "100.ppm.png"].iter().all(|name| project.path("drawn").join(name).exists()));
}

#[test]
fn an_animation_plays_at_its_own_times_and_ends() {
    let project = watching("");
    project.shell("ffmpeg -v error -f lavfi -i testsrc=s=64x48:r=5:d=1 clip.gif -f apng clip.png");
    for file in ["clip.gif", "clip.png"] {
        let (reds, running) = reds_of(&project, file);
        assert!(reds.len() == 5 && running.results("m")[4]["position_s"] == 0.8, "{}", running.output());
    }
    assert_eq!(project.run(&["infer", "tasuki.toml", "m", "clip.gif"], 0).results("m").len(), 5);
}

fn deep_grey_video_is_stretched(gstreamer: Gstreamer) {
    let mut project = watching("");
    gstreamer.use_in(&mut project);
    let row = |x: usize| if x < 16 { 7900_u16 } else { 8100 };
    project.write("thermal.raw", (0..64 * 48 * 5).flat_map(|index| row(index % 64).to_be_bytes()).collect::<Vec<u8>>());
    let camera = "source = 'gst://filesrc location=thermal.raw ! rawvideoparse format=gray16-be width=64 height=48'";
    project.configure_with("backend = 'cpu'", camera, MeanColor::TABLE);
    let result = project.appliance().wait_for_results("m", 1).remove(0);
    let mean = result["outputs"].as_array().unwrap().iter().find(|output| output["name"] == "mean").unwrap();
    assert_close(&numbers(&mean["values"]), &[191.0; 3], 3.0);
}

#[test]
fn a_thermal_camera_s_video_is_stretched() {
    deep_grey_video_is_stretched(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn a_thermal_camera_s_video_is_stretched_on_jetpack_4_s_gstreamer() {
    deep_grey_video_is_stretched(Gstreamer::Old);
}

#[test]
fn an_mpeg_program_stream_gives_every_frame_with_or_without_a_map_of_its_content() {
    let project = watching("");
    let ffmpeg = "ffmpeg -v error -f lavfi -i testsrc=s=64x48:r=25:d=0.8 -pix_fmt yuv420p -f vob";
    project.shell(&format!(
        "{ffmpeg} -c:v libx264 h264.mpg; {ffmpeg} -c:v libx265 -preset ultrafast h265.mpg; {ffmpeg} mpeg2.mpg"
    ));
    project.launch(
        "videotestsrc num-buffers=20 ! video/x-raw,format=I420,width=64,height=48 ! x264enc ! mpegpsmux \
         ! filesink location=mapped.mpg",
    );
    for file in ["h264.mpg", "h265.mpg", "mpeg2.mpg", "mapped.mpg"] {
        assert_eq!(reds_of(&project, file).0.len(), 20, "{file}");
    }
}

#[test]
fn a_tiff_with_a_palette_is_turned_as_any_other_is() {
    use tiff::encoder::{TiffEncoder, colortype::Gray8};
    use tiff::tags::{PhotometricInterpretation, Tag};

    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("cpu", MeanColor::TABLE);
    let stored = image::GrayImage::from_fn(96, 64, |x, y| image::Luma([(x + 2 * y) as u8]));
    let greys: Vec<u16> = (0..3).flat_map(|_| (0..=255).map(|grey| grey * 257)).collect();
    let shown = |orientation: u16, has_palette: bool| {
        let mut encoder = TiffEncoder::new(std::fs::File::create(project.path("in.tif")).unwrap()).unwrap();
        let mut page = encoder.new_image::<Gray8>(96, 64).unwrap();
        page.encoder().write_tag(Tag::Orientation, orientation).unwrap();
        if has_palette {
            let palette = PhotometricInterpretation::RGBPalette.to_u16();
            page.encoder().write_tag(Tag::PhotometricInterpretation, palette).unwrap();
            page.encoder().write_tag(Tag::ColorMap, &greys[..]).unwrap();
        }
        page.write_data(&stored).unwrap();
        project.run(&["infer", "tasuki.toml", "m", "in.tif", "--draw", "out.png"], 0);
        image::open(project.path("out.png")).unwrap().into_rgb8()
    };
    for orientation in 1..=8 {
        assert!(shown(orientation, true) == shown(orientation, false), "orientation {orientation}");
    }
}

#[test]
fn a_video_in_a_pixel_format_that_gstreamer_lacks_is_refused_with_advice_that_works() {
    let project = Project::new();
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("cpu", MeanColor::TABLE);
    project.shell("ffmpeg -v error -f lavfi -i testsrc=s=64x48:r=10:d=1 -c:v ffv1 -pix_fmt gray12le grey.mkv");
    project.run(&["infer", "tasuki.toml", "m", "grey.mkv"], 2).assert_logged(&["-pix_fmt yuv420p"]);
    project.shell("ffmpeg -v error -i grey.mkv -pix_fmt yuv420p usual.mkv");
    assert_eq!(project.run(&["infer", "tasuki.toml", "m", "usual.mkv"], 0).results("m").len(), 10);
}
