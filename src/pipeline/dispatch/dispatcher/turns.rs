//! A job's way from its first turn to its last. It is the same for frames, crops and clients' requests.

use super::Dispatcher;
use crate::error::Error;
use crate::pipeline::dispatch::attention::Attention;
use crate::pipeline::dispatch::job::{Grant, ItemStart, Job, Recipient, ResultId, TurnEnd};
use crate::pipeline::dispatch::model::FailedPart;
use crate::pipeline::dispatch::notice::{FinishedJob, Notice};
use crate::pipeline::dispatch::requests::{Served, Unserved};
use crate::pipeline::item::{EngineOutput, FramePart, Item};
use crate::schedule::{EngineId, ModelId, Seconds, TaskId, TaskInput, TrialTurn, Turn};

const IN_STEP: &str = "the scheduler starts only on an input that the dispatcher holds";

impl<C: Clone> Dispatcher<C> {
    pub fn poll_grant(&mut self, now: Seconds) -> Option<Grant<C>> {
        if self.is_stopped {
            return None;
        }
        self.end_backoffs(now);
        self.expire_crops(now);
        self.expire_requests(now);
        let turn = self.scheduler.poll_turn(now)?;
        if !self.jobs.contains_key(&turn.task) {
            self.begin_job(turn, now).expect(IN_STEP);
        }
        let job = self.jobs.get_mut(&turn.task).expect(IN_STEP);
        job.turn = Some((turn, now));
        if turn.slice > 0 {
            return Some(Grant { turn, start: None });
        }
        let item = job.items.pop_front().expect(IN_STEP);
        let start = ItemStart { item, threshold: job.threshold, configuration: job.configuration.clone() };
        Some(Grant { turn, start: Some(start) })
    }

    fn begin_job(&mut self, turn: Turn, now: Seconds) -> Option<()> {
        let (recipient, items) = self.take_input(turn, now)?;
        self.scheduler.handle_item_count(turn.task, items.len());
        let model = self.models.get(&turn.task.model)?;
        let job = Job {
            recipient,
            engine: turn.engine,
            configuration: model.configuration.clone(),
            threshold: model.threshold_on(turn.task.input.camera()),
            items: items.into(),
            outputs: Vec::new(),
            device_time: 0.0,
            is_outdated: false,
            turn: None,
        };
        self.jobs.insert(turn.task, job);
        Some(())
    }

    /// Takes what the turn is for out of its queue, and makes the job's items of it.
    fn take_input(&mut self, turn: Turn, now: Seconds) -> Option<(Recipient, Vec<Item>)> {
        let task = turn.task;
        let model = self.models.get_mut(&task.model)?;
        let (camera, captured, subject) = match task.input {
            TaskInput::Clients => {
                let request = model.requests.take()?;
                self.review_requests(task.model, now);
                let recipient = Recipient::Client { request: request.id, waited: now - request.arrived_at };
                return Some((recipient, request.items));
            }
            TaskInput::Camera(camera) => {
                let captured = self.frames.get(&camera)?.iter().find(|captured| captured.stamp.number == turn.frame)?;
                (camera, captured.clone(), None)
            }
            TaskInput::Crops(camera) => {
                let crops = &mut model.cameras.get_mut(&camera)?.crops;
                let subject = crops.take()?;
                self.scheduler.handle_queue(task.model, task.input, !crops.is_empty(), now);
                (camera, subject.captured.clone(), Some(Box::new(subject)))
            }
        };
        let state = model.cameras.get_mut(&camera)?;
        state.is_seeing = true;
        let stamp = captured.stamp;
        let thumbnail = captured.thumbnail.clone();
        let id = ResultId {
            ticket: model.order.take_ticket(Some(camera)),
            camera,
            device: task.device,
            frame: stamp.number,
            is_lent: turn.is_lent,
            was_quiet: state.attention.is_quiet(),
        };
        let parts = match &subject {
            Some(subject) => vec![FramePart::Around(subject.detection.clone())],
            None => state.attention.take_parts(&captured, turn.is_lent, now).into_iter().map(FramePart::Part).collect(),
        };
        let items = parts.into_iter().map(|part| Item::Picture { captured: captured.clone(), part }).collect();
        Some((Recipient::Interpreter { id, stamp, thumbnail, captured: Some(captured), subject }, items))
    }

    pub fn handle_turn_end(&mut self, TurnEnd { task, start, end, output }: TurnEnd, now: Seconds) {
        let Some(job) = self.jobs.get_mut(&task) else { return self.scheduler.handle_turn_failure(task) };
        let Some((mut turn, _)) = job.turn.take() else { return };
        if let Recipient::Interpreter { id, .. } = &job.recipient {
            turn.frame = id.frame;
        }
        self.models.entry(task.model).and_modify(|model| model.notify(Notice::Turn { turn, start, end }));
        match output {
            Ok(output) => {
                job.device_time += self.scheduler.handle_turn_end(task, end - start, now);
                self.continue_job(turn, output);
            }
            Err(error) => {
                self.scheduler.handle_turn_failure(task);
                self.fail_job(task, &error, now);
            }
        }
    }

    fn continue_job(&mut self, turn: Turn, output: EngineOutput) {
        let Some(job) = self.jobs.get_mut(&turn.task) else { return };
        if turn.is_last() {
            job.outputs.push(output);
        }
        let is_finished = turn.is_last() && job.items.is_empty();
        let is_for_interpreter = matches!(job.recipient, Recipient::Interpreter { .. });
        // A client can still be answered after its task has gone, but an interpreter has been interrupted by then.
        if !self.tasks.contains_key(&turn.task) && (is_for_interpreter || !is_finished) {
            return self.abandon_job(turn.task);
        }
        if job.is_outdated {
            return self.withdraw_job(turn.task);
        }
        if let Recipient::Interpreter { id, captured, .. } = &mut job.recipient
            && let Some(model) = self.models.get_mut(&turn.task.model)
            && job.items.is_empty()
            && !(is_finished && model.order.is_next(id.ticket))
            && let Some(captured) = captured.take()
        {
            model.notify(Notice::FrameRead(*id, captured));
        }
        if is_finished {
            self.finish_job(turn.task);
        }
    }

    fn finish_job(&mut self, task: TaskId) {
        let Some(job) = self.jobs.remove(&task) else { return };
        let Job { recipient, configuration, threshold, outputs, device_time, .. } = job;
        match recipient {
            Recipient::Client { request, waited } => {
                let served = Served { outputs, configuration, threshold, waited, device_time };
                self.answers.push((request, Ok(served)));
            }
            Recipient::Interpreter { id, stamp, thumbnail, captured, subject } => {
                let Some(model) = self.models.get_mut(&task.model) else { return };
                if model.order.is_overtaken(id.ticket) {
                    model.notify(Notice::Overtaken(id));
                }
                let finished = FinishedJob { id, stamp, thumbnail, captured, subject, threshold, device_time, outputs };
                model.order.settle(id.ticket, Some(Notice::Finished(Box::new(finished))));
                self.scheduler.handle_hold(task.model, model.hold());
            }
        }
    }

    fn fail_job(&mut self, task: TaskId, error: &Error, now: Seconds) {
        let reason = error.to_string();
        match self.jobs.get(&task).map(|job| &job.recipient) {
            Some(&Recipient::Client { request, .. }) => {
                self.jobs.remove(&task);
                let cause =
                    if error.is_bad_input() { Unserved::Refused(reason) } else { Unserved::EngineFailed(reason) };
                self.answers.push((request, Err(cause)));
            }
            Some(&Recipient::Interpreter { id, .. }) => {
                self.abandon_job(task);
                self.fail_model(task.model, FailedPart::Engine(id.device), id, reason, now);
            }
            None => {}
        }
    }

    /// The job's outputs will not come.
    pub(super) fn abandon_job(&mut self, task: TaskId) {
        match self.jobs.remove(&task).map(|job| job.recipient) {
            Some(Recipient::Client { request, .. }) => self.answers.push((request, Err(Unserved::Withdrawn))),
            Some(Recipient::Interpreter { id, captured, .. }) => {
                self.released.extend(captured);
                self.models.entry(task.model).and_modify(|model| model.order.settle(id.ticket, None));
            }
            None => {}
        }
    }

    pub(super) fn fail_model(&mut self, id: ModelId, part: FailedPart, result: ResultId, reason: String, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        if !model.devices.contains(&result.device) || model.cameras.is_empty() {
            return;
        }
        model.fail(part, reason, result.ticket, now);
        // A recording must give the same results on any machine, so it skips no frame for a backoff on the clock.
        if part == FailedPart::Decoder && self.scheduler.is_recording(result.camera) {
            model.failures.entry(part).and_modify(|failure| failure.retry_at = None);
        } else if model.is_failing() {
            self.interrupt_all(id, now);
        }
        self.update_attention(id, result.camera, now, Attention::forget);
        self.update_pauses(id, now);
    }

    fn end_backoffs(&mut self, now: Seconds) {
        let mut retried = Vec::new();
        for (id, model) in &mut self.models {
            for failure in model.failures.values_mut() {
                if failure.retry_at.is_some_and(|retry_at| retry_at <= now) {
                    failure.retry_at = None;
                    retried.push(*id);
                }
            }
        }
        for id in retried {
            self.update_pauses(id, now);
        }
    }

    /// Returns an engine that will get no more turns.
    pub fn poll_retired(&mut self) -> Option<EngineId> {
        self.retiring.extract_if(.., |engine| self.jobs.values().all(|job| job.engine != *engine)).next()
    }

    pub fn handle_trial_request(&mut self, turn: TrialTurn, now: Seconds) {
        self.scheduler.handle_trial_request(turn, now);
    }

    /// Returns whether the loader may have its turn now. Call it before `poll_grant`.
    pub fn poll_trial(&mut self, now: Seconds) -> bool {
        !self.is_stopped && self.scheduler.poll_trial(now)
    }

    /// Returns the trial's own cost, without the time for which other lanes interrupted it.
    pub fn handle_trial_end(&mut self, lasted: Seconds, now: Seconds) -> Seconds {
        self.scheduler.handle_trial_end(lasted, now)
    }

    pub fn poll_wake(&self) -> Option<Seconds> {
        if self.is_stopped {
            return None;
        }
        let failures = self.models.values().flat_map(|model| model.failures.values());
        let retries = failures.filter_map(|failure| failure.retry_at);
        let expiries = self.models.values().filter_map(|model| model.requests.first_expiry());
        retries.chain(expiries).chain(self.scheduler.poll_wake()).reduce(f64::min)
    }
}
