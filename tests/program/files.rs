//! Files as people bring them give the same result as clean ones.

use image::{DynamicImage, ImageEncoder, Rgb, RgbImage};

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
    write_scene(&project);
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
