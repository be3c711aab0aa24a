//! `--fps` and `--source`, and the camera that is taken without that.

use std::path::Path;

use crate::camera::{VideoMode, find_cameras, has_argus};
use crate::config::{MAX_MODELS, Starter, StarterCamera, StarterModel, parse_source};
use crate::error::{Result, refuse};
use crate::pipeline::FPS_RANGE;

const SOURCE_ADVICE: &str =
    "give --source with a video, a folder of pictures or an rtsp:// address, or with test:// for a test pattern";

#[derive(clap::Args, Default)]
pub struct Options {
    /// The rate of the named models: one for all, or one for each, as in 5,30. Without it, they share all the time there is
    #[arg(long, value_name = "N", value_parser = parse_fps, value_delimiter = ',', allow_negative_numbers = true)]
    fps: Vec<f64>,
    /// What the named models watch: anything that a camera's `source` takes. The default is the first camera found
    #[arg(long, value_name = "SRC", value_hint = clap::ValueHint::AnyPath)]
    source: Option<String>,
}

/// What a command needs of a camera, when no `--source` is given.
#[derive(Clone, Copy, PartialEq)]
pub enum CameraUse {
    Required,
    /// A test pattern stands in if none is found.
    Optional,
    /// Several processes read it at once, which a device does not allow. A test pattern of its size and rate stands in.
    Shared,
    None,
}

fn parse_fps(text: &str) -> Result<f64, String> {
    let fps = text.trim().parse().ok().filter(|fps| FPS_RANGE.contains(fps));
    let (min, max) = FPS_RANGE.into_inner();
    fps.ok_or(format!("give a number of frames a second from {min} to {max}"))
}

impl Options {
    /// Returns an option that has been given, and the key that does the same in a file.
    pub(super) fn first_given(&self) -> Option<(&str, &str)> {
        match (&self.fps[..], &self.source) {
            ([], None) => None,
            ([], Some(_)) => Some(("--source", "a camera's `source`")),
            _ => Some(("--fps", "each model's `fps`")),
        }
    }

    /// Named models get one camera. Without any, the starter's own models get every camera.
    pub fn starter(&self, models: Vec<StarterModel>, camera_use: CameraUse) -> Result<Starter> {
        if models.len() > MAX_MODELS {
            refuse!("{} models are named, and the limit is {MAX_MODELS}", models.len());
        }
        let rates = self.rates(if models.is_empty() { Starter::DEFAULT_MODELS } else { models.len() })?;
        let mut cameras = match &self.source {
            Some(source) => vec![given_camera(source)?],
            None => self.found_cameras(camera_use)?,
        };
        if !models.is_empty() {
            cameras.truncate(1);
        }
        Ok(Starter { cameras, models, rates, ..Starter::default() })
    }

    fn rates(&self, models: usize) -> Result<Vec<f64>> {
        match self.fps[..] {
            [all] => Ok(vec![all; models]),
            _ if self.fps.is_empty() || self.fps.len() == models => Ok(self.fps.clone()),
            _ => refuse!(
                "--fps has {} rates for {models} {}. Give one for all, or one for each",
                self.fps.len(),
                if models == 1 { "model" } else { "models" }
            ),
        }
    }

    fn found_cameras(&self, camera_use: CameraUse) -> Result<Vec<StarterCamera>> {
        if camera_use == CameraUse::None {
            return Ok(Vec::new());
        }
        let mut wanted = VideoMode::default();
        wanted.fps = self.fps.iter().copied().fold(wanted.fps, f64::max);
        let found = find_cameras();
        let cameras = StarterCamera::usable(&found, wanted, has_argus);
        let Some(first) = cameras.first() else {
            let unusable = found.iter().find_map(|camera| Some((&camera.path, camera.offers.as_ref().err()?)));
            let cause = match unusable {
                Some((path, error)) => format!("the camera {} cannot be used: {error}", path.display()),
                None => "no camera was found".into(),
            };
            if camera_use == CameraUse::Required {
                refuse!("{cause}. Connect one, which `tasuki devices` then lists, or {SOURCE_ADVICE}");
            }
            tracing::info!("{cause}. A test pattern stands in for it, unless --source names something else");
            return Ok(cameras);
        };
        if camera_use == CameraUse::Shared {
            tracing::info!("only one process can open {}, so a test pattern stands in for it", first.source);
            return Ok(vec![StarterCamera { source: "test://".into(), mode: first.mode }]);
        }
        tracing::info!("found the camera {}. --source names another", first.source);
        Ok(cameras)
    }
}

fn given_camera(source: &str) -> Result<StarterCamera> {
    let source = source.trim();
    if source.is_empty() {
        refuse!("--source is empty. Leave it out, or {SOURCE_ADVICE}");
    }
    parse_source(source, Path::new("")).map_err(|error| error.about("--source"))?;
    Ok(StarterCamera { source: source.into(), mode: None })
}
