//! `tasuki doctor`

mod checks;

use console::style;

use super::terminal::{printable, say};
use crate::backend::TrialResult;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grade {
    Fine,
    /// It runs, but not as well as it could.
    Warning,
    /// The GPU path cannot run.
    Fault,
}

pub struct Finding {
    pub subject: &'static str,
    pub grade: Grade,
    /// What was found, and unless it is fine, what mends it.
    pub text: String,
}

impl Finding {
    pub fn fine(subject: &'static str, text: impl ToString) -> Self {
        Self { subject, grade: Grade::Fine, text: text.to_string() }
    }

    pub fn warning(subject: &'static str, text: impl ToString) -> Self {
        Self { subject, grade: Grade::Warning, text: text.to_string() }
    }

    pub fn of(subject: &'static str, outcome: Result<String>) -> Self {
        outcome.map_or_else(
            |error| Self { subject, grade: Grade::Fault, text: error.to_string() },
            |text| Self::fine(subject, text),
        )
    }

    pub fn of_trial(trial: &TrialResult) -> Self {
        let of_model = trial.model.as_ref().map_or(String::new(), |model| format!("for {model}, "));
        let grade = if trial.is_fault() { Grade::Warning } else { Grade::Fine };
        Self { subject: trial.path.title(), grade, text: of_model + &trial.explanation() }
    }

    pub fn print(&self) -> Result<()> {
        let grade = match self.grade {
            Grade::Fine => style("ok  ").green(),
            Grade::Warning => style("warn").yellow(),
            Grade::Fault => style("FAIL").red(),
        };
        say(format!("{grade}  {:15}  {}", self.subject, printable(&self.text)))
    }
}

pub use checks::{board, clocks};

/// Returns the exit status.
pub fn execute() -> Result<u8> {
    let findings = checks::all();
    findings.iter().try_for_each(Finding::print)?;
    let is_fine = findings.iter().all(|finding| finding.grade != Grade::Fault);
    say(if is_fine {
        "\nThe GPU path can run. `tasuki selftest` proves it."
    } else {
        "\nUntil what fails is mended, models run only on the CPU."
    })?;
    Ok(u8::from(!is_fine))
}
