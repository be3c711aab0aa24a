//! Writes lines on a thread of its own, so that a slow pipe or disk holds nobody up.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Context, Result};
use crate::util::supervisor::Supervisor;

const LINES_QUEUED: usize = 4096;

pub struct LineWriter {
    name: &'static str,
    /// `None` ends the thread.
    lines: SyncSender<Option<String>>,
    ended: Mutex<Receiver<io::Result<()>>>,
    dropped: AtomicU64,
}

impl LineWriter {
    /// `write` gets `None` after the last line. After an error, nothing more is written.
    pub fn start(
        name: &'static str,
        supervisor: &Supervisor,
        mut write: impl FnMut(Option<&str>) -> io::Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (lines, queue) = sync_channel::<Option<String>>(LINES_QUEUED);
        let (outcome, ended) = sync_channel(1);
        supervisor.spawn(name, move || {
            let written = queue.iter().map_while(|line| line).try_for_each(|line| write(Some(&line)));
            outcome.send(written.and_then(|()| write(None))).ok();
            Ok(())
        })?;
        Ok(Self { name, lines, ended: Mutex::new(ended), dropped: AtomicU64::new(0) })
    }

    pub fn send(&self, line: String) {
        if matches!(self.lines.try_send(Some(line)), Err(TrySendError::Full(_)))
            && self.dropped.fetch_add(1, Relaxed) == 0
        {
            tracing::warn!("{} is not keeping up, so lines are being dropped", self.name);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Gives the lines that are queued until `deadline` to be written.
    /// A reader that has gone, such as `head`, is no error.
    pub fn finish(&self, deadline: Instant) -> Result<()> {
        if self.dropped() > 0 {
            tracing::warn!("{} lines for {} were dropped", self.dropped(), self.name);
        }
        let (ended, mut is_told) = (self.ended.lock(), false);
        while Instant::now() < deadline {
            is_told = is_told || self.lines.try_send(None).is_ok();
            match ended.recv_timeout(Duration::from_millis(10)) {
                Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => break,
                Ok(written) => return written.or_fail(format!("cannot write to {}", self.name)),
                Err(_) => {}
            }
        }
        Ok(())
    }
}
