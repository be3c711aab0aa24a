//! A source is opened, read and closed on a thread of its own. Drivers and decoders can block in
//! any of the three for ever, and the supervisor must still be able to say so and try again.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::reader::{Opening, READ_TIMEOUT, Read, Reader};
use super::source::{CameraSettings, Source};
use crate::error::{Context, Error, Result};
use crate::util::stop::Stop;

const CLOSED_WITHIN: Duration = Duration::from_secs(3);

/// Threads that have outlived their deadline. It is the process's, since they also outlive a
/// camera that is removed and added again.
static STUCK: Mutex<Vec<(Source, JoinHandle<()>)>> = Mutex::new(Vec::new());

fn count_stuck(is_counted: impl Fn(&Source) -> bool) -> usize {
    let mut stuck = STUCK.lock();
    stuck.retain(|(_, thread)| !thread.is_finished());
    stuck.iter().filter(|(source, _)| is_counted(source)).count()
}

pub fn stuck_threads_of(source: &Source) -> usize {
    count_stuck(|stuck| stuck == source)
}

/// If so, a normal exit would run the libraries' destructors under those threads.
pub fn has_stuck_threads() -> bool {
    count_stuck(|_| true) > 0
}

/// A thread that may never end.
pub struct Worker {
    source: Source,
    thread: JoinHandle<()>,
    /// Closed when the work has ended.
    running: Receiver<()>,
}

impl Worker {
    pub fn spawn(settings: &CameraSettings, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (alive, running) = channel();
        let thread = std::thread::Builder::new().name(format!("read {}", settings.name)).spawn(move || {
            work();
            drop(alive);
        });
        Ok(Self { source: settings.source.clone(), thread: thread.or_fail("cannot start a thread")?, running })
    }

    /// Waits for it until a deadline, and then leaves it behind.
    pub fn finish(self) {
        match self.running.recv_timeout(CLOSED_WITHIN) {
            Err(RecvTimeoutError::Timeout) => STUCK.lock().push((self.source, self.thread)),
            _ => drop(self.thread.join()),
        }
    }
}

pub enum Update {
    Read(Read),
    /// Comes before the first frame.
    Negotiated {
        description: Option<String>,
        max_silence: Duration,
    },
    /// Comes before the source is closed.
    Failed(Error),
}

pub struct Attempt {
    worker: Worker,
    updates: Receiver<Update>,
    abandoned: Stop,
}

impl Attempt {
    pub fn start(opening: &Arc<Opening>, open: fn(&Opening) -> Result<Box<dyn Reader>>) -> Result<Self> {
        // With no room in the channel, a reader is never more than a frame ahead.
        let (sender, updates) = sync_channel(0);
        let abandoned = Stop::default();
        let (own_opening, stop) = (opening.clone(), abandoned.clone());
        let worker = Worker::spawn(&opening.settings, move || match open(&own_opening) {
            Ok(mut reader) => read_until_abandoned(&mut *reader, &sender, &stop),
            Err(error) => drop(sender.send(Update::Failed(error))),
        })?;
        Ok(Self { worker, updates, abandoned })
    }

    /// Waits for `READ_TIMEOUT` at most. `None` means that the thread has panicked.
    pub fn next(&self) -> Option<Update> {
        match self.updates.recv_timeout(READ_TIMEOUT) {
            Ok(update) => Some(update),
            Err(RecvTimeoutError::Timeout) => Some(Update::Read(Read::Nothing)),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    pub fn close(self) {
        self.abandoned.request();
        drop(self.updates);
        self.worker.finish();
    }
}

fn read_until_abandoned(reader: &mut dyn Reader, updates: &SyncSender<Update>, abandoned: &Stop) {
    let mut is_negotiated = false;
    while !abandoned.is_requested() {
        let read = match reader.read(abandoned) {
            Ok(Read::Nothing) => continue,
            Ok(read) => read,
            Err(error) => return drop(updates.send(Update::Failed(error))),
        };
        if !is_negotiated && matches!(read, Read::Frame { .. }) {
            is_negotiated = true;
            let (description, max_silence) = (reader.describe(), reader.max_silence());
            updates.send(Update::Negotiated { description, max_silence }).ok();
        }
        if updates.send(Update::Read(read)).is_err() {
            return;
        }
    }
}
