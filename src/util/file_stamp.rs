//! Tells, without reading it, that a file is as it was.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Any write moves a file's time of change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl FileStamp {
    /// It follows symbolic links. Returns `None` if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        })
    }
}
