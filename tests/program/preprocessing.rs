//! The keys that say how a frame becomes a model's input, on the CPU and through the GPU's kernels.

use crate::support::*;

/// Red is 200 in one column of five and 0 elsewhere. Green is 100 outside the middle. Blue is 250.
fn write_stripes(project: &Project) {
    let pixel = |x: u32, y: u32| {
        let is_in_middle = (110..210).contains(&x) && (30..130).contains(&y);
        image::Rgb([if x % 5 == 2 { 200 } else { 0 }, if is_in_middle { 0 } else { 100 }, 250])
    };
    image::RgbImage::from_fn(320, 160, pixel).save(project.path("stripes.png")).unwrap();
}

#[test]
fn crop_smoothing_and_padding_decide_what_a_model_sees() {
    // The input is 16 × 16. Stretched with no smoothing, every sample falls between the stripes.
    // The middle is 20% of the picture. A letterbox is half padding.
    let cases = [
        ("smoothing = 'none'", [0, 80, 250], "stretch, mean"),
        ("smoothing = 'bilinear'", [40, 80, 250], "stretch, smoothing bilinear"),
        ("smoothing = 'bicubic'\ncrop = 0.5", [40, 0, 250], "crop 0.5, smoothing bicubic"),
        ("smoothing = 'bicubic'\ncentred = false\npad = 10", [25, 45, 130], "not centred, pad 10"),
    ];
    for backend in ["cpu", "tensorrt"] {
        let project = Project::for_backend(backend);
        project.write("mean.onnx", MeanColor::default().onnx());
        write_stripes(&project);
        for (keys, color, logged) in cases {
            let runtime = format!("backend = '{backend}'\nfallback = false\nfast_paths = false");
            project.configure_with(&runtime, "source = 'test://'", &format!("{}{keys}", MeanColor::TABLE));
            let run = project.run(&["infer", "tasuki.toml", "m", "stripes.png"], 0);
            MeanColor::assert_sees(&run.messages()[0], color, 1.0);
            run.assert_logged(&[logged]);
        }
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn the_catalogues_resnet_is_fed_as_timm_feeds_it() {
    let project = Project::new();
    project.configure("cpu", "[models.m]\ncatalog = 'resnet18'");
    let picture = test_data().join("images/chelsea.png");
    let run = project.run(&["infer", "tasuki.toml", "m", picture.to_str().unwrap()], 0);
    run.assert_logged(&["crop 0.95, smoothing bicubic"]);
    // What timm 1.0 gives, with the model's own transform.
    let best = &run.messages()[0]["classes"][0];
    assert_eq!(best["class_id"], 285);
    assert_close(&[best["score"].as_f64().unwrap()], &[0.961], 0.005);
}
