//! Files and folders that only their owner may use, whatever the umask. The umask itself is left alone, since it
//! belongs to the program that hosts the library.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::process::geteuid;
use tempfile::TempDir;

const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

/// Also makes the folders above it. One that exists is left as it is.
pub fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_folder(folder_of(path))?;
    match DirBuilder::new().mode(FOLDER_MODE).create(path) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => return Ok(()),
        Err(error) => return Err(error),
    }
    // The umask may have taken the owner's own rights. A file system such as FAT has no modes, and refuses this.
    fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE)).ok();
    if let Ok(folder) = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY).open(path) {
        give_to_owner_of_folder(&folder, path);
    }
    Ok(())
}

/// Opens a file to read and write, and makes it if there is none. A link is not followed, since in a shared folder
/// anyone may have put it there.
pub fn open_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).mode(FILE_MODE).custom_flags(libc::O_NOFOLLOW);
    let file = match options.clone().create_new(true).open(path) {
        Ok(file) => {
            give_to_owner_of_folder(&file, path);
            file
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => options.create(true).open(path)?,
        Err(error) => return Err(error),
    };
    file.set_permissions(Permissions::from_mode(FILE_MODE)).ok();
    Ok(file)
}

pub fn temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().permissions(Permissions::from_mode(FOLDER_MODE)).tempdir()
}

/// Takes all rights to a file or a folder from everyone but its owner. Links, and what belongs to another user, are
/// left as they are.
pub fn restrict(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let is_open = metadata.mode() & GROUP_AND_OTHERS != 0;
    if is_open && is_own(metadata) && (metadata.is_file() || metadata.is_dir()) {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() & !GROUP_AND_OTHERS))?;
    }
    Ok(())
}

/// As `restrict`, and also for everything inside a folder.
pub fn restrict_all(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    restrict(path, &metadata)?;
    if metadata.is_dir() && is_own(&metadata) {
        for entry in path.read_dir()? {
            restrict_all(&entry?.path())?;
        }
    }
    Ok(())
}

pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

fn is_own(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

/// Without this, the service could not read what a command under `sudo` has put into its state folder.
fn give_to_owner_of_folder(created: &File, path: &Path) {
    if geteuid().is_root()
        && let Ok(folder) = folder_of(path).metadata()
        && !is_own(&folder)
    {
        fchown(created, Some(folder.uid()), Some(folder.gid())).ok();
    }
}
