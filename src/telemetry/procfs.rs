//! What `/proc` says, on any Linux.

use std::path::Path;

use super::Reading;

/// The `name:   123 kB` lines of `meminfo` and its kin.
pub fn kibibytes(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// A line of `/proc/meminfo`, in bytes.
pub fn memory_info(name: &str) -> Option<u64> {
    kibibytes(&read("/proc/meminfo"), name).map(|size| size * 1024)
}

/// A Jetson's GPU allocations, of all processes.
pub fn nvmap_used_bytes() -> Option<u64> {
    memory_info("NvMapMemUsed")
}

/// Load is a difference, so this keeps each core's last busy and total time.
#[derive(Default)]
pub struct Proc {
    cores: Vec<Option<(u64, u64)>>,
}

impl Proc {
    pub fn read(&mut self, root: &Path) -> Reading {
        self.interpret(&read(root.join("proc/meminfo")), &read(root.join("proc/stat")))
    }

    fn interpret(&mut self, meminfo: &str, stat: &str) -> Reading {
        let used = |total, free| Some(kibibytes(meminfo, total)?.saturating_sub(kibibytes(meminfo, free)?) / 1024);
        let before = std::mem::replace(&mut self.cores, core_times(stat));
        let load = |(core, now): (usize, &Option<(u64, u64)>)| {
            let ((busy, total), (was_busy, was_total)) = now.zip(*before.get(core)?)?;
            (100 * busy.saturating_sub(was_busy)).checked_div(total.saturating_sub(was_total))
        };
        Reading {
            ram_used_mb: used("MemTotal", "MemAvailable"),
            ram_total_mb: kibibytes(meminfo, "MemTotal").map(|total| total / 1024),
            swap_used_mb: used("SwapTotal", "SwapFree"),
            cpu_load_pct: (!before.is_empty()).then(|| self.cores.iter().enumerate().map(load).collect()),
            ..Reading::default()
        }
    }
}

/// A core that is off has no line.
fn core_times(stat: &str) -> Vec<Option<(u64, u64)>> {
    let mut cores = Vec::new();
    for line in stat.lines() {
        let mut words = line.split_whitespace();
        let Some(core) = words.next().and_then(|name| name.strip_prefix("cpu")?.parse::<u16>().ok()) else { continue };
        // Guest time, which follows these eight, is also counted in them.
        let times: Vec<u64> = words.take(8).filter_map(|time| time.parse().ok()).collect();
        let (total, idle): (u64, u64) = (times.iter().sum(), times.iter().skip(3).take(2).sum());
        cores.resize(core.into(), None);
        cores.push(Some((total - idle, total)));
    }
    cores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn load_is_a_difference_and_a_missing_core_is_off() {
        let meminfo = "MemTotal: 4096 kB\nMemFree: 1 kB\nMemAvailable: 1024 kB\n";
        let mut proc = Proc::default();
        let first = proc.interpret(meminfo, "cpu 9 9 9 9\ncpu0 10 0 0 10 0\ncpu2 0 0 0 0 0\n");
        assert_eq!(
            (first.ram_used_mb, first.ram_total_mb, first.swap_used_mb, first.cpu_load_pct),
            (Some(3), Some(4), None, None)
        );
        let second = proc.interpret(meminfo, "cpu0 30 0 5 80 5\ncpu2 7 0 0 0 0\n");
        assert_eq!(second.cpu_load_pct, Some(vec![Some(25), None, Some(100)]));
    }
}
