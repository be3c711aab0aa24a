//! Replaces a small file as a whole, even on a full disk. The new content is written over a spare file that has its
//! room already, and then the two change names, so no block is given up that another writer could take.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FallocateFlags, RenameFlags, fallocate, fstatvfs, renameat_with};

use super::private::{self, folder_of};

/// A file has room for twice its content, and for this share of its disk, within these bounds.
const SHARE_OF_DISK: u64 = 8192;
const MIN_EXTRA_ROOM: u64 = 2 << 10;
const MAX_EXTRA_ROOM: u64 = 256 << 10;

fn spare_of(path: &Path) -> PathBuf {
    path.with_added_extension("spare")
}

/// A file that does not exist yet needs this one too, since its first write leaves no old file to be the spare.
fn second_spare_of(path: &Path) -> PathBuf {
    path.with_added_extension("spare-2")
}

/// Takes room for the coming writes, as far as the disk has any.
pub fn reserve(path: &Path) {
    let length = path.metadata().map_or(0, |file| file.len());
    let other = match File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => private::open_file(&second_spare_of(path)),
        opened => opened,
    };
    for file in [private::open_file(&spare_of(path)), other].into_iter().flatten() {
        take_room(&file, room_for(length, &file));
    }
}

/// A crash at any moment leaves the old content or the new one. The file may get spaces at its end.
pub fn replace(path: &Path, json: &[u8]) -> io::Result<()> {
    let folder = folder_of(path);
    private::create_folder(folder)?;
    let spare = spare_of(path);
    // The spare was the file itself before, so it may be a link that someone has made, as for a backup.
    if spare.symlink_metadata().is_ok_and(|spare| spare.is_symlink() || spare.nlink() > 1) {
        fs::remove_file(&spare)?;
    }
    overwrite(&private::open_file(&spare)?, json)?;
    // Some file systems cannot exchange names.
    let is_exchanged = path.is_file() && renameat_with(CWD, &spare, CWD, path, RenameFlags::EXCHANGE).is_ok();
    if !is_exchanged {
        fs::rename(&spare, path)?;
        fs::rename(second_spare_of(path), &spare).ok();
    }
    File::open(folder)?.sync_all()?;
    reserve(path);
    Ok(())
}

/// A file that is not there is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn overwrite(file: &File, json: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let length = json.len() as u64;
    let room = room_for(length, file);
    take_room(file, room);
    let mut padded = json.to_vec();
    // Cutting a file short gives up the room beyond its end, so that is done only where enough is left.
    if old_length > room {
        file.set_len(room)?;
    }
    padded.resize(old_length.clamp(length, room) as usize, b' ');
    file.write_all_at(&padded, 0)?;
    file.sync_all()
}

fn room_for(length: u64, file: &File) -> u64 {
    let disk_bytes = fstatvfs(file).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
    2 * length + (disk_bytes / SHARE_OF_DISK).clamp(MIN_EXTRA_ROOM, MAX_EXTRA_ROOM)
}

fn take_room(file: &File, room: u64) {
    // Asking again for room that a file has would change its time, as if it had been written.
    if file.metadata().is_ok_and(|file| file.blocks() * 512 < room) {
        // The write itself will tell if there is no room, and some file systems cannot reserve any.
        fallocate(file, FallocateFlags::KEEP_SIZE, 0, room).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_content_reads_back_whatever_came_before_and_a_linked_backup_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("totals.json");
        let backup = folder.path().join("backup");
        reserve(&path);
        replace(&path, b"[1]").unwrap();
        fs::hard_link(&path, &backup).unwrap();
        for length in [400_000, 5, 70, 3, 40_000, 0, 9] {
            let content = serde_json::json!("x".repeat(length));
            replace(&path, content.to_string().as_bytes()).unwrap();
            assert_eq!(serde_json::from_slice::<serde_json::Value>(&fs::read(&path).unwrap()).unwrap(), content);
        }
        assert_eq!(fs::read(backup).unwrap(), b"[1]");
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}
