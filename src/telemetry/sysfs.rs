//! What the kernel's drivers say, for when tegrastats does not. Files are found once and read often.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::tegrastats::COLDEST_REAL;

/// Parts of the names of the cooling devices that lower a clock, rather than turn a fan.
const THROTTLES: [&str; 4] = ["balanced", "cpufreq", "devfreq", "throttle"];
const GPU_NAMES: [&str; 4] = ["gpu", "gp10b", "gv11b", "ga10b"];

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim_matches(['\0', '\n', ' ']).into())
}

fn number(path: &Path) -> Option<i64> {
    text(path)?.parse().ok()
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// In name order.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<PathBuf> = all.filter(|path| name_of(path).starts_with(prefix)).collect();
    found.sort();
    found
}

enum Rail {
    Milliwatts(PathBuf),
    MillivoltsAndMilliamperes(PathBuf, PathBuf),
}

/// The folder of the GPU's clock.
pub fn gpu_devfreq(root: &Path) -> Option<PathBuf> {
    let is_gpu = |path: &PathBuf| GPU_NAMES.iter().any(|name| name_of(path).ends_with(name));
    entries(&root.join("sys/class/devfreq"), "").into_iter().find(is_gpu)
}

pub struct Sysfs {
    gpu_load: Option<PathBuf>,
    gpu_hertz: Option<PathBuf>,
    sensors: Vec<(String, PathBuf)>,
    throttles: Vec<(String, PathBuf)>,
    rails: Vec<(String, Rail)>,
}

impl Sysfs {
    pub fn find(root: &Path) -> Self {
        let gpu = gpu_devfreq(root);
        let loads = ["sys/devices/gpu.0/load", "sys/devices/platform/gpu.0/load"].map(|path| root.join(path));
        let thermal = |prefix: &str, file: &'static str| {
            let folders = entries(&root.join("sys/class/thermal"), prefix).into_iter();
            folders.filter_map(move |folder| Some((text(folder.join("type"))?, folder.join(file))))
        };
        Self {
            gpu_load: gpu.iter().map(|gpu| gpu.join("device/load")).chain(loads).find(|path| path.exists()),
            gpu_hertz: gpu.map(|gpu| gpu.join("cur_freq")),
            sensors: thermal("thermal_zone", "temp").map(|(name, path)| (as_tegrastats_prints(&name), path)).collect(),
            throttles: thermal("cooling_device", "cur_state")
                .filter(|(name, _)| THROTTLES.iter().any(|part| name.contains(part)))
                .collect(),
            rails: find_rails(&root.join("sys/bus/i2c/drivers")),
        }
    }

    pub fn gpu_load_pct(&self) -> Option<u64> {
        u64::try_from(number(self.gpu_load.as_ref()?)? / 10).ok()
    }

    pub fn gpu_mhz(&self) -> Option<u64> {
        u64::try_from(number(self.gpu_hertz.as_ref()?)? / 1_000_000).ok()
    }

    pub fn temps_c(&self) -> BTreeMap<String, f64> {
        let degrees = |path| number(path).map(|milli| milli as f64 / 1e3).filter(|degrees| *degrees > COLDEST_REAL);
        self.sensors.iter().filter_map(|(name, path)| Some((name.clone(), degrees(path)?))).collect()
    }

    pub fn power_mw(&self) -> BTreeMap<String, u64> {
        let milliwatts = |rail: &Rail| match rail {
            Rail::Milliwatts(power) => number(power),
            Rail::MillivoltsAndMilliamperes(voltage, current) => {
                Some(number(voltage)?.checked_mul(number(current)?)? / 1000)
            }
        };
        self.rails.iter().filter_map(|(name, rail)| Some((name.clone(), milliwatts(rail)?.try_into().ok()?))).collect()
    }

    /// The name of a cooling device that is holding a clock down.
    pub fn active_throttle(&self) -> Option<&str> {
        self.throttles.iter().find(|(_, state)| number(state) > Some(0)).map(|(name, _)| &**name)
    }
}

/// So that a sensor keeps its name whichever source it comes from.
fn as_tegrastats_prints(zone: &str) -> String {
    ["-therm", "-thermal", "-Die", "_tegra"].iter().find_map(|suffix| zone.strip_suffix(suffix)).unwrap_or(zone).into()
}

/// The INA3221 is an IIO device up to JetPack 4, and a hwmon one after it.
fn find_rails(drivers: &Path) -> Vec<(String, Rail)> {
    let mut rails = Vec::new();
    for chip in entries(drivers, "ina3221").iter().flat_map(|driver| entries(driver, "")) {
        for folder in entries(&chip, "iio:device") {
            rails.extend((0..3).filter_map(|channel| {
                let name = text(folder.join(format!("rail_name_{channel}")))?;
                Some((name, Rail::Milliwatts(folder.join(format!("in_power{channel}_input")))))
            }));
        }
        for folder in entries(&chip.join("hwmon"), "hwmon") {
            rails.extend((1..=3).filter_map(|channel| {
                let name = text(folder.join(format!("in{channel}_label"))).filter(|name| name != "NC")?;
                let [voltage, current] = ["in", "curr"].map(|kind| folder.join(format!("{kind}{channel}_input")));
                Some((name, Rail::MillivoltsAndMilliamperes(voltage, current)))
            }));
        }
    }
    rails
}
