//! Requests beside cameras. The simulator's clients never stop asking.

use super::*;

/// The task of that one's model for its clients.
pub fn clients_of(task: &Task, fps: impl Into<Option<f64>>) -> Task {
    Task { id: TaskId { input: TaskInput::Clients, ..task.id }, fps: fps.into(), ..task.clone() }
}

fn assert_cameras_hold(workload: &Workload, outcome: &Outcome) {
    let on_cameras = workload.tasks.iter().filter(|task| !task.id.is_for_clients());
    assert_rates_hold(&workload.with_tasks(on_cameras.cloned().collect()), outcome);
}

#[test]
fn a_flood_gets_its_budget_or_the_time_that_is_left_and_the_cameras_lose_nothing() {
    for (budget, least, most) in [(Some(5.0), 4.97, 5.03), (None, 6.0, 14.0)] {
        let heavy = task(40.0, 5.0);
        let workload = auto_sliced(paced([task(8.0, 30.0), heavy.clone(), clients_of(&heavy, budget)]));
        assert!(verdict(&workload).fits());
        for scenario in seeds(30.0) {
            let outcome = simulate(&workload, &scenario);
            assert_cameras_hold(&workload, &outcome);
            let served = outcome.measures(workload.tasks[2].id).fps;
            assert!((least..=most).contains(&served), "{served} with a budget of {budget:?}");
        }
    }
}

#[test]
fn no_flood_without_a_budget_costs_a_camera_a_result() {
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..40 {
        let light = task(2.0 + 10.0 * random.f64(), 30.0);
        let heavy = task(10.0 + 90.0 * random.f64(), random.choice([1.0, 2.0, 5.0]));
        let served = clients_of(&heavy, None);
        let mut tasks = vec![light.clone(), heavy, served];
        if random.bool() {
            tasks.insert(1, clients_of(&light, None));
        }
        let workload = auto_sliced(paced(tasks));
        assert_cameras_hold(&workload, &simulate(&workload, &Scenario { is_watched: true, ..Scenario::typical(20.0) }));
    }
}

#[test]
fn a_budget_gives_way_to_a_camera_of_any_priority_and_says_so() {
    let low = Task { priority: Priority::Low, ..task(20.0, 10.0) };
    let workload = auto_sliced(paced([low, clients_of(&high(task(10.0, None)), 200.0)]));
    let ([camera, clients], outcome) = (ids(&workload), simulate(&workload, &seeds(30.0).next().unwrap()));
    assert!((outcome.measures(camera).fps - 10.0).abs() < 0.05);
    assert_eq!(news_of(&outcome, clients)[0].1, Some(Cause::Overload));
}
