//! One model on the caller's own thread, frame after frame, with no scheduler and nothing stored. Its cascades and its
//! camera's `blur` models run too, for the sake of its attributes and its pictures.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Instant;

use super::blur_history::BlurHistory;
use super::interpreter::{
    CascadeVote, DroppedResult, Interpreted, Interpreter, JobOutputs, Numbering, PlaceTotals, Setup,
};
use super::item::{EngineOutput, FramePart};
use super::loading::{Alone, LoadedEngine};
use super::messages::{EventMessage, Identity, PendingEvent, ResultMessage};
use super::spec::{ModelSpec, Spec};
use crate::camera::{Captured, Stamp};
use crate::error::Result;
use crate::vision::{Blur, Detection, Findings, PrivacyMask, PrivateAreas, Reason, Shape, Thumbnail, Tiling};

pub struct Offline {
    model: OfflineModel,
    /// These are all that run on its boxes, at any depth.
    cascades: Vec<OfflineModel>,
    /// These are the camera's `blur` models, but for `model` itself.
    blur_models: Vec<OfflineModel>,
    privacy: PrivateAreas,
    identity: Identity,
    next_event: u64,
}

/// What the frames stand for.
#[derive(Clone, Copy)]
pub struct OfflineInput<'a> {
    pub camera: &'a str,
    /// With this, the model tracks and counts as it does on the camera. Without, each frame stands alone.
    pub recording_fps: Option<f64>,
    /// The caller makes pictures of the frames.
    pub is_drawn: bool,
}

/// What one frame has given.
pub struct FrameMessages {
    pub result: Result<ResultMessage, DroppedResult>,
    pub events: Vec<EventMessage>,
}

struct OfflineModel {
    name: String,
    engine: LoadedEngine,
    setup: Setup,
    interpreter: Interpreter,
    camera: String,
    tiling: Tiling,
    threshold: Option<f32>,
    /// This is `None` unless it is one of the camera's `blur` models.
    blur_history: Option<BlurHistory>,
}

impl OfflineModel {
    fn new(
        engine: LoadedEngine,
        model: &ModelSpec,
        spec: &Spec,
        input: OfflineInput,
        identity: &Identity,
    ) -> Result<Self> {
        let mut setup = Setup::new(model, engine.interpretation.clone().map(Arc::new)).within(spec)?;
        if input.recording_fps.is_some() {
            setup = setup.with_camera(input.camera, input.recording_fps)?;
        }
        Ok(Self {
            name: model.name.clone(),
            engine,
            interpreter: Interpreter::new(identity.clone(), setup.clone(), PlaceTotals::new(), Numbering::default()),
            setup,
            camera: input.camera.into(),
            tiling: model.tiling_on(input.camera),
            threshold: model.threshold_on(input.camera),
            blur_history: spec.scene(input.camera).blur.contains(&model.name).then(BlurHistory::default),
        })
    }

    /// With a `subject`, it runs on that box of the frame.
    fn run(&mut self, captured: &Captured, subject: Option<&Detection>) -> Result<Interpreted> {
        let mut items = Vec::new();
        for part in self.parts(captured.stamp, subject) {
            let (frame, framing) = match &self.engine.interpretation {
                Some(interpretation) => {
                    let hidden = self.setup.hidden_from_model(&self.camera);
                    let (frame, framing) = part.cut_without(hidden, &captured.frame, &interpretation.preprocess);
                    (frame, Some(framing))
                }
                None => (captured.frame.clone(), None),
            };
            items.push(EngineOutput { outputs: self.engine.run_with(&frame, &[], &Alone)?, framing });
        }
        let job = JobOutputs {
            camera: Some(&self.camera),
            stamp: captured.stamp,
            thumbnail: self.setup.needs_thumbnail(&self.camera).then(|| Arc::new(Thumbnail::of(&captured.frame))),
            subject,
            threshold: self.threshold,
            device_time: items.len() as f64 * self.engine.expected.iter().sum::<f64>(),
            items,
        };
        // An alert may keep the frame, and a video's decoder has few buffers.
        let copy = LazyCell::new(|| Arc::new(captured.detached()));
        let mut interpreted = self.interpreter.interpret(job, &|| Some(Arc::clone(&copy)), Instant::now());
        if let Some(history) = &mut self.blur_history {
            history.add(captured.stamp, interpreted.blur.take());
        }
        Ok(interpreted)
    }

    fn parts(&self, frame: Stamp, subject: Option<&Detection>) -> Vec<FramePart> {
        match (subject, &self.engine.interpretation) {
            (Some(subject), _) => vec![FramePart::Around(subject.clone())],
            (None, Some(interpretation)) => {
                self.tiling.parts(frame.size, interpretation.input_size()).into_iter().map(FramePart::Part).collect()
            }
            (None, None) => vec![FramePart::Whole],
        }
    }

    /// Returns each crop of the findings, with the name of the cascade that is to run on it.
    fn crops(&self, findings: &Findings, subject: Option<&Detection>) -> Vec<(String, Detection)> {
        let offers = self.interpreter.crops_for_cascades(findings, subject).into_iter();
        offers.flat_map(|(cascade, crops)| crops.into_iter().map(|crop| (cascade.name.clone(), crop))).collect()
    }
}

impl Offline {
    /// Returns the other models that have to run beside that one.
    pub fn other_models<'a>(spec: &'a Spec, model: &ModelSpec, input: OfflineInput) -> Vec<&'a ModelSpec> {
        let tracking = if input.recording_fps.is_some() { model.tracking.as_ref() } else { None };
        let mut others = if tracking.is_some() { spec.cascades_below(&model.name) } else { Vec::new() };
        if input.is_drawn || tracking.is_some_and(|tracking| tracking.has_pictures()) {
            let blur = &spec.scene(input.camera).blur;
            others.extend(spec.models.iter().filter(|other| other.name != model.name && blur.contains(&other.name)));
        }
        others
    }

    /// `load` is called for the model and for each of the `other_models`.
    pub fn new(
        spec: &Spec,
        model: &ModelSpec,
        input: OfflineInput,
        load: impl Fn(&ModelSpec) -> Result<LoadedEngine>,
    ) -> Result<Self> {
        let identity = Identity::new(&spec.name);
        let start = |model: &ModelSpec, spec: &Spec| OfflineModel::new(load(model)?, model, spec, input, &identity);
        let start_all =
            |models: Vec<&ModelSpec>| models.into_iter().map(|model| start(model, spec)).collect::<Result<Vec<_>>>();
        let (cascades, blur_models) =
            Self::other_models(spec, model, input).into_iter().partition(|other| other.on.is_some());
        // A cascade alone is given crops, on which the camera's polygons would lie elsewhere.
        let without_scenes = Spec { scenes: Default::default(), ..spec.clone() };
        Ok(Self {
            model: start(model, if model.on.is_some() { &without_scenes } else { spec })?,
            cascades: start_all(cascades)?,
            blur_models: start_all(blur_models)?,
            privacy: spec.scene(input.camera).privacy.clone(),
            identity: identity.clone(),
            next_event: 0,
        })
    }

    /// Returns the shapes of the zones and lines at which it counts.
    pub fn shapes(&self) -> Vec<Shape> {
        self.model.interpreter.tallies(&self.model.camera).iter().map(|tally| tally.place.shape.clone()).collect()
    }

    pub fn tiling(&self) -> &Tiling {
        &self.model.tiling
    }

    pub fn process(&mut self, captured: &Captured) -> Result<FrameMessages> {
        for model in &mut self.blur_models {
            model.run(captured, None)?;
        }
        let Interpreted { result, events, .. } = self.model.run(captured, None)?;
        if let Ok(result) = &result {
            for vote in self.run_cascades(captured, self.model.crops(&result.findings, None))? {
                self.model.interpreter.add_vote(&self.model.camera, vote);
            }
        }
        Ok(FrameMessages { result, events: self.number(events) })
    }

    fn run_cascades(&mut self, captured: &Captured, crops: Vec<(String, Detection)>) -> Result<Vec<CascadeVote>> {
        let mut votes = Vec::new();
        for (name, crop) in crops {
            let Some(cascade) = self.cascades.iter_mut().find(|cascade| cascade.name == name) else { continue };
            let Interpreted { result, vote, .. } = cascade.run(captured, Some(&crop))?;
            votes.extend(vote);
            match result {
                Ok(result) => {
                    let crops = cascade.crops(&result.findings, Some(&crop));
                    votes.extend(self.run_cascades(captured, crops)?);
                }
                Err(dropped) if dropped.fails_model => return Err(dropped.cause.about(format!("model {name}"))),
                Err(dropped) => tracing::warn!("model {name}: dropping a result: {}", dropped.cause),
            }
        }
        Ok(votes)
    }

    /// Returns what must not be seen in a frame that has been processed lately.
    pub fn mask_for(&self, frame: Stamp) -> PrivacyMask {
        let histories = self.blur_models.iter().chain([&self.model]).filter_map(|model| model.blur_history.as_ref());
        let blur = histories.map(|history| history.blur_for(frame, false)).fold(Blur::default(), Blur::and);
        PrivacyMask { black: self.privacy.clone(), blur }
    }

    /// Ends the tracks that are still in sight.
    pub fn finish(mut self) -> Vec<EventMessage> {
        let events = self.model.interpreter.end_tracks(&self.model.camera, Reason::Ended);
        self.number(events)
    }

    fn number(&mut self, events: Vec<PendingEvent>) -> Vec<EventMessage> {
        let mut messages = Vec::new();
        for event in events {
            messages.push(event.into_message(&self.identity, self.next_event, |_, frame| Some(self.mask_for(frame))));
            self.next_event += 1;
        }
        messages
    }
}
