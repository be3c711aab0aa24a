//! What must hold for any set of models.

use fastrand::Rng;

use super::*;

/// Up to eight models on up to three cameras, which together ask for about `load`.
fn random_tasks(random: &mut Rng, load: f64) -> Vec<Task> {
    let shares: Vec<f64> = (0..random.usize(1..=8)).map(|_| 0.1 + random.f64()).collect();
    let total: f64 = shares.iter().sum();
    let cameras = random.usize(1..=3);
    let random_task = |share: &f64| {
        let fps = random.choice([1.0, 2.0, 3.0, 5.0, 7.0, 7.5, 10.0, 12.0, 15.0, 20.0, 25.0, 30.0]).unwrap();
        let task = Task {
            camera: random.usize(..cameras),
            priority: random.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap(),
            weight: random.bool().then(|| f64::from(random.u8(1..=4))),
            ..task(1e3 * load * share / total / fps, fps)
        };
        let count = Cuts::even(task.slices[0]).fewest_within(0.004 + 0.04 * random.f64()).unwrap_or(MAX_SLICES);
        sliced(task, count)
    };
    shares.iter().map(random_task).collect()
}

fn conditions(random: &mut Rng, duration: Seconds) -> Conditions {
    let camera_drift = (0..3).map(|_| (random.f64() - 0.5) * 0.002).collect();
    Conditions { seed: random.u64(..), camera_drift, ..Conditions::typical(duration) }
}

#[test]
fn an_admitted_set_misses_no_turn() {
    let mut random = Rng::with_seed(7);
    let mut admitted = 0;
    for _ in 0..300 {
        let load = 0.3 + 0.65 * random.f64();
        let workload = paced(random_tasks(&mut random, load));
        if admit(&workload, &even_cuts(&workload)).fits() {
            admitted += 1;
            assert_rates_hold(&workload, &simulate(&workload, &conditions(&mut random, 200.0)));
        }
    }
    assert!(admitted > 150, "only {admitted} sets were admitted");
}

#[test]
fn no_model_starves_under_overload() {
    let mut random = Rng::with_seed(8);
    for _ in 0..200 {
        let load = 1.0 + 2.0 * random.f64();
        let workload = paced(random_tasks(&mut random, load));
        let outcome = simulate(&workload, &conditions(&mut random, 60.0));
        let floors: f64 = workload.tasks.iter().map(|task| 0.5 * task.cost()).sum();
        let floor = 0.5 * (0.95 / floors).min(1.0);
        for task in 0..workload.tasks.len() {
            assert!(outcome.measures(task).fps >= 0.95 * floor, "task {task} of {workload:?}");
        }
    }
}

#[test]
fn no_frame_is_used_twice_and_no_turns_overlap() {
    let mut random = Rng::with_seed(9);
    for round in 0..300 {
        let load = 0.2 + 1.5 * random.f64();
        let mut workload = paced(random_tasks(&mut random, load));
        workload.policy = Policy::NAMES[round % 3].1;
        if random.bool() {
            workload.tasks[0].fps = None;
        }
        let outcome = simulate(&workload, &conditions(&mut random, 20.0));
        if workload.policy != Policy::Free {
            assert!(outcome.turns.windows(2).all(|pair| pair[0].end <= pair[1].start), "{workload:?}");
        }
        for (index, task) in workload.tasks.iter().enumerate() {
            let turns: Vec<Turn> =
                outcome.turns.iter().map(|record| record.turn).filter(|turn| turn.task == index).collect();
            assert!(task.fps.is_none() || !turns.is_empty());
            for pair in turns.windows(2) {
                assert_eq!(pair[1].slice, (pair[0].slice + 1) % task.slices.len());
                assert!(if pair[1].slice == 0 {
                    pair[1].frame > pair[0].frame
                } else {
                    pair[1].frame == pair[0].frame
                });
            }
        }
    }
}
