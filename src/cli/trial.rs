//! Runs a model once outside the appliance, to learn what its file does not state: its outputs' true shapes and values.

use crate::backend::{self, BackendKind, BackendSettings, Engine, EngineSettings, Input, Program, Signature};
use crate::camera::test_pattern;
use crate::error::{Result, refuse};
use crate::model::{Cache, ModelFile, Sliced};
use crate::vision::{Preprocess, Tensor};

pub struct Trial {
    engine: Box<dyn Engine>,
    pub signature: Signature,
}

impl Trial {
    /// An ONNX file runs on the CPU, so that no engine has to be built. A ready engine needs TensorRT.
    pub fn load(file: &ModelFile, input_size: Option<[usize; 2]>, cache: &Cache) -> Result<Self> {
        let on = |kind: BackendKind, program: &Program| {
            let settings = BackendSettings {
                kind: Some(kind),
                fallback: false,
                tensorrt_shim: None,
                threads: None,
                fast_paths: false,
            };
            let backend = backend::choose(&settings, cache, 0)?.backend;
            backend.load(program, &EngineSettings { input_size, ..EngineSettings::default() })
        };
        let engine = match file {
            ModelFile::Plan(plan) => on(BackendKind::TensorRt, &Program::Plan(plan.clone()))?,
            ModelFile::Onnx(onnx) => {
                let program = Program::Onnx(Sliced::whole(onnx));
                on(BackendKind::Cpu, &program)
                    .or_else(|error| on(BackendKind::OnnxRuntime, &program).map_err(|_| error))?
            }
        };
        let Some(signature) = engine.signature().cloned() else { refuse!("it takes no picture") };
        Ok(Self { engine, signature })
    }

    /// For a test picture.
    pub fn outputs(&mut self, preprocess: &Preprocess) -> Result<Vec<Tensor>> {
        let frame = test_pattern([640, 480])?;
        let sampling = preprocess.sampling(&frame);
        self.engine
            .submit(0, Some(Input::Picture { frame: &frame, sampling: &sampling, score_tables: &[] }))?
            .wait()?
            .read()
    }
}
