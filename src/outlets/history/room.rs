//! How much of the disk the history may take.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::outlets::outbox::SpoolSettings;
use crate::util::private::folder_of;
use crate::util::sqlite::{journal_of, resolve};

/// This much is left free for the totals, the spool's journal and other small files.
const ALWAYS_FREE: u64 = 1 << 20;
/// This is enough for the empty tables and a few events.
pub const MIN_FILE_BYTES: u64 = 128 << 10;

/// All sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// The size that the file may have now. The disk never makes that less than the file has already.
    pub file: u64,
    /// The size that `limit` allows the file.
    pub file_by_limit: u64,
    /// The share of `limit` that is kept for the journal, which holds the old pages of one transaction.
    pub journal: u64,
    /// What is free on the disk, and what is left of that once all others have their claims.
    pub free: u64,
    pub spare: u64,
}

impl Room {
    /// The spools have the first claim on the disk, since what they hold has not been delivered yet.
    pub fn on_disk(path: &Path, limit: u64, spools: &[SpoolSettings]) -> std::io::Result<Self> {
        let disk = rustix::fs::statvfs(folder_of(&resolve(path)))?;
        let free = disk.f_bavail * disk.f_frsize;
        let growth = |spool: &SpoolSettings| {
            let file = path.with_file_name(&spool.file_name);
            if device_of(&file) == device_of(path) { spool.limit_bytes.saturating_sub(size_of(&file)) } else { 0 }
        };
        let spools_may_grow: u64 = spools.iter().map(growth).sum();
        let journal = (limit / 8).clamp(64 << 10, 4 << 20);
        let journal_may_grow = journal.saturating_sub(size_of(&journal_of(path)));
        let spare = free.saturating_sub(spools_may_grow + journal_may_grow + ALWAYS_FREE);
        let file_by_limit = limit - journal;
        let size = size_of(path);
        // A small file of version 1 must be able to take the tables of version 2, whatever others claim.
        let at_least = if size > 0 { MIN_FILE_BYTES.min(size + free / 2) } else { 0 };
        Ok(Self { file: (size + spare).max(at_least).min(file_by_limit), file_by_limit, journal, free, spare })
    }

    pub fn in_memory(bytes: u64) -> Self {
        Self { file: bytes, file_by_limit: bytes, journal: 0, free: 0, spare: 0 }
    }

    /// Returns whether it is the disk, and not `limit`, that bounds the file.
    pub fn is_bound_by_disk(&self) -> bool {
        self.file < self.file_by_limit
    }
}

fn device_of(path: &Path) -> Option<u64> {
    folder_of(&resolve(path)).metadata().ok().map(|folder| folder.dev())
}

pub fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}
