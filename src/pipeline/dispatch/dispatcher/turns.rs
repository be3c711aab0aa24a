//! A result's way: from its first turn, through its last, to its interpreter and back.

use super::{Dispatcher, Job};
use crate::pipeline::dispatch::crops::Crop;
use crate::pipeline::dispatch::notices::{Grant, Made, Notice, RawResult, Receipt, Start};
use crate::schedule::{EngineId, ModelId, Seconds, TaskId, TrialTurn, Turn};

/// How much a new measure of an interpreter's time counts.
const AVERAGING: f64 = 0.1;

/// An interpreter's answer to a result.
pub struct Interpreted {
    pub receipt: Receipt,
    pub cpu_time: Seconds,
    /// The crops for each cascade, or why the outputs make no sense.
    pub outcome: Result<Vec<(ModelId, Vec<Crop>)>, String>,
}

impl<C: Clone> Dispatcher<C> {
    pub fn poll_grant(&mut self, now: Seconds) -> Option<Grant<C>> {
        if self.is_stopped {
            return None;
        }
        self.end_rests(now);
        self.expire_crops(now);
        self.expire_requests(now);
        let turn = self.scheduler.poll_turn(now)?;
        if turn.task.is_for_clients() {
            return Some(self.grant_to_client(turn, now));
        }
        let start = if turn.slice == 0 { Some(self.begin(turn, now)) } else { None };
        self.jobs.entry(turn.task).and_modify(|job| job.turn = Some((turn, now)));
        Some(Grant { turn, start, tensors: None })
    }

    fn begin(&mut self, turn: Turn, now: Seconds) -> Start<C> {
        const IN_STEP: &str = "the scheduler starts only on an input that the dispatcher holds";
        let TaskId { model: id, camera, device } = turn.task;
        let model = self.models.get_mut(&id).expect(IN_STEP);
        let sight = model.sights.get_mut(&camera).expect(IN_STEP);
        let crop = model.parent.map(|_| sight.crops.take().expect(IN_STEP));
        self.scheduler.handle_queue(id, camera, !sight.crops.is_empty(), now);
        let frame = || self.frames.get(&camera)?.iter().find(|captured| captured.stamp.number == turn.frame);
        let captured = crop.as_ref().map(|crop| &crop.captured).or_else(frame).expect(IN_STEP).clone();
        sight.is_seeing = true;
        let job = Job {
            receipt: Receipt { ticket: model.order.take_ticket(), camera, device, frame: captured.stamp.number },
            engine: turn.engine,
            stamp: captured.stamp,
            captured: Some(captured.clone()),
            crop: crop.clone(),
            threshold: model.threshold,
            device_time: 0.0,
            turn: None,
        };
        self.jobs.insert(turn.task, job);
        Start { captured, crop, threshold: model.threshold, configuration: model.configuration.clone() }
    }

    /// The task's turn lasted from `start` to `end`. `outcome` is what its slice made, or why it failed.
    pub fn handle_turn_end(
        &mut self,
        task: TaskId,
        start: Seconds,
        end: Seconds,
        outcome: Result<Made, String>,
        now: Seconds,
    ) {
        if task.is_for_clients() {
            return self.end_client_turn(task, [start, end], outcome, now);
        }
        let (Some(job), Some(model)) = (self.jobs.get_mut(&task), self.models.get_mut(&task.model)) else {
            return self.scheduler.handle_turn_failure(task);
        };
        let (receipt, Some((turn, _))) = (job.receipt, job.turn.take()) else { return };
        model.tell(Notice::Turn { turn: Turn { frame: receipt.frame, ..turn }, start, end });
        let made = match outcome {
            Ok(made) if self.tasks.contains_key(&task) => made,
            outcome => {
                self.scheduler.handle_turn_failure(task);
                self.abandon(task);
                if let Err(reason) = outcome {
                    self.fail(task.model, receipt, reason, now);
                }
                return;
            }
        };
        job.device_time += self.scheduler.handle_turn_end(task, end - start, now);
        if let Some(captured) = job.captured.take() {
            model.tell(Notice::Pixels(receipt, captured));
        }
        if turn.is_last()
            && let Some(Job { stamp, crop, threshold, device_time, .. }) = self.jobs.remove(&task)
        {
            if model.order.is_overtaken(receipt.ticket) {
                model.tell(Notice::Overtaken(receipt.frame));
            }
            let result = RawResult { receipt, stamp, crop, threshold, device_time, made };
            model.order.settle(receipt.ticket, Some(Notice::Result(Box::new(result))));
            self.scheduler.handle_hold(task.model, model.is_backed_up());
        }
    }

    fn fail(&mut self, id: ModelId, receipt: Receipt, reason: String, now: Seconds) {
        let Some(model) = self.models.get_mut(&id).filter(|it| it.devices.contains(&receipt.device)) else { return };
        model.fail(receipt.device, reason, receipt.ticket, now);
        if model.is_failing() {
            self.blind_on_every_camera(id, now);
        }
        self.update_pauses(id, now);
    }

    fn end_rests(&mut self, now: Seconds) {
        let mut rested = Vec::new();
        for (id, model) in &mut self.models {
            for fault in model.faults.values_mut().filter(|fault| fault.rests_until.is_some_and(|until| until <= now)) {
                fault.rests_until = None;
                rested.push(*id);
            }
        }
        for id in rested {
            self.update_pauses(id, now);
        }
    }

    /// The models whose interpreters have something to do. A turn's span alone can wait for its result,
    /// where one will come.
    pub fn poll_news(&mut self) -> impl Iterator<Item = ModelId> {
        while let Some(change) = self.scheduler.poll_rate_change() {
            let Some(target_fps) = self.scheduler.asked_fps_of(change.task) else { continue };
            let fps = self.scheduler.fps_with_copies_after(&change).min(target_fps);
            let notice = Notice::RateChanged { change, fps, target_fps };
            self.models.entry(change.task.model).and_modify(|model| model.tell(notice));
        }
        let is_news = |notice: &Notice<C>| !matches!(notice, Notice::Turn { turn, .. } if !turn.task.is_for_clients());
        self.models.iter().filter(move |(_, model)| model.order.ready.iter().any(is_news)).map(|(id, _)| *id)
    }

    pub fn poll_notice(&mut self, id: ModelId) -> Option<Notice<C>> {
        let model = self.models.get_mut(&id)?;
        model.interpreting = model.order.ready.front().and_then(Notice::camera);
        let notice = model.order.ready.pop_front()?;
        if matches!(notice, Notice::Retire) && model.is_removed {
            self.models.remove(&id);
        }
        Some(notice)
    }

    pub fn handle_interpreted(&mut self, id: ModelId, interpreted: Interpreted, now: Seconds) {
        let (Interpreted { receipt, cpu_time, outcome }, Some(model)) = (interpreted, self.models.get_mut(&id)) else {
            return;
        };
        let average = model.interpretation.get_or_insert(cpu_time);
        *average += AVERAGING * (cpu_time - *average);
        self.scheduler.handle_hold(id, model.is_backed_up());
        match outcome {
            Ok(offers) => {
                if model.succeed(receipt.device, receipt.ticket) {
                    self.update_pauses(id, now);
                }
                for (cascade, crops) in offers {
                    self.offer_crops(id, receipt, cascade, crops, now);
                }
            }
            Err(reason) => self.fail(id, receipt, reason, now),
        }
    }

    pub fn handle_reconfigured(&mut self, id: ModelId) {
        self.models.entry(id).and_modify(|model| model.unapplied_configurations -= 1);
    }

    /// An engine that will get no more turns.
    pub fn poll_retired(&mut self) -> Option<EngineId> {
        let busy = self.jobs.values().map(|job| job.engine).chain(self.client_jobs.values().map(|job| job.engine));
        self.retiring.extract_if(.., |engine| busy.clone().all(|busy| busy != *engine)).next()
    }

    pub fn handle_trial_request(&mut self, turn: TrialTurn, now: Seconds) {
        self.scheduler.handle_trial_request(turn, now);
    }

    /// Whether the loader may have its turn now. To be asked before `poll_grant`.
    pub fn poll_trial(&mut self, now: Seconds) -> bool {
        !self.is_stopped && self.scheduler.poll_trial(now)
    }

    /// Returns the trial's own cost.
    pub fn handle_trial_end(&mut self, lasted: Seconds, now: Seconds) -> Seconds {
        self.scheduler.handle_trial_end(lasted, now)
    }

    pub fn poll_wake(&self) -> Option<Seconds> {
        let rests = self.models.values().flat_map(|model| model.faults.values()).filter_map(|fault| fault.rests_until);
        let expiries = self.models.values().filter_map(|model| model.requests.first_expiry());
        rests.chain(expiries).chain(self.scheduler.poll_wake()).reduce(f64::min).filter(|_| !self.is_stopped)
    }
}
