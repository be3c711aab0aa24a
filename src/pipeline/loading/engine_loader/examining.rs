//! Has an engine examined, and remembers an input that only a camera's frame could show.

use super::EngineLoader;
use crate::error::{Result, refuse};
use crate::pipeline::facts::{Evidence, FoundInput};
use crate::pipeline::loading::engine::LoadedEngine;
use crate::pipeline::loading::proof::MAX_CAMERAS;
use crate::pipeline::loading::turns::TrialTurns;
use crate::vision::Frame;

impl EngineLoader<'_> {
    pub(super) fn examine(&self, engine: &mut LoadedEngine, turns: &dyn TrialTurns) -> Result<()> {
        let model = &self.model;
        let cache = &self.loader.cache;
        let entry = FoundInput::cache_entry(self.file_digest());
        engine.facts.found_input = self.found_input.get().cloned().or_else(|| cache.get_json(&entry));
        let was_known = engine.facts.found_input.is_some();
        let frames = || self.tried_cameras().filter_map(|(_, frame)| frame.ok()).collect();
        engine.examine(model, turns, &frames)?;

        let Some(found @ FoundInput { evidence, .. }) = &engine.facts.found_input else { return Ok(()) };
        match evidence {
            Evidence::Lacking { question } if model.needs_decoder() => {
                refuse!("{question}{}", self.cameras_without_a_frame())
            }
            Evidence::Lacking { question } | Evidence::Assumed { question } if !was_known => {
                let cameras = self.cameras_without_a_frame();
                tracing::warn!("model {}: {question}. Until then the first of those is used{cameras}", model.name);
            }
            Evidence::Frames if !was_known => cache.keep_json(&entry, found),
            _ => {}
        }
        let is_first_engine = self.found_input.set(found.clone()).is_ok();
        if let (Evidence::Frames, Some(name)) = (evidence, &found.name)
            && is_first_engine
            && !model.preprocess.normalises()
            && engine.interpretation.as_ref().is_some_and(|interpretation| {
                interpretation.decoder.possible_inputs().iter().any(|(other, _)| *other == Some(name))
            })
        {
            tracing::info!(
                "model {}: it has found the most with the input of {name}. If it was trained on another, set `color`, `resize`, `mean` and `std`",
                model.name
            );
        }
        Ok(())
    }

    fn tried_cameras(&self) -> impl Iterator<Item = (&String, Result<Frame>)> {
        let cameras = self.model.cameras.iter().take(MAX_CAMERAS);
        cameras.filter_map(|camera| Some((camera, self.camera_frames.of(camera)?)))
    }

    /// As sentences to append.
    fn cameras_without_a_frame(&self) -> String {
        let sentence = |(camera, frame): (&String, Result<Frame>)| {
            Some(format!(". The camera {camera} gave no frame to try: {}", frame.err()?))
        };
        self.tried_cameras().filter_map(sentence).collect()
    }
}
