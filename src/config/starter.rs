//! The commented file that `tasuki init` writes.

use crate::camera::{Found, Offer, VideoMode};

/// The case that tasuki is for: a heavy model and a light one. These rates fit on any machine that
/// can run the light one, since the heavy one takes only what is left.
const MODELS: &str = r#"[models.objects]
catalog = "detr-resnet-50"   # or your own: file = "yolov8n.onnx"
camera = "all"               # one engine serves every camera
# fps = 2                    # left out, it takes the time that is left; `tasuki plan` says what fits
# classes = ["person", "car"]

[models.scene]
catalog = "resnet18"
camera = "camera1"
fps = 5                      # it keeps this rate, however long the other takes
priority = "high"

"#;
const MQTT: &str = r#"# [mqtt]
# url = "mqtt://127.0.0.1:1883"
"#;

pub fn starter(gpu: Option<&str>, found: &[Found], has_argus: bool) -> String {
    let mut sensors = 0..;
    let camera = |found: &Found| match &found.offers {
        Ok(offers) => {
            let VideoMode { size: [width, height], fps } = Offer::nearest(offers, VideoMode::default())?.mode;
            let source = toml::Value::from(found.path.to_string_lossy().into_owned());
            Some(format!(
                "source = {source}\nwidth = {width}\nheight = {height}\nfps = {}\n",
                crate::vision::rounded(fps)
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
        "# `tasuki check` checks this file, `tasuki plan` says whether its rates hold, and `tasuki run` runs it.\n\n[runtime]\nbackend = \"{backend}\"   # {why}\n\n"
    );
    for (number, camera) in (1..).zip(cameras) {
        text += &format!("[cameras.camera{number}]\n{camera}\n");
    }
    text + MODELS + MQTT
}
