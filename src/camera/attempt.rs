//! A source is opened, read and closed on a thread of its own. Drivers and decoders can block in
//! any of the three for ever, and the supervisor must still be able to say so and try again.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::reader::{OpenContext, READ_TIMEOUT, Read, Reader};
use super::source::{CameraSettings, Source};
use crate::error::{Context, Error, Result};
use crate::util::stop::Stop;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// The threads that did not end within `CLOSE_TIMEOUT`. The list is global, since they also outlive a
/// camera that is removed and added again.
static STUCK_THREADS: Mutex<Vec<ReaderThread>> = Mutex::new(Vec::new());

fn count_stuck(is_counted: impl Fn(&Source) -> bool) -> usize {
    let mut stuck = STUCK_THREADS.lock();
    stuck.retain(|reader| !reader.thread.is_finished());
    stuck.iter().filter(|reader| is_counted(&reader.source)).count()
}

pub fn stuck_threads_of(source: &Source) -> usize {
    count_stuck(|stuck| stuck == source)
}

/// With stuck threads, a normal exit would run the destructors of libraries that those threads are still in.
pub fn has_stuck_threads() -> bool {
    count_stuck(|_| true) > 0
}

/// A thread that reads a source, and that may never end.
pub struct ReaderThread {
    source: Source,
    thread: JoinHandle<()>,
    /// This channel is closed when the work has ended.
    running: Receiver<()>,
}

impl ReaderThread {
    pub fn spawn(settings: &CameraSettings, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (alive, running) = channel();
        let thread = std::thread::Builder::new().name(format!("read {}", settings.name)).spawn(move || {
            work();
            drop(alive);
        });
        Ok(Self { source: settings.source.clone(), thread: thread.or_fail("cannot start a thread")?, running })
    }

    /// Joins the thread, or leaves it behind as stuck after `CLOSE_TIMEOUT`.
    pub fn finish(self) {
        match self.running.recv_timeout(CLOSE_TIMEOUT) {
            Err(RecvTimeoutError::Timeout) => STUCK_THREADS.lock().push(self),
            _ => drop(self.thread.join()),
        }
    }
}

pub enum Update {
    Read(Read),
    /// This comes before the first frame.
    Negotiated {
        description: Option<String>,
        max_silence: Duration,
    },
    /// This comes before the source is closed, since closing can block.
    Failed(Error),
}

pub struct Attempt {
    reader_thread: ReaderThread,
    updates: Receiver<Update>,
    abandoned: Stop,
}

impl Attempt {
    pub fn start(context: &Arc<OpenContext>, open: fn(&OpenContext) -> Result<Box<dyn Reader>>) -> Result<Self> {
        // With no room in the channel, a reader is never more than a frame ahead.
        let (sender, updates) = sync_channel(0);
        let abandoned = Stop::default();
        let own_context = context.clone();
        let stop = abandoned.clone();
        let reader_thread = ReaderThread::spawn(&context.settings, move || match open(&own_context) {
            Ok(mut reader) => read_until_abandoned(&mut *reader, &sender, &stop),
            Err(error) => drop(sender.send(Update::Failed(error))),
        })?;
        Ok(Self { reader_thread, updates, abandoned })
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
        self.reader_thread.finish();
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
            updates.send(Update::Negotiated { description: reader.describe(), max_silence: reader.max_silence() }).ok();
        }
        let sent = updates.send(Update::Read(read));
        if sent.is_err() {
            return;
        }
    }
}
