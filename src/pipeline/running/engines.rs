//! An engine's thread. It does device work in its turns, and nothing between them.

use std::sync::mpsc::Receiver;

use super::shared::ModelConfiguration;
use super::submitter::{Configuration, Submitter};
use crate::backend::{Engine, Input, Outputs};
use crate::error::Result;
use crate::pipeline::dispatch::{Grant, ItemStart, TurnEnd};
use crate::pipeline::item::{EngineOutput, Framing, Item};
use crate::pipeline::loading::LoadedEngine;
use crate::schedule::{CameraId, Lane};

/// Returns when the engine has been retired, and releases it on this thread.
pub fn take_turns(loaded: LoadedEngine, grants: &Receiver<Grant<Configuration>>, submitter: &Submitter) -> Result<()> {
    let LoadedEngine { mut engine, arrangement, .. } = loaded;
    if arrangement.lane == Lane::Background {
        crate::util::priority::lower_this_thread();
    }
    // An item's first slice sets this, and its last slice hands it on with the outputs.
    let mut framing = None;
    for Grant { turn, start: item_start } in grants {
        let start = submitter.now();
        let outputs = match &item_start {
            Some(item_start) => run_first_slice(&mut *engine, item_start, turn.task.input.camera(), &mut framing),
            None => engine.submit(turn.slice, None).and_then(|in_flight| in_flight.wait()),
        };
        let output = match outputs {
            Err(error) if error.is_fatal() => return Err(error),
            outputs => outputs.map(|outputs| EngineOutput { outputs, framing }),
        };
        submitter.end_turn(TurnEnd { task: turn.task, start, end: submitter.now(), output });
    }
    Ok(())
}

fn run_first_slice(
    engine: &mut dyn Engine,
    start: &ItemStart<Configuration>,
    camera: Option<CameraId>,
    framing: &mut Option<Framing>,
) -> Result<Outputs> {
    let ModelConfiguration { deployment, model, setup } = &*start.configuration;
    let camera = camera.and_then(|id| deployment.camera(id)).map(|camera| &*camera.settings.name);
    *framing = None;
    match (&start.item, &model.interpretation) {
        (Item::Tensors(tensors), _) => engine.submit(0, Some(Input::Tensors(tensors)))?.wait(),
        (Item::Picture { captured, part }, Some(interpretation)) => {
            let hidden = setup.hidden_from_model(camera.unwrap_or_default());
            let (frame, part_framing) = part.cut_without(hidden, &captured.frame, &interpretation.preprocess);
            *framing = Some(part_framing);
            let threshold = start.threshold.unwrap_or(0.0);
            let score_tables = interpretation.score_tables(setup.lowest_score(threshold, camera));
            let input = Input::Picture { frame: &frame, sampling: &part_framing.sampling, score_tables: &score_tables };
            engine.submit(0, Some(input))?.wait()
        }
        (Item::Picture { .. }, None) => engine.submit(0, None)?.wait(),
    }
}
