//! Whether this machine's cores can decode the cameras' frames, beside any models that run on them.

use super::spec::Spec;
use crate::camera::{CameraSettings, DecodingCost, Source, VideoMode, measure_decoding};
use crate::error::Result;
use crate::vision::HealthWatch;

/// The advice leaves this share of the cores in use, so that it holds if the next measurement is somewhat higher.
const ADVISED_SHARE: f64 = 0.8;

/// A camera that a model uses.
pub struct CameraDecoding {
    pub name: String,
    /// For a camera that has not been opened, this is the configured size and rate, or the default.
    pub mode: VideoMode,
    pub is_mode_assumed: bool,
    /// The error says why this camera is not counted.
    pub work: std::result::Result<DecodingWork, String>,
}

#[derive(Default)]
pub struct DecodingWork {
    pub frame_seconds: f64,
    /// The rate at which frames must be decoded. It is under the camera's where unused frames are skipped.
    pub fps: f64,
    is_on_one_thread: bool,
}

impl DecodingWork {
    pub fn cores(&self) -> f64 {
        self.frame_seconds * self.fps
    }
}

/// What opening each camera in use has shown. A picture and a test pattern are not opened, and have `None`.
pub struct MeasuredCameras<'a>(Vec<(&'a CameraSettings, Option<Result<DecodingCost>>)>);

impl<'a> MeasuredCameras<'a> {
    /// This must come before a back end is opened, since the time of its threads would be counted too.
    pub fn measure(spec: &'a Spec) -> Self {
        let is_used = |camera: &&CameraSettings| spec.models.iter().any(|model| model.cameras.contains(&camera.name));
        let is_decoded = |camera: &&CameraSettings| !matches!(camera.source, Source::Test | Source::Picture(_));
        let used = spec.cameras.iter().filter(is_used);
        let _spinner = crate::util::progress::spinner("measuring the cameras".into());
        let mut costs = measure_decoding(&used.clone().filter(is_decoded).collect::<Vec<_>>()).into_iter();
        Self(used.map(|camera| (camera, if is_decoded(&camera) { costs.next() } else { None })).collect())
    }

    /// The real size and rate of each live camera that has answered, by its name.
    pub fn live_modes(&self) -> impl Iterator<Item = (String, VideoMode)> {
        self.0.iter().filter_map(|(camera, cost)| match cost {
            Some(Ok(cost)) if camera.source.is_live() => Some((camera.name.clone(), cost.mode)),
            _ => None,
        })
    }

    /// `mode_of` gives the size and rate that a camera has in the plan.
    pub fn into_decoding(self, spec: &Spec, mode_of: impl Fn(&str) -> VideoMode) -> Vec<CameraDecoding> {
        let of_camera = |(camera, cost): (&CameraSettings, Option<Result<DecodingCost>>)| {
            let mode = mode_of(&camera.name);
            let is_mode_assumed = camera.source.is_live() && matches!(cost, Some(Err(_)));
            let work = match cost {
                None => Ok(DecodingWork::default()),
                Some(Err(error)) => Err(error.to_string()),
                Some(Ok(DecodingCost { hardware_decoder: Some(decoder), .. })) => {
                    Err(format!("it is decoded in hardware, by {decoder}, whose capacity is not measured"))
                }
                Some(Ok(_)) if camera.on_demand => {
                    Err("with realtime = false it has no rate, and the models wait for its decoder".into())
                }
                Some(Ok(cost)) => Ok(DecodingWork {
                    frame_seconds: cost.frame_time.as_secs_f64(),
                    fps: if cost.skips_unused_frames { mode.fps.min(wanted_fps(spec, camera)) } else { mode.fps },
                    is_on_one_thread: cost.is_on_one_thread,
                }),
            };
            CameraDecoding { name: camera.name.clone(), mode, is_mode_assumed, work }
        };
        self.0.into_iter().map(of_camera).collect()
    }
}

/// The most frames that can be asked of a camera in a second. A cascade uses the frames of its parent, and the check of
/// the camera's health asks for frames only while the models take too few.
fn wanted_fps(spec: &Spec, settings: &CameraSettings) -> f64 {
    let camera = &settings.name;
    let for_health = if settings.watched_causes().is_empty() { 0.0 } else { HealthWatch::INTERVAL.recip() };
    let models = spec.models.iter().filter(|model| model.on.is_none() && model.cameras.iter().any(|of| of == camera));
    models
        .map(|model| model.max_fps_on(camera).or(model.fps_on(camera)).unwrap_or(f64::INFINITY))
        .sum::<f64>()
        .max(for_health)
}

pub struct CpuBudget {
    pub cameras: Vec<CameraDecoding>,
    /// The cores that the promised rates of models on a CPU back end need.
    pub inference_cores: f64,
    /// The cores that this process may use.
    pub available_cores: usize,
    /// False if all costs are from `sim_ms`. They may then describe a machine with other cores and decoders.
    pub is_for_this_machine: bool,
}

impl CpuBudget {
    pub fn decoding_cores(&self) -> f64 {
        self.counted().fold(0.0, |sum, (_, work)| sum + work.cores())
    }

    fn counted(&self) -> impl Iterator<Item = (&str, &DecodingWork)> {
        self.cameras.iter().filter_map(|camera| Some((camera.name.as_str(), camera.work.as_ref().ok()?)))
    }

    /// Returns one entry for each reason why the frames cannot be decoded in time.
    pub fn advice(&self) -> Vec<String> {
        if !self.is_for_this_machine {
            return Vec::new();
        }
        let too_much_for_a_thread = self.counted().filter(|(_, work)| work.is_on_one_thread && work.cores() > 1.0);
        let for_camera = |(name, work): (&str, &DecodingWork)| {
            format!(
                "decoding the frames of the camera {name} needs {:.0}% of a CPU core, and has one: make its frames \
                 smaller, or lower its rate to {:.2} FPS",
                work.cores() * 100.0,
                ADVISED_SHARE / work.frame_seconds
            )
        };
        too_much_for_a_thread.map(for_camera).chain(self.advice_on_all_cores()).collect()
    }

    fn advice_on_all_cores(&self) -> Option<String> {
        let available = self.available_cores as f64;
        let decoding = self.decoding_cores();
        // Models that are too much by themselves have advice of their own, which no change of a camera can replace.
        let inference = if self.inference_cores > available { 0.0 } else { self.inference_cores };
        if decoding + inference <= available {
            return None;
        }
        let kept_percent = (ADVISED_SHARE * available / (decoding + inference) * 100.0).floor().max(1.0);
        let mut need = format!("decoding the cameras' frames needs {decoding:.2} CPU cores");
        let mut remedy = format!(
            "have the cameras send at most {kept_percent}% as many pixels a second, as a substream or a lower rate does"
        );
        if inference >= 0.005 {
            need += &format!(", the models need {inference:.2}");
            remedy += &format!(", and lower each model's fps to {kept_percent}% of what it is");
        }
        Some(format!("{need}, and this machine has {available}: {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each camera gives 25 FPS, on a machine with four cores.
    fn budget(cameras: usize, frame_ms: f64, is_on_one_thread: bool, inference_cores: f64) -> CpuBudget {
        let camera = |index| CameraDecoding {
            name: format!("c{index}"),
            mode: VideoMode::default(),
            is_mode_assumed: false,
            work: Ok(DecodingWork { frame_seconds: frame_ms / 1e3, fps: 25.0, is_on_one_thread }),
        };
        let cameras = (0..cameras).map(camera).collect();
        CpuBudget { cameras, inference_cores, available_cores: 4, is_for_this_machine: true }
    }

    #[test]
    fn decoding_and_inference_must_fit_the_cores_together_and_do_once_the_advice_is_followed() {
        assert!(budget(8, 15.0, false, 0.0).advice().is_empty());
        let advice = budget(8, 15.0, false, 2.0).advice().concat();
        assert!(advice.contains("needs 3.00 CPU cores, the models need 2.00, and this machine has 4"), "{advice}");
        assert!(advice.contains("at most 64% as many pixels") && advice.contains("fps to 64%"), "{advice}");
        assert!(budget(8, 15.0 * 0.64, false, 2.0 * 0.64).advice().is_empty());
    }

    #[test]
    fn the_cameras_are_not_blamed_for_models_that_are_too_much_by_themselves() {
        assert!(budget(1, 1.0, false, 9.0).advice().is_empty());
    }

    #[test]
    fn a_camera_that_is_decoded_on_one_thread_has_only_one_core() {
        assert!(budget(1, 50.0, false, 0.0).advice().is_empty());
        let advice = budget(1, 50.0, true, 0.0).advice().concat();
        assert!(advice.contains("c0 needs 125% of a CPU core") && advice.contains("16.00 FPS"), "{advice}");
    }
}
