//! The files behind a database: they are private, what is deleted is erased from them, and their loss is noticed.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Result, Transaction, TransactionBehavior, ffi};

use super::{journal_of, resolve, unused};
use crate::error::Context;
use crate::util::private;

static ZEROS: [u8; 32 << 10] = [0; 32 << 10];

/// The file that a connection has open, which need not be the one that is at its path now.
pub struct DatabaseFile {
    /// This is the path that was asked for, which may be a link to `path`.
    name: PathBuf,
    path: PathBuf,
    opened: Metadata,
}

impl DatabaseFile {
    /// Use this in place of `Connection::open`. It makes the folder and the file if they are missing, makes the file and
    /// its journal private, and turns `secure_delete` on, so that a deleted row is overwritten in the file.
    ///
    /// Then set `journal_mode = PERSIST`, read something, and call `wipe_journal`, since a crash may have come between
    /// a deletion and its wipe.
    pub fn open(name: &Path) -> Result<(Connection, Self)> {
        let path = &resolve(name);
        let opened = Self::create(name, path).and_then(|()| path.metadata()).map_err(failed("cannot open it"))?;
        remove_partial_copy(path);
        make_private(path);
        make_private(&journal_of(path));
        let database = Connection::open(path)?;
        database.execute_batch("PRAGMA secure_delete = ON")?;
        Ok((database, Self { name: name.into(), path: path.into(), opened }))
    }

    /// Makes an empty private file at `path`, unless one is there. SQLite gives a journal its file's mode.
    fn create(name: &Path, path: &Path) -> io::Result<()> {
        // A folder that a link leads to is not made, since it may be on a disk that is not mounted.
        private::create_folder(private::folder_of(name))?;
        // Closing a file drops all of the process's locks on it, so one that exists is not opened here.
        if path.exists() { Ok(()) } else { private::open_file(path).map(drop) }
    }

    /// Returns whether the file has been deleted, renamed or replaced, alone or with its folder. It costs one `stat`,
    /// so ask before each round of writing.
    ///
    /// The connection can then still be read, but its writes fail or reach nobody. Take from it what is to be saved,
    /// and drop it before `open` is called again: SQLite finds a journal by its name, so the two would share one.
    pub fn is_gone(&self) -> bool {
        match self.name.metadata() {
            Ok(named) => named.dev() != self.opened.dev() || named.ino() != self.opened.ino(),
            Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }

    /// Returns the room that its disk has left, which is none if the disk cannot be asked.
    pub fn free_disk_bytes(&self) -> u64 {
        rustix::fs::statvfs(&self.path).map_or(0, |disk| disk.f_bavail * disk.f_frsize)
    }

    /// Call this before reading a file that may be gone. Without an exclusive lock, SQLite refuses to read while it finds
    /// a journal with no file beside it.
    pub fn remove_orphaned_journal(&self) {
        if matches!(self.path.try_exists(), Ok(false)) {
            fs::remove_file(journal_of(&self.path)).ok();
        }
    }

    /// Writes all that a connection to a deleted file can still read into a new file at `name`.
    pub fn restore(database: &Connection, name: &Path) -> crate::error::Result<()> {
        let path = &resolve(name);
        let partial = partial_copy_of(path);
        let doing = format!("cannot save what was deleted to {}", partial.display());
        let copy = || {
            Self::create(name, &partial).or_fail(&doing)?;
            let name = partial.as_os_str().as_encoded_bytes();
            database.execute("VACUUM INTO CAST(? AS TEXT)", [name]).or_fail(&doing)?;
            File::open(&partial).and_then(|file| file.sync_all()).or_fail(&doing)?;
            fs::remove_file(journal_of(path)).ok();
            fs::rename(&partial, path).or_fail(&doing)
        };
        copy().inspect_err(|_| remove_partial_copy(path))
    }

    /// Overwrites the old pages that a persistent journal holds. The journal keeps its blocks, for a full disk.
    ///
    /// Call it after the commit of a deletion or an update that must leave no trace. It reads the whole journal, but
    /// writes only the parts that are not blank, so call it once after several transactions.
    pub fn wipe_journal(&self, database: &Connection) -> Result<()> {
        if !database.is_autocommit() || self.is_gone() {
            return Ok(());
        }
        wipe(&journal_of(&self.path)).map_err(failed("cannot erase its journal"))
    }

    /// Erases what was deleted without `secure_delete`, as by an earlier release, from one part of the file. Begin with
    /// part 0. Returns whether another part follows. The connection must not have `locking_mode = EXCLUSIVE`.
    pub fn erase_unused(&self, database: &Connection, part: u64) -> Result<bool> {
        let failed = failed("cannot erase its free pages");
        // Closing this drops the process's locks on the file, so it outlives the transaction.
        let file = File::options().read(true).write(true).open(&self.path).map_err(&failed)?;
        if self.is_gone() {
            return Err(failed(io::ErrorKind::NotFound.into()));
        }
        let lock = Transaction::new_unchecked(database, TransactionBehavior::Immediate)?;
        let has_more = unused::erase_part(&file, part).map_err(&failed)?;
        lock.rollback()?;
        // Pages in the cache would bring the erased bytes back when they are next written.
        database.execute_batch("PRAGMA shrink_memory")?;
        Ok(has_more)
    }

    /// Lengthens the journal to `bytes`, so that rows can still be deleted once the disk is full. Erasing a page takes a
    /// page of the journal, so one transaction can then delete somewhat less than `bytes`.
    ///
    /// Call it once the file has tables, since SQLite deletes the journal of an empty one.
    pub fn reserve_journal(&self, bytes: u64) -> Result<()> {
        lengthen(&journal_of(&self.path), bytes).map_err(failed("cannot make its journal"))
    }
}

fn partial_copy_of(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

/// A copy that a crash has cut short would keep its snapshots for ever.
fn remove_partial_copy(path: &Path) {
    let partial = partial_copy_of(path);
    fs::remove_file(journal_of(&partial)).ok();
    fs::remove_file(partial).ok();
}

/// Some file systems have no modes. The data is still worth keeping there.
fn make_private(path: &Path) {
    if let Ok(metadata) = path.metadata()
        && let Err(error) = private::restrict(path, &metadata)
    {
        tracing::warn!("other users may be able to read {}, since its mode cannot be set: {error}", path.display());
    }
}

fn wipe(journal: &Path) -> io::Result<()> {
    let journal = match File::options().read(true).write(true).open(journal) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let mut buffer = vec![0; ZEROS.len()];
    let mut offset = 0;
    let mut has_written = false;
    loop {
        let length = journal.read_at(&mut buffer, offset)?;
        if length == 0 {
            break;
        }
        // A commit blanks the header. A journal that has one is needed to roll a transaction back.
        if offset == 0 && buffer[0] != 0 {
            return Err(io::Error::other("a transaction has yet to be rolled back"));
        }
        if buffer[..length] != ZEROS[..length] {
            journal.write_all_at(&ZEROS[..length], offset)?;
            has_written = true;
        }
        offset += length as u64;
    }
    if has_written { journal.sync_data() } else { Ok(()) }
}

fn lengthen(journal: &Path, bytes: u64) -> io::Result<()> {
    let journal = private::open_file(journal)?;
    for offset in (journal.metadata()?.len()..bytes).step_by(ZEROS.len()) {
        let length = (bytes - offset).min(ZEROS.len() as u64);
        journal.write_all_at(&ZEROS[..length as usize], offset)?;
    }
    Ok(())
}

/// The result is never taken for damage, and `is_full` knows a full disk in it.
fn failed(doing: &str) -> impl Fn(io::Error) -> rusqlite::Error {
    move |error| {
        let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let code = if is_full { ffi::SQLITE_FULL } else { ffi::SQLITE_IOERR };
        rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(format!("{doing}: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const SECRET: &str = "a picture of a person";

    fn open_with_a_row(path: &Path) -> (Connection, DatabaseFile) {
        let (database, file) = DatabaseFile::open(path).unwrap();
        database.execute_batch("PRAGMA journal_mode = PERSIST; CREATE TABLE IF NOT EXISTS rows (text)").unwrap();
        database.execute("INSERT INTO rows VALUES (?)", [SECRET.repeat(1000)]).unwrap();
        (database, file)
    }

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().mode() & 0o777
    }

    fn holds_the_secret(path: &Path) -> bool {
        String::from_utf8_lossy(&fs::read(path).unwrap()).contains(SECRET)
    }

    #[test]
    fn new_and_existing_files_are_private() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state/file");
        let files = [path.clone(), journal_of(&path)];
        for _ in 0..2 {
            open_with_a_row(&path);
            for file in &files {
                assert_eq!(mode(file), 0o600);
                fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
            }
        }
        assert_eq!(mode(&folder.path().join("state")), 0o700);
    }

    #[test]
    fn a_deleted_row_is_erased_and_the_journal_keeps_its_size() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let journal = journal_of(&path);
        let (database, file) = open_with_a_row(&path);
        file.reserve_journal(100_000).unwrap();
        database.execute("DELETE FROM rows", []).unwrap();
        assert!(!holds_the_secret(&path) && holds_the_secret(&journal));
        file.wipe_journal(&database).unwrap();
        assert_eq!(fs::read(&journal).unwrap(), vec![0; 100_000]);

        fs::write(&journal, SECRET).unwrap();
        file.wipe_journal(&database).unwrap_err();
        assert!(holds_the_secret(&journal), "a journal with a header is left for the rollback");
    }

    #[test]
    fn a_file_that_is_deleted_or_replaced_is_gone() {
        let removals: [fn(&Path); 3] = [
            |path| fs::remove_file(path).unwrap(),
            |path| fs::remove_dir_all(path.parent().unwrap()).unwrap(),
            |path| fs::remove_file(path).and_then(|()| fs::write(path, "")).unwrap(),
        ];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state/file");
        for remove in removals {
            let (_database, file) = open_with_a_row(&path);
            assert!(!file.is_gone());
            remove(&path);
            assert!(file.is_gone());
        }
    }
}
