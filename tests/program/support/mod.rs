mod broker;
mod golden;
mod network;
mod project;
mod standin;

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use broker::Broker;
pub use golden::{MODELS, PICTURES, assert_matches_reference, model_table};
pub use network::MeanColor;
pub use project::Project;
pub use standin::Standin;

/// Only bounds a test that would otherwise hang. No test passes or fails by its speed.
const PATIENCE: Duration = Duration::from_secs(120);

/// Writes past the test runner's capture, so that it is seen.
pub fn skip(reason: &str) {
    let note = format!("skipped, as {reason}: {}\n", std::thread::current().name().unwrap());
    std::io::stderr().write_all(note.as_bytes()).unwrap();
}

pub fn path_or_skip(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).map(|path| std::path::absolute(path).unwrap());
    if path.is_none() {
        skip(&format!("{variable} is not set"));
    }
    path
}

pub fn test_data() -> Option<PathBuf> {
    path_or_skip("TASUKI_TEST_DATA")
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "never saw {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn numbers(list: &serde_json::Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "value {index} is {actual}, not {expected}");
    }
}
