//! Tells which files a program has written to and has not closed yet, as when a copy over the network has stalled.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// Files that are not named yet are remembered too, since the next change may name them.
const MAX_UNFINISHED: usize = 4096;

/// How inotify names a file in an event.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    watch: i32,
    /// This is set if the watch is on the file's folder.
    name: Option<OsString>,
}

pub struct Writers {
    inotify: OwnedFd,
    unfinished: BTreeSet<Subject>,
}

impl Writers {
    pub fn new() -> std::io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, unfinished: BTreeSet::new() })
    }

    /// Returns those of the files that have been written to and not closed. Only writes since the first call with a
    /// path in the same folder are known.
    pub fn unfinished<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<&'a PathBuf> {
        let subjects: Vec<(&PathBuf, Vec<Subject>)> = paths.map(|path| (path, self.watch(path))).collect();
        self.read_events();
        let is_unfinished = |subjects: &[Subject]| subjects.iter().any(|subject| self.unfinished.contains(subject));
        subjects.into_iter().filter(|(_, subjects)| is_unfinished(subjects)).map(|(path, _)| path).collect()
    }

    /// Only its folder tells of a file that is made anew, and only the file itself of one that is mounted alone in a
    /// container. What does not exist yet is watched at a later call.
    fn watch(&self, path: &Path) -> Vec<Subject> {
        let events = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::DELETE | WatchFlags::MOVE;
        let real_path = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
        let mut subjects = Vec::new();
        if let Ok(watch) = inotify::add_watch(&self.inotify, real_path.with_file_name(""), events) {
            subjects.push(Subject { watch, name: real_path.file_name().map(OsString::from) });
        }
        if let Ok(watch) = inotify::add_watch(&self.inotify, &real_path, events) {
            subjects.push(Subject { watch, name: None });
        }
        subjects
    }

    fn read_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| OsString::from_vec(name.to_bytes().into()));
            let subject = Subject { watch: event.wd(), name };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) || self.unfinished.len() > MAX_UNFINISHED {
                // A close may be among the lost events, and waiting for it would hold every change back for good.
                self.unfinished.clear();
            } else if event.events().contains(ReadFlags::MODIFY) {
                self.unfinished.insert(subject);
            } else {
                self.unfinished.remove(&subject);
            }
        }
    }
}
