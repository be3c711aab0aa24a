//! One model on the caller's own thread, frame after frame, with no scheduler and nothing stored.

use std::sync::Arc;
use std::time::Instant;

use super::interpreter::{DroppedResult, Interpreter, JobOutputs, Numbering, PlaceTotals, Setup};
use super::item::{EngineOutput, FramePart};
use super::loading::{Alone, LoadedEngine};
use super::messages::{EventMessage, Identity, PendingEvent, ResultMessage};
use super::spec::ModelSpec;
use crate::camera::Captured;
use crate::error::Result;
use crate::vision::{Frame, Reason, Shape, Thumbnail};

pub struct Offline {
    engine: LoadedEngine,
    interpreter: Interpreter,
    identity: Identity,
    camera: String,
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
        Ok(Self { engine, interpreter, identity, camera: camera.into(), needs_thumbnail, next_event: 0 })
    }

    /// Returns the shapes of the zones and lines at which it counts.
    pub fn shapes(&self) -> Vec<Shape> {
        self.interpreter.tallies(&self.camera).iter().map(|tally| tally.place.shape.clone()).collect()
    }

    pub fn process(&mut self, captured: &Captured) -> Result<FrameMessages> {
        let outputs = self.engine.run_with(&captured.frame, &[], &Alone)?;
        let preprocess = self.engine.interpretation.as_ref().map(|interpretation| &interpretation.preprocess);
        let framing = preprocess.map(|preprocess| FramePart::Whole.cut_from(&captured.frame, preprocess).1);
        let job = JobOutputs {
            camera: Some(&self.camera),
            stamp: captured.stamp,
            thumbnail: if self.needs_thumbnail { Thumbnail::of(&captured.frame).map(Arc::new) } else { None },
            subject: None,
            threshold: None,
            device_time: self.engine.expected.iter().sum(),
            items: vec![EngineOutput { outputs, framing }],
        };
        let interpreted = self.interpreter.interpret(job, Instant::now());
        Ok(FrameMessages { result: interpreted.result, events: self.number(interpreted.events, Some(&captured.frame)) })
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
