//! Has an engine examined, and remembers an input that only a camera's frame could show.

use super::EngineLoader;
use crate::error::{Result, refuse};
use crate::model::digest;
use crate::pipeline::facts::{Evidence, FoundInput};
use crate::pipeline::loading::engine::LoadedEngine;
use crate::pipeline::loading::proof::MAX_CAMERAS;
use crate::pipeline::loading::turns::TrialTurns;

impl EngineLoader<'_> {
    pub(super) fn examine(&self, engine: &mut LoadedEngine, turns: &dyn TrialTurns) -> Result<()> {
        let model = &self.model;
        let cache = &self.loader.cache;
        // The next start may be at night, with nothing in sight.
        let entry = format!("inputs-v1/{}.json", digest(&[self.file_digest().as_bytes()]));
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
            Evidence::Assumed { question } if !was_known && model.needs_decoder() => {
                tracing::warn!("model {}: {question}. Until then the first of those is used", model.name);
            }
            Evidence::Frames if !was_known => cache.keep_json(&entry, found),
            _ => {}
        }
        self.found_input.get_or_init(|| found.clone());
        Ok(())
    }
}
