//! One model on the caller's own thread, frame after frame, with no scheduler and nothing stored.

use std::sync::Arc;
use std::time::Instant;

use super::interpreter::{DroppedResult, Interpreter, JobOutputs, Numbering, PlaceTotals, Setup};
use super::item::{EngineOutput, FramePart, Framing};
use super::loading::{Alone, LoadedEngine};
use super::messages::{EventMessage, Identity, PendingEvent, ResultMessage};
use super::spec::ModelSpec;
use crate::camera::Captured;
use crate::error::Result;
use crate::vision::{Frame, Reason, Shape, Thumbnail, Tiling};

pub struct Offline {
    engine: LoadedEngine,
    interpreter: Interpreter,
    identity: Identity,
    camera: String,
    tiling: Tiling,
    threshold: Option<f32>,
    needs_thumbnail: bool,
    next_event: u64,
}

/// What one frame has given.
pub struct FrameMessages {
    pub result: Result<ResultMessage, DroppedResult>,
    pub events: Vec<EventMessage>,
}

impl Offline {
    /// With a `recording_fps`, it tracks and counts as the model does on `camera`. Without, each frame stands alone.
    pub fn new(
        engine: LoadedEngine,
        model: &ModelSpec,
        camera: &str,
        recording_fps: Option<f64>,
        identity: Identity,
    ) -> Result<Self> {
        let mut setup = Setup::new(model, engine.interpretation.clone().map(Arc::new));
        if recording_fps.is_some() {
            setup = setup.with_camera(camera, recording_fps)?;
        }
        let needs_thumbnail = setup.needs_thumbnail(camera);
        let interpreter = Interpreter::new(identity.clone(), setup, PlaceTotals::new(), Numbering::default());
        Ok(Self {
            engine,
            interpreter,
            identity,
            camera: camera.into(),
            tiling: model.tiling_on(camera),
            threshold: model.threshold_on(camera),
            needs_thumbnail,
            next_event: 0,
        })
    }

    /// Returns the shapes of the zones and lines at which it counts.
    pub fn shapes(&self) -> Vec<Shape> {
        self.interpreter.tallies(&self.camera).iter().map(|tally| tally.place.shape.clone()).collect()
    }

    pub fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    pub fn process(&mut self, captured: &Captured) -> Result<FrameMessages> {
        let mut items = Vec::new();
        let mut device_time = 0.0;
        for (frame, framing) in self.parts_of(&captured.frame) {
            items.push(EngineOutput { outputs: self.engine.run_with(&frame, &[], &Alone)?, framing });
            device_time += self.engine.expected.iter().sum::<f64>();
        }
        let job = JobOutputs {
            camera: Some(&self.camera),
            stamp: captured.stamp,
            thumbnail: self.needs_thumbnail.then(|| Arc::new(Thumbnail::of(&captured.frame))),
            subject: None,
            threshold: self.threshold,
            device_time,
            items,
        };
        let interpreted = self.interpreter.interpret(job, Instant::now());
        Ok(FrameMessages { result: interpreted.result, events: self.number(interpreted.events, Some(&captured.frame)) })
    }

    fn parts_of(&self, frame: &Frame) -> Vec<(Frame, Option<Framing>)> {
        let Some(interpretation) = &self.engine.interpretation else { return vec![(frame.clone(), None)] };
        let cut = |part| {
            let (cut, framing) = FramePart::Part(part).cut_from(frame, &interpretation.preprocess);
            (cut, Some(framing))
        };
        self.tiling.parts(frame.size(), interpretation.input_size()).into_iter().map(cut).collect()
    }

    /// Ends the tracks that are still in sight.
    pub fn finish(mut self) -> Vec<EventMessage> {
        let events = self.interpreter.end_tracks(&self.camera, Reason::Ended);
        self.number(events, None)
    }

    fn number(&mut self, events: Vec<PendingEvent>, frame: Option<&Frame>) -> Vec<EventMessage> {
        let mut messages = Vec::new();
        for event in events {
            messages.push(event.into_message(&self.identity, self.next_event, frame));
            self.next_event += 1;
        }
        messages
    }
}
