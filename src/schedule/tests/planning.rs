//! Admission, offsets and the choice of slices.

use super::*;

fn advice(workload: &Workload) -> String {
    verdict(workload).advice.join("\n")
}

fn slice_counts(workload: &Workload) -> Vec<usize> {
    workload.tasks.iter().map(|task| task.slices.len()).collect()
}

#[test]
fn a_blocker_is_named_with_the_fewest_slices_that_mend_it() {
    let with_slices = |count| paced([sliced(task(120.0, 5.0), count), task(8.0, 30.0)]);
    let text = advice(&with_slices(1));
    assert!(text.contains("m120 blocks m8") && text.contains("slices = 6"), "{text}");
    assert_ne!(advice(&with_slices(4)), "");
    // Five would do, but not at costs that are measured a little higher.
    assert_eq!(advice(&with_slices(5)), "");
    assert_ne!(advice(&with_slices(5).with_costs_times(1.03)), "");
    let uncuttable = admit(&with_slices(1), CutTable::default);
    assert!(uncuttable.advice[0].contains("lane = \"express\" on m8"));
}

#[test]
fn overload_advice_gives_rates_that_fit() {
    let text = advice(&paced([task(100.0, 10.0), task(20.0, 10.0)]));
    assert!(text.contains("120.3%") && text.contains("m100 to 7.63 FPS, m20 to 7.63 FPS"), "{text}");
    assert_eq!(advice(&paced([task(100.0, 7.63), task(20.0, 7.63)])), "");
}

#[test]
fn a_slow_camera_and_a_missing_gap_are_named() {
    assert!(advice(&paced([task(1.0, 60.0)])).contains("its camera gives 30"));
    let crowded = paced([task(8.0, 30.0), task(100.0, None)]);
    assert!(advice(&crowded).contains("m100 has no fps"));
    assert_eq!(advice(&auto_sliced(crowded)), "");
}

#[test]
fn offsets_keep_a_short_job_from_waiting() {
    let mut workload = paced([task(8.0, 30.0), task(20.0, 10.0), task(21.0, 10.0)]);
    let jitter = |workload: &Workload| {
        simulate(workload, &Scenario::typical(30.0)).measures(workload.tasks[0].id).jitter_p99_ms.unwrap()
    };
    assert!(jitter(&workload) < 1.5);
    workload.tasks.iter_mut().for_each(|task| task.offset = 0.0);
    assert!(jitter(&workload) > 10.0);
}

#[test]
fn auto_takes_the_fewest_slices_that_are_steady() {
    assert_eq!(slice_counts(&auto_sliced(paced([task(70.0, 10.0), task(20.0, 10.0)]))), [1, 1]);
    let chosen = auto_sliced(paced([task(120.0, 5.0), task(8.0, 30.0)]));
    let jitter = |workload: &Workload| {
        simulate(workload, &Scenario::typical(20.0)).measures(workload.tasks[1].id).jitter_p99_ms.unwrap()
    };
    let [heavy, 1] = slice_counts(&chosen)[..] else { panic!("{chosen:?}") };
    assert!(jitter(&chosen) <= 8.34);
    for fewer in 1..heavy {
        let workload = paced([sliced(task(120.0, 5.0), fewer), task(8.0, 30.0)]);
        assert!(jitter(&workload) > 8.33 || !advice(&workload).is_empty(), "{fewer} of {heavy} would do");
    }
}

#[test]
fn auto_adds_no_slices_under_another_policy() {
    let round_robin = Workload { policy: Policy::RoundRobin, ..paced([task(120.0, 5.0), task(8.0, 30.0)]) };
    assert_eq!(slice_counts(&auto_sliced(round_robin)), [1, 1]);
}

#[test]
fn a_rate_above_the_camera_s_gets_one_piece_of_advice() {
    let verdict = verdict(&paced_at(10.0, [task(35.0, 30.0)]));
    assert!(
        verdict.advice.len() == 1 && verdict.advice[0].contains("camera gives 10: set fps = 10 on m35"),
        "{verdict:?}"
    );
    assert_eq!((verdict.suggested["m35"].fps, verdict.utilization), (Some(10.0), 0.3515));
}

#[test]
fn advice_never_asks_for_the_slices_that_a_model_has() {
    // Real slices are uneven: one of these ten is three times as long as its operations foretell.
    let mut heavy = sliced(task(120.0, 5.0), 10);
    let mut cuts = Cuts::even(0.12);
    heavy.slices[3] *= 3.0;
    cuts.correct(&heavy.slices);
    let (mut table, workload) = (CutTable::default(), paced([heavy, task(8.0, 30.0)]));
    table.insert(workload.tasks[0].id, cuts);
    assert_eq!(admit(&workload, || table).suggested["m120"].slices, Some(15));
}

#[test]
fn decoding_that_needs_more_than_a_core_is_named() {
    let verdict = verdict(&paced([Task { interpretation: 0.05, ..task(2.0, 30.0) }]));
    assert!(verdict.advice[0].contains("needs 150% of a CPU core"), "{verdict:?}");
    assert_eq!(verdict.suggested["m2"].fps, Some(18.35));
}

#[test]
fn engines_that_are_built_are_preferred_and_a_running_cut_gives_way_only_to_a_clearly_better_one() {
    let uncut = paced([task(120.0, 5.0), task(8.0, 30.0)]);
    let fewest = slice_counts(&auto_sliced(uncut.clone()))[0];
    let (mut table, mut cuts, mut chosen) = (CutTable::default(), Cuts::even(0.12), uncut.clone());
    cuts.built = [2, fewest + 8].into();
    table.insert(uncut.tasks[0].id, cuts);
    choose_slices(&mut chosen, |_| true, || table);
    assert_eq!(slice_counts(&chosen), [fewest + 8, 1]);

    let fresh = auto_sliced(uncut.clone());
    for (running, is_replaced) in [(1, true), (3, true), (fewest - 1, false), (fewest + 8, false)] {
        let mut workload = fresh.clone();
        even_cuts(&uncut).cut(&mut workload, uncut.tasks[0].id, running);
        assert_eq!(is_worth_improving(&workload) && improve_slices(&mut workload, &fresh), is_replaced, "{running}");
    }
}

#[test]
fn on_a_cpu_a_heavy_model_goes_into_the_background_instead_of_being_cut() {
    let on_cpu = |task: Task| Task { is_on_cpu: true, variation: 0.1, ..task };
    let workload = auto_sliced(paced([on_cpu(task(150.0, 3.0)), on_cpu(task(8.0, 20.0))]));
    assert_eq!(
        (slice_counts(&workload), workload.tasks[0].lane, workload.tasks[1].lane),
        (vec![1, 1], Lane::Background, Lane::Shared)
    );
    let outcome = simulate(&workload, &Scenario { is_watched: true, ..Scenario::typical(60.0) });
    assert!(verdict(&workload).fits() && outcome.rate_changes.is_empty());
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.measures(workload.tasks[1].id).jitter_p99_ms < Some(7.0));
}
