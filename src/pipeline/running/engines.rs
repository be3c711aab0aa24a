//! An engine's thread. It does device work in its turns, and nothing between them.

use std::sync::mpsc::Receiver;

use super::submitter::{Configuration, Submitter};
use crate::backend::{Engine, Input};
use crate::error::Result;
use crate::pipeline::dispatch::{Grant, Made, Start};
use crate::pipeline::loading::LoadedEngine;
use crate::schedule::{Lane, Turn};
use crate::vision::{Crop, Frame, Sampling, ScoreTable, Transform};

/// How the input of the result that is under way was made of its frame.
#[derive(Clone, Copy, Default)]
struct Framing {
    sampling: Option<Sampling>,
    to_camera: Option<Transform>,
}

/// Ends when the engine has been retired, and releases it on this thread.
pub fn take_turns(loaded: LoadedEngine, grants: &Receiver<Grant<Configuration>>, submitter: &Submitter) -> Result<()> {
    let LoadedEngine { mut engine, arrangement, .. } = loaded;
    if arrangement.lane == Lane::Background {
        crate::util::priority::lower_this_thread();
    }
    let mut framing = Framing::default();
    for grant in grants {
        let started = submitter.now();
        let outcome = match run_slice(&mut *engine, &grant, &mut framing) {
            Err(error) if error.is_fatal() => return Err(error),
            outcome => outcome.map_err(|error| error.to_string()),
        };
        let ended = submitter.now();
        submitter.tell(|dispatcher, now| dispatcher.handle_turn_end(grant.turn.task, started, ended, outcome, now));
    }
    Ok(())
}

fn run_slice(engine: &mut dyn Engine, grant: &Grant<Configuration>, framing: &mut Framing) -> Result<Made> {
    let (turn, mut frame, mut tables) = (grant.turn, None, Vec::new());
    if let Some(start) = &grant.start {
        tables = score_tables(turn, start).unwrap_or_default();
        (frame, *framing) =
            frame_input(turn, start).map_or((None, Framing::default()), |(frame, it)| (Some(frame), it));
    }
    let picture = frame.as_ref().zip(framing.sampling.as_ref()).map(|(frame, sampling)| Input::Picture {
        frame,
        sampling,
        score_tables: &tables,
    });
    let outputs = engine.submit(turn.slice, picture.or(grant.tensors.as_deref().map(Input::Tensors)))?.wait()?;
    Ok(Made { outputs, sampling: framing.sampling, to_camera: framing.to_camera })
}

fn score_tables(turn: Turn, start: &Start<Configuration>) -> Option<Vec<ScoreTable>> {
    let model = start.configuration.model(turn.task.model)?;
    Some(model.interpretation.as_ref()?.score_tables(model.lowest_score(start.threshold?)))
}

/// `None` for a model that is only a cost.
fn frame_input(turn: Turn, start: &Start<Configuration>) -> Option<(Frame, Framing)> {
    let preprocess = &start.configuration.model(turn.task.model)?.interpretation.as_ref()?.preprocess;
    let whole = &start.captured.frame;
    Some(match &start.crop {
        Some(crop) => {
            let Crop { frame, sampling, to_whole } = Crop::of(whole, &crop.detection, preprocess);
            (frame, Framing { sampling: Some(sampling), to_camera: Some(to_whole) })
        }
        None => (whole.clone(), Framing { sampling: Some(preprocess.sampling(whole)), to_camera: None }),
    })
}
