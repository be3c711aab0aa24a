//! Runs a test for every combination of its parameters, and reports all the cases that fail.

use std::fmt::Debug;

/// The error says what was wrong.
pub type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($format:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($format)+));
        }
    };
}
pub(super) use ensure;

struct Choice {
    index: usize,
    count: usize,
}

#[derive(Default)]
pub struct Case {
    /// Every case has another seed.
    pub seed: u64,
    choices: Vec<Choice>,
    /// The parameters that the test has asked for so far, with their values.
    parameters: Vec<String>,
}

impl Case {
    /// Returns one of the values. The test is run again for each of the others.
    pub fn each<T: Debug>(&mut self, name: &str, values: impl IntoIterator<Item = T>) -> T {
        let mut values = Vec::from_iter(values);
        let depth = self.parameters.len();
        if depth == self.choices.len() {
            self.choices.push(Choice { index: 0, count: values.len() });
        }
        let value = values.swap_remove(self.choices[depth].index);
        self.parameters.push(format!("{name}={value:?}"));
        value
    }

    fn next(mut self) -> Option<Self> {
        loop {
            let last = self.choices.last_mut()?;
            last.index += 1;
            if last.index < last.count {
                return Some(Self { seed: self.seed + 1, choices: self.choices, parameters: Vec::new() });
            }
            self.choices.pop();
        }
    }
}

#[track_caller]
pub fn sweep(test: impl Fn(&mut Case) -> Check) {
    let mut failures = Vec::new();
    let mut cases = 0;
    let mut next = Some(Case::default());
    while let Some(mut case) = next {
        if let Err(problem) = test(&mut case) {
            failures.push(format!("{}: {problem}", case.parameters.join(" ")));
        }
        cases += 1;
        next = case.next();
    }
    assert!(failures.is_empty(), "{} of {cases} cases failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
#[should_panic = "2 of 6 cases failed:\na=1 b=20: wrong\na=3 b=20: wrong"]
fn a_sweep_reports_every_case_that_fails() {
    sweep(|case| {
        let sum = case.each("a", [1, 2, 3]) + case.each("b", [10, 20]);
        ensure!(sum != 21 && sum != 23, "wrong");
        Ok(())
    });
}
