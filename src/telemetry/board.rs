//! Which Jetson this is, and what it runs.

use std::path::Path;

use serde::Serialize;

use super::sysfs::text;

/// The device tree's `model` is only a code name on a TX2, so the chip tells.
const CHIPS: [(&str, &str); 5] = [
    ("nvidia,tegra210", "Jetson Nano or TX1"),
    (TX2, "Jetson TX2"),
    ("nvidia,tegra194", "Jetson Xavier"),
    ("nvidia,tegra234", "Jetson Orin"),
    ("nvidia,tegra264", "Jetson Thor"),
];
const TX2: &str = "nvidia,tegra186";

/// By the start of the L4T release's number; the first that matches holds.
const JETPACKS: [(&str, &str); 18] = [
    ("28.", "3"),
    ("32.1", "4.2"),
    ("32.2", "4.2"),
    ("32.3", "4.3"),
    ("32.4", "4.4"),
    ("32.5", "4.5"),
    ("32.", "4.6"),
    ("34.", "5.0"),
    ("35.1", "5.0"),
    ("35.", "5.1"),
    ("36.2", "6.0"),
    ("36.3", "6.0"),
    ("36.4.0", "6.1"),
    ("36.4", "6.2"),
    ("36.5", "6.2"),
    ("36.", "6"),
    ("38.", "7"),
    ("39.", "7"),
];

/// All `None` on a machine that is not a Jetson.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Board {
    pub name: Option<String>,
    pub l4t: Option<String>,
    pub jetpack: Option<&'static str>,
    pub power_mode: Option<String>,
    #[serde(skip)]
    pub is_tx2: bool,
}

impl Board {
    /// Without the power mode, which takes a program to find out.
    pub fn read(root: &Path) -> Self {
        let [compatible, model] = ["compatible", "model"].map(|name| text(root.join("proc/device-tree").join(name)));
        let is = |chip: &str| compatible.iter().flat_map(|all| all.split('\0')).any(|entry| entry == chip);
        let by_chip = CHIPS.iter().find(|(chip, _)| is(chip)).map(|(_, name)| name.to_string());
        let l4t = text(root.join("etc/nv_tegra_release")).and_then(|release| parse_release(&release));
        let jetpack = JETPACKS.iter().find(|(start, _)| l4t.as_ref().is_some_and(|l4t| l4t.starts_with(start)));
        Self {
            name: model.filter(|model| model.contains("Jetson")).or(by_chip),
            jetpack: jetpack.map(|(_, jetpack)| *jetpack),
            l4t,
            power_mode: None,
            is_tx2: is(TX2),
        }
    }

    /// Such as "Jetson TX2, JetPack 4.6 (L4T 32.7.3)".
    pub fn description(&self) -> Option<String> {
        let jetpack = self.jetpack.map_or(String::new(), |jetpack| format!(", JetPack {jetpack}"));
        let l4t = self.l4t.as_ref().map_or(String::new(), |l4t| format!(" (L4T {l4t})"));
        Some(format!("{}{jetpack}{l4t}", self.name.as_ref()?))
    }

    /// The power mode, if it holds the clocks down.
    pub fn limiting_power_mode(&self) -> Option<&str> {
        self.power_mode.as_deref().filter(|mode| !mode.starts_with("MAXN"))
    }
}

/// From `# R32 (release), REVISION: 7.3, …`.
pub(super) fn parse_release(release: &str) -> Option<String> {
    let major: u32 = release.strip_prefix("# R")?.split(' ').next()?.parse().ok()?;
    Some(format!("{major}.{}", release.split_once("REVISION:")?.1.split(',').next()?.trim()))
}

/// From what `nvpmodel -q` prints, among its complaints.
pub fn parse_power_mode(output: &str) -> Option<String> {
    output.lines().find_map(|line| line.strip_prefix("NV Power Mode:")).map(|mode| mode.trim().into())
}
