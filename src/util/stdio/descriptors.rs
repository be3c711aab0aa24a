//! Changing what the standard descriptors lead to.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};

/// Where that fails, `standard` stays as it was.
pub fn redirect(standard: RawFd, to: &File) {
    // SAFETY: `to` is open, and `standard` is 1 or 2, which no Rust value owns and which stays open throughout.
    unsafe { libc::dup2(to.as_raw_fd(), standard) };
}
