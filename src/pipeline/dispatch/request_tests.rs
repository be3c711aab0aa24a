//! Clients' requests in the dispatcher, on a virtual clock.

use super::*;
use crate::backend::Outputs;
use crate::pipeline::item::{EngineOutput, Item};
use crate::schedule::{EngineId, ModelId, Policy, Seconds, Task, TaskId, TaskInput, Workload};

const MODEL: ModelId = ModelId(0);

/// With no engine, the model is removed.
fn apply(dispatcher: &mut Dispatcher<u64>, engine: Option<u64>, now: Seconds) {
    let task = |engine| Task {
        id: TaskId { input: TaskInput::Clients, ..TaskId::default() },
        engine: EngineId(engine),

        slices: vec![0.01; 2],
        ..Task::default()
    };

    let workload =
        Workload { policy: Policy::Paced, tasks: engine.map(task).into_iter().collect(), cameras: [].into() };
    let plan = engine.map(|configuration| ModelPlan {
        id: MODEL,
        parent: None,
        threshold: None,
        has_same_decoder: false,
        cameras: Default::default(),
        is_enabled: true,
        configuration,
    });
    dispatcher.apply(plan.into_iter().collect(), &workload, now);
}

/// ClientRequest `n` is from the host `n / 10`.
fn asked(requests: &[u64]) -> Dispatcher<u64> {
    let mut dispatcher = Dispatcher::new(Policy::Paced);
    apply(&mut dispatcher, Some(1), 0.0);
    for id in requests {
        let host = Some([10, 0, 0, (id / 10) as u8].into());
        let request = ClientRequest {
            id: RequestId(*id),
            host,
            items: vec![Item::Tensors([].into())],
            arrived_at: 0.0,
            expires_at: 1.0,
        };
        dispatcher.handle_request(MODEL, request, 0.0);
    }
    dispatcher
}

fn take_turns(dispatcher: &mut Dispatcher<u64>, count: usize, now: Seconds) {
    for _ in 0..count {
        let output = Ok(EngineOutput { outputs: Outputs::none(), framing: None });
        let turn = dispatcher.poll_grant(now).unwrap().turn;
        dispatcher.handle_turn_end(TurnEnd { task: turn.task, start: now, end: now, output }, now);
    }
}

/// Each request with the engine that ran it.
fn answers(dispatcher: &mut Dispatcher<u64>) -> Vec<(u64, Result<u64, Unserved>)> {
    dispatcher
        .poll_answers()
        .into_iter()
        .map(|(id, answer)| (id.0, answer.map(|served| served.configuration)))
        .collect()
}

#[test]
fn hosts_take_turns_and_what_is_withdrawn_or_overdue_is_not_run() {
    let mut dispatcher = asked(&[10, 11, 12, 13, 20, 21, 30]);
    dispatcher.handle_withdrawal(MODEL, RequestId(11), 0.0);
    take_turns(&mut dispatcher, 10, 0.5);
    assert_eq!(answers(&mut dispatcher), [10, 20, 30, 12, 21].map(|id| (id, Ok(1))));
    assert_eq!(dispatcher.poll_wake(), Some(1.0));
    assert!(dispatcher.poll_grant(1.0).is_none());
    assert_eq!(answers(&mut dispatcher), [(13, Err(Unserved::Expired))]);
}

#[test]
fn each_request_gets_one_answer_whatever_happens_to_its_model() {
    let mut dispatcher = asked(&[1, 2, 3, 4]);
    take_turns(&mut dispatcher, 1, 0.1);
    apply(&mut dispatcher, Some(2), 0.2);
    assert_eq!(dispatcher.poll_retired(), None);
    take_turns(&mut dispatcher, 4, 0.3);
    assert_eq!(dispatcher.poll_retired(), Some(EngineId(1)));
    apply(&mut dispatcher, None, 0.4);
    let withdrawn = || Err(Unserved::Withdrawn);
    assert_eq!(answers(&mut dispatcher), [(1, Ok(1)), (2, Ok(2)), (3, withdrawn()), (4, withdrawn())]);

    let mut dispatcher = asked(&[1, 2]);
    take_turns(&mut dispatcher, 1, 0.1);
    dispatcher.handle_enabled(MODEL, false, 0.2);
    take_turns(&mut dispatcher, 1, 0.3);
    assert_eq!(answers(&mut dispatcher), [(2, Err(Unserved::Paused)), (1, Ok(1))]);
}

#[test]
fn each_item_of_a_job_takes_every_slice_and_the_job_is_answered_once() {
    let mut dispatcher = asked(&[]);
    let items = vec![Item::Tensors([].into()); 3];
    let request = ClientRequest { id: RequestId(1), host: None, items, arrived_at: 0.0, expires_at: 1.0 };
    dispatcher.handle_request(MODEL, request, 0.0);
    let mut turns = Vec::new();
    while let Some(Grant { turn, start }) = dispatcher.poll_grant(0.5) {
        assert!(dispatcher.poll_answers().is_empty());
        turns.push((turn.slice, start.is_some()));
        let output = Ok(EngineOutput { outputs: Outputs::none(), framing: None });
        dispatcher.handle_turn_end(TurnEnd { task: turn.task, start: 0.25, end: 0.5, output }, 0.5);
    }
    assert_eq!(turns, [(0, true), (1, false)].repeat(3));
    let [(_, Ok(served))] = &dispatcher.poll_answers()[..] else { panic!() };
    assert_eq!((served.outputs.len(), served.device_time), (3, 1.5));
}
