//! `tasuki demo`

use std::path::Path;
use std::sync::Arc;

use super::run::{Flags, Signals, serve};
use crate::camera::{CameraSettings, Source};
use crate::config::{self, Config, Keys};
use crate::error::Result;
use crate::library::{Hosting, Spec};
use crate::model::catalog;
use crate::outlets::{HttpSettings, OutletSettings};
use crate::pipeline::{Alone, Costs, Draft, Loader, ModelSpec, PlaceSpec, Tracking};
use crate::vision::{ClassChoice, Shape};

/// Where Debian's and Ubuntu's `opencv-doc` puts its clip of pedestrians.
const CLIP: &str = "/usr/share/doc/opencv-doc/examples/data/vtest.avi";
const CAMERA: &str = "demo";
/// The shares leave time for the cost of slicing, and for decoding the video when the device is the CPU.
const MODELS: [DemoModel; 2] = [
    DemoModel { name: "people", catalog_entry: "detr-resnet-50", device_share: 0.55 },
    DemoModel { name: "scene", catalog_entry: "resnet18", device_share: 0.2 },
];

struct DemoModel {
    name: &'static str,
    catalog_entry: &'static str,
    device_share: f64,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to watch: anything that a camera's `source` takes
    #[arg(long, value_name = "SRC")]
    source: Option<String>,
    /// Publish to this broker, as in mqtt://127.0.0.1:1883
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let signals = Signals::listen(false)?;
    let source = match &arguments.source {
        Some(source) => config::parse_source(source, Path::new(""))?,
        None if Path::new(CLIP).exists() => Source::Video(CLIP.into()),
        None => {
            tracing::warn!(
                "with no --source, the models watch a test pattern; `scripts/demo` gets a clip of pedestrians"
            );
            Source::Test
        }
    };
    let outlets = OutletSettings {
        mqtt: arguments.mqtt.as_deref().map(config::parse_broker).transpose()?,
        http: Some(HttpSettings::default()),
        ..OutletSettings::default()
    };
    let mut spec = config::defaults(None)?;
    spec.cameras = vec![CameraSettings { loops: true, ..CameraSettings::new(CAMERA, source) }];
    for DemoModel { name, catalog_entry, .. } in MODELS {
        spec.models.push(ModelSpec {
            cameras: vec![CAMERA.into()],
            ..config::catalog_model(name, catalog::find(catalog_entry)?)
        });
    }
    let line = PlaceSpec {
        name: "middle".into(),
        camera: CAMERA.into(),
        shape: Shape::Line { from: [0.5, 1.0], to: [0.5, 0.0] },
        classes: Some(vec![ClassChoice::Label("person".into())]),
    };
    spec.models[0].tracking =
        Some(Tracking { places: vec![line], snapshots: vec!["line_cross"], ..Tracking::default() });
    let loader = Arc::new(Loader::open(&spec)?);
    let workload = Draft::measure(&loader, &spec, None, &Alone, Costs::Cached)?.workload;
    for ((model, task), DemoModel { device_share, .. }) in spec.models.iter_mut().zip(&workload.tasks).zip(MODELS) {
        model.fps = Some(crate::schedule::round_rate_within(
            device_share / task.cost(),
            workload.camera_of(task.id).map_or(f64::INFINITY, |camera| camera.fps),
        ));
    }
    let hosting = Hosting { loader: Some(loader), ..Hosting::default() };
    let spec = Spec {
        config: Config { spec, outlets, keys: Keys::default(), digests: Default::default() },
        origin: "the demo".into(),
    };
    serve(&spec, hosting, &arguments.flags, &signals, None)
}
