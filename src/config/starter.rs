//! The commented file that `tasuki init` writes. Models that are named on the command line run from the same text.

use std::collections::HashSet;
use std::path::Path;

use super::value::is_name_letter;
use crate::camera::{Found, Offer, VideoMode};

/// This leaves room for a number within the limit on a name.
const MAX_STEM_LETTERS: usize = 64;
const HEADING: &str =
    "# `tasuki check` checks this file, `tasuki plan` says whether its rates hold, and `tasuki run` runs it.\n\n";
const NO_CAMERA: &str = r#"[cameras.camera1]
# A test pattern. This can also be /dev/video0, csi://0, rtsp://…, http://…, a video, or a folder of pictures.
source = "test://"

"#;
const MQTT: &str = r#"# [mqtt]
# url = "mqtt://127.0.0.1:1883"
"#;

#[derive(Default)]
pub struct Starter {
    /// With none, the models watch a test pattern.
    pub cameras: Vec<StarterCamera>,
    /// With none, it has two from the catalogue that suit `machine`.
    pub models: Vec<StarterModel>,
    /// By model. A model that has none takes the time that the others leave.
    pub rates: Vec<f64>,
    pub machine: Machine,
}

#[derive(Default)]
pub struct Machine {
    pub gpu: Option<String>,
    /// The name of the board or of its GPU, if this is a Jetson.
    pub jetson: Option<String>,
}

pub struct StarterCamera {
    pub source: String,
    pub mode: Option<VideoMode>,
}

pub enum StarterModel {
    /// A path, or an hf:// address.
    File(String),
    Catalog(&'static str),
}

impl StarterCamera {
    /// Returns those that can be used, with CSI sensors first. Each is in its mode that is nearest to `wanted`.
    pub fn usable(found: &[Found], wanted: VideoMode, has_argus: impl Fn() -> bool) -> Vec<Self> {
        let mut sensors = Vec::new();
        let mut others = Vec::new();
        for camera in found {
            match &camera.offers {
                Ok(offers) => {
                    if let Some(offer) = Offer::nearest(offers, wanted) {
                        others.push(Self { source: camera.path.to_string_lossy().into(), mode: Some(offer.mode) });
                    }
                }
                // Tegra's capture driver names its nodes so.
                Err(_) if camera.name.starts_with("vi-output") && has_argus() => {
                    sensors.push(Self { source: format!("csi://{}", sensors.len()), mode: None });
                }
                Err(_) => {}
            }
        }
        sensors.into_iter().chain(others).take(super::cameras::MAX_CAMERAS).collect()
    }
}

impl Starter {
    /// How many models it has if none is named.
    pub const DEFAULT_MODELS: usize = 2;

    pub fn text(&self) -> String {
        let mut text = HEADING.to_string();
        if let Some(gpu) = &self.machine.gpu {
            text += &format!("[runtime]\nbackend = \"tensorrt\"   # on {gpu}\n\n");
        }
        for (number, camera) in (1..).zip(&self.cameras) {
            text += &format!("[cameras.camera{number}]\nsource = {}\n", quoted(&camera.source));
            if let Some(VideoMode { size: [width, height], fps }) = camera.mode {
                text += &format!("width = {width}\nheight = {height}\nfps = {}\n", crate::vision::rounded(fps));
            }
            text += "\n";
        }
        if self.cameras.is_empty() {
            text += NO_CAMERA;
        }
        if self.models.is_empty() {
            text += &self.default_models();
        }
        for (index, (model, name)) in self.models.iter().zip(self.names()).enumerate() {
            let origin = match model {
                StarterModel::File(file) => format!("file = {}", quoted(file)),
                StarterModel::Catalog(entry) => format!("catalog = {}", quoted(entry)),
            };
            text += &format!("[models.{name}]\n{origin}\n{}\n\n", self.rate_line(index));
        }
        text + MQTT
    }

    fn rate_line(&self, model: usize) -> String {
        match self.rates.get(model) {
            Some(fps) => format!("fps = {fps}"),
            None => {
                "# fps = 2                    # left out, it takes the time that is left; `tasuki plan` says what fits"
                    .into()
            }
        }
    }

    /// The case that tasuki is for: a heavy model and a light one. Their own rates fit on any machine that can run
    /// the light one, since the heavy one takes only what is left.
    fn default_models(&self) -> String {
        let detector = format!("catalog = {}", quoted(self.machine.detector()));
        let detector_rate = self.rate_line(0);
        let scene_rate = format!("fps = {}", self.rates.get(1).unwrap_or(&5.0));
        format!(
            r#"[models.objects]
{detector:28} # or your own: file = "yolov8n.onnx"
camera = "all"               # one engine serves every camera
{detector_rate}
# classes = ["person", "car"]

[models.scene]
catalog = "resnet18"
camera = "camera1"
{scene_rate:28} # it keeps this rate, however long the other takes
priority = "high"

"#
        )
    }

    /// Each model is named by its file's stem. Where that is taken, a number is added.
    pub fn names(&self) -> Vec<String> {
        let stems: Vec<String> = self.models.iter().map(StarterModel::stem).collect();
        let mut taken = HashSet::new();
        let mut names = Vec::new();
        for stem in &stems {
            let mut name = stem.clone();
            let mut number = 1;
            while taken.contains(&name) || number > 1 && stems.contains(&name) {
                number += 1;
                name = format!("{stem}-{number}");
            }
            taken.insert(name.clone());
            names.push(name);
        }
        names
    }
}

impl StarterModel {
    fn stem(&self) -> String {
        match self {
            Self::File(file) => name_of_file(Path::new(file)),
            Self::Catalog(entry) => entry.to_string(),
        }
    }
}

/// Returns the file's stem, with `_` for each character that a model's name cannot have.
pub fn name_of_file(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let letters = stem.chars().take(MAX_STEM_LETTERS).map(|letter| if is_name_letter(letter) { letter } else { '_' });
    let name: String = letters.collect();
    if name.contains(|letter: char| letter.is_ascii_alphanumeric()) { name } else { "model".into() }
}

impl Machine {
    /// Other machines keep DETR, which comes from the same place as the second model.
    fn detector(&self) -> &'static str {
        let Some(jetson) = &self.jetson else { return "detr-resnet-50" };
        // An Orin Nano is an Orin, so the larger boards come first. A TX2's GPU is called "NVIDIA Tegra X2".
        if ["Xavier", "Orin", "Thor"].iter().any(|chip| jetson.contains(chip)) {
            "yolox-s"
        } else if jetson.contains("X2") {
            "yolox-tiny"
        } else {
            "yolox-nano"
        }
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::error::Error;

    #[test]
    fn a_jetson_gets_the_detector_that_fits_it() {
        for (jetson, detector) in [
            (None, "detr-resnet-50"),
            (Some("NVIDIA Jetson Nano Developer Kit"), "yolox-nano"),
            (Some("Jetson Nano or TX1"), "yolox-nano"),
            (Some("NVIDIA Tegra X1"), "yolox-nano"),
            (Some("Jetson TX2"), "yolox-tiny"),
            (Some("NVIDIA Tegra X2"), "yolox-tiny"),
            (Some("NVIDIA Jetson Xavier NX Developer Kit"), "yolox-s"),
            (Some("NVIDIA Jetson Orin Nano Developer Kit"), "yolox-s"),
        ] {
            let machine = Machine { gpu: None, jetson: jetson.map(String::from) };
            let config = Config::of_generated(Starter { machine, ..Starter::default() }.text()).unwrap();
            assert_eq!(config.spec.models[0].engine.source.as_ref().unwrap().to_string(), detector);
        }
    }

    #[test]
    fn any_file_gets_a_name_of_its_own_and_its_path_stays_text() {
        let long = format!("{}.onnx", "x".repeat(200));
        let cases = [
            ("a/best.onnx", "best"),
            ("b/best.engine", "best-3"),
            ("best-2.onnx", "best-2"),
            ("my model v1.2.onnx", "my_model_v1_2"),
            ("猫.onnx", "model"),
            ("犬.onnx", "model-2"),
            ("\"'''\\\n[mqtt]\n#.onnx", "_______mqtt___"),
            ("hf://acme/nets/onnx/net.onnx", "net"),
            (&long, &long[..64]),
        ];
        let models = cases.iter().map(|(file, _)| StarterModel::File(file.to_string())).collect();
        let parsed: toml::Table = Starter { models, ..Starter::default() }.text().parse().unwrap();
        assert_eq!(parsed.len(), 2);
        for (file, name) in cases {
            assert_eq!(parsed["models"][name]["file"].as_str(), Some(file));
        }
    }

    #[test]
    fn a_csi_sensor_comes_before_a_usb_camera_and_needs_argus() {
        let unusable =
            |name: &str| Found { path: "/dev/video1".into(), name: name.into(), offers: Err(Error::failure("")) };
        let offer = Offer { code: *b"MJPG", mode: VideoMode::default() };
        let usb = Found { path: "/dev/video0".into(), name: "Webcam".into(), offers: Ok(vec![offer]) };
        let found = [usb, unusable("Depth"), unusable("vi-output, imx219")];
        let sources = |has_argus| -> Vec<String> {
            let cameras = StarterCamera::usable(&found, VideoMode::default(), || has_argus);
            cameras.into_iter().map(|camera| camera.source).collect()
        };
        assert_eq!(sources(true), ["csi://0", "/dev/video0"]);
        assert_eq!(sources(false), ["/dev/video0"]);
    }
}
