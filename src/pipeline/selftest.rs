//! Checks a back end against the CPU, on generated networks. Nothing is kept afterwards.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::loading::{Alone, Loader, Proof, ProofState};
use super::messages::{Report, TurnSpan};
use super::running::{Change, Ending, Pipeline};
use super::spec::{EngineSpec, ModelSpec, Spec};
use crate::backend::{BackendKind, BackendSettings, Frames, Gpu, Precision};
use crate::camera::{CameraSettings, Source, test_pattern};
use crate::error::{Context, Result, fail};
use crate::model::{ModelSource, Onnx, catalog};
use crate::schedule::Policy;
use crate::util::supervisor::Supervisor;
use crate::vision::{
    DecodeSettings, DecoderKind, Frame, PixelFormat, Plane, PreprocessSettings, Resize, Rotation, Smoothing, Thumbnail,
    YuvEncoding,
};

/// For the outputs of the generated network, which are about 1 in size.
const MAX_DIFFERENCE: f32 = 0.05;
const FPS: f64 = 10.0;
const RUN_FOR: Duration = Duration::from_secs(4);

pub struct Selftest {
    spec: Spec,
    loader: Arc<Loader>,
    /// Its output is what preprocessing made, in pixel levels.
    mirror: ModelSpec,
    _folder: TempDir,
}

fn frames_in_every_format() -> Result<Vec<Frame>> {
    use PixelFormat::*;
    let mut random = fastrand::Rng::with_seed(1);
    let noise = Arc::new(std::iter::repeat_with(|| random.u8(..)).take(3 << 16).collect::<Vec<u8>>());
    let planes = [0, 1, 2].map(|plane| Plane { offset: plane << 16, stride: 512 });
    let mut frames = Vec::new();
    for format in [Nv12, I420, Yuyv, Uyvy, Bgrx, Rgbx, Bgr, Rgb, Grey] {
        let frame = Frame::new(format, YuvEncoding::default(), [122, 70], &planes, noise.clone())?;
        frames.extend([frame.clone(), frame.cropped([30.0, 10.0, 61.0, 55.0]).0, frame.rotated(Rotation::Quarter)]);
    }
    // The smoothing kernel goes through so wide a frame in several parts.
    frames.push(Frame::new(Nv12, YuvEncoding::default(), [1280, 70], &planes, noise)?);
    Ok(frames)
}

impl Selftest {
    pub fn open(kind: Option<BackendKind>, tensorrt_shim: Option<PathBuf>) -> Result<Self> {
        let folder = crate::util::private::temporary_folder().or_fail("cannot make a temporary folder")?;
        let model = |name: &str, onnx: Onnx, engine: EngineSpec| {
            let path = folder.path().join(name).with_extension("onnx");
            std::fs::write(&path, onnx.to_bytes()).or_fail(path.display()).map(|()| ModelSpec {
                name: name.into(),
                cameras: vec!["test".into()],
                fps: Some(FPS),
                engine: EngineSpec { source: Some(ModelSource::File(path)), ..engine },
                decode: DecodeSettings { kind: Some(DecoderKind::RAW), ..DecodeSettings::default() },
                ..ModelSpec::default()
            })
        };
        let exact = EngineSpec { precision: Precision::Fp32, ..EngineSpec::default() };
        let mirror = ModelSpec {
            preprocess: PreprocessSettings {
                std: Some([1.0; 3]),
                resize: Some(Resize::Letterbox),
                ..PreprocessSettings::default()
            },
            ..model("mirror", catalog::passing_through([40, 32]), exact)?
        };
        let cut = |name, slices| {
            model(name, catalog::residual_network(32), EngineSpec { slices: Some(slices), ..EngineSpec::default() })
        };
        let spec = Spec {
            name: "selftest".into(),
            state_dir: folder.path().into(),
            backend: BackendSettings { kind, fallback: false, fast_paths: true, tensorrt_shim, threads: None },
            policy: Policy::Paced,
            memory_limit: None,
            accepts_commands: false,
            scenes: Default::default(),
            cameras: vec![CameraSettings::new("test", Source::Test)],
            models: [("whole", 1), ("sliced", 3)]
                .into_iter()
                .map(|(name, slices)| cut(name, slices))
                .collect::<Result<_>>()?,
        };
        let loader = Arc::new(Loader::open(&spec)?);
        if let Some(tensorrt) = &loader.chosen().backend.device().tensorrt {
            // These networks are so small that trials at their sizes would say nothing of real ones.
            tensorrt.expect_typical_sizes();
        }
        Ok(Self { loader, spec, mirror, _folder: folder })
    }

    pub fn backend(&self) -> Arc<dyn crate::backend::Backend> {
        self.loader.chosen().backend
    }

    pub fn description(&self) -> String {
        self.loader.chosen().backend.description()
    }

    /// Returns the largest difference from the CPU in any output for any of the frames.
    fn compare(&self, model: &ModelSpec, slices: usize, frames: &[Frame]) -> Result<f32> {
        let mut loader = self.loader.open_alone(model, &self.spec)?;
        let mut tested = loader.take_engine(loader.arrangement(slices))?;
        if let Some(Proof { precision_reason: Some(reason), .. } | Proof { state: ProofState::Unchecked(reason), .. }) =
            &tested.proof
        {
            fail!("{reason}");
        }
        let mut on_cpu = loader.on_cpu()?;
        let mut largest = 0.0_f32;
        for frame in frames {
            let actual = tested.outputs_for(frame, &Alone)?;
            for (actual, expected) in actual.iter().zip(on_cpu.outputs_for(frame, &Alone)?) {
                if actual.values.len() != expected.values.len() || !actual.values.iter().all(|value| value.is_finite())
                {
                    fail!("values of {:?} are missing, NaN or infinite", expected.info.name);
                }
                let differences = actual.values.iter().zip(&expected.values).map(|(a, b)| (a - b).abs());
                largest = differences.fold(largest, f32::max);
            }
        }
        Ok(largest)
    }

    /// Cameras in RAM never use this kernel, so it would otherwise be tried only on a Jetson.
    pub fn thumbnails(gpu: &'static Gpu) -> Result<String> {
        let on_gpu = Frames::new(gpu, Arc::default())?;
        for frame in frames_in_every_format()? {
            if on_gpu.thumbnail_of(&frame)? != Thumbnail::of(&frame) {
                fail!("the GPU's thumbnail of a frame differs from the CPU's");
            }
        }
        Ok("the same as the CPU's, in every pixel format".into())
    }

    pub fn preprocessing(&self) -> Result<String> {
        let frames = frames_in_every_format()?;
        let mut smoothing_mirror = self.mirror.clone();
        smoothing_mirror.preprocess.smoothing = Some(Smoothing::Bicubic);
        let largest = self.compare(&self.mirror, 1, &frames)?.max(self.compare(&smoothing_mirror, 1, &frames)?);
        if largest > 1.0 {
            fail!("a pixel is {largest} levels of 255 from the CPU's, and at most 1 is rounding");
        }
        Ok(format!(
            "{} frames in all 9 formats, also cropped, turned and smoothed, are within {largest} of the CPU's 255 levels",
            frames.len()
        ))
    }

    pub fn network(&self, slices: usize) -> Result<String> {
        let largest = self.compare(&self.spec.models[0], slices, &[test_pattern([640, 480])?])?;
        if largest > MAX_DIFFERENCE {
            fail!("an output is {largest} from the CPU's, and at most {MAX_DIFFERENCE} is rounding");
        }
        Ok(format!("the outputs are within {largest:.4} of the CPU's"))
    }

    pub fn turns(&self) -> Result<String> {
        let turns = Arc::new(Mutex::new(Vec::<TurnSpan>::new()));
        let supervisor = Supervisor::default();
        let recorded = turns.clone();
        let sink = move |report| {
            if let Report::Turn(turn) = report {
                recorded.lock().push(turn);
            }
        };
        let pipeline = Pipeline::new(&self.spec, self.loader.clone(), None, Arc::new(sink), &supervisor)?;
        let started = pipeline.prepare(&self.spec, &Alone).map(Change::commit).map(|()| supervisor.stop.sleep(RUN_FOR));
        let status = pipeline.handles().status.status();
        let Ending { outcome, stuck, .. } = pipeline.finish();
        started.and(outcome)?;
        let mut turns = turns.lock();
        turns.sort_by(|a, b| a.start.total_cmp(&b.start));
        let rates: Vec<String> = status.models.iter().map(|model| format!("{:.2}", model.figures.fps)).collect();
        if !stuck.is_empty() || status.models.iter().any(|model| model.figures.results == 0 || model.error.is_some()) {
            fail!("an engine gave no results, failed or hung. Their rates were {} FPS", rates.join(" and "));
        } else if turns.windows(2).any(|pair| pair[1].start < pair[0].end) {
            fail!("two turns overlapped");
        }
        Ok(format!("{} turns with no overlap, at {} of {FPS} FPS", turns.len(), rates.join(" and ")))
    }
}
