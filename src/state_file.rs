//! Files in the state folder, which a crash must not spoil and nothing may lose.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

/// Renames a file that cannot be used, so that a person can still look into it.
pub fn set_aside(path: &Path, why: &str) -> Result<PathBuf> {
    let mut names = (1..).map(|number| path.with_added_extension(format!("damaged-{number}")));
    let aside = names.find(|name| !name.exists()).unwrap_or_default();
    fs::rename(path, &aside).or_fail(format!("cannot set {} aside", path.display()))?;
    tracing::warn!("{} has been set aside as {}: {why}", path.display(), aside.display());
    Ok(aside)
}

/// A crash at any moment leaves the old file or the new one.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let doing = || format!("cannot write {} (is the folder writable, and has the disk room?)", path.display());
    let folder = path.parent().unwrap_or(Path::new("."));
    // One fixed name, so that what a killed writer left behind is reused rather than piling up.
    let partial = path.with_added_extension("partial");
    let mut file = fs::create_dir_all(folder).and_then(|()| lock_empty(&partial)).or_fail(doing())?;
    let written =
        write(&mut file).and_then(|()| file.sync_all().and_then(|()| fs::rename(&partial, path)).or_fail(doing()));
    if written.is_err() {
        fs::remove_file(&partial).ok();
    }
    written?;
    File::open(folder).and_then(|folder| folder.sync_all()).or_fail(doing())
}

fn lock_empty(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        // The writer that we waited for may have renamed this very file into place.
        let locked = file.metadata()?.ino();
        if fs::metadata(path).is_ok_and(|named| named.ino() == locked) {
            file.set_len(0)?;
            return Ok(file);
        }
    }
}
