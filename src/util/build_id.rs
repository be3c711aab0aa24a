//! Tells one build of tasuki from another, which its version number does not.

use std::fs::File;
use std::io;
use std::sync::LazyLock;

use flate2::CrcWriter;

/// The length and checksum of the program's file, as not every linker records an id in it. Where the file cannot be
/// read, each process counts as a build of its own.
pub fn build_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| checksum().unwrap_or_else(|_| format!("{:x}", fastrand::u64(..))));
    &ID
}

fn checksum() -> io::Result<String> {
    let mut program = File::open(super::child::program_file())?;
    let mut writer = CrcWriter::new(io::sink());
    let length = io::copy(&mut program, &mut writer)?;
    Ok(format!("{length:x}-{:08x}", writer.crc().sum()))
}
