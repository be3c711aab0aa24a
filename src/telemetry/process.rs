//! This process's memory, as the kernel counts it.

use super::procfs::{kibibytes, read};

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resident {
    pub total: u64,
    /// Code and data that are mapped from files: the program and its libraries.
    pub from_files: u64,
}

impl Resident {
    pub fn now() -> Self {
        let status = read("/proc/self/status");
        let bytes = |name| kibibytes(&status, name).unwrap_or(0) * 1024;
        Self { total: bytes("VmRSS"), from_files: bytes("RssFile") }
    }

    pub fn anonymous(&self) -> u64 {
        self.total.saturating_sub(self.from_files)
    }
}

/// This process's bytes, with shared pages divided among their users.
pub fn proportional_set_size() -> Option<u64> {
    // Linux 4.9 has no `smaps_rollup`.
    let maps = read("/proc/self/smaps");
    maps.lines().filter_map(|line| kibibytes(line, "Pss")).reduce(u64::saturating_add).map(|total| total * 1024)
}

/// Its GPU allocations on a Jetson. Only root can read them.
pub fn nvmap_bytes_of_this_process() -> Option<u64> {
    nvmap_bytes(&read("/sys/kernel/debug/nvmap/iovmm/clients"), std::process::id())
}

/// A process's name can hold spaces, so the columns are read from the right.
pub fn nvmap_bytes(clients: &str, process: u32) -> Option<u64> {
    let of_line = |line: &str| {
        let mut words = line.split_whitespace().rev();
        let size: u64 = words.next()?.strip_suffix('K')?.parse().ok()?;
        (words.next()?.parse() == Ok(process)).then_some(size.saturating_mul(1024))
    };
    clients.lines().filter_map(of_line).reduce(u64::saturating_add)
}
