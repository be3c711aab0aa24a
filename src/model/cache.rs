//! What is slow to make and can be made again: engines, the shim, timings, costs and proofs.
//!
//! An entry is its content, the content's SHA-256, and `SEAL`. With those at the end, a shared
//! library still loads straight from its entry.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Context, Result, fail};
use crate::util::private::{self, folder_of};
use crate::util::state_file::{Access, cannot_write, write_atomically};

/// A change to the entries' format gets a new folder and a new seal.
const FOLDER: &str = "cache-v1";
const SEAL: &[u8] = b"tasuki-cache-1";
const WHERE_IT_IS: &str = "`state_dir` says where the cache is";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cache {
    root: PathBuf,
}

/// A key that changes with any of its parts.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    format!("{:.32x}", hasher.finalize())
}

impl Cache {
    pub fn new(state_dir: &Path) -> Self {
        Self { root: state_dir.join(FOLDER) }
    }

    /// `entry` is a relative path such as `engines/<digest>.plan`.
    pub fn path(&self, entry: &str) -> PathBuf {
        self.root.join(entry)
    }

    pub fn get(&self, entry: &str) -> Option<Vec<u8>> {
        let mut bytes = std::fs::read(self.path(entry)).ok()?;
        let sealed = bytes.strip_suffix(SEAL).and_then(<[u8]>::split_last_chunk::<32>);
        let Some((content, _)) = sealed.filter(|(content, sum)| Sha256::digest(content)[..] == sum[..]) else {
            tracing::warn!("{} is damaged, and will be made again", self.path(entry).display());
            return None;
        };
        bytes.truncate(content.len());
        Some(bytes)
    }

    /// The SHA-256 that an entry states of its content, which is not read.
    pub fn checksum(&self, entry: &str) -> Option<[u8; 32]> {
        let file = File::open(self.path(entry)).ok()?;
        let mut checksum = [0; 32];
        let offset = file.metadata().ok()?.len().checked_sub((checksum.len() + SEAL.len()) as u64)?;
        file.read_exact_at(&mut checksum, offset).ok().map(|()| checksum)
    }

    /// Opens an entry that has no content and no seal, and is only there to be locked.
    pub fn open_lock_file(&self, entry: &str) -> Result<File> {
        let path = self.path(entry);
        let opened = private::create_folder(folder_of(&path)).and_then(|()| private::open_file(&path));
        opened.or_fail(cannot_write(&path)).map_err(|error| error.with_remedy(WHERE_IT_IS))
    }

    /// Fails if an entry of that size would not fit, which is better known before it is made.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.root).or_fail(cannot_write(&self.root))?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free < bytes {
            let [needed, free] = [bytes, free].map(|bytes| bytes as f64 / f64::from(1 << 20));
            let root = self.root.display();
            fail!("{root} needs room for {needed:.1} MiB, and has {free:.1}. Free some of its disk. {WHERE_IT_IS}");
        }
        Ok(())
    }

    pub fn put(&self, entry: &str, content: &[u8]) -> Result<()> {
        let path = self.path(entry);
        write_atomically(&path, Access::Private, |file| {
            let written = [content, &Sha256::digest(content), SEAL].iter().try_for_each(|part| file.write_all(part));
            written.or_fail(format!("cannot write {}", path.display()))
        })
        .map_err(|error| error.with_remedy(WHERE_IT_IS))
    }

    /// The oldest first.
    pub fn entries_in(&self, folder: &str) -> Vec<String> {
        let mut files: Vec<_> = self.path(folder).read_dir().into_iter().flatten().flatten().collect();
        files.sort_by_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
        files.iter().map(|file| format!("{folder}/{}", file.file_name().to_string_lossy())).collect()
    }

    pub fn remove(&self, entry: &str) {
        match std::fs::remove_file(self.path(entry)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", self.path(entry).display());
            }
            _ => {}
        }
    }

    pub fn get_json<T: DeserializeOwned>(&self, entry: &str) -> Option<T> {
        serde_json::from_slice(&self.get(entry)?).ok()
    }

    /// For what is only a saving of time: a failure is logged, and the caller goes on.
    pub fn keep_json(&self, entry: &str, value: &impl Serialize) {
        if let Err(error) = serde_json::to_vec(value).or_fail(entry).and_then(|json| self.put(entry, &json)) {
            tracing::warn!("{error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_or_changed_entry_is_a_miss_and_a_stale_partial_is_harmless() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        cache.put("a/b.plan", b"old").unwrap();
        std::fs::write(cache.path("a/b.plan.partial"), [7; 500]).unwrap();
        cache.put("a/b.plan", b"content").unwrap();
        assert_eq!(cache.get("a/b.plan").unwrap(), b"content");
        assert_eq!(std::fs::read_dir(cache.path("a")).unwrap().count(), 1);

        let whole = std::fs::read(cache.path("a/b.plan")).unwrap();
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            for damaged in [&whole[..index], &changed] {
                std::fs::write(cache.path("a/b.plan"), damaged).unwrap();
                assert_eq!(cache.get("a/b.plan"), None);
            }
        }
    }
}
