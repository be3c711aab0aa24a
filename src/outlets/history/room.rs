//! How much of the disk the history may take.

use std::path::{Path, PathBuf};

/// Left free for the totals, the spool's journal and other small files.
const ALWAYS_FREE: u64 = 1 << 20;

/// The spool has the first claim on the disk: what it holds has not been delivered yet.
#[derive(Clone, Debug, PartialEq)]
pub struct SpoolRoom {
    pub path: PathBuf,
    pub limit: u64,
}

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// The share of `limit` that is kept for the journal, which holds the old pages of one transaction.
pub fn for_the_journal(limit: u64) -> u64 {
    (limit / 8).clamp(64 << 10, 4 << 20)
}

pub fn journal_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-journal");
    name.into()
}

/// The size that the file may have now. The disk never makes that less than the file has already.
pub fn for_the_file(path: &Path, limit: u64, spool: Option<&SpoolRoom>) -> std::io::Result<u64> {
    let disk = rustix::fs::statvfs(path.parent().unwrap_or(Path::new(".")))?;
    let spool_may_grow = spool.map_or(0, |spool| spool.limit.saturating_sub(size_of(&spool.path)));
    let journal_may_grow = for_the_journal(limit).saturating_sub(size_of(&journal_of(path)));
    let spare = (disk.f_bavail * disk.f_frsize).saturating_sub(spool_may_grow + journal_may_grow + ALWAYS_FREE);
    Ok((size_of(path) + spare).min(limit - for_the_journal(limit)))
}
