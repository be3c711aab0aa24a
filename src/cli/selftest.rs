//! `tasuki selftest`

use super::doctor::{Finding, Grade, board, clocks};
use super::terminal::say;
use crate::backend::{BackendKind, Overtaking, measure_overtaking};
use crate::error::Result;
use crate::pipeline::Selftest;

#[derive(clap::Args)]
pub struct Arguments {
    /// The back end to test
    #[arg(long, default_value = "tensorrt", value_parser = ["tensorrt", "onnxruntime", "cpu"])]
    backend: String,
    /// A ready shim, as `tensorrt_shim` would name it
    #[arg(long, value_name = "FILE")]
    shim: Option<std::path::PathBuf>,
}

/// Returns the exit status.
pub fn execute(arguments: &Arguments) -> Result<u8> {
    say(format!("tasuki {} selftest", env!("CARGO_PKG_VERSION")))?;
    board().iter().try_for_each(Finding::print)?;
    let kind = BackendKind::NAMES.into_iter().find(|(name, _)| *name == arguments.backend).map(|(_, kind)| kind);
    let mut has_passed = true;
    let mut report = |subject, outcome| {
        let finding = Finding::of(subject, outcome);
        has_passed &= finding.grade != Grade::Fault;
        finding.print()
    };
    match Selftest::open(kind, arguments.shim.clone()) {
        Ok(test) => {
            report("back end", Ok(test.description()))?;
            report("preprocessing", test.preprocessing())?;
            report("FP16, whole", test.network(1))?;
            report("FP16, sliced", test.network(3))?;
            report("two in turn", test.turns())?;
            if let Some(gpu) = test.backend().device().gpu() {
                report("thumbnails", Selftest::thumbnails(gpu))?;
                report("priority", measure_overtaking(gpu).map(describe_overtaking))?;
                clocks().iter().try_for_each(Finding::print)?;
            }
            // A fault of one is a warning: the plain way has just been shown to work in its place.
            test.backend().fast_paths().iter().try_for_each(|trial| Finding::of_trial(trial).print())?;
        }
        Err(error) => report("back end", Err(error))?,
    }
    say(if has_passed { "Passed." } else { "Failed. `tasuki doctor` may say why; in a bug report, paste both." })?;
    Ok(u8::from(!has_passed))
}

fn describe_overtaking(Overtaking { alone, ordinary, express, express_as_graph }: Overtaking) -> String {
    let as_graph = express_as_graph.map_or(String::new(), |time| format!(", and there as a graph {time:.1}"));
    format!(
        "short work takes {alone:.1} ms alone. Beside long work it takes {ordinary:.1}, on the express lane {express:.1}{as_graph}"
    )
}
