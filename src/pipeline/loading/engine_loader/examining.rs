//! Has an engine examined, and remembers an input that only a camera's frame could show.

use super::EngineLoader;
use crate::error::{Result, refuse};
use crate::pipeline::facts::{Evidence, FoundInput};
use crate::pipeline::loading::engine::LoadedEngine;
use crate::pipeline::loading::proof::MAX_CAMERAS;
use crate::pipeline::loading::turns::TrialTurns;

impl EngineLoader<'_> {
    pub(super) fn examine(&self, engine: &mut LoadedEngine, turns: &dyn TrialTurns) -> Result<()> {
        let model = &self.model;
        let cache = &self.loader.cache;
        let entry = FoundInput::cache_entry(self.file_digest());
        engine.facts.found_input = self.found_input.get().cloned().or_else(|| cache.get_json(&entry));
        let was_known = engine.facts.found_input.is_some();
        let frames = || {
            let cameras = model.cameras.iter().take(MAX_CAMERAS);
            cameras.filter_map(|camera| self.camera_frames.of(camera)?.ok()).collect()
        };
        engine.examine(model, turns, &frames)?;

        let Some(found @ FoundInput { evidence, .. }) = &engine.facts.found_input else { return Ok(()) };
        match evidence {
            Evidence::Lacking { question } if model.needs_decoder() => refuse!("{question}"),
            Evidence::Lacking { question } | Evidence::Assumed { question } if !was_known => {
                tracing::warn!("model {}: {question}. Until then the first of those is used", model.name);
            }
            Evidence::Frames if !was_known => cache.keep_json(&entry, found),
            _ => {}
        }
        let is_first_engine = self.found_input.set(found.clone()).is_ok();
        if let (Evidence::Frames, Some(name)) = (evidence, &found.name)
            && is_first_engine
            && !model.preprocess.normalises()
        {
            tracing::info!(
                "model {}: it has found the most with the input of {name}. If it was trained on another, set `color`, `resize`, `mean` and `std`",
                model.name
            );
        }
        Ok(())
    }
}
