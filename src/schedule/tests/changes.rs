//! Changes while it runs, and a long life.

use super::*;

/// Drives a scheduler on one device and one camera, keeping nothing but counts.
struct Bench {
    scheduler: Scheduler,
    costs: Vec<Seconds>,
    now: Seconds,
    frame: u64,
    camera_fps: f64,
    running: Option<(usize, Seconds)>,
}

impl Bench {
    fn new(workload: &Workload, camera_fps: f64) -> Self {
        let costs = workload.tasks.iter().map(Task::inference_time).collect();
        Self { scheduler: Scheduler::new(workload), costs, now: 0.0, frame: 0, camera_fps, running: None }
    }

    /// Returns each task's results.
    fn run_for(&mut self, seconds: Seconds) -> Vec<u64> {
        let (end, mut results) = (self.now + seconds, vec![0; self.costs.len()]);
        while self.now < end {
            let now = self.now;
            if self.frame as f64 / self.camera_fps <= now {
                self.scheduler.handle_frame(0, self.frame, now);
                self.frame += 1;
            }
            if let Some((task, _)) = self.running.take_if(|(_, until)| *until <= now) {
                self.scheduler.handle_turn_end(task, self.costs[task], now);
                results[task] += 1;
            }
            self.running =
                self.scheduler.poll_turn(now).map(|turn| (turn.task, now + self.costs[turn.task])).or(self.running);
            let moments = [self.scheduler.poll_wake(), self.running.map(|(_, until)| until)].into_iter().flatten();
            self.now = moments.fold(self.frame as f64 / self.camera_fps, f64::min).max(now);
        }
        results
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
    bench.scheduler.handle_rate(1, Some(15.0), bench.now);
    assert_about(&bench.run_for(10.0), &[100, 150]);
    bench.scheduler.handle_pause(0, true, bench.now);
    assert_about(&bench.run_for(10.0), &[0, 150]);
    bench.scheduler.handle_pause(0, false, bench.now);
    assert_about(&bench.run_for(10.0), &[100, 150]);
    assert_eq!([bench.scheduler.missed(0), bench.scheduler.missed(1)], [0, 0]);
}

#[test]
fn pausing_one_model_gives_a_lowered_one_its_rate_back() {
    let mut bench = Bench::new(&paced([task(80.0, 10.0), task(80.0, 10.0)]), 30.0);
    assert!(bench.run_for(10.0)[1] < 70);
    bench.scheduler.handle_pause(0, true, bench.now);
    bench.run_for(3.0);
    assert_about(&bench.run_for(10.0), &[0, 100]);
}

#[test]
fn a_file_waits_while_all_its_models_are_paused() {
    let mut scheduler = Scheduler::new(&paced([task(20.0, None)]));
    scheduler.handle_pause(0, true, 0.0);
    scheduler.handle_frame(0, 0, 0.0);
    assert!(scheduler.poll_turn(1.0).is_none() && !scheduler.is_taken(0));
    scheduler.handle_pause(0, false, 1.0);
    assert!(scheduler.poll_turn(1.0).is_some() && scheduler.is_taken(0));
}

#[test]
fn thirty_days_bring_no_drift() {
    const DAY: u64 = 86_400;
    let mut bench =
        Bench::new(&Workload { camera_fps: vec![10.0], ..paced([task(20.0, 10.0), task(60.0, 2.5)]) }, 10.0);
    assert_about(&bench.run_for((30 * DAY) as f64), &[300 * DAY, 75 * DAY]);
    assert_eq!([bench.scheduler.missed(0), bench.scheduler.missed(1)], [0, 0]);
}
