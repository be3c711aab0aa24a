//! One reading. What was not read is `None` or absent, never 0.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reading {
    /// `tegrastats`, `proc` or `proc+nvml`.
    pub source: &'static str,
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
}
