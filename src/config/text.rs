//! Text files as editors really save them.

use std::io::Read;
use std::path::Path;

use crate::error::{Context, Result, refuse};

const MAX_BYTES: u64 = 1 << 20;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .or_refuse(format!("cannot read {}", path.display()))?;
    if bytes.len() as u64 > MAX_BYTES {
        refuse!("{} is larger than the limit of 1 MiB for a configuration or label file", path.display());
    }
    Ok(bytes)
}

/// Reads UTF-8, or the encoding that a byte order mark names, with any line ends.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(&read_bytes(path)?, path)
}

pub fn decode_text(bytes: &[u8], path: &Path) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A zero is valid UTF-8, but no text file has one.
    let is_bad = |letter: char| letter == '\0' || is_malformed && letter == char::REPLACEMENT_CHARACTER;
    if let Some(line) = text.lines().position(|line| line.contains(is_bad)) {
        refuse!(
            "{}:{}: the file is neither UTF-8 nor UTF-16 with a byte order mark. Save it as UTF-8",
            path.display(),
            line + 1
        );
    }
    Ok(with_unix_line_ends(&text))
}

/// As `read_text`, but bytes that are not text are replaced instead of refused.
pub fn read_text_lossy(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(with_unix_line_ends(&text))
}

fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
