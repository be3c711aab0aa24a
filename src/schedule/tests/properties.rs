//! What must hold for any set of models.

use fastrand::Rng;

use super::*;

/// Up to eight models on up to three cameras, which together ask for about `load`.
pub fn random_uncut_tasks(random: &mut Rng, load: f64) -> Vec<Task> {
    let shares: Vec<f64> = (0..random.usize(1..=8)).map(|_| 0.1 + random.f64()).collect();
    let total: f64 = shares.iter().sum();
    let cameras = random.u64(1..=3);
    let random_task = |share: &f64| {
        let fps = random.choice([1.0, 2.0, 3.0, 5.0, 7.0, 7.5, 10.0, 12.0, 15.0, 20.0, 25.0, 30.0]).unwrap();
        let task = Task {
            priority: random.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap(),
            weight: random.bool().then(|| f64::from(random.u8(1..=4))),
            ..task(1e3 * load * share / total / fps, fps)
        };
        on_camera(random.u64(..cameras), task)
    };
    shares.iter().map(random_task).collect()
}

fn random_tasks(random: &mut Rng, load: f64) -> Vec<Task> {
    let tasks = random_uncut_tasks(random, load);
    let cut = |task: Task| {
        let count = Cuts::even(task.slices[0]).min_count_within(0.004 + 0.04 * random.f64(), 1).unwrap_or(MAX_SLICES);
        sliced(task, count)
    };
    tasks.into_iter().map(cut).collect()
}

fn scenario(random: &mut Rng, duration: Seconds) -> Scenario {
    let quirks = (0..3).map(|_| Quirks { speed: 1.0 + (random.f64() - 0.5) * 0.002, ..Quirks::default() }).collect();
    Scenario { seed: random.u64(..), quirks, is_watched: true, ..Scenario::typical(duration) }
}

#[test]
fn an_admitted_set_misses_no_turn() {
    let mut random = Rng::with_seed(7);
    let mut admitted = 0;
    for _ in 0..300 {
        let load = 0.3 + 0.65 * random.f64();
        let workload = paced(random_tasks(&mut random, load));
        if verdict(&workload).fits() {
            admitted += 1;
            assert_rates_hold(&workload, &simulate(&workload, &scenario(&mut random, 200.0)));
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
        let outcome = simulate(&workload, &scenario(&mut random, 60.0));
        let floors: f64 = workload.tasks.iter().map(|task| 0.5 * task.cost()).sum();
        let floor = 0.5 * (0.95 / floors).min(1.0);
        for task in 0..workload.tasks.len() {
            assert!(outcome.measures(workload.tasks[task].id).fps >= 0.95 * floor, "task {task} of {workload:?}");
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
        let outcome = simulate(&workload, &scenario(&mut random, 20.0));
        if workload.policy != Policy::Free {
            assert!(outcome.turns.windows(2).all(|pair| pair[0].end <= pair[1].start), "{workload:?}");
        }
        for task in &workload.tasks {
            let turns: Vec<Turn> =
                outcome.turns.iter().map(|record| record.turn).filter(|turn| turn.task == task.id).collect();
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

#[test]
fn the_highest_priority_that_fits_by_itself_gets_its_rates() {
    let (mut random, mut tried) = (Rng::with_seed(10), 0);
    for _ in 0..60 {
        let load = 0.8 + 1.5 * random.f64();
        let workload = auto_sliced(paced(random_uncut_tasks(&mut random, load)));
        let highest = workload.tasks.iter().map(|task| task.priority).min().unwrap();
        let (first, others): (Vec<Task>, Vec<Task>) =
            workload.tasks.iter().cloned().partition(|task| task.priority == highest);
        // The others keep half a result a second, and the costs vary by some percent.
        let (first, floors) = (workload.with_tasks(first), others.iter().map(|task| 0.5 * task.cost()).sum::<f64>());
        if others.is_empty() || first.load() + floors > 0.92 {
            continue;
        }
        tried += 1;
        assert_rates_hold(&first, &simulate(&workload, &scenario(&mut random, 100.0)));
    }
    assert!(tried > 25, "only {tried} sets were tried");
}

#[test]
fn following_what_is_suggested_fits_even_at_costs_that_are_three_percent_higher() {
    let (mut random, mut followed) = (Rng::with_seed(11), 0);
    for round in 0..90 {
        let load = 0.5 + 2.0 * random.f64();
        let mut uncut = paced_at(random.choice([10.0, 30.0]).unwrap(), random_uncut_tasks(&mut random, load));
        if round % 4 == 0 {
            uncut.tasks[0].fps = None;
        }
        // By turns: `auto`, `slices = 1`, and ready engines that cannot be cut.
        let is_auto = round % 3 == 0;
        let cuts = |workload: &Workload| if round % 3 == 2 { CutTable::default() } else { even_cuts(workload) };
        let before = admit(&if is_auto { auto_sliced(uncut.clone()) } else { uncut.clone() }, || cuts(&uncut));
        if before.fits() {
            continue;
        }
        followed += 1;
        let mut workload = uncut.with_costs_times(1.03);
        let (table, mut open) = (cuts(&workload), CutTable::default());
        for task in uncut.tasks {
            let suggestion = before.suggested.get(&task.name).cloned().unwrap_or_default();
            workload.set_fps(task.id.model, suggestion.fps.or(task.fps));
            workload.tasks_of_mut(task.id.model).for_each(|own| own.lane = suggestion.lane.unwrap_or(own.lane));
            match suggestion.slices {
                Some(count) => assert!(table.cut(&mut workload, task.id, count)),
                None if is_auto => open.insert(task.id, table.of(task.id).unwrap().clone()),
                None => {}
            }
        }
        choose_slices(&mut workload, |_| true, || open);
        choose_offsets(&mut workload, |_| false);
        let after = admit(&workload, || table);
        assert!(after.fits(), "{before:?} gave {after:?} in {workload:?}");
    }
    assert!(followed > 70, "only {followed} sets did not fit");
}

#[test]
fn every_shortfall_has_its_event_and_no_event_is_without_one() {
    let (mut random, mut short) = (Rng::with_seed(12), 0);
    for round in 0..150 {
        let load = 0.3 + 1.5 * random.f64();
        let tasks = if random.bool() { random_tasks(&mut random, load) } else { random_uncut_tasks(&mut random, load) };
        let mut workload = paced(tasks);
        workload.policy = if round % 5 == 0 { Policy::RoundRobin } else { Policy::Paced };
        if round % 4 == 0 {
            workload.tasks[0].fps = None;
        }
        let mut quirks = || Quirks {
            speed: random.choice([1.0, 1.0, 0.5, 0.8]).unwrap(),
            jitter: random.choice([0.0, 0.08]).unwrap(),
            burst: random.choice([1, 3, 25]).unwrap(),
        };
        let quirks = vec![quirks(), quirks(), quirks()];
        let outcome = simulate(&workload, &Scenario { quirks, ..scenario(&mut random, 90.0) });
        for task in &workload.tasks {
            let (fps, news) = (outcome.measures(task.id).fps, news_of(&outcome, task.id));
            let is_short = task.fps.map_or(fps == 0.0, |target| fps < 0.97 * target - 2.0 / 90.0);
            assert!(!is_short || !news.is_empty(), "{:?} ran at {fps} unannounced in {workload:?}", task.id);
            short += usize::from(is_short);
            for (at, _) in news.iter().filter(|(_, cause)| cause.is_some()) {
                let made = outcome.results(task.id).iter().filter(|result| result.at <= *at).count() as f64;
                assert!(
                    task.fps.is_none_or(|target| made < target * at + 1.0),
                    "{:?} at {at} in {workload:?}",
                    task.id
                );
            }
        }
    }
    assert!(short > 200, "only {short} were short");
}
