//! A temporary copy of a file that comes over HTTP, and that plays only once it is whole.

use std::fs::File;
use std::io::Write;

use crate::error::{Error, Result, refuse};

const MAX_DOWNLOAD_BYTES: u64 = 4 << 30;

pub struct Download {
    /// It has no name, and goes when it is closed.
    pub file: File,
    bytes: u64,
}

impl Download {
    pub fn start(length: Option<u64>) -> Result<Self> {
        check_download_size(length.unwrap_or(0))?;
        Ok(Self { file: tempfile::tempfile().map_err(explain_disk)?, bytes: 0 })
    }

    pub fn of(bytes: &[u8], length: Option<u64>) -> Result<Self> {
        let mut download = Self::start(length)?;
        download.append(bytes)?;
        Ok(download)
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        check_download_size(self.bytes)?;
        self.file.write_all(bytes).map_err(explain_disk)
    }
}

fn check_download_size(bytes: u64) -> Result<()> {
    if bytes > MAX_DOWNLOAD_BYTES {
        refuse!(
            "it plays only once it is whole, and is larger than the limit of 4 GiB for that. Copy it to this machine, \
             and put its path into `source`"
        );
    }
    Ok(())
}

fn explain_disk(error: std::io::Error) -> Error {
    Error::failure(error)
        .about(format!("cannot download it into {}", std::env::temp_dir().display()))
        .with_remedy("Make room there, or name another folder in the variable TMPDIR")
}
