//! Boards as their files show them, with no tegrastats.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::monitor::Sensors;
use super::*;

fn lay_out(root: &Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), format!("{text}\n")).unwrap();
    }
}

fn board_with(files: &[(&str, &str)]) -> (tempfile::TempDir, Sensors) {
    let root = tempfile::tempdir().unwrap();
    let meminfo = "MemTotal: 8192000 kB\nMemAvailable: 6144000 kB\nSwapTotal: 2048 kB\nSwapFree: 1024 kB";
    lay_out(root.path(), &[("proc/meminfo", meminfo), ("proc/stat", "cpu0 0 0 0 0\ncpu2 0 0 0 0")]);
    lay_out(root.path(), files);
    let sensors = Sensors::find(root.path());
    lay_out(root.path(), &[("proc/stat", "cpu0 30 0 0 70\ncpu2 5 0 0 95")]);
    (root, sensors)
}

const TX2: [(&str, &str); 17] = [
    ("proc/device-tree/compatible", "nvidia,quill\0nvidia,tegra186\0"),
    ("proc/device-tree/model", "quill\0"),
    ("etc/nv_tegra_release", "# R32 (release), REVISION: 7.3, GCID: 1, BOARD: t186ref"),
    ("sys/devices/gpu.0/load", "734"),
    ("sys/class/devfreq/17000000.gp10b/cur_freq", "1300500000"),
    ("sys/class/thermal/thermal_zone2/type", "GPU-therm"),
    ("sys/class/thermal/thermal_zone2/temp", "41500"),
    ("sys/class/thermal/thermal_zone6/type", "PMIC-Die"),
    ("sys/class/thermal/thermal_zone6/temp", "100000"),
    ("sys/class/thermal/cooling_device0/type", "pwm-fan"),
    ("sys/class/thermal/cooling_device0/cur_state", "3"),
    ("sys/class/thermal/cooling_device1/type", "gpu-balanced"),
    ("sys/class/thermal/cooling_device1/cur_state", "0"),
    ("sys/bus/i2c/drivers/ina3221x/0-0040/iio:device0/rail_name_0", "VDD_SYS_GPU"),
    ("sys/bus/i2c/drivers/ina3221x/0-0040/iio:device0/in_power0_input", "2290"),
    ("sys/bus/i2c/drivers/ina3221x/0-0041/iio:device1/rail_name_0", "VDD_IN"),
    ("sys/bus/i2c/drivers/ina3221x/0-0041/iio:device1/in_power0_input", "7100"),
];

#[test]
fn a_tx2_is_read_whole_and_its_throttling_is_named() {
    let (root, mut sensors) = board_with(&TX2);
    let expected = json!({
        "source": "proc+sysfs", "ram_used_mb": 2000, "ram_total_mb": 8000, "swap_used_mb": 1,
        "cpu_load_pct": [30, null, 5], "gpu_load_pct": 73, "gpu_mhz": 1300, "emc_load_pct": null,
        "temps_c": {"GPU": 41.5, "PMIC": 100.0}, "power_mw": {"VDD_IN": 7100, "VDD_SYS_GPU": 2290},
        "board": {"name": "Jetson TX2", "l4t": "32.7.3", "jetpack": "4.6", "power_mode": null},
    });
    assert_eq!(json!(sensors.complete(Reading::default())), expected);

    lay_out(root.path(), &[("sys/class/thermal/thermal_zone2/temp", "96000")]);
    assert_eq!(
        sensors.complete(Reading::default()).throttled.unwrap(),
        "the board is throttling for heat: GPU is at 96 °C"
    );
    lay_out(
        root.path(),
        &[("sys/class/thermal/thermal_zone2/temp", "90000"), ("sys/class/thermal/cooling_device1/cur_state", "2")],
    );
    assert!(sensors.complete(Reading::default()).throttled.unwrap().contains("gpu-balanced"));
}

#[test]
fn an_orin_is_read_whole() {
    let (_root, mut sensors) = board_with(&[
        ("proc/device-tree/compatible", "nvidia,p3768-0000+p3767-0005\0nvidia,tegra234\0"),
        ("proc/device-tree/model", "NVIDIA Jetson Orin Nano Developer Kit\0"),
        ("etc/nv_tegra_release", "# R36 (release), REVISION: 4.7, GCID: 1\n# KERNEL_VARIANT: oot"),
        ("sys/class/devfreq/15340000.vic/cur_freq", "1"),
        ("sys/class/devfreq/17000000.gpu/cur_freq", "624750000"),
        ("sys/class/devfreq/17000000.gpu/device/load", "0"),
        ("sys/class/thermal/thermal_zone0/type", "cpu-thermal"),
        ("sys/class/thermal/thermal_zone0/temp", "97250"),
        ("sys/class/thermal/thermal_zone2/type", "cv0-thermal"),
        ("sys/class/thermal/thermal_zone2/temp", "-256000"),
        ("sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/in1_label", "VDD_IN"),
        ("sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/in1_input", "5080"),
        ("sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/curr1_input", "1000"),
    ]);
    let expected = json!({
        "source": "proc+sysfs", "ram_used_mb": 2000, "ram_total_mb": 8000, "swap_used_mb": 1,
        "cpu_load_pct": [30, null, 5], "gpu_load_pct": 0, "gpu_mhz": 624, "emc_load_pct": null,
        "temps_c": {"cpu": 97.25}, "power_mw": {"VDD_IN": 5080},
        "board": {"name": "NVIDIA Jetson Orin Nano Developer Kit", "l4t": "36.4.7", "jetpack": "6.2", "power_mode": null},
    });
    assert_eq!(json!(sensors.complete(Reading::default())), expected);
}

#[test]
fn only_what_tegrastats_lacks_comes_from_elsewhere() {
    let (_root, mut sensors) = board_with(&TX2);
    let reading = sensors.complete(parse_tegrastats("RAM 1/2MB SWAP 0/9MB CPU [1%] GR3D_FREQ 5% AO@30C").unwrap());
    assert_eq!((&*reading.source, reading.gpu_load_pct, reading.gpu_mhz), ("tegrastats+sysfs", Some(5), Some(1300)));
    assert_eq!((json!(reading.temps_c), reading.power_mw.len()), (json!({"AO": 30.0}), 2));
}

/// `option_env!` makes cargo compile the tests again when the variable changes, which `test_with` needs.
fn test_data() -> PathBuf {
    let folder = option_env!("TASUKI_TEST_DATA");
    folder.expect("this test needs TASUKI_TEST_DATA").into()
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn real_files_from_jetsons_are_understood() {
    let data = test_data();
    let file = |name: &str| std::fs::read_to_string(data.join(format!("jetson/{name}.txt"))).unwrap();
    for release in ["28.1.0", "28.2.1", "32.4.4", "32.7.3", "35.3.1", "36.4.7", "39.2.0"] {
        assert_eq!(board::parse_release(&file(&format!("nv_tegra_release-r{release}"))).unwrap(), release);
    }
    assert_eq!(parse_power_mode(&file("nvpmodel-tx2")).unwrap(), "MAXP_CORE_ARM");
    assert_eq!(parse_power_mode(&file("nvpmodel-agx-xavier-nonroot")).unwrap(), "MODE_15W_DESKTOP");
    assert_eq!(
        [4481, 1012, 5].map(|process| process::nvmap_bytes(&file("nvmap-clients-1"), process)),
        [Some(118_372 << 10), Some(0), None]
    );
    assert_eq!(process::nvmap_bytes("user  a b 7 c   7   1K\nuser x 7 2K\ntotal 9K", 7), Some(3072));
}

/// JSON does not tell 32 from 32.0, and neither should the comparison.
fn as_floats(value: &serde_json::Value) -> serde_json::Value {
    use serde_json::Value::{Array, Number, Object};
    match value {
        Number(number) => json!(number.as_f64()),
        Array(items) => items.iter().map(as_floats).collect(),
        Object(fields) => fields.iter().map(|(key, value)| (key.clone(), as_floats(value))).collect(),
        other => other.clone(),
    }
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn real_tegrastats_lines_from_many_boards_are_read_right() {
    let data = test_data();
    let cases = std::fs::read_to_string(data.join("tegrastats.jsonl")).unwrap();
    assert!(cases.lines().count() > 30);
    for case in cases.lines().map(|case| serde_json::from_str::<serde_json::Value>(case).unwrap()) {
        let reading = json!(parse_tegrastats(case["line"].as_str().unwrap()));
        for (field, expected) in case["expect"].as_object().unwrap() {
            assert_eq!(as_floats(&reading[field]), as_floats(expected), "{field} of {}", case["line"]);
        }
    }
}
