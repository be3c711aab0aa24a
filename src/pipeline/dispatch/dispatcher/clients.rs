//! A request's way. It takes turns as a frame does, but its outputs go straight back to the client:
//! they have no place in the model's order, and a failure on them is not the model's.

use super::Dispatcher;
use crate::pipeline::dispatch::notices::{Grant, Made, Notice};
use crate::pipeline::dispatch::requests::{Answer, ClientJob, Request, RequestId, Served, Unserved};
use crate::schedule::{CameraId, ModelId, Seconds, TaskId, Turn};

impl<C: Clone> Dispatcher<C> {
    /// The caller bounds how many there are. Each that is not withdrawn gets one answer.
    pub fn handle_request(&mut self, model: ModelId, request: Request, now: Seconds) {
        match self.models.get_mut(&model) {
            Some(state) => state.requests.push(request),
            None => self.answers.push((request.id, Err(Unserved::Withdrawn))),
        }
        self.review_requests(model, now);
    }

    /// Its client has gone. If it has begun, it is finished all the same.
    pub fn handle_withdrawal(&mut self, model: ModelId, id: RequestId, now: Seconds) {
        self.models.entry(model).and_modify(|model| drop(model.requests.take_all_that(|request| request.id == id)));
        self.review_requests(model, now);
    }

    pub fn poll_answers(&mut self) -> Vec<(RequestId, Answer<C>)> {
        std::mem::take(&mut self.answers)
    }

    /// Answers the requests that cannot run, and tells the scheduler whether any are left.
    pub(super) fn review_requests(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        let is_served = self.tasks.keys().any(|task| task.model == id && task.is_for_clients());
        let is_resting = !model.devices.iter().any(|device| model.may_run_on(*device));
        let obstacle = match model.faults.values().next() {
            _ if self.is_stopped => Some(Unserved::Stopping),
            _ if !is_served => Some(Unserved::Withdrawn),
            _ if !model.is_enabled => Some(Unserved::Paused),
            Some(fault) if is_resting => Some(Unserved::Failing(fault.reason.clone())),
            _ => None,
        };
        let refused = model.requests.take_all_that(|request| obstacle.is_some() || request.expires_at <= now);
        let cause = obstacle.unwrap_or(Unserved::Expired);
        self.answers.extend(refused.into_iter().map(|request| (request, Err(cause.clone()))));
        self.scheduler.handle_queue(id, CameraId::CLIENTS, model.requests.count() > 0, now);
    }

    pub(super) fn expire_requests(&mut self, now: Seconds) {
        let overdue = self.models.iter().filter(|(_, it)| it.requests.first_expiry().is_some_and(|at| at <= now));
        for id in overdue.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.review_requests(id, now);
        }
    }

    pub(super) fn grant_to_client(&mut self, turn: Turn, now: Seconds) -> Grant<C> {
        let tensors = (turn.slice == 0).then(|| {
            const IN_STEP: &str = "the scheduler starts only on a request that the dispatcher holds";
            let model = self.models.get_mut(&turn.task.model).expect(IN_STEP);
            let request = model.requests.take().expect(IN_STEP);
            let job = ClientJob {
                request: request.id,
                engine: turn.engine,
                configuration: model.configuration.clone(),
                waited: now - request.arrived_at,
                device_time: 0.0,
                turn: None,
            };
            self.client_jobs.insert(turn.task, job);
            self.review_requests(turn.task.model, now);
            request.tensors
        });
        self.client_jobs.entry(turn.task).and_modify(|job| job.turn = Some((turn, now)));
        Grant { turn, start: None, tensors }
    }

    pub(super) fn end_client_turn(
        &mut self,
        task: TaskId,
        [start, end]: [Seconds; 2],
        outcome: Result<Made, String>,
        now: Seconds,
    ) {
        let Some(job) = self.client_jobs.get_mut(&task) else { return self.scheduler.handle_turn_failure(task) };
        let Some((turn, _)) = job.turn.take() else { return };
        self.models.entry(task.model).and_modify(|model| model.tell(Notice::Turn { turn, start, end }));
        match outcome {
            Ok(_) => job.device_time += self.scheduler.handle_turn_end(task, end - start, now),
            Err(_) => self.scheduler.handle_turn_failure(task),
        }
        if outcome.is_ok() && !turn.is_last() {
            if !self.tasks.contains_key(&task) {
                self.abandon_request(task, Unserved::Withdrawn);
            }
        } else if let Some(ClientJob { request, configuration, waited, device_time, .. }) =
            self.client_jobs.remove(&task)
        {
            let outputs = outcome.map(|made| made.outputs);
            self.answers.push((request, Ok(Served { outputs, configuration, waited, device_time })));
        }
    }

    pub(super) fn abandon_request(&mut self, task: TaskId, cause: Unserved) {
        self.answers.extend(self.client_jobs.remove(&task).map(|job| (job.request, Err(cause))));
    }
}
