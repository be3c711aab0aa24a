//! Watches the rates while they run: it keeps the live plan, says when a model is short and why,
//! and notices when the slices should be chosen again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::events::Events;
use super::roster::{CurrentRoster, MachineState};
use super::status::Short;
use super::submitter::Submitter;
use crate::pipeline::loading::Deployment;
use crate::pipeline::messages::{AchievedRate, Event, rounded};
use crate::schedule::{
    Account, CameraId, Cause, ModelId, Policy, RateNews, RecutTimer, Seconds, ShortfallWatch, Verdict, admit,
    rounded_down,
};
use crate::util::stop::Stop;

const INTERVAL: Duration = Duration::from_millis(250);
const PLAN_INTERVAL: Seconds = 1.0;
/// The plan of a large set is renewed less often, so that it takes at most this share of a core.
const MAX_SHARE_OF_A_CORE: f64 = 0.02;

/// What the planner shows. A change brings its own first verdict.
#[derive(Clone, Default)]
pub struct PlanBoard {
    pub verdict: Verdict,
    pub shorts: BTreeMap<(ModelId, CameraId), Short>,
}

/// On the rates that are asked for now, and the costs that were last seen.
pub fn live_verdict(submitter: &Submitter, deployment: &Deployment) -> Verdict {
    let workload = submitter.read(|dispatcher| dispatcher.active_workload());
    admit(&workload, || deployment.cuts(&workload))
}

pub struct Planner {
    pub submitter: Arc<Submitter>,
    pub roster: Arc<CurrentRoster>,
    pub events: Arc<Events>,
    pub machine: Arc<Mutex<MachineState>>,
    pub board: Arc<Mutex<PlanBoard>>,
}

impl Planner {
    /// Runs until `stop`. `ask_for_recut` must not wait, and returns whether it was heard.
    pub fn run(&self, stop: &Stop, ask_for_recut: impl Fn() -> bool) {
        let (mut watch, mut recut_timer) = (ShortfallWatch::default(), RecutTimer::default());
        let mut next_plan = 0.0;
        while stop.sleep(INTERVAL) {
            let (deployment, now) = (self.roster.get().deployment.clone(), self.submitter.now());
            let accounts = self.submitter.read(|dispatcher| dispatcher.accounts());
            let news = watch.observe(&accounts, now);
            if now >= next_plan || !news.is_empty() {
                let verdict = live_verdict(&self.submitter, &deployment);
                self.board.lock().verdict = verdict;
                next_plan = now + PLAN_INTERVAL.max((self.submitter.now() - now) / MAX_SHARE_OF_A_CORE);
                let workload = self.submitter.read(|dispatcher| dispatcher.workload());
                if recut_timer.is_due(&workload, &deployment.workload, now) && ask_for_recut() {
                    recut_timer.note_review(&workload, now);
                }
            }

            let verdict = self.board.lock().verdict.clone();
            let short = |account: &Account, cause, fps| Short {
                cause,
                fps: rounded(fps),
                advice: self.advice(account, cause, &verdict, &deployment),
            };
            let shorts = watch
                .shortfalls()
                .map(|(account, it)| ((account.model, account.camera), short(account, it.cause, it.fps)));
            let shorts = shorts.collect();
            self.board.lock().shorts = shorts;
            for RateNews { account, fps, cause } in news {
                self.announce(&account, fps, cause.map(|cause| short(&account, cause, fps)), &deployment);
            }
        }
    }

    fn announce(&self, account: &Account, fps: f64, short: Option<Short>, deployment: &Deployment) {
        let (camera, served) = (deployment.camera(account.camera), account.camera == CameraId::CLIENTS);
        let Some(model) = deployment.model(account.model).filter(|_| served || camera.is_some()) else { return };
        let (model, camera) = (model.spec.name.clone(), camera.map(|camera| camera.settings.name.clone()));
        let input = camera.as_ref().map_or("for clients".into(), |camera| format!("on {camera}"));
        let of_target = account.target_fps.map_or(String::new(), |target| format!(" of {target}"));
        let subject = format!("model {model} {input} gets {}{of_target} FPS", rounded(fps));
        let rate = AchievedRate { model, camera, served, fps: rounded(fps), target_fps: account.target_fps };
        self.events.publish(match short {
            Some(Short { cause, advice, .. }) => {
                tracing::warn!("{subject} ({}): {advice}", cause.name());
                Event::RateShort { rate, cause, advice }
            }
            None => {
                tracing::info!("{subject} again");
                Event::RateMet(rate)
            }
        });
    }

    fn advice(&self, account: &Account, cause: Cause, verdict: &Verdict, deployment: &Deployment) -> String {
        let model = deployment.model(account.model).map_or("", |model| &model.spec.name);
        let camera = deployment.camera(account.camera).map_or("", |camera| &camera.settings.name);
        match (cause, account.camera_fps) {
            (Cause::Camera, _) if account.is_blind => {
                format!("the camera {camera} is lost. Its `error` in the status says why")
            }
            (Cause::Camera, Some(fps)) => format!(
                "the camera {camera} gives {} FPS. Set fps = {} or less on {model}, or make the camera faster: \
                 many slow down in dim light",
                rounded(fps),
                rounded_down(fps)
            ),
            (Cause::Camera, None) => format!(
                "the camera {camera} pauses for longer than the half second that can be evened out. Check its \
                 network, lower its bit rate, or lower the fps of {model}"
            ),
            (Cause::Cpu, _) => format!(
                "the CPU decodes the results of {model} more slowly than they are made. Raise its threshold, narrow \
                 its `classes`, or lower its fps"
            ),
            (Cause::Overload | Cause::Blocked, _) => {
                let slowness = self.machine.lock().cause_of_slowness.clone();
                let advice = if !verdict.fits() {
                    verdict.advice.join(". Also, ")
                } else if deployment.spec.policy != Policy::Paced {
                    format!("the policy {} keeps no rate. Set policy = \"paced\"", deployment.spec.policy.name())
                } else {
                    "the rates fit by their usual costs, but some turns take much longer. Something else may be using \
                     the machine: stop it, or lower the rates"
                        .into()
                };
                advice + &slowness.map_or(String::new(), |cause| format!(". Meanwhile {cause}"))
            }
        }
    }
}
