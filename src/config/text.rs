//! Text files as editors really save them.

use std::io::Read;
use std::path::Path;

use crate::error::{Context, Result, refuse};

const MAX_BYTES: u64 = 1 << 20;

/// UTF-8 or UTF-16, with or without a byte order mark, and with any line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .or_refuse(format!("cannot read {}", path.display()))?;
    if bytes.len() as u64 > MAX_BYTES {
        refuse!("{} is larger than the limit of 1 MiB for a configuration or label file", path.display());
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().map(|pair| unit(*pair))).collect::<Result<String, _>>().ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => std::str::from_utf8(&bytes).ok().map(String::from),
    };
    let Some(text) = text else {
        let valid = std::str::from_utf8(&bytes).map_or_else(|error| error.valid_up_to(), str::len);
        let line = 1 + bytes[..valid].iter().filter(|byte| **byte == b'\n').count();
        refuse!("{}:{line}: the file is neither UTF-8 nor UTF-16. Save it as UTF-8", path.display());
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
