//! The commented file that `tasuki init` writes.

use crate::camera::{Found, Mode, Offer};

const MODEL: &str = r#"catalog = "detr-resnet-50"   # or your own: file = "yolov8n.onnx"
# fps = 5                    # left out, it takes all the time there is; `tasuki plan` says what fits
# classes = ["person", "car"]
"#;
const MQTT: &str = r#"# [mqtt]
# url = "mqtt://127.0.0.1:1883"
"#;

pub fn starter(gpu: Option<&str>, found: &[Found], has_argus: bool) -> String {
    let mut sensors = 0..;
    let camera = |found: &Found| match &found.offers {
        Ok(offers) => {
            let Mode { size: [width, height], fps } = Offer::nearest(offers, Mode::default())?.mode;
            let source = toml::Value::from(found.path.to_string_lossy().into_owned());
            Some(format!(
                "source = {source}\nwidth = {width}\nheight = {height}\nfps = {}\n",
                crate::pipeline::rounded(fps)
            ))
        }
        // Tegra's capture driver names its nodes so.
        Err(_) if has_argus && found.name.starts_with("vi-output") => {
            Some(format!("source = \"csi://{}\"\n", sensors.next()?))
        }
        Err(_) => None,
    };
    let mut cameras: Vec<String> = found.iter().filter_map(camera).take(super::cameras::MAX_CAMERAS).collect();
    if cameras.is_empty() {
        cameras.push("# No camera was found. This can also be rtsp://…, http://…, a video, or a folder of pictures.\nsource = \"test://\"\n".into());
    }
    let (backend, why) =
        gpu.map_or(("auto", "no GPU was found, so this means the CPU".into()), |gpu| ("tensorrt", format!("on {gpu}")));
    let mut text = format!(
        "# `tasuki check` checks this file, and `tasuki run` runs it.\n\n[runtime]\nbackend = \"{backend}\"   # {why}\n\n"
    );
    for (number, camera) in (1..).zip(cameras) {
        text += &format!(
            "[cameras.camera{number}]\n{camera}\n[models.objects{number}]\ncamera = \"camera{number}\"\n{MODEL}\n"
        );
    }
    text + MQTT
}
