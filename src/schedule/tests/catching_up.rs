//! Clients on clocks of their own, which wait for each answer, beside a camera.

use super::*;

const CAMERA_FPS: f64 = 30.0;
const STEP: Seconds = 1e-4;

/// It sends request number n at `due(n)`, or as soon as it has the answer before, if that is later.
struct Client<'a> {
    task: TaskId,
    due: &'a dyn Fn(usize) -> Seconds,
    is_waiting: bool,
    /// When each request's first turn began.
    starts: Vec<Seconds>,
}

struct Run {
    starts: Vec<Vec<Seconds>>,
    accounts: Vec<Account>,
}

/// The express lane and the policy `free` run beside other turns here, at no cost to them.
fn run(workload: &Workload, due: &[&dyn Fn(usize) -> Seconds], duration: Seconds) -> Run {
    let mut scheduler = Scheduler::new(workload);
    let served = workload.tasks.iter().filter(|task| task.id.is_for_clients());
    let mut clients: Vec<Client> = served
        .zip(due)
        .map(|(task, due)| Client { task: task.id, due, is_waiting: false, starts: Vec::new() })
        .collect();
    let mut running: Vec<(Turn, Seconds)> = Vec::new();
    let mut frames = 0;
    for now in (0..(duration / STEP) as u32).map(|step| f64::from(step) * STEP) {
        let cost_of = |turn: &Turn| workload.task(turn.task).unwrap().slices[turn.slice];
        let mut has_news = scheduler.poll_wake().is_some_and(|wake| wake <= now);
        for (turn, _) in running.extract_if(.., |(_, end)| *end <= now) {
            scheduler.handle_turn_end(turn.task, cost_of(&turn), now);
            for client in clients.iter_mut().filter(|client| client.task == turn.task && turn.is_last()) {
                client.is_waiting = false;
            }
            has_news = true;
        }
        if now >= frames as f64 / CAMERA_FPS {
            scheduler.handle_frame(CAMERA, frames, now);
            frames += 1;
            has_news = true;
        }
        for client in clients.iter_mut().filter(|client| !client.is_waiting && (client.due)(client.starts.len()) <= now)
        {
            client.is_waiting = true;
            scheduler.handle_queue(client.task.model, TaskInput::Clients, true, now);
            has_news = true;
        }
        while has_news && let Some(turn) = scheduler.poll_turn(now) {
            for client in clients.iter_mut().filter(|client| client.task == turn.task && turn.slice == 0) {
                client.starts.push(now);
            }
            running.push((turn, now + cost_of(&turn)));
        }
    }
    Run { starts: clients.into_iter().map(|client| client.starts).collect(), accounts: scheduler.accounts() }
}

fn served(ms: f64, fps: f64) -> Task {
    clients::clients_of(&task(ms, None), fps)
}

/// The client's own clock, on which it is held up from 3 s on.
fn stalling(fps: f64, stall: Seconds) -> impl Fn(usize) -> Seconds {
    move |number| {
        let tick = number as f64 / fps;
        if tick >= 3.0 { tick.max(3.0 + stall) } else { tick }
    }
}

/// Returns how late the latest of the requests was that were due at `from` or after.
fn lateness(starts: &[Seconds], fps: f64, from: Seconds) -> Seconds {
    let ticks = starts.iter().enumerate().map(|(number, start)| (number as f64 / fps, start));
    ticks.filter(|(tick, _)| *tick >= from).map(|(tick, start)| start - tick).reduce(f64::max).unwrap()
}

fn assert_cameras_miss_nothing(run: &Run, duration: Seconds) {
    for account in run.accounts.iter().filter(|account| account.input != TaskInput::Clients) {
        let expected = account.target_fps.unwrap() * duration;
        assert!(account.counts.missed == 0 && account.counts.results as f64 >= expected - 2.0, "{account:?}");
    }
}

#[test]
fn a_client_at_its_budget_s_rate_is_back_on_its_ticks_soon_after_a_stall() {
    let express = Task { lane: Lane::Express, ..served(3.0, 10.0) };
    let heavy = task(30.0, 5.0);
    for (workload, fps) in [
        (paced([served(5.0, 10.0)]), 10.0),
        (paced([served(80.0, 10.0)]), 10.0),
        (paced([served(5.0, 1.0)]), 1.0),
        (paced([task(8.0, 30.0), served(10.0, 10.0)]), 10.0),
        (paced([task(8.0, 30.0), served(4.0, 60.0)]), 60.0),
        (auto_sliced(paced([task(8.0, 30.0), heavy.clone(), clients::clients_of(&heavy, 10.0)])), 10.0),
        (paced([task(8.0, 30.0), express]), 10.0),
        (workload(Policy::RoundRobin, 30.0, [served(5.0, 10.0)]), 10.0),
        (workload(Policy::Free, 30.0, [served(5.0, 10.0)]), 10.0),
    ] {
        let run = run(&workload, &[&stalling(fps, 0.5)], 10.0);
        assert!(lateness(&run.starts[0], fps, 3.0) >= 0.499);
        assert!(lateness(&run.starts[0], fps, 6.5) < 0.05, "{workload:?}: {:?}", run.starts);
        assert_cameras_miss_nothing(&run, 10.0);
    }
}

#[test]
fn two_threads_of_one_program_both_come_back_from_a_long_stall() {
    let workload = auto_sliced(paced([served(40.0, 10.0), served(10.0, 10.0)]));
    let run = run(&workload, &[&stalling(10.0, 4.0), &stalling(10.0, 4.0)], 25.0);
    for starts in &run.starts {
        assert!(lateness(starts, 10.0, 20.0) < 0.05, "{starts:?}");
    }
}

#[test]
fn a_flood_after_a_long_silence_gets_five_seconds_of_its_budget_more_and_then_its_budget() {
    let flooding = |number: usize| if number == 0 { 0.0 } else { 20.0 };
    let starts = run(&paced([served(1.0, 10.0)]), &[&flooding], 40.0).starts.remove(0);
    let count_in = |from: Seconds, to: Seconds| starts.iter().filter(|start| (from..to).contains(*start)).count();
    assert!((150..=151).contains(&count_in(20.0, 30.0)), "{starts:?}");
    assert!((99..=101).contains(&count_in(30.0, 40.0)), "{starts:?}");
}

#[test]
fn catching_up_costs_no_camera_a_result() {
    let mut random = fastrand::Rng::with_seed(28);
    let mut admitted = 0;
    for _ in 0..40 {
        let heavy = task(10.0 + 70.0 * random.f64(), random.choice([1.0, 2.0, 5.0]));
        let budget = random.choice([2.0, 5.0, 10.0]).unwrap();
        let client =
            if random.bool() { clients::clients_of(&heavy, budget) } else { served(60.0 * random.f64(), budget) };
        let workload = auto_sliced(paced([task(2.0 + 12.0 * random.f64(), 30.0), heavy, client]));
        if verdict(&workload).fits() {
            admitted += 1;
            let flooding = |number: usize| if number == 0 { 0.0 } else { 6.0 };
            assert_cameras_miss_nothing(&run(&workload, &[&flooding], 15.0), 15.0);
        }
    }
    assert!(admitted >= 15, "{admitted}");
}
