//! What a Rust program does for itself before its first start: it sets up the log, and says who builds engines.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use crate::call::{Error, Result};

const PROGRAM_NAME: &str = "tasuki";

pub fn prepare_process() -> Result<()> {
    let level = match std::env::var("TASUKI_LOG").unwrap_or_default().as_str() {
        "" => LevelFilter::INFO,
        word => word.parse().map_err(|_| Error::invalid("TASUKI_LOG must be off, error, warn, info or debug"))?,
    };
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level);
    // This fails only if an earlier start has set the log up.
    log.with_target(false).with_ansi(false).log_internal_errors(false).try_init().ok();
    rust_library::build_with(find_program());
    Ok(())
}

/// The program that was built or installed together with this library comes before any other. Where there is none,
/// the usual place is returned, and a build that needs it says so.
fn find_program() -> PathBuf {
    if let Some(named) = std::env::var_os("TASUKI_PROGRAM") {
        return named.into();
    }
    let mut folders = Vec::new();
    if let Some(library) = library_path() {
        folders.extend(["", "../bin", "../../bin"].map(|relative| library.with_file_name(relative)));
    }
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let mut programs = folders.iter().filter_map(|folder| folder.join(PROGRAM_NAME).canonicalize().ok());
    programs.find(|path| path.is_file()).unwrap_or_else(|| PathBuf::from("/usr/bin").join(PROGRAM_NAME))
}

fn library_path() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, which `dladdr` only writes to. The name that it gives ends with a zero,
    // and lives for as long as this library is loaded.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(library_path as *const libc::c_void, &mut info) == 0 || info.dli_fname.is_null() {
            return None;
        }
        CStr::from_ptr(info.dli_fname)
    };
    std::fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}
