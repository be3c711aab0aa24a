//! One reading. What was not read is `None` or absent, never 0.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Board;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reading {
    /// Those of `tegrastats`, `proc`, `sysfs` and `nvml` that gave something, joined by `+`.
    pub source: String,
    pub ram_used_mb: Option<u64>,
    pub ram_total_mb: Option<u64>,
    pub swap_used_mb: Option<u64>,
    /// `None` for a core that is off.
    pub cpu_load_pct: Option<Vec<Option<u64>>>,
    pub gpu_load_pct: Option<u64>,
    pub gpu_mhz: Option<u64>,
    pub emc_load_pct: Option<u64>,
    pub temps_c: BTreeMap<String, f64>,
    pub power_mw: BTreeMap<String, u64>,
    /// Why a clock is being held down for heat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub board: Option<Board>,
}

impl Reading {
    /// Takes what this one lacks from another source's.
    pub fn fill_from(&mut self, source: &str, other: Self) {
        let before = self.clone();
        self.ram_used_mb = self.ram_used_mb.or(other.ram_used_mb);
        self.ram_total_mb = self.ram_total_mb.or(other.ram_total_mb);
        self.swap_used_mb = self.swap_used_mb.or(other.swap_used_mb);
        self.cpu_load_pct = self.cpu_load_pct.take().or(other.cpu_load_pct);
        self.gpu_load_pct = self.gpu_load_pct.or(other.gpu_load_pct);
        self.gpu_mhz = self.gpu_mhz.or(other.gpu_mhz);
        self.temps_c = other.temps_c.into_iter().chain(std::mem::take(&mut self.temps_c)).collect();
        self.power_mw = other.power_mw.into_iter().chain(std::mem::take(&mut self.power_mw)).collect();
        if *self != before {
            self.source = if self.source.is_empty() { source.into() } else { format!("{}+{source}", self.source) };
        }
    }

    /// The PMIC's sensor is left out: it reads a constant.
    pub fn real_temps_c(&self) -> impl Iterator<Item = (&str, f64)> {
        self.temps_c
            .iter()
            .filter(|(name, _)| !name.eq_ignore_ascii_case("PMIC"))
            .map(|(name, degrees)| (&**name, *degrees))
    }

    pub fn hottest(&self) -> Option<(&str, f64)> {
        self.real_temps_c().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// What would explain a model that has become slower.
    pub fn cause_of_slowness(&self) -> Option<String> {
        let mode = || Some(format!("the power mode is {}, not MAXN", self.board.as_ref()?.limiting_power_mode()?));
        self.throttled.clone().or_else(mode)
    }
}
