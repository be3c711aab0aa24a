//! The state folder of a running appliance: its lock, its privacy, and the small JSON files in it. Each of those
//! files is kept as it should be. A write that has failed is tried again, and a file that has been deleted is written
//! again, and both are reported.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::stop::Stop;
use super::{private, spare_file, state_file};
use crate::error::{Context, Error, Result, refuse};

const LOCK_FILE: &str = "run.lock";
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// That a file has been replaced is reported for this long.
pub const REPLACEMENT_SHOWN_FOR: Duration = Duration::from_secs(3600);
/// Everything that tasuki keeps here has one of these names, perhaps with a suffix after a `.` or a `-`.
const OWN_NAMES: [&str; 13] = [
    LOCK_FILE,
    "cache-v1",
    "commands.json",
    "downloads-v1",
    "history.sqlite",
    "home-assistant.json",
    "hub-pins-v1",
    "impaired.json",
    "restarts",
    "runs-v1",
    "spool.sqlite",
    "totals.json",
    "webhook-spool",
];
/// These are no sign that the folder is shared, but in one that is, they may be another program's.
const AMBIGUOUS_NAMES: [&str; 2] = ["hub", "lost+found"];
const STICKY_BIT: u32 = 0o1000;

/// Clones share everything.
#[derive(Clone)]
pub struct StateFolder(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// This is `None` once the appliance has stopped.
    lock: Mutex<Option<File>>,
    lock_error: Mutex<Option<String>>,
    files: Mutex<BTreeMap<String, Arc<StateFile>>>,
}

/// How one file stands, or several together.
#[derive(Clone, Debug, Default)]
pub struct FileHealth {
    pub is_failing: bool,
    /// Why it cannot be written, or else why it has been replaced within the last hour.
    pub error: Option<String>,
    /// How often it has been deleted or set aside.
    pub replacements: u64,
}

impl StateFolder {
    /// Makes the folder if there is none, and makes it private.
    pub fn lock(path: &Path) -> Result<Self> {
        let lock = Mutex::new(Some(take_lock(path)?));
        Ok(Self(Arc::new(Shared { path: path.into(), lock, lock_error: Mutex::default(), files: Mutex::default() })))
    }

    pub fn unlock(&self) {
        *self.0.lock.lock() = None;
    }

    /// `name` is a path within the folder.
    pub fn file(&self, name: &str) -> Arc<StateFile> {
        let new = || StateFile { path: self.join(name), content: Mutex::default(), faults: Mutex::default() };
        self.0.files.lock().entry(name.into()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// This is the whole work of a thread.
    pub fn keep_repairing(&self, stop: &Stop) {
        while stop.sleep(CHECK_INTERVAL) {
            self.repair();
        }
    }

    pub fn repair(&self) {
        let lock_error = self.renew_lock().err().map(|error| error.to_string());
        let is_locked = lock_error.is_none();
        *self.0.lock_error.lock() = lock_error;
        if is_locked {
            let files: Vec<_> = self.0.files.lock().values().cloned().collect();
            for file in files {
                // The file keeps the error for the status.
                file.repair().ok();
            }
        }
    }

    /// A lock on a file that has been deleted keeps nobody out.
    fn renew_lock(&self) -> Result<()> {
        let mut lock = self.0.lock.lock();
        let Some(held) = &*lock else { return Ok(()) };
        let inode = held.metadata().map(|file| file.ino()).ok();
        if self.join(LOCK_FILE).metadata().map(|file| file.ino()).ok() != inode {
            *lock = Some(take_lock(self)?);
        }
        Ok(())
    }

    /// Returns how the folder and its files stand, but for the one with that name.
    pub fn health_without(&self, left_out: &str) -> FileHealth {
        let mut errors = Vec::from_iter(self.0.lock_error.lock().clone());
        let mut all = FileHealth { is_failing: !errors.is_empty(), ..FileHealth::default() };
        for (_, file) in self.0.files.lock().iter().filter(|(name, _)| *name != left_out) {
            let health = file.health();
            all.is_failing |= health.is_failing;
            all.replacements += health.replacements;
            errors.extend(health.error);
        }
        all.error = errors.into_iter().reduce(|first, second| format!("{first}; {second}"));
        all
    }
}

impl Deref for StateFolder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0.path
    }
}

impl PartialEq for StateFolder {
    fn eq(&self, other: &Self) -> bool {
        self.0.path == other.0.path
    }
}

impl std::fmt::Debug for StateFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.path.fmt(f)
    }
}

fn take_lock(folder: &Path) -> Result<File> {
    let doing = format!("cannot use {} as `state_dir`", folder.display());
    private::create_folder(folder).or_refuse(&doing)?;
    let file = private::open_file(&folder.join(LOCK_FILE)).or_refuse(&doing)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            refuse!("another tasuki is running on {}. Stop it, or give this one its own `state_dir`", folder.display())
        }
        locked => locked.or_fail(doing)?,
    }
    if let Err(error) = make_private(folder) {
        tracing::warn!(
            "other users may be able to read {}, which cannot be made private: {error}. Choose a `state_dir` on a \
             file system that has permissions",
            folder.display()
        );
    }
    Ok(file)
}

/// A folder that holds other things too, such as `.` or `/tmp`, keeps its mode, and so do those things.
fn make_private(folder: &Path) -> io::Result<()> {
    let metadata = folder.metadata()?;
    let mut is_shared = metadata.mode() & STICKY_BIT != 0;
    let mut own = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_own_name(&name) {
            own.push(entry.path());
        } else if !AMBIGUOUS_NAMES.contains(&&*name) {
            is_shared = true;
        }
    }
    if !is_shared {
        private::restrict(folder, &metadata)?;
        own.extend(Some(folder.join("hub")).filter(|hub| hub.exists()));
    }
    own.iter().try_for_each(|path| private::restrict_all(path))
}

fn is_own_name(name: &str) -> bool {
    let mut suffixes = OWN_NAMES.iter().filter_map(|own| name.strip_prefix(own));
    suffixes.any(|suffix| suffix.is_empty() || suffix.starts_with(['.', '-']))
}

pub struct StateFile {
    path: PathBuf,
    /// This is locked while the disk is used, so the status does not read it.
    content: Mutex<Content>,
    faults: Mutex<Faults>,
}

#[derive(Default)]
struct Content {
    /// This is `None` if there should be no file.
    json: Option<Vec<u8>>,
    is_pending: bool,
}

#[derive(Default)]
struct Faults {
    write_error: Option<String>,
    last_replacement: Option<Replacement>,
    replacements: u64,
}

struct Replacement {
    at: Instant,
    cause: String,
}

impl StateFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns what the file should hold, even if that could not be written yet.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let mut content = self.content.lock();
        if content.json.is_none() && !content.is_pending {
            content.json = state_file::read_if_present(&self.path)?;
        }
        Ok(content.json.clone())
    }

    /// Call this as soon as it is known that the file will be written, while the disk still has room.
    pub fn reserve_room(&self) {
        let _content = self.content.lock();
        spare_file::reserve(&self.path);
    }

    /// After an error, the content is written as soon as that works. The same content is not written twice.
    pub fn write(&self, json: Vec<u8>) -> Result<()> {
        self.change(Some(json))
    }

    /// After an error, it is removed as soon as that works.
    pub fn remove(&self) -> Result<()> {
        self.change(None)
    }

    fn change(&self, json: Option<Vec<u8>>) -> Result<()> {
        let mut content = self.content.lock();
        content.is_pending |= content.json != json || json.is_none() && self.path.exists();
        self.notice_deletion(&mut content);
        content.json = json;
        self.store(&mut content)
    }

    /// Makes the file what it should be, if it is not.
    pub fn repair(&self) -> Result<()> {
        let mut content = self.content.lock();
        self.notice_deletion(&mut content);
        self.store(&mut content)
    }

    fn notice_deletion(&self, content: &mut Content) {
        let is_failing = self.faults.lock().write_error.is_some();
        if content.json.is_some() && !is_failing && matches!(self.path.try_exists(), Ok(false)) {
            let cause = format!("{} was deleted while tasuki was running, so it is written again", self.path.display());
            tracing::warn!("{cause}");
            self.note_replacement(cause);
            content.is_pending = true;
        }
    }

    fn store(&self, content: &mut Content) -> Result<()> {
        if !content.is_pending {
            return Ok(());
        }
        let stored = match &content.json {
            Some(json) => spare_file::replace(&self.path, json),
            None => spare_file::remove(&self.path),
        };
        content.is_pending = stored.is_err();
        let stored = stored.or_fail(state_file::cannot_write(&self.path));
        let write_error = stored.as_ref().err().map(Error::to_string);
        let earlier_error = std::mem::replace(&mut self.faults.lock().write_error, write_error);
        match (&stored, earlier_error) {
            (Err(error), None) => tracing::warn!("{error}. It is tried again until that works"),
            (Ok(()), Some(_)) => tracing::info!("{} can be written again", self.path.display()),
            _ => {}
        }
        stored
    }

    /// Renames a file that cannot be used, so that a person can still look into it.
    pub fn set_aside(&self, why: &str) -> Result<()> {
        let mut content = self.content.lock();
        let aside = state_file::set_aside(&self.path, why)?;
        *content = Content::default();
        self.note_replacement(format!("{} has been set aside as {}: {why}", self.path.display(), aside.display()));
        Ok(())
    }

    /// Keeps a copy of a file of which only a part can be used. A full disk must not cost the rest, so this cannot fail.
    pub fn set_copy_aside(&self, why: &str) {
        let path = self.path.display();
        let cause = match state_file::copy_aside(&self.path) {
            Ok(aside) => format!("a copy of {path} has been set aside as {}: {why}", aside.display()),
            Err(error) => format!("{path}: {why}. No copy of it could be set aside: {error}"),
        };
        tracing::warn!("{cause}");
        self.note_replacement(cause);
    }

    fn note_replacement(&self, cause: String) {
        let mut faults = self.faults.lock();
        faults.replacements += 1;
        faults.last_replacement = Some(Replacement { at: Instant::now(), cause });
    }

    pub fn health(&self) -> FileHealth {
        let faults = self.faults.lock();
        let recent =
            faults.last_replacement.as_ref().filter(|replacement| replacement.at.elapsed() < REPLACEMENT_SHOWN_FOR);
        FileHealth {
            is_failing: faults.write_error.is_some(),
            error: faults.write_error.clone().or_else(|| recent.map(|replacement| replacement.cause.clone())),
            replacements: faults.replacements,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_write_that_fails_is_reported_and_made_later() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = StateFolder::lock(temporary.path()).unwrap();
        fs::write(folder.join("restarts"), "").unwrap();
        assert!(folder.file("restarts/yard.json").write(b"1".into()).is_err());
        folder.repair();
        let health = folder.health_without("totals.json");
        assert!(health.is_failing && health.error.unwrap().contains("yard.json"));
        assert!(!folder.health_without("restarts/yard.json").is_failing);

        fs::remove_file(folder.join("restarts")).unwrap();
        folder.repair();
        assert_eq!(fs::read(folder.join("restarts/yard.json")).unwrap(), b"1");
        assert_eq!(folder.health_without("totals.json").error, None);
    }

    #[test]
    fn a_deleted_folder_gets_its_files_and_its_lock_again() {
        let temporary = tempfile::tempdir().unwrap();
        let path = temporary.path().join("state");
        let folder = StateFolder::lock(&path).unwrap();
        fs::write(path.join("only-read.json"), "1").unwrap();
        folder.file("only-read.json").read().unwrap();
        folder.file("written.json").write(b"2".into()).unwrap();
        folder.file("removed.json").write(b"3".into()).unwrap();
        folder.file("removed.json").remove().unwrap();

        fs::remove_dir_all(&path).unwrap();
        folder.repair();
        assert_eq!(fs::read(path.join("only-read.json")).unwrap(), b"1");
        assert_eq!(fs::read(path.join("written.json")).unwrap(), b"2");
        assert!(!path.join("removed.json").exists());
        let health = folder.health_without("totals.json");
        assert!(!health.is_failing && health.replacements == 2 && health.error.unwrap().contains("was deleted"));
        assert!(StateFolder::lock(&path).is_err());
    }
}
