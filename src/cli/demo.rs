//! `tasuki demo`

use std::path::Path;

use super::run::{Flags, Service, Signals};
use crate::camera::{CameraSettings, Source};
use crate::config;
use crate::error::{Context, Result};
use crate::model::catalog;
use crate::pipeline::{Costs, Lineup, PlaceSettings, Tracking, Workshop};
use crate::publish::{HttpSettings, OutletSettings};
use crate::vision::{ClassChoice, Shape};

/// Where Debian's and Ubuntu's `opencv-doc` puts its clip of pedestrians.
const CLIP: &str = "/usr/share/doc/opencv-doc/examples/data/vtest.avi";
/// A name, a catalogue entry, and the share of the device that it may take. The rest is left for
/// cuts, and for decoding the video when the device is the CPU.
const MODELS: [(&str, &str, f64); 2] = [("people", "detr-resnet-50", 0.55), ("scene", "resnet18", 0.2)];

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
    let mut settings = config::defaults(None)?;
    settings.cameras = vec![CameraSettings::new("demo", source)];
    for (name, entry, _) in MODELS {
        settings.models.push(config::catalog_model(name, catalog::find(entry)?));
    }
    let middle = Shape::Line { from: [0.5, 1.0], to: [0.5, 0.0] };
    let line = PlaceSettings {
        name: "middle".into(),
        shape: middle,
        classes: Some(vec![ClassChoice::Label("person".into())]),
    };
    settings.models[0].tracking = Some(Tracking { places: vec![line], ..Tracking::default() });
    let mut lineup = Lineup::measure(&settings, &Workshop::open(&settings)?, Costs::Cached)?;
    let camera_fps = lineup.workload.camera_fps[0];
    for (task, (.., share)) in lineup.workload.tasks.iter_mut().zip(MODELS) {
        task.fps = Some(crate::schedule::round_rate_within(share / task.cost(), camera_fps));
    }
    lineup.arrange()?;
    // Its counts and its spool are its own, whatever else runs on this machine.
    let state = tempfile::tempdir().or_fail("cannot make a temporary folder")?;
    Service { outlets, state_dir: state.path(), flags: &arguments.flags, signals: &signals, reloader: None }
        .serve(lineup)
}
