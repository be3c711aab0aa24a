//! Changes while it runs, and a long life.

use super::*;

/// Drives a scheduler on one device and one camera, keeping nothing but counts.
struct Bench {
    scheduler: Scheduler,
    tasks: Vec<Task>,
    now: Seconds,
    frame: u64,
    camera_fps: f64,
    running: Option<(usize, Seconds)>,
}

impl Bench {
    fn new(workload: &Workload, camera_fps: f64) -> Self {
        Self {
            scheduler: Scheduler::new(workload),
            tasks: workload.tasks.clone(),
            now: 0.0,
            frame: 0,
            camera_fps,
            running: None,
        }
    }

    /// Returns each task's results.
    fn run_for(&mut self, seconds: Seconds) -> Vec<u64> {
        let (end, mut results) = (self.now + seconds, vec![0; self.tasks.len()]);
        while self.now < end {
            let now = self.now;
            if self.frame as f64 / self.camera_fps <= now {
                self.scheduler.handle_frame(CAMERA, self.frame, now);
                self.frame += 1;
            }
            if let Some((task, _)) = self.running.take_if(|(_, until)| *until <= now) {
                self.scheduler.handle_turn_end(self.tasks[task].id, self.tasks[task].slices[0], now);
                results[task] += 1;
            }
            if let Some(turn) = self.scheduler.poll_turn(now) {
                let task = self.tasks.iter().position(|task| task.id == turn.task).unwrap();
                self.running = Some((task, now + self.tasks[task].slices[0]));
            }
            let moments = [self.scheduler.poll_wake(), self.running.map(|(_, until)| until)].into_iter().flatten();
            self.now = moments.fold(self.frame as f64 / self.camera_fps, f64::min).max(now);
        }
        results
    }

    fn pause(&mut self, task: usize, is_paused: bool) {
        self.scheduler.handle_pause(self.tasks[task].id, is_paused, self.now);
    }

    fn missed(&self) -> u64 {
        self.scheduler.accounts().iter().map(|account| account.counts.missed).sum()
    }
}

#[track_caller]
fn assert_about(results: &[u64], expected: &[u64]) {
    assert!(results.iter().zip(expected).all(|(results, expected)| results.abs_diff(*expected) <= 1), "{results:?}");
}

#[test]
fn a_new_rate_or_a_pause_holds_at_once_and_leaves_the_others_alone() {
    let mut bench = Bench::new(&paced([task(20.0, 10.0), task(30.0, 5.0)]), 30.0);
    bench.run_for(5.0);
    bench.scheduler.handle_rate(bench.tasks[1].id.model, Some(15.0), bench.now);
    assert_about(&bench.run_for(10.0), &[100, 150]);
    bench.pause(0, true);
    assert_about(&bench.run_for(10.0), &[0, 150]);
    bench.pause(0, false);
    assert_about(&bench.run_for(10.0), &[100, 150]);
    assert_eq!(bench.missed(), 0);
}

#[test]
fn pausing_one_model_gives_a_lowered_one_its_rate_back() {
    let mut bench = Bench::new(&paced([task(80.0, 10.0), task(80.0, 10.0)]), 30.0);
    assert!(bench.run_for(10.0)[1] < 70);
    bench.pause(0, true);
    bench.run_for(3.0);
    assert_about(&bench.run_for(10.0), &[0, 100]);
}

#[test]
fn a_lowered_model_that_is_paused_is_not_said_to_have_its_rate_back() {
    let mut bench = Bench::new(&paced([task(80.0, 10.0), task(80.0, 10.0)]), 30.0);
    let [paused, other] = [0, 1].map(|task| bench.tasks[task].id);
    let restored = |bench: &mut Bench| {
        bench.run_for(5.0);
        let changes = std::iter::from_fn(|| bench.scheduler.poll_rate_change());
        changes.filter(|change| change.fps == change.asked_fps).map(|change| change.task).collect::<Vec<_>>()
    };
    assert_eq!(restored(&mut bench), []);
    bench.pause(0, true);
    assert_eq!(restored(&mut bench), [other]);
    bench.pause(1, true);
    bench.pause(0, false);
    assert_eq!(restored(&mut bench), [paused]);
}

#[test]
fn a_recut_is_due_soon_after_a_new_rate_and_only_for_a_lasting_cost_and_ever_more_rarely() {
    let planned = paced([task(120.0, 5.0), task(8.0, 30.0)]);
    let first_due = |timer: &mut RecutTimer, live: &Workload, planned: &Workload, span: std::ops::Range<u32>| {
        span.map(f64::from).find(|now| timer.is_due(live, planned, *now))
    };
    let (mut timer, hot) = (RecutTimer::default(), planned.with_costs_times(1.4));
    assert_eq!(first_due(&mut timer, &planned.with_costs_times(1.1), &planned, 0..100), None);
    assert_eq!(first_due(&mut timer, &hot, &planned, 100..108), None);
    assert_eq!(first_due(&mut timer, &planned, &planned, 108..110), None);
    assert_eq!(first_due(&mut timer, &hot, &planned, 110..200), Some(120.0));
    timer.note_review(&hot, 120.0);
    assert_eq!(first_due(&mut timer, &hot, &planned, 120..200), None, "that cost has been thought about");

    let mut recut = hot.clone();
    recut.tasks[0].engine = EngineId(1);
    let mut cool = recut.with_costs_times(1.0 / 1.4);
    assert_eq!(first_due(&mut timer, &cool, &recut, 200..300), Some(240.0));
    timer.note_review(&cool, 240.0);
    cool.tasks[0].engine = EngineId(2);
    assert_eq!(first_due(&mut timer, &cool.with_costs_times(1.4), &cool, 300..400), Some(370.0));

    let mut faster = planned.clone();
    faster.tasks[0].fps = Some(6.0);
    assert_eq!(first_due(&mut RecutTimer::default(), &faster, &planned, 0..10), Some(1.0));
}

#[test]
fn a_file_waits_while_all_its_models_are_paused() {
    let mut file = paced([task(20.0, None)]);
    file.cameras.get_mut(&CAMERA).unwrap().on_demand = true;
    let (mut scheduler, [id]) = (Scheduler::new(&file), ids(&file));
    scheduler.handle_pause(id, true, 0.0);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    assert!(scheduler.poll_turn(1.0).is_none() && !scheduler.is_taken(CAMERA));
    scheduler.handle_pause(id, false, 1.0);
    assert!(scheduler.poll_turn(1.0).is_some() && scheduler.is_taken(CAMERA));
}

#[test]
fn thirty_days_bring_no_drift() {
    const DAY: u64 = 86_400;
    let mut bench = Bench::new(&paced_at(10.0, [task(20.0, 10.0), task(60.0, 2.5)]), 10.0);
    assert_about(&bench.run_for((30 * DAY) as f64), &[300 * DAY, 75 * DAY]);
    assert_eq!(bench.missed(), 0);
}
