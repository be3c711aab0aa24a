//! Runs a model outside the appliance, to learn what its file does not state: its outputs' true shapes and values.

use crate::backend::{self, BackendKind, BackendSettings, Engine, EngineSettings, Input, Program};
use crate::error::Result;
use crate::model::{Cache, ModelFile, Sliced};
use crate::pipeline::{ModelFacts, ModelSpec};
use crate::vision::{Frame, Sampling};

pub struct TestEngine {
    engine: Box<dyn Engine>,
    pub facts: ModelFacts,
}

impl TestEngine {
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
        Ok(Self { facts: ModelFacts::new(file.metadata(), engine.signature().clone()), engine })
    }

    /// Runs the model on test pictures, and adds to its facts what they show. `frames` gives pictures from its cameras.
    pub fn examine(&mut self, model: &ModelSpec, frames: &dyn Fn() -> Vec<Frame>) -> Result<()> {
        let mut run = |frame: &Frame, sampling: &Sampling| {
            self.engine.submit(0, Some(Input::Picture { frame, sampling, score_tables: &[] }))?.wait()?.read()
        };
        self.facts.run_test_picture(model, &mut run)?;
        self.facts.examine(model, &mut run, frames)
    }
}
