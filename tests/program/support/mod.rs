mod broker;
mod browser;
mod golden;
mod network;
mod project;
mod proxy;
mod scene;
mod servers;
mod site;
mod standin;

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use broker::Broker;
pub use browser::Browser;
pub use golden::{MODELS, PICTURES, assert_matches_reference, model_table};
pub use network::MeanColor;
pub use project::{Project, Running, binary, set_wall_clock};
pub use proxy::{Proxy, Traffic};
pub use scene::{CROWD, WALKER, write_scene};
pub use servers::{H264, MjpegServer, RtspServer, compile_gstreamer_helper};
pub use site::{HTTP, Site};
pub use standin::Standin;

/// For a project that has written such a script.
pub const TEGRASTATS: &str = "[telemetry]\ntegrastats = './tegrastats'\n";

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

/// From below the range that the kernel hands out, so that nobody gets it while its server is down.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let candidates = std::iter::repeat_with(|| {
        20_000 + (std::process::id() % 100) as u16 * 100 + NEXT.fetch_add(1, Ordering::Relaxed)
    });
    candidates.take(100).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

#[track_caller]
pub fn assert_no_gap(messages: &[serde_json::Value]) {
    assert!(!messages.is_empty());
    for (index, message) in messages.iter().enumerate() {
        assert_eq!(message["seq"], index, "{message}");
    }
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
