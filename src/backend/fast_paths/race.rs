//! The trial that every fast path goes through.

use super::{Times, TrialOutcome};
use crate::backend::cuda::{Stopwatch, Stream, raise_clock};
use crate::error::{Error, Result};

/// The pairs of rounds that are timed. Both counts are odd, so that one pair is the median.
const MIN_PAIRS: usize = 3;
const MAX_PAIRS: usize = 5;
/// Work that takes longer than this the plain way has little noise, and gets the fewest pairs.
const LONG_WORK_MS: f64 = 2.0;
/// Where the GPU is the limit, a path that only spares the CPU takes the same time, give or take this share.
const NOISE: f64 = 0.02;
/// A turn's part of the work can be so short that waking the thread makes most of its noise.
const TURN_NOISE_MS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plain,
    Fast,
}

/// One job that can be done either way. The three steps that take a `Way` are timed, and leave the stream idle.
pub trait Contest {
    /// These rounds are compared but not timed, since pools fill and graphs are captured in them.
    const WARM_UP_ROUNDS: usize = 1;

    /// Makes a new input for both ways. Nothing that it starts may still be running when it returns.
    fn prepare(&mut self, round: usize) -> Result<()>;

    /// Does the part of the job that a camera's thread does.
    fn before_turn(&mut self, _: Way) -> Result<()> {
        Ok(())
    }

    /// Does the part of the job that every other model has to wait for.
    fn in_turn(&mut self, way: Way) -> Result<()>;

    /// Does the part of the job that the interpreter's thread does.
    fn after_turn(&mut self, _: Way) -> Result<()> {
        Ok(())
    }

    /// Returns what came of the last job.
    fn outputs(&mut self) -> Result<Vec<f32>>;
}

trait Timer {
    /// Brings the device to the speed at which it runs models.
    fn warm_up(&self) -> Result<()>;

    fn milliseconds_of(&self, work: impl FnOnce() -> Result<()>) -> Result<f64>;
}

struct DeviceTimer<'a> {
    stream: &'a Stream,
    stopwatch: Stopwatch<'a>,
}

impl Timer for DeviceTimer<'_> {
    fn warm_up(&self) -> Result<()> {
        raise_clock(self.stream)
    }

    fn milliseconds_of(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        self.stopwatch.time(work)
    }
}

/// One job, done one way.
struct Run {
    total_ms: f64,
    turn_ms: f64,
    outputs: Vec<f32>,
}

/// What both ways took, in one round or as the mean of two.
#[derive(Clone, Copy)]
struct Timing {
    total: Times,
    turn: Times,
}

/// Why a trial ends before it has its timings.
enum EarlyEnd {
    Outcome(TrialOutcome),
    PlainWayFailed(Error),
}

impl From<Error> for EarlyEnd {
    fn from(error: Error) -> Self {
        Self::PlainWayFailed(error)
    }
}

/// An error of the plain way is returned, and one of the fast way is its outcome.
pub fn race(stream: &Stream, contest: &mut impl Contest) -> Result<TrialOutcome> {
    race_with(&DeviceTimer { stream, stopwatch: Stopwatch::new(stream)? }, contest)
}

fn race_with(timer: &impl Timer, contest: &mut impl Contest) -> Result<TrialOutcome> {
    match time_pairs(timer, contest) {
        Ok(pairs) => Ok(judge(&pairs)),
        Err(EarlyEnd::Outcome(outcome)) => Ok(outcome),
        Err(EarlyEnd::PlainWayFailed(error)) => Err(error),
    }
}

/// Each way goes first in one round of a pair. So neither gains from a clock that drifts, or from caches that the
/// other has filled. And where the fast way goes first, it cannot pass on what the plain one has left in a buffer.
fn time_pairs<C: Contest>(timer: &impl Timer, contest: &mut C) -> Result<Vec<Timing>, EarlyEnd> {
    // The plain way begins, so that the fast way is not blamed for what neither can do.
    for round in 0..C::WARM_UP_ROUNDS {
        run_round(timer, contest, round, Way::Plain)?;
    }
    timer.warm_up()?;
    let mut pairs: Vec<Timing> = Vec::new();
    while pairs.len() < MAX_PAIRS {
        let round = C::WARM_UP_ROUNDS + 2 * pairs.len();
        let first = run_round(timer, contest, round, Way::Fast)?;
        let second = run_round(timer, contest, round + 1, Way::Plain)?;
        pairs.push(Timing { total: mean(first.total, second.total), turn: mean(first.turn, second.turn) });
        if pairs.len() == MIN_PAIRS && pairs.iter().all(|pair| pair.total.plain_ms > LONG_WORK_MS) {
            break;
        }
    }
    Ok(pairs)
}

fn run_round(timer: &impl Timer, contest: &mut impl Contest, round: usize, first: Way) -> Result<Timing, EarlyEnd> {
    let blame_fast_way = |error| EarlyEnd::Outcome(TrialOutcome::Failed(format!("in its trial, {error}")));
    contest.prepare(round)?;
    let plain;
    let fast;
    if first == Way::Plain {
        plain = run(timer, contest, Way::Plain)?;
        fast = run(timer, contest, Way::Fast).map_err(blame_fast_way)?;
    } else {
        fast = run(timer, contest, Way::Fast).map_err(blame_fast_way)?;
        plain = run(timer, contest, Way::Plain)?;
    }
    if !are_alike(&fast.outputs, &plain.outputs) {
        return Err(EarlyEnd::Outcome(TrialOutcome::WrongValues));
    }
    Ok(Timing {
        total: Times { plain_ms: plain.total_ms, fast_ms: fast.total_ms },
        turn: Times { plain_ms: plain.turn_ms, fast_ms: fast.turn_ms },
    })
}

fn run(timer: &impl Timer, contest: &mut impl Contest, way: Way) -> Result<Run> {
    let before_ms = timer.milliseconds_of(|| contest.before_turn(way))?;
    let turn_ms = timer.milliseconds_of(|| contest.in_turn(way))?;
    let after_ms = timer.milliseconds_of(|| contest.after_turn(way))?;
    Ok(Run { total_ms: before_ms + turn_ms + after_ms, turn_ms, outputs: contest.outputs()? })
}

fn judge(pairs: &[Timing]) -> TrialOutcome {
    let total = median(pairs.iter().map(|pair| pair.total).collect());
    let turn = median(pairs.iter().map(|pair| pair.turn).collect());
    if total.fast_ms > total.plain_ms * (1.0 + NOISE) {
        TrialOutcome::Slower(total)
    } else if turn.fast_ms > turn.plain_ms * (1.0 + NOISE) + TURN_NOISE_MS {
        TrialOutcome::SlowerInTurn(turn)
    } else {
        TrialOutcome::Quicker(total)
    }
}

fn mean(first: Times, second: Times) -> Times {
    Times { plain_ms: first.plain_ms.midpoint(second.plain_ms), fast_ms: first.fast_ms.midpoint(second.fast_ms) }
}

/// The two times stay together, since only those of one pair were taken under the same conditions.
fn median(mut pairs: Vec<Times>) -> Times {
    let ratio = |times: &Times| times.fast_ms / times.plain_ms;
    pairs.sort_by(|left, right| ratio(left).total_cmp(&ratio(right)));
    pairs[pairs.len() / 2]
}

/// Equal, but for the order in which a sum was added up.
fn are_alike(actual: &[f32], expected: &[f32]) -> bool {
    let is_alike = |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-3 * (1.0 + b.abs());
    actual.len() == expected.len() && actual.iter().zip(expected).all(is_alike)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[derive(Default)]
    struct VirtualClock(Cell<f64>);

    impl Timer for VirtualClock {
        fn warm_up(&self) -> Result<()> {
            Ok(())
        }

        fn milliseconds_of(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
            let start = self.0.get();
            work().map(|()| self.0.get() - start)
        }
    }

    /// The plain way takes 10 ms and the fast one `fast_ms`, each times the `slowdown` for the run's number.
    struct Scripted<'a> {
        clock: &'a VirtualClock,
        fast_ms: f64,
        slowdown: &'a dyn Fn(usize) -> f64,
        is_fast_way_idle: bool,
        runs: usize,
        input: f32,
        output: f32,
    }

    impl Contest for Scripted<'_> {
        fn prepare(&mut self, round: usize) -> Result<()> {
            self.clock.0.update(|now| now + 150.0);
            self.input = round as f32;
            Ok(())
        }

        fn in_turn(&mut self, way: Way) -> Result<()> {
            let cost = if way == Way::Fast { self.fast_ms } else { 10.0 };
            self.clock.0.update(|now| now + cost * (self.slowdown)(self.runs));
            self.runs += 1;
            if way == Way::Plain || !self.is_fast_way_idle {
                self.output = self.input;
            }
            Ok(())
        }

        fn outputs(&mut self) -> Result<Vec<f32>> {
            Ok(vec![self.output])
        }
    }

    fn outcome(fast_ms: f64, slowdown: &dyn Fn(usize) -> f64, is_fast_way_idle: bool) -> TrialOutcome {
        let clock = &VirtualClock::default();
        let mut contest = Scripted { clock, fast_ms, slowdown, is_fast_way_idle, runs: 0, input: 0.0, output: 0.0 };
        race_with(clock, &mut contest).unwrap()
    }

    #[track_caller]
    fn assert_fair(conditions: &str, slowdown: &dyn Fn(usize) -> f64) {
        let as_quick = outcome(10.0, slowdown, false);
        assert!(matches!(as_quick, TrialOutcome::Quicker(_)), "{conditions}: {as_quick:?}");
        let slower = outcome(10.5, slowdown, false);
        assert!(matches!(slower, TrialOutcome::Slower(_)), "{conditions}: {slower:?}");
    }

    #[test]
    fn neither_way_gains_from_the_order_or_from_a_clock_that_moves() {
        assert_fair("a rising clock", &|run| 0.9_f64.powi(run as i32));
        assert_fair("a falling clock", &|run| 1.1_f64.powi(run as i32));
        assert_fair("caches that the first of a round fills", &|run| if run % 2 == 0 { 1.5 } else { 1.0 });
        for at in 0..16 {
            assert_fair(&format!("a step of the clock at run {at}"), &|run| if run < at { 4.0 } else { 1.0 });
            assert_fair(&format!("a stall in run {at}"), &|run| if run == at { 50.0 } else { 1.0 });
        }
    }

    #[test]
    fn a_fast_way_that_only_leaves_the_plain_way_s_outputs_in_place_is_wrong() {
        assert_eq!(outcome(1.0, &|_| 1.0, true), TrialOutcome::WrongValues);
    }
}
