mod broker;
mod browser;
mod car_park;
mod constants;
mod exports;
mod golden;
mod mock_broker;
pub mod mocks;
mod network;
mod project;
mod proxy;
mod quantised;
mod receiver;
mod scene;
mod servers;
mod site;
mod slow_disk;
mod spool;
mod spot;
mod standin;

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use broker::{Broker, over_both_protocols};
pub use browser::Browser;
pub use car_park::{BAYS, CARS, CarPark, CarParkCamera};
pub use constants::ConstantModel;
pub use exports::Export;
pub use golden::{MODELS, PICTURES, assert_matches_reference, model_table, overlap};
pub use mock_broker::{MockBroker, Mqtt5, delaying_proxy};
pub use network::{MeanColor, floats, int, integers, ints, node, value};
pub use project::{Project, Running, binary, set_wall_clock};
pub use proxy::{Proxy, Traffic};
pub use quantised::QuantisedColor;
pub use receiver::{Post, Receiver};
pub use scene::{
    CROWD, SWAYER_COUNT, SWAYERS, WALK, WALKER, detector, people_detector, write_scene, write_scene_without_names,
    write_swayers,
};
pub use servers::{Gstreamer, H264, MjpegServer, RtspServer};
pub use site::{HTTP, Site};
pub use spool::{fill_spool, idle_appliance};
pub use spot::Spot;
pub use standin::{Call, Standin};

/// For a project that has written such a script.
pub const TEGRASTATS: &str = "[telemetry]\ntegrastats = './tegrastats'\n";

/// Only bounds a test that would otherwise hang. No test passes or fails by its speed.
const TIMEOUT: Duration = Duration::from_secs(120);

// `#[test_with::env(NAME)]` marks a test as ignored if that variable is unset when the tests are
// compiled. Reading the variables here makes cargo compile them again when one changes.
const _: [Option<&str>; 7] = [
    option_env!("TASUKI_TEST_CLIENTS_PYTHON"),
    option_env!("TASUKI_TEST_DATA"),
    option_env!("TASUKI_TEST_GSTREAMER_1_14"),
    option_env!("TASUKI_TEST_HOME_ASSISTANT_PYTHON"),
    option_env!("TASUKI_TEST_NTFY"),
    option_env!("TASUKI_TEST_PYTHON_3_6"),
    option_env!("ORT_DYLIB_PATH"),
];

/// For a test that is ignored without that variable.
#[track_caller]
pub fn path_in(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).unwrap_or_else(|| panic!("this test needs {variable}"));
    std::path::absolute(path).unwrap()
}

/// For a test that is marked `#[test_with::env(TASUKI_TEST_DATA)]`.
#[track_caller]
pub fn test_data() -> PathBuf {
    path_in("TASUKI_TEST_DATA")
}

#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_for_every(Duration::from_millis(25), what, check)
}

#[track_caller]
pub fn wait_for_every<T>(interval: Duration, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "never saw {what}");
        std::thread::sleep(interval);
    }
}

/// Runs a program of `tests/clients`, which must succeed. Returns the lines of JSON that it prints.
#[track_caller]
pub fn run_client(name: &str, arguments: &[&str]) -> Vec<serde_json::Value> {
    let program = format!("{}/tests/clients/{name}.py", env!("CARGO_MANIFEST_DIR"));
    let mut command = std::process::Command::new(path_in("TASUKI_TEST_CLIENTS_PYTHON"));
    let output = command.arg(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// A port that no other test gets, in any process, for as long as this process lasts.
pub fn free_port() -> u16 {
    // The kernel hands out only ports above these, so no client gets one while its server is down.
    let first = 20_000 + (std::process::id() % 80) as u16 * 100;
    for port in first..30_000 {
        let name = SocketAddr::from_abstract_name(format!("tasuki test port {port}")).unwrap();
        let Ok(reservation) = UnixDatagram::bind_addr(&name) else { continue };
        std::mem::forget(reservation);
        if let Ok(listener) = TcpListener::bind(("127.0.0.1", port)) {
            stop_listening(listener);
            return port;
        }
    }
    panic!("no port is free");
}

/// Frees the port at once. Dropping a listener may not: a child that another test is just starting has a copy of it.
pub fn stop_listening(listener: TcpListener) {
    TcpStream::from(OwnedFd::from(listener)).shutdown(Shutdown::Both).unwrap();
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

/// Returns an event's picture, as a JPEG.
pub fn snapshot_of(event: &serde_json::Value) -> Vec<u8> {
    base64::Engine::decode(&base64::engine::general_purpose::STANDARD, event["snapshot"].as_str().unwrap()).unwrap()
}

pub fn time_of(message: &serde_json::Value) -> std::time::SystemTime {
    humantime::parse_rfc3339(message["time"].as_str().unwrap()).unwrap()
}

pub fn seconds_between(earlier: &serde_json::Value, later: &serde_json::Value) -> f64 {
    time_of(later).duration_since(time_of(earlier)).unwrap().as_secs_f64()
}
