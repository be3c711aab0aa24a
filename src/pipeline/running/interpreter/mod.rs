//! A model's interpreter: the thread that turns its outputs into results, tracks and counts. It
//! hears everything about its model in order, so it owns that state with no lock.

mod announcements;
mod places;
mod results;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::events::Events;
use super::figures::ModelBoard;
use super::roster::{CurrentRoster, MachineState};
use super::submitter::{Configuration, Submitter};
use super::totals::Totals;
use crate::camera::Captured;
use crate::error::Result;
use crate::pipeline::dispatch::{Notice, Ticket};
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::loading::{DeployedModel, Deployment};
use crate::pipeline::messages::{Identity, Report, Sink, TurnSpan};
use crate::schedule::{CameraId, ModelId};
use crate::vision::Counter;

/// What every interpreter works with.
#[derive(Clone)]
pub struct Surroundings {
    pub identity: Identity,
    pub sink: Arc<dyn Sink>,
    pub events: Arc<Events>,
    pub submitter: Arc<Submitter>,
    pub totals: Arc<Totals>,
    pub roster: Arc<CurrentRoster>,
    pub machine: Arc<Mutex<MachineState>>,
}

pub struct Interpreter {
    around: Surroundings,
    board: Arc<ModelBoard>,
    name: Arc<str>,
    model: Arc<DeployedModel>,
    /// A copy of the model's own, since a decoder learns as it goes.
    interpretation: Option<Interpretation>,
    cascades: Vec<Cascade>,
    cameras: BTreeMap<CameraId, Watch>,
    /// Copies of the frames whose results are under way, where anything will need them afterwards.
    pixels: BTreeMap<Ticket, Arc<Captured>>,
    has_warned_of_lateness: bool,
}

/// A model that runs on this one's boxes.
struct Cascade {
    id: ModelId,
    /// `None` is every class.
    class_ids: Option<Vec<usize>>,
}

/// The model's state for one camera.
struct Watch {
    name: Arc<str>,
    /// A file that is read as fast as it can be has a time of its own.
    own_fps: Option<f64>,
    counter: Option<Counter>,
}

impl Interpreter {
    pub fn new(
        model: &Arc<DeployedModel>,
        deployment: &Deployment,
        board: Arc<ModelBoard>,
        around: Surroundings,
    ) -> Result<Self> {
        let mut interpreter = Self {
            around,
            board,
            name: model.spec.name.as_str().into(),
            model: model.clone(),
            interpretation: model.interpretation.as_deref().cloned(),
            cascades: Vec::new(),
            cameras: BTreeMap::new(),
            pixels: BTreeMap::new(),
            has_warned_of_lateness: false,
        };
        interpreter.configure(deployment).map(|()| interpreter)
    }

    pub fn run(mut self, notices: impl Iterator<Item = Notice<Configuration>>) -> Result<()> {
        for notice in notices {
            match notice {
                Notice::Result(result) => self.interpret(*result),
                Notice::Pixels(receipt, captured) => self.keep_pixels(receipt, captured),
                Notice::Blind(camera) => self.end_tracks(camera),
                Notice::Reconfigure(deployment) => {
                    self.configure(&deployment)?;
                    self.around.submitter.tell(|dispatcher, _| dispatcher.handle_reconfigured(self.model.id));
                }
                Notice::Turn { turn, start, end } => {
                    let camera = self.cameras.get(&turn.task.camera).map(|watch| watch.name.clone());
                    self.around.sink.send(Report::Turn(TurnSpan {
                        model: self.name.clone(),
                        camera,
                        turn,
                        start,
                        end,
                    }));
                }
                Notice::RateChanged { change, fps, target_fps } => self.announce_rate(&change, fps, target_fps),
                Notice::Failed(reason) => self.announce_failure(reason),
                Notice::WorksAgain => self.announce_recovery(),
                Notice::Overtaken(frame) => self.warn_of_lateness(frame),
                Notice::Retire => break,
            }
        }
        for camera in self.cameras.keys().copied().collect::<Vec<_>>() {
            self.end_tracks(camera);
        }
        Ok(())
    }

    fn configure(&mut self, deployment: &Deployment) -> Result<()> {
        let Some(model) = deployment.model(self.model.id) else { return Ok(()) };
        let is_same =
            model.interpretation.as_ref().map(Arc::as_ptr) == self.model.interpretation.as_ref().map(Arc::as_ptr);
        if !is_same {
            self.interpretation = model.interpretation.as_deref().cloned();
        }

        let is_kept = |camera: CameraId| deployment.cameras_of(model).any(|it| it.id == camera);
        for camera in self.cameras.keys().copied().collect::<Vec<_>>() {
            if !is_kept(camera) || model.spec.tracking.is_none() && self.model.spec.tracking.is_some() {
                self.end_tracks(camera);
            }
        }
        self.cameras.retain(|camera, _| is_kept(*camera));
        self.board.cameras.lock().retain(|camera, _| is_kept(*camera));
        self.model = model.clone();

        self.cascades.clear();
        for (cascade, on) in deployment.spec.cascades_on(&self.name) {
            let class_ids = self.class_ids(on.classes.as_ref())?;
            self.cascades.extend(deployment.model_named(&cascade.name).map(|it| Cascade { id: it.id, class_ids }));
        }
        for camera in deployment.cameras_of(model) {
            let name = camera.settings.name.as_str().into();
            let watch = self.cameras.entry(camera.id).or_insert(Watch { name, own_fps: None, counter: None });
            watch.own_fps = camera.settings.on_demand.then_some(camera.mode.fps);
        }
        self.set_places()
    }
}
