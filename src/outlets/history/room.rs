//! How much of the disk the history may take.

use std::path::Path;

use crate::outlets::outbox::SpoolSettings;
use crate::util::sqlite::journal_of;

/// This much is left free for the totals, the spool's journal and other small files.
const ALWAYS_FREE: u64 = 1 << 20;

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// The share of `limit` that is kept for the journal, which holds the old pages of one transaction.
pub fn for_the_journal(limit: u64) -> u64 {
    (limit / 8).clamp(64 << 10, 4 << 20)
}

/// Returns the size that the file may have now. The disk never makes that less than the file has already.
/// The spools have the first claim on the disk, since what they hold has not been delivered yet.
pub fn for_the_file(path: &Path, limit: u64, spools: &[SpoolSettings]) -> std::io::Result<u64> {
    let state_dir = path.parent().unwrap_or(Path::new("."));
    let disk = rustix::fs::statvfs(state_dir)?;
    let growth = |spool: &SpoolSettings| spool.limit_bytes.saturating_sub(size_of(&state_dir.join(&spool.file_name)));
    let spools_may_grow: u64 = spools.iter().map(growth).sum();
    let journal_may_grow = for_the_journal(limit).saturating_sub(size_of(&journal_of(path)));
    let spare = (disk.f_bavail * disk.f_frsize).saturating_sub(spools_may_grow + journal_may_grow + ALWAYS_FREE);
    Ok((size_of(path) + spare).min(limit - for_the_journal(limit)))
}
