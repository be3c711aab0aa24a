//! What `doctor` looks at.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::Finding;
use crate::backend::{Gpu, check_shim, recorded_trials, tensorrt_version};
use crate::camera::{has_element, plugin_faults};
use crate::error::Error;
use crate::model::Cache;
use crate::telemetry::{Board, Clocks, find_program, memory_info, parse_power_mode};

const PACKAGED_STATE: &str = "/var/lib/tasuki";

pub fn all() -> Vec<Finding> {
    let jetson = Board::read(Path::new("/"));
    let mut findings = board();
    let driver = Gpu::survey().and_then(|gpus| match gpus.is_empty() {
        true => Err(Error::refusal("CUDA sees no GPU. Check CUDA_VISIBLE_DEVICES")),
        false => Ok(gpus.iter().map(|gpu| &*gpu.name).collect::<Vec<_>>().join(", ")),
    });
    let tensorrt = tensorrt_version();
    let has_tensorrt = tensorrt.is_ok();
    findings.extend([Finding::of("CUDA driver", driver), Finding::of("TensorRT", tensorrt), compiler()]);
    findings.push(match has_tensorrt {
        true => Finding::of("headers", check_shim()),
        false => Finding::warning(
            "headers",
            "not checked without TensorRT. They come with `sudo apt install libnvinfer-dev`",
        ),
    });
    // After TensorRT, as in a run: some plugins load only in a process that does not have it yet.
    findings.extend([groups(&jetson), gstreamer(&jetson)]);
    findings.extend(power_mode());
    findings.extend(clocks());
    if has_tensorrt {
        findings.extend(fast_paths());
    }
    findings.extend([swap(), disk(), clock()]);
    findings
}

pub fn board() -> Vec<Finding> {
    let board = Board::read(Path::new("/"));
    let system = rustix::system::uname();
    let linux = format!("Linux {} on {}", system.release().to_string_lossy(), system.machine().to_string_lossy());
    let Some(description) = board.description() else {
        return vec![Finding::fine("board", format!("not a Jetson; {linux}"))];
    };
    let is_old = board.jetpack.is_some_and(|jetpack| jetpack < "4.3");
    let jetpack = match board.jetpack {
        Some(jetpack) if !is_old => Finding::fine("JetPack", jetpack),
        Some(jetpack) => Finding::of(
            "JetPack",
            Err(Error::refusal(format!("{jetpack} is older than 4.3. Flash 4.6 with NVIDIA's `sdkmanager`"))),
        ),
        None => Finding::warning(
            "JetPack",
            "unknown, as /etc/nv_tegra_release does not tell. Try `sudo apt install nvidia-jetpack`",
        ),
    };
    vec![Finding::fine("board", format!("{description}; {linux}")), jetpack]
}

fn output_of(program: &Path, argument: &str) -> String {
    Command::new(program)
        .arg(argument)
        .output()
        .map_or(String::new(), |output| String::from_utf8_lossy(&output.stdout).into())
}

fn compiler() -> Finding {
    let names =
        std::env::var("CXX").map_or_else(|_| vec!["g++".into(), "c++".into(), "clang++".into()], |named| vec![named]);
    match names.iter().find_map(|name| find_program(Path::new(name))) {
        Some(program) => Finding::fine("compiler", output_of(&program, "--version").lines().next().unwrap_or_default()),
        None => {
            Finding::warning("compiler", "there is none, so TensorRT needs a ready shim. Run `sudo apt install g++`")
        }
    }
}

fn groups(board: &Board) -> Finding {
    if rustix::process::geteuid().is_root() {
        return Finding::fine("groups", "root may use every device");
    }
    let own = output_of(Path::new("id"), "-nG");
    let needed: &[&str] = if board.jetpack >= Some("6") { &["video", "render"] } else { &["video"] };
    let missing: Vec<&str> =
        needed.iter().copied().filter(|group| !own.split_whitespace().any(|own| own == *group)).collect();
    let advice = format!(
        "this user is not in {0}, which cameras and a Jetson's GPU need. Run `sudo usermod -aG {0} $USER`, and log in again",
        missing.join(",")
    );
    match (missing.is_empty(), &board.name) {
        (true, _) => Finding::fine("groups", format!("this user is in {}", needed.join(" and "))),
        (false, Some(_)) => Finding::of("groups", Err(Error::refusal(advice))),
        (false, None) => Finding::warning("groups", advice),
    }
}

fn gstreamer(board: &Board) -> Finding {
    let everywhere = [
        ("appsink", "gstreamer1.0-plugins-base"),
        ("decodebin", "gstreamer1.0-plugins-base"),
        ("rtspsrc", "gstreamer1.0-plugins-good"),
        ("souphttpsrc", "gstreamer1.0-plugins-good"),
        ("h264parse", "gstreamer1.0-plugins-bad"),
    ];
    let for_decoding: &[_] = match board.name {
        Some(_) => &["nvarguscamerasrc", "nvvidconv", "nvv4l2decoder"].map(|element| (element, "nvidia-l4t-gstreamer")),
        None => &[("avdec_h264", "gstreamer1.0-libav")],
    };
    let needed = everywhere.iter().chain(for_decoding);
    let faults = plugin_faults(&needed.clone().map(|(element, _)| *element).collect::<Vec<_>>());
    let (elements, mut packages): (Vec<&str>, Vec<&str>) =
        needed.filter(|(element, _)| !has_element(element)).copied().unzip();
    packages.dedup();
    let mut problems = Vec::new();
    if !faults.is_empty() {
        let remedy = "Install what it lacks, and remove ~/.cache/gstreamer-1.0";
        problems.push(format!("a plugin cannot be loaded: {}. {remedy}", faults.join("; ")));
    }
    if !elements.is_empty() {
        problems.push(format!("it lacks {}. Run `sudo apt install {}`", elements.join(", "), packages.join(" ")));
    }
    if problems.is_empty() {
        return Finding::fine("GStreamer", "it has the elements for every kind of camera here, and they load");
    }
    Finding::warning("GStreamer", problems.join(". Also, "))
}

pub fn clocks() -> Option<Finding> {
    let clocks = Clocks::read(Path::new("/"))?;
    Some(
        clocks
            .advice()
            .map_or_else(|| Finding::fine("GPU clock", &clocks), |advice| Finding::warning("GPU clock", advice)),
    )
}

/// As earlier runs have found them. Trying them here would take an engine.
fn fast_paths() -> Vec<Finding> {
    let trials = recorded_trials(&Cache::new(&state_dir()), 0).unwrap_or_default();
    if trials.is_empty() {
        return vec![Finding::fine("fast paths", "none has been tried yet. `tasuki selftest` tries each")];
    }
    trials.iter().map(Finding::of_trial).collect()
}

fn state_dir() -> PathBuf {
    if Path::new(PACKAGED_STATE).exists() {
        return PACKAGED_STATE.into();
    }
    crate::config::defaults(None).map(|settings| settings.state_dir).unwrap_or_default()
}

fn power_mode() -> Option<Finding> {
    let mode = parse_power_mode(&output_of(&find_program(Path::new("nvpmodel"))?, "-q"));
    let board = Board { power_mode: mode, ..Board::default() };
    Some(match (board.limiting_power_mode(), &board.power_mode) {
        (Some(mode), _) => Finding::warning(
            "power mode",
            format!("{mode} holds the clocks down. On a TX2, `sudo nvpmodel -m 0` is MAXN"),
        ),
        (None, Some(mode)) => Finding::fine("power mode", mode),
        (None, None) => Finding::warning("power mode", "unknown. Try `sudo nvpmodel -q`"),
    })
}

fn swap() -> Finding {
    let [available, swap] = ["MemAvailable", "SwapFree"].map(|name| memory_info(name).unwrap_or(0) >> 20);
    let found = format!("{available} MiB of RAM and {swap} of swap are free");
    if available + swap >= 2500 {
        return Finding::fine("swap", found);
    }
    let mend =
        "sudo fallocate -l 4G /swapfile && sudo chmod 600 /swapfile && sudo mkswap /swapfile && sudo swapon /swapfile";
    Finding::warning("swap", format!("{found}, and an engine build takes up to 2 GB. Run `{mend}`"))
}

fn disk() -> Finding {
    let state = state_dir();
    let free = state
        .ancestors()
        .find_map(|folder| rustix::fs::statvfs(folder).ok())
        .map_or(0, |disk| (disk.f_bavail * disk.f_frsize) >> 20);
    let found = format!("{free} MiB are free for {}", state.display());
    match free {
        1024.. => Finding::fine("disk", found),
        _ => Finding::warning(
            "disk",
            format!("{found}, which is little for engines and the spool. Run `sudo apt clean`, or move `state_dir`"),
        ),
    }
}

fn clock() -> Finding {
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let says = humantime::format_rfc3339_seconds(now);
    match crate::util::wall_clock::is_plausible(now) {
        true => Finding::fine("clock", says),
        false => Finding::warning(
            "clock",
            format!(
                "it says {says}, so TLS fails and messages are marked `clock_unset`. Run `sudo timedatectl set-ntp true`"
            ),
        ),
    }
}
