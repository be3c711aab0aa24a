//! While models are running, the loader measures and warms up new engines in the time that they leave free.

use std::time::Duration;

use super::{State, Submitter};
use crate::error::{Result, fail};
use crate::pipeline::loading::{Trial, TrialTurns};
use crate::schedule::{CameraId, Lane, Seconds};
use crate::util::priority::at_low_priority;
use crate::vision::Frame;

/// A camera converts only the frames that its models take, so the next may be some seconds off.
const FRAME_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct TrialInProgress {
    pub model: String,
    pub timeout: Option<Duration>,
    /// This is `None` while the trial waits for its turn.
    pub granted_at: Option<Seconds>,
}

impl TrialTurns for Submitter {
    fn take(&self, trial: &Trial, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<Seconds> {
        self.update(|state, now| {
            state.trial =
                Some(TrialInProgress { model: trial.model.into(), timeout: trial.timeout(), granted_at: None });
            state.dispatcher.handle_trial_request(trial.turn, now);
        });
        let mut state = self.state.lock();
        let is_granted = |state: &State| state.trial.as_ref().is_some_and(|trial| trial.granted_at.is_some());
        self.changed.wait_while(&mut state, |state| !is_granted(state) && !state.dispatcher.is_stopped());
        if !is_granted(&state) {
            fail!("the appliance is stopping");
        }
        drop(state);

        let start = self.now();
        let outcome = if trial.turn.lane == Lane::Background { at_low_priority(work) } else { work() };
        let lasted = self.now() - start;
        let cost = self.update(|state, now| {
            state.trial = None;
            state.dispatcher.handle_trial_end(lasted, now)
        });
        outcome.map(|()| cost)
    }

    fn is_beside_others(&self) -> bool {
        true
    }

    fn frame_of(&self, camera: CameraId) -> Option<Frame> {
        self.wait_for_frame(camera, FRAME_TIMEOUT).map(|captured| captured.frame.detached())
    }
}
