//! What the user wants: plain data that goes by names, and holds nothing of what is running.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::alert_spec::AlertSpec;
use super::memory::MemoryLimit;
use crate::backend::{BackendSettings, DeviceChoice, Precision};
use crate::camera::CameraSettings;
use crate::error::{Result, refuse};
use crate::model::{Feeding, ModelSource};
use crate::schedule::{Policy, Priority, Seconds};
use crate::vision::{
    BoxPoint, ClassChoice, DecodeSettings, Ground, Point, PreprocessSettings, PrivateAreas, Shape, Tiles, Tiling,
    TrackSettings,
};

/// Motion is not followed from one result to the next at a lower rate, so nothing could cross a line.
pub const MIN_FPS_FOR_LINES: f64 = 0.1;

/// A rate that a user asks for must be within this range, wherever it is given.
pub const FPS_RANGE: RangeInclusive<f64> = 0.001..=1000.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// These five are fixed when an appliance starts.
    pub name: String,
    pub state_dir: PathBuf,
    pub backend: BackendSettings,
    pub policy: Policy,
    pub memory_limit: Option<MemoryLimit>,

    /// While this is false, no command can arrive, so none that came earlier keeps a model switched off.
    pub accepts_commands: bool,
    pub cameras: Vec<CameraSettings>,
    /// By the camera's name. They are apart from `cameras`, since changing them does not open a camera again.
    pub scenes: BTreeMap<String, SceneSettings>,
    pub models: Vec<ModelSpec>,
}

/// What the user has said of what a camera shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SceneSettings {
    pub privacy: PrivateAreas,
    /// The models whose boxes are blurred. None of them is a cascade.
    pub blur: Vec<String>,
    pub ground: Option<Ground>,
}

static PLAIN_SCENE: SceneSettings = SceneSettings { privacy: PrivateAreas(Vec::new()), blur: Vec::new(), ground: None };

impl SceneSettings {
    /// Returns the tiling with the private areas among those that it ignores.
    pub fn without_private_areas(&self, mut tiling: Tiling) -> Tiling {
        tiling.ignore.extend(self.privacy.0.iter().cloned());
        tiling
    }

    pub fn of<'a>(camera: &str, scenes: &'a BTreeMap<String, Self>) -> &'a Self {
        scenes.get(camera).unwrap_or(&PLAIN_SCENE)
    }
}

impl Spec {
    pub fn scene(&self, camera: &str) -> &SceneSettings {
        SceneSettings::of(camera, &self.scenes)
    }

    /// Returns every alert, with the model whose tracks it watches.
    pub fn alerts(&self) -> impl Iterator<Item = (&ModelSpec, &AlertSpec)> {
        self.models.iter().flat_map(|model| model.alerts().iter().map(move |alert| (model, alert)))
    }

    pub fn model(&self, name: &str) -> Option<&ModelSpec> {
        self.models.iter().find(|model| model.name == name)
    }

    /// Whether it has the same models on the same cameras at the same rates, however their results are used.
    pub fn asks_for_same_work(&self, other: &Self) -> bool {
        let is_same_model = |a: &ModelSpec, b: &ModelSpec| {
            let budget = |model: &ModelSpec| model.serve.as_ref().map(|serve| serve.fps);
            let has_same_inputs = a.cameras == b.cameras && a.on.is_some() == b.on.is_some();
            a.engine == b.engine
                && has_same_inputs
                && a.fps == b.fps
                && budget(a) == budget(b)
                && a.cameras.iter().all(|camera| a.has_same_turns_on(camera, b))
        };
        let has_same_model =
            |model: &ModelSpec| other.model(&model.name).is_some_and(|same| is_same_model(model, same));
        let has_same_camera = |camera: &CameraSettings| {
            other.cameras.iter().any(|same| same.name == camera.name && same.fps == camera.fps)
        };
        self.models.len() == other.models.len()
            && self.models.iter().all(has_same_model)
            && self.cameras.iter().all(has_same_camera)
    }

    /// The models that run on the boxes of that one.
    pub fn cascades_on(&self, name: &str) -> impl Iterator<Item = (&ModelSpec, &Cascade)> {
        let cascades = self.models.iter().filter_map(|model| Some((model, model.on.as_ref()?)));
        cascades.filter(move |(_, cascade)| cascade.parent == name)
    }

    /// The same, at any depth.
    pub fn cascades_below(&self, name: &str) -> Vec<&ModelSpec> {
        let mut cascades = Vec::new();
        for (cascade, _) in self.cascades_on(name) {
            cascades.push(cascade);
            cascades.extend(self.cascades_below(&cascade.name));
        }
        cascades
    }

    /// Returns the names of the cascades below that model whose answers are attributes. One that has cascades of its
    /// own only finds the place for them to read.
    pub fn attributes_of(&self, name: &str) -> Vec<String> {
        let is_last = |cascade: &&ModelSpec| self.cascades_on(&cascade.name).next().is_none();
        self.cascades_below(name).into_iter().filter(is_last).map(|cascade| cascade.name.clone()).collect()
    }

    /// Returns how the chain of cascades that ends with that one begins, at the model that takes a camera's frames.
    pub fn first_link_to(&self, cascade: &str) -> Option<&Cascade> {
        let link = |name: &str| self.model(name)?.on.as_ref();
        std::iter::successors(link(cascade), |on| link(&on.parent)).last()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelSpec {
    pub name: String,
    /// For a cascade, those of the model at the top.
    pub cameras: Vec<String>,
    pub on: Option<Cascade>,
    /// For each camera that has none of its own. `None` takes whatever time the others leave.
    pub fps: Option<f64>,
    pub priority: Priority,
    pub weight: Option<f64>,
    pub engine: EngineSpec,
    pub decode: DecodeSettings,
    pub preprocess: PreprocessSettings,
    pub tracking: Option<Tracking>,
    pub on_all_cameras: PerCamera,
    /// What is set here for a camera, by its name, replaces that part of `on_all_cameras`.
    pub by_camera: BTreeMap<String, PerCamera>,
    /// Other programs may use it.
    pub serve: Option<Serving>,
}

impl ModelSpec {
    pub fn alerts(&self) -> &[AlertSpec] {
        self.tracking.as_ref().map_or(&[], |tracking| &tracking.alerts)
    }

    pub fn places(&self) -> &[PlaceSpec] {
        self.tracking.as_ref().map_or(&[], |tracking| &tracking.places)
    }

    /// Whether its slices and its lane are ours to choose.
    pub fn is_open(&self) -> bool {
        self.engine.slices.is_none() && !self.engine.express
    }

    /// Its threshold goes with each result, so a change of that alone needs no new decoder.
    pub fn is_read_like(&self, other: &Self) -> bool {
        let decode = DecodeSettings { threshold: other.decode.threshold, ..self.decode.clone() };
        let is_fed_alike = self.preprocess == other.preprocess && self.on.is_some() == other.on.is_some();
        decode == other.decode && is_fed_alike && self.needs_decoder() == other.needs_decoder()
    }

    /// False for one that only serves, and of which nothing says that it is to take pictures.
    pub fn needs_decoder(&self) -> bool {
        !self.cameras.is_empty()
            || self.serve.as_ref().is_none_or(|serve| serve.needs_boxes)
            || self.decode != DecodeSettings::default()
            || self.preprocess != PreprocessSettings::default()
    }

    /// Returns a setting of that camera, or else the one for all of the model's cameras.
    fn setting_on<T>(&self, camera: &str, setting: impl Fn(&PerCamera) -> Option<T>) -> Option<T> {
        self.by_camera.get(camera).and_then(&setting).or_else(|| setting(&self.on_all_cameras))
    }

    /// Returns the rate that is promised on that camera.
    pub fn fps_on(&self, camera: &str) -> Option<f64> {
        self.setting_on(camera, |own| own.fps).or(self.fps)
    }

    pub fn has_own_fps_on(&self, camera: &str) -> bool {
        self.by_camera.get(camera).is_some_and(|own| own.fps.is_some())
    }

    pub fn own_threshold_on(&self, camera: &str) -> Option<f32> {
        self.by_camera.get(camera)?.threshold
    }

    /// Returns the rate up to which time is lent on that camera. While it equals `fps`, none is.
    pub fn max_fps_on(&self, camera: &str) -> Option<f64> {
        self.setting_on(camera, |own| own.max_fps)
    }

    /// Returns `None` where the decoder's usual threshold applies.
    pub fn threshold_on(&self, camera: &str) -> Option<f32> {
        self.setting_on(camera, |own| own.threshold).or(self.decode.threshold)
    }

    /// A setting that only spells out the default, such as a region that is the whole frame, comes back as not set.
    pub fn tiling_on(&self, camera: &str) -> Tiling {
        Tiling {
            region: self.setting_on(camera, |own| own.region).filter(|region| *region != Tiling::WHOLE_FRAME),
            tiles: self.setting_on(camera, |own| own.tiles).filter(|tiles| *tiles != Tiles::Grid([1, 1])),
            ignore: self.setting_on(camera, |own| own.ignore.clone()).unwrap_or_default(),
        }
    }

    pub fn track_settings(&self, camera: &str) -> TrackSettings {
        TrackSettings {
            position: self.setting_on(camera, |own| own.position).unwrap_or_default(),
            lost_after: self.setting_on(camera, |own| own.lost_after),
            is_rate_varying: self.max_fps_on(camera).is_some(),
        }
    }

    /// Returns whether the two have the same rates on that camera, and as many tiles.
    fn has_same_turns_on(&self, camera: &str, other: &Self) -> bool {
        let own = self.tiling_on(camera);
        let others = other.tiling_on(camera);
        let has_same_tiles =
            own.tiles == others.tiles && (own.tiles != Some(Tiles::Auto) || own.region == others.region);
        has_same_tiles
            && self.fps_on(camera) == other.fps_on(camera)
            && self.max_fps_on(camera) == other.max_fps_on(camera)
    }

    /// Refuses a new rate for the model that is above its `max_fps`, or at which one of its lines would count nothing.
    pub fn check_fps(&self, fps: f64) -> Result<()> {
        for camera in self.cameras.iter().filter(|camera| !self.has_own_fps_on(camera)) {
            if let Some(max_fps) = self.max_fps_on(camera).filter(|max_fps| *max_fps < fps) {
                refuse!(
                    "{fps} FPS is above the `max_fps` of {max_fps} that the model {} has on the camera {camera}. Ask \
                     for less, or raise `max_fps` in the configuration",
                    self.name
                );
            }
            self.check_lines_on(camera, fps)?;
        }
        Ok(())
    }

    /// Refuses an `fps` on that camera at which a line would count nothing. What crosses a line moves, and so has `max_fps`.
    pub fn check_lines_on(&self, camera: &str, fps: f64) -> Result<()> {
        match self.max_fps_on(camera) {
            Some(max_fps) => {
                self.check_lines_at(camera, max_fps, &format!("Raise its `max_fps` on the camera {camera}"))
            }
            None if self.has_own_fps_on(camera) => {
                self.check_lines_at(camera, fps, &format!("Raise its `fps` on the camera {camera}"))
            }
            None => self.check_lines_at(camera, fps, "Raise the model's `fps`"),
        }
    }

    /// Refuses a rate for that camera at which one of the model's lines there would count nothing.
    pub fn check_camera_fps(&self, camera: &str, fps: f64) -> Result<()> {
        self.check_lines_at(camera, fps, &format!("Raise the rate of the camera {camera}"))
    }

    /// `remedy` says how to get a higher rate.
    pub fn check_lines_at(&self, camera: &str, fps: f64, remedy: &str) -> Result<()> {
        let line =
            self.places().iter().find(|place| place.camera == camera && matches!(place.shape, Shape::Line { .. }));
        if let Some(line) = line
            && fps < MIN_FPS_FOR_LINES
        {
            refuse!(
                "the line {} of the model {} would count nothing at {} FPS, since a line needs a result at least \
                 every 10 s. {remedy} to {MIN_FPS_FOR_LINES} FPS or more (people need about 5), or use a zone, which \
                 counts at any rate",
                line.name,
                self.name,
                fps as f32
            );
        }
        Ok(())
    }
}

/// The settings of a model that can differ from camera to camera. `None` is not set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerCamera {
    /// Only a camera's own table sets this and `threshold`. Those for all cameras are in `ModelSpec` and `DecodeSettings`.
    pub fps: Option<f64>,
    pub max_fps: Option<f64>,
    pub threshold: Option<f32>,
    pub region: Option<[f32; 4]>,
    pub tiles: Option<Tiles>,
    pub ignore: Option<Vec<Vec<Point>>>,
    pub position: Option<BoxPoint>,
    pub lost_after: Option<Seconds>,
}

/// The part of a model's specification that cannot change without loading it again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EngineSpec {
    /// At least one of these two is set.
    pub source: Option<ModelSource>,
    pub sim_cost: Option<Seconds>,
    /// `None` is `auto`.
    pub slices: Option<usize>,
    pub precision: Precision,
    pub plugins: Vec<PathBuf>,
    pub input_size: Option<[usize; 2]>,
    pub device: DeviceChoice,
    pub express: bool,
    /// Clients supply all its inputs, so none is made a constant.
    pub is_served: bool,
}

impl EngineSpec {
    /// A simulated model has no input, but `tiles = "auto"` goes by one. The default is that of most detectors.
    pub fn simulated_input_size(&self) -> [usize; 2] {
        self.input_size.unwrap_or([640, 640])
    }

    pub fn feeding(&self) -> Feeding {
        Feeding { input_size: self.input_size, is_served: self.is_served }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Serving {
    /// A budget of requests a second. `None` takes whatever time the others leave.
    pub fps: Option<f64>,
    /// How many requests may be under way at once, and how many bytes they may hold together.
    pub queue: usize,
    pub queue_limit: u64,
    /// As Frigate does.
    pub needs_boxes: bool,
}

impl Default for Serving {
    fn default() -> Self {
        Self { fps: None, queue: 32, queue_limit: 64 << 20, needs_boxes: false }
    }
}

/// What a model runs on when that is another model's boxes.
#[derive(Clone, Debug, PartialEq)]
pub struct Cascade {
    pub parent: String,
    /// `None` is every class.
    pub classes: Option<Vec<ClassChoice>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tracking {
    pub places: Vec<PlaceSpec>,
    /// The events that carry a picture, by name.
    pub snapshots: Vec<&'static str>,
    pub snapshot_limit: usize,
    pub alerts: Vec<AlertSpec>,
}

impl Tracking {
    /// Returns whether any of its events carries a picture.
    pub fn has_pictures(&self) -> bool {
        !self.snapshots.is_empty() || !self.alerts.is_empty()
    }
}

impl Default for Tracking {
    fn default() -> Self {
        Self { places: Vec::new(), snapshots: Vec::new(), snapshot_limit: 64 << 10, alerts: Vec::new() }
    }
}

/// A zone or a line.
#[derive(Clone, Debug, PartialEq)]
pub struct PlaceSpec {
    pub name: String,
    pub camera: String,
    pub shape: Shape,
    pub classes: Option<Vec<ClassChoice>>,
}
