//! Admission, offsets and the choice of slices.

use super::*;

fn advice(workload: &Workload) -> String {
    admit(workload, &even_cuts(workload)).advice.join("\n")
}

fn slice_counts(workload: &Workload) -> Vec<usize> {
    workload.tasks.iter().map(|task| task.slices.len()).collect()
}

#[test]
fn a_blocker_is_named_with_the_fewest_slices_that_mend_it() {
    let with_slices = |count| paced([sliced(task(120.0, 5.0), count), task(8.0, 30.0)]);
    let text = advice(&with_slices(1));
    assert!(text.contains("m120 blocks m8") && text.contains("slices = 5"), "{text}");
    assert_ne!(advice(&with_slices(4)), "");
    assert_eq!(advice(&with_slices(5)), "");
    let uncuttable = admit(&with_slices(1), &[Cuts::default(), Cuts::default()]);
    assert!(uncuttable.advice[0].contains("lane = \"express\" on m8"));
}

#[test]
fn overload_advice_gives_rates_that_fit() {
    let text = advice(&paced([task(100.0, 10.0), task(20.0, 10.0)]));
    assert!(text.contains("120.3%") && text.contains("m100 to 7.89 FPS, m20 to 7.89 FPS"), "{text}");
    assert_eq!(advice(&paced([task(100.0, 7.89), task(20.0, 7.89)])), "");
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
    let jitter =
        |workload: &Workload| simulate(workload, &Conditions::typical(30.0)).measures(0).jitter_p99_ms.unwrap();
    assert!(jitter(&workload) < 1.5);
    workload.tasks.iter_mut().for_each(|task| task.offset = 0.0);
    assert!(jitter(&workload) > 10.0);
}

#[test]
fn auto_takes_the_fewest_slices_that_are_steady() {
    assert_eq!(slice_counts(&auto_sliced(paced([task(70.0, 10.0), task(20.0, 10.0)]))), [1, 1]);
    let chosen = auto_sliced(paced([task(120.0, 5.0), task(8.0, 30.0)]));
    let jitter =
        |workload: &Workload| simulate(workload, &Conditions::typical(20.0)).measures(1).jitter_p99_ms.unwrap();
    let [heavy, 1] = slice_counts(&chosen)[..] else { panic!("{chosen:?}") };
    assert!(jitter(&chosen) <= 8.34);
    for fewer in 1..heavy {
        let workload = paced([sliced(task(120.0, 5.0), fewer), task(8.0, 30.0)]);
        assert!(jitter(&workload) > 8.33 || !advice(&workload).is_empty(), "{fewer} of {heavy} would do");
    }
}

#[test]
fn auto_adds_no_slices_under_overload_or_another_policy() {
    assert_eq!(slice_counts(&auto_sliced(paced([task(120.0, 7.0), task(8.0, 30.0)]))), [1, 1]);
    let round_robin = Workload { policy: Policy::RoundRobin, ..paced([task(120.0, 5.0), task(8.0, 30.0)]) };
    assert_eq!(slice_counts(&auto_sliced(round_robin)), [1, 1]);
}
