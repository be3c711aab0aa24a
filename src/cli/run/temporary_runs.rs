//! Where the runs that have no configuration file listen, so that `tasuki status` can find them.
//!
//! Each has a file with its address in the default state folder, and keeps that file locked for as long as it lives.

use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::util::private;

/// A change to the format gets a new folder.
const FOLDER: &str = "runs-v1";

/// The run can be found until the returned file is dropped.
pub fn register(state_dir: &Path, address: SocketAddr) -> io::Result<NamedTempFile> {
    let folder = state_dir.join(FOLDER);
    private::create_folder(&folder)?;
    // Listing them also clears away those of runs that were killed.
    addresses(state_dir);
    let mut file = tempfile::Builder::new().prefix("run-").tempfile_in(folder)?;
    file.as_file().lock()?;
    file.write_all(address.to_string().as_bytes())?;
    Ok(file)
}

/// The latest run comes first.
pub fn addresses(state_dir: &Path) -> Vec<SocketAddr> {
    let mut running = Vec::new();
    for entry in state_dir.join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let Ok(file) = File::open(entry.path()) else { continue };
        // A file with no address yet may not be locked yet either.
        let Some(address) = io::read_to_string(&file).ok().and_then(|text| text.parse().ok()) else { continue };
        if file.try_lock_shared().is_ok() {
            std::fs::remove_file(entry.path()).ok();
        } else {
            running.push((file.metadata().and_then(|metadata| metadata.modified()).ok(), address));
        }
    }
    running.sort();
    running.into_iter().rev().map(|(_, address)| address).collect()
}
