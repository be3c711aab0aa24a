//! The range in which a Jetson's governor may move the GPU's clock.

use std::fmt;
use std::path::Path;

use super::sysfs::{gpu_devfreq, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clocks {
    pub lowest_mhz: u64,
    pub highest_mhz: u64,
    /// `nvpmodel`'s number for it. It also limits the clocks of the memory and the CPU.
    pub power_mode: Option<u32>,
}

impl Clocks {
    /// `None` on a machine that is not a Jetson.
    pub fn read(root: &Path) -> Option<Self> {
        let gpu = gpu_devfreq(root)?;
        let mhz = |file: &str| Some(text(gpu.join(file))?.parse::<u64>().ok()? / 1_000_000);
        // Such as `pmode:0002 fmode:quiet`.
        let status = text(root.join("var/lib/nvpmodel/status")).unwrap_or_default();
        let power_mode = status.split_whitespace().find_map(|field| field.strip_prefix("pmode:")?.parse().ok());
        Some(Self { lowest_mhz: mhz("min_freq")?, highest_mhz: mhz("max_freq")?, power_mode })
    }

    /// What to tell the user, unless the clock is locked.
    pub fn advice(&self) -> Option<String> {
        (self.lowest_mhz < self.highest_mhz).then(|| {
            format!(
                "the GPU's clock is not locked, but moves from {} to {} MHz with the load, so a paced model can cost \
                 several times what was measured. Run `sudo jetson_clocks`, or have the service do that: see \"Clocks\" in docs/tensorrt.md",
                self.lowest_mhz, self.highest_mhz
            )
        })
    }
}

/// Cached costs go by this text.
impl fmt::Display for Clocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lowest_mhz < self.highest_mhz {
            write!(f, "from {} to {} MHz", self.lowest_mhz, self.highest_mhz)?;
        } else {
            write!(f, "locked at {} MHz", self.highest_mhz)?;
        }
        self.power_mode.map_or(Ok(()), |mode| write!(f, ", in power mode {mode}"))
    }
}
