//! The SHA-256 of a file.

use std::fmt;
use std::fs::File;
use std::io;

use serde::Deserialize;
use sha2::{Digest, Sha256};

/// It holds 64 hexadecimal digits in lower case, as `sha256sum` prints them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Checksum(String);

impl Checksum {
    /// Also takes capitals, as PowerShell prints them, and the `sha256:` that GitHub puts before them.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text);
        let is_valid = digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then(|| Self(digits.into()))
    }

    pub fn of(bytes: &[u8]) -> Self {
        Self::of_parts([bytes])
    }

    /// Returns the checksum of the parts one after another, as `cat A B | sha256sum` prints it.
    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let hasher = parts.into_iter().fold(Sha256::new(), Sha256::chain_update);
        Self(format!("{:x}", hasher.finalize()))
    }

    /// Reads from the file's position to its end.
    pub fn of_file(mut file: &File) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        io::copy(&mut file, &mut hasher)?;
        Ok(Self(format!("{:x}", hasher.finalize())))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
