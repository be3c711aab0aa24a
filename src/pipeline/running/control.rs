//! The handle through which a running pipeline is given commands, and told of telemetry and reloads.

use std::sync::Arc;

use serde::Serialize;

use super::planner::live_verdict;
use super::shared::{MachineState, Shared};
use super::status::ConfigDigests;
use crate::error::{Result, refuse};
use crate::pipeline::messages::Event;
use crate::pipeline::spec::ModelSpec;
use crate::schedule::Verdict;
use crate::telemetry::Reading;
use crate::util::spelling::hint;

/// A change to one model. What is `None` stays as it is. A rate and a threshold hold until the next reload,
/// and `enabled` holds through reloads and restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Command {
    /// `Some(None)` asks for whatever time the other models leave.
    pub fps: Option<Option<f64>>,
    pub threshold: Option<f32>,
    pub enabled: Option<bool>,
}

/// The model's settings after a command, and whether all the rates fit now.
#[derive(Debug, Serialize)]
pub struct CommandReply {
    pub fps: Option<f64>,
    pub threshold: Option<f64>,
    pub enabled: bool,
    pub fits: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl std::fmt::Display for CommandReply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rate = self.fps.map_or("in the time that the others leave".into(), |fps| format!("at {fps} FPS"));
        write!(f, "{} {rate}", if self.enabled { "running" } else { "paused, and otherwise" })?;
        if let Some(threshold) = self.threshold {
            write!(f, ", with a threshold of {threshold}")?;
        }
        self.verdict.advice.iter().try_for_each(|advice| write!(f, ". The rates do not fit: {advice}"))
    }
}

#[derive(Clone)]
pub struct Control {
    shared: Arc<Shared>,
}

impl Control {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// Rates that do not fit are applied too, and are then lowered as in any overload. This may wait for the disk.
    pub fn run_command(&self, name: &str, command: Command) -> Result<CommandReply> {
        let mut switched_off = self.shared.switched_off.lock();
        let deployment = self.shared.deployment();
        let Some(model) = deployment.model_named(name) else {
            let hint = hint(name, deployment.spec.models.iter().map(|model| &*model.name));
            refuse!("there is no model {name:?}. {hint}");
        };
        if command.fps.is_some() && model.spec.cameras.is_empty() {
            refuse!("the model {name:?} is on no camera. Its budget for clients is the `fps` of its `serve` table");
        }
        refuse_if_without_effect(&command, &model.spec)?;
        if command.fps == Some(None)
            && model
                .spec
                .cameras
                .iter()
                .any(|camera| !model.spec.has_own_fps_on(camera) && model.spec.max_fps_on(camera).is_some())
        {
            refuse!("a model with a `max_fps` must have an `fps`");
        }
        if command.fps == Some(None) && model.spec.engine.express {
            refuse!("a model on the express lane must have an `fps`");
        }
        if let Some(Some(fps)) = command.fps {
            model.spec.check_fps(fps)?;
        }
        let Some(snapshot) = self.shared.submitter.run_command(model.id, command) else {
            refuse!("the model {name:?} has just been removed");
        };
        if let Some(is_enabled) = command.enabled {
            let stored = switched_off.set(name, !is_enabled);
            stored.map_err(|error| error.about("the command is in effect, but is not yet stored for a restart"))?;
        }
        drop(switched_off);

        let verdict = live_verdict(&self.shared.submitter, &deployment);
        Ok(CommandReply {
            fps: snapshot.fps,
            threshold: snapshot.threshold_in_use.map(|score| (f64::from(score) * 1e6).round() / 1e6),
            enabled: snapshot.is_enabled,
            fits: verdict.fits(),
            verdict,
        })
    }

    /// Takes in what telemetry says of the machine, and announces when throttling begins or ends.
    pub fn report_telemetry(&self, reading: &Reading) {
        let state =
            MachineState { is_throttled: reading.throttled.is_some(), cause_of_slowness: reading.cause_of_slowness() };
        let before = std::mem::replace(&mut *self.shared.machine.lock(), state);
        match (before.is_throttled, reading.throttled.clone()) {
            (false, Some(reason)) => {
                tracing::warn!("{reason}. Check the fan and the airflow");
                self.shared.events.publish(Event::Throttled { reason });
            }
            (true, None) => self.shared.events.publish(Event::ThrottleEnded),
            _ => {}
        }
    }

    pub fn set_pending_reload(&self, cause: Option<String>) {
        self.shared.reloads.lock().pending_reload = cause;
    }

    /// Says which configuration has just taken effect, at the start or by a reload.
    pub fn note_applied(&self, digests: ConfigDigests) {
        let mut status = self.shared.reloads.lock();
        status.digests = digests;
        status.applied_at_s = self.shared.submitter.now() as u64;
    }

    /// Both arguments are lists of configuration keys.
    pub fn announce_reload(&self, changed: Vec<String>, needs_restart: Vec<String>) {
        let mut status = self.shared.reloads.lock();
        status.reloads += 1;
        status.pending_reload = None;
        status.reload_error = None;
        status.needs_restart = needs_restart.clone();
        self.shared.events.publish(Event::Reloaded { changed, needs_restart });
    }

    pub fn announce_failed_reload(&self, reason: String) {
        let mut status = self.shared.reloads.lock();
        status.reloads += 1;
        status.pending_reload = None;
        status.reload_error = Some(reason.clone());
        self.shared.events.publish(Event::ReloadFailed { reason });
    }
}

/// A command sets the model's own keys, which do nothing if every camera overrides them.
fn refuse_if_without_effect(command: &Command, model: &ModelSpec) -> Result<()> {
    let on_every_camera = |is_set: &dyn Fn(&str) -> bool| model.cameras.iter().all(|camera| is_set(camera));
    let key = if command.fps.is_some() && on_every_camera(&|camera| model.has_own_fps_on(camera)) {
        "fps"
    } else if command.threshold.is_some()
        && model.serve.is_none()
        && on_every_camera(&|camera| model.own_threshold_on(camera).is_some())
    {
        "threshold"
    } else {
        return Ok(());
    };
    refuse!(
        "every camera of the model {0:?} has its own `{key}`, which a command does not change. Change it under \
         [models.{0}.cameras], and reload",
        model.name
    )
}
