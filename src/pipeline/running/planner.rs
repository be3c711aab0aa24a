//! Watches the rates while they run: it keeps the live plan, says when a model is short and why,
//! and notices when the slices should be chosen again.

use std::collections::BTreeMap;
use std::time::Duration;

use super::shared::Shared;
use super::status::Short;
use super::submitter::Submitter;
use crate::pipeline::loading::Deployment;
use crate::pipeline::messages::{AchievedRate, Event};
use crate::schedule::{
    Account, Cause, ModelId, Policy, RateNews, RecutTimer, Seconds, ShortfallWatch, TaskInput, Verdict, admit,
    rounded_down,
};
use crate::vision::rounded;

const INTERVAL: Duration = Duration::from_millis(250);
const PLAN_INTERVAL: Seconds = 1.0;
/// The plan of a large set is renewed less often, so that it takes at most this share of a core.
const MAX_SHARE_OF_A_CORE: f64 = 0.02;

/// What the status shows of the planner. A change writes its own first verdict here.
#[derive(Clone, Default)]
pub struct PlanBoard {
    pub verdict: Verdict,
    pub shorts: BTreeMap<(ModelId, TaskInput), Short>,
}

/// Returns whether the rates that are asked for now fit, at the costs that were last seen.
pub fn live_verdict(submitter: &Submitter, deployment: &Deployment) -> Verdict {
    let workload = submitter.active_workload();
    admit(&workload, || deployment.cuts(&workload))
}

/// Runs until the stop. `ask_for_recut` must not wait, and returns whether it was heard.
pub fn run(shared: &Shared, ask_for_recut: impl Fn() -> bool) {
    let submitter = &shared.submitter;
    let mut watch = ShortfallWatch::default();
    let mut recut_timer = RecutTimer::default();
    let mut next_plan = 0.0;
    while shared.supervisor.stop.sleep(INTERVAL) {
        let deployment = shared.deployment();
        let now = submitter.now();
        let is_beside_build = shared.loader.is_engine_being_built();
        let accounts: Vec<Account> =
            submitter.accounts().into_iter().map(|account| Account { is_beside_build, ..account }).collect();
        let news = watch.observe(&accounts, now);
        if now >= next_plan || !news.is_empty() {
            let verdict = live_verdict(submitter, &deployment);
            shared.plan.lock().verdict = verdict;
            next_plan = now + PLAN_INTERVAL.max((submitter.now() - now) / MAX_SHARE_OF_A_CORE);
            let workload = submitter.workload();
            // Costs that a build has raised are no reason to cut anew.
            if !is_beside_build && recut_timer.is_due(&workload, &deployment.workload, now) && ask_for_recut() {
                recut_timer.note_review(&workload, now);
            }
        }

        let verdict = shared.plan.lock().verdict.clone();
        let short = |account: &Account, cause, fps| Short {
            cause,
            fps: rounded(fps),
            advice: advice(shared, account, cause, &verdict, &deployment),
        };
        let mut shorts = BTreeMap::new();
        for (account, shortfall) in watch.shortfalls() {
            shorts.insert((account.model, account.input), short(account, shortfall.cause, shortfall.fps));
        }
        shared.plan.lock().shorts = shorts;
        for RateNews { account, fps, cause } in news {
            announce(shared, &account, fps, cause.map(|cause| short(&account, cause, fps)), &deployment);
        }
    }
}

fn camera_name<'a>(account: &Account, deployment: &'a Deployment) -> Option<&'a str> {
    Some(&deployment.camera(account.input.camera()?)?.settings.name)
}

fn announce(shared: &Shared, account: &Account, fps: f64, short: Option<Short>, deployment: &Deployment) {
    let Some(model) = deployment.model(account.model).map(|model| model.spec.name.clone()) else { return };
    let camera = camera_name(account, deployment).map(String::from);
    let served = account.input == TaskInput::Clients;
    if !served && camera.is_none() {
        return;
    }
    let input = camera.as_ref().map_or("for clients".into(), |camera| format!("on {camera}"));
    let of_target = account.target_fps.map_or(String::new(), |target| format!(" of {target}"));
    let subject = format!("model {model} {input} gets {}{of_target} FPS", rounded(fps));
    let rate = AchievedRate { model, camera, served, fps: rounded(fps), target_fps: account.target_fps };
    shared.events.publish(match short {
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

fn advice(shared: &Shared, account: &Account, cause: Cause, verdict: &Verdict, deployment: &Deployment) -> String {
    let model = deployment.model(account.model).map_or("", |model| &model.spec.name);
    let camera = camera_name(account, deployment).unwrap_or_default();
    match (cause, account.camera_fps) {
        (Cause::Camera, _) if account.is_camera_lost => {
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
        (Cause::Build, _) => "an engine is being built, and the builder takes no turns. The rate comes back when that \
                              has ended. To avoid this, stop the service for `tasuki build`"
            .into(),
        (Cause::Overload | Cause::Blocked, _) => {
            let slowness = shared.machine.lock().cause_of_slowness.clone();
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
