//! Files in the state folder, which a crash must not spoil and nothing may lose.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::private::{self, folder_of};
use crate::error::{Context, Result};

/// Returns `None` if there is no such file, as on the first start.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).or_refuse(format!("cannot read {}", path.display())),
    }
}

/// Renames a file that cannot be used, so that a person can still look into it.
pub fn set_aside(path: &Path, why: &str) -> Result<PathBuf> {
    let aside = free_name_beside(path);
    fs::rename(path, &aside).or_fail(format!("cannot set {} aside", path.display()))?;
    tracing::warn!("{} has been set aside as {}: {why}", path.display(), aside.display());
    Ok(aside)
}

/// Returns where the copy is.
pub fn copy_aside(path: &Path) -> io::Result<PathBuf> {
    let aside = free_name_beside(path);
    io::copy(&mut File::open(path)?, &mut private::open_file(&aside)?)?;
    Ok(aside)
}

fn free_name_beside(path: &Path) -> PathBuf {
    let mut names = (1..).map(|number| path.with_added_extension(format!("damaged-{number}")));
    names.find(|name| !name.exists()).unwrap_or_default()
}

/// Who may use a new file, and the folders that are made for it.
#[derive(Clone, Copy)]
pub enum Access {
    Private,
    /// The umask decides, as it should in a folder that other programs use too.
    Shared,
}

/// A crash at any moment leaves the old file or the new one.
pub fn write_atomically(path: &Path, access: Access, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut partial = Partial::open(path, access)?;
    let written = partial.file.set_len(0).or_fail(cannot_write(path)).and_then(|()| write(&mut partial.file));
    let moved = written.and_then(|()| partial.move_into_place());
    if moved.is_err() {
        fs::remove_file(partial_path(path)).ok();
    }
    moved
}

/// A file on its way into place, with whatever an earlier writer left in it. It is locked while this lives.
pub struct Partial {
    pub file: File,
    destination: PathBuf,
}

impl Partial {
    pub fn open(destination: &Path, access: Access) -> Result<Self> {
        let file = lock(&partial_path(destination), access);
        Ok(Self { file: file.or_fail(cannot_write(destination))?, destination: destination.into() })
    }

    pub fn move_into_place(&self) -> Result<()> {
        let path = &self.destination;
        self.file.sync_all().and_then(|()| fs::rename(partial_path(path), path)).or_fail(cannot_write(path))?;
        File::open(folder_of(path)).and_then(|folder| folder.sync_all()).or_fail(cannot_write(path))
    }
}

/// One fixed name, so that what a killed writer left behind is reused rather than piling up.
fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (is the folder writable, and has the disk room?)", path.display())
}

fn open(path: &Path, access: Access) -> io::Result<File> {
    match access {
        Access::Private => {
            private::create_folder(folder_of(path))?;
            private::open_file(path)
        }
        Access::Shared => {
            fs::create_dir_all(folder_of(path))?;
            File::options().read(true).write(true).create(true).truncate(false).open(path)
        }
    }
}

fn lock(path: &Path, access: Access) -> io::Result<File> {
    loop {
        let file = open(path, access)?;
        file.lock()?;
        // The writer that we waited for may have renamed this very file into place.
        let locked = file.metadata()?.ino();
        if fs::metadata(path).is_ok_and(|named| named.ino() == locked) {
            return Ok(file);
        }
    }
}
