//! The trial that every fast path goes through.

use super::{Times, TrialOutcome};
use crate::backend::cuda::{Stopwatch, Stream};
use crate::error::Result;

/// The rounds that are timed: at least, and at most while they take less than the budget.
const MIN_TIMED: usize = 3;
const MAX_TIMED: usize = 7;
const BUDGET_MS: f64 = 100.0;
/// Where the GPU is the limit, a path that only spares the CPU takes the same time, give or take this.
const NOISE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Plain,
    Fast,
}

/// `work` does the same job either way, on an input that differs from round to round, and leaves
/// `stream` idle. `outputs` then says what came of it, and is not timed. An error of the plain way
/// is returned; one of the fast way is its verdict.
///
/// The ways take turns, so that a rising clock favours neither. The fast one goes first, so that
/// it cannot pass on what the plain one left in a buffer.
pub fn race<T>(
    stream: &Stream,
    state: &mut T,
    work: impl Fn(&mut T, Way, usize) -> Result<()>,
    outputs: impl Fn(&mut T) -> Result<Vec<f32>>,
) -> Result<TrialOutcome> {
    let stopwatch = Stopwatch::new(stream)?;
    let mut run = |way, round| Ok((stopwatch.time(|| work(state, way, round))?, outputs(state)?));
    // If even this fails, the fast way is not to blame.
    run(Way::Plain, 0)?;
    let mut plain_times: Vec<f64> = Vec::new();
    let mut fast_times: Vec<f64> = Vec::new();
    for round in 1..=1 + MAX_TIMED {
        let (fast_ms, actual) = match run(Way::Fast, round) {
            Ok(ran) => ran,
            Err(error) => return Ok(TrialOutcome::Faulty(format!("in its trial, {error}"))),
        };
        let (plain_ms, expected) = run(Way::Plain, round)?;
        if !are_alike(&actual, &expected) {
            return Ok(TrialOutcome::Faulty("in its trial it gave other values than the plain way".into()));
        }
        // In the first, pools fill and graphs are captured.
        if round > 1 {
            plain_times.push(plain_ms);
            fast_times.push(fast_ms);
        }
        if plain_times.len() >= MIN_TIMED && plain_times.iter().sum::<f64>() > BUDGET_MS {
            break;
        }
    }
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let times = Times { plain_ms: median(plain_times), fast_ms: median(fast_times) };
    Ok(if times.fast_ms <= times.plain_ms * (1.0 + NOISE) {
        TrialOutcome::Quicker(times)
    } else {
        TrialOutcome::Slower(times)
    })
}

/// Equal, but for the order in which a sum was added up.
fn are_alike(actual: &[f32], expected: &[f32]) -> bool {
    let is_alike = |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-3 * (1.0 + b.abs());
    actual.len() == expected.len() && actual.iter().zip(expected).all(is_alike)
}
