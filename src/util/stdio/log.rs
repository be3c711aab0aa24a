//! The log. While the appliance runs, lines wait in a bounded queue for a thread of their own, so
//! that a reader who has stopped reading stops no camera and no model.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::descriptors::redirect;
use crate::util::progress::between_bars;

const MAX_QUEUED_BYTES: usize = 1 << 20;
/// This is short, so that a reader who has stopped reading does not delay the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(150);

#[derive(Default)]
struct Queue {
    /// The first stays here until it has been written.
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Counts the lines that have been dropped since the last one that was queued.
    dropped: u64,
}

/// `None` while lines are written by whoever logs them.
static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);
static CHANGED: Condvar = Condvar::new();

impl Queue {
    fn push(&mut self, line: &[u8]) {
        if self.bytes + line.len() > MAX_QUEUED_BYTES {
            self.dropped += 1;
            return;
        }
        self.report_dropped();
        self.bytes += line.len();
        self.lines.push_back(line.into());
    }

    fn report_dropped(&mut self) {
        if self.dropped > 0 {
            let note = format!("{} lines of the log were dropped here, as it was not being read\n", self.dropped);
            self.bytes += note.len();
            self.dropped = 0;
            self.lines.push_back(note.into());
        }
    }

    fn remove_written_line(&mut self) {
        self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
        if self.lines.is_empty() {
            self.report_dropped();
        }
    }
}

pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(queue) = &mut *QUEUE.lock() {
            queue.push(bytes);
            CHANGED.notify_all();
            return Ok(bytes.len());
        }
        between_bars(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// From here on, logging never waits for a reader.
pub fn queue_the_log() {
    let Ok(stderr) = io::stderr().as_fd().try_clone_to_owned().map(File::from) else { return };
    let is_pipe = stderr.metadata().is_ok_and(|stderr| stderr.file_type().is_fifo());
    // Nobody can stop reading a file, and what is written at once is there even after a crash.
    if stderr.metadata().is_ok_and(|stderr| stderr.is_file()) {
        return;
    }
    let writer = std::thread::Builder::new().name("log".into()).spawn(move || write_lines(stderr));
    if writer.is_err() {
        return;
    }
    *QUEUE.lock() = Some(Queue::default());
    // Libraries write to descriptor 2 themselves. Opened anew, a pipe can be made to drop what does
    // not fit, for them alone.
    if is_pipe
        && let Ok(non_blocking) = File::options().write(true).custom_flags(libc::O_NONBLOCK).open("/proc/self/fd/2")
    {
        redirect(libc::STDERR_FILENO, &non_blocking);
    }
}

fn write_lines(mut stderr: File) {
    let has_bars = stderr.is_terminal();
    loop {
        let mut queue = QUEUE.lock();
        let Some(line) = queue.as_ref().and_then(|queue| queue.lines.front()).cloned() else {
            CHANGED.wait(&mut queue);
            continue;
        };
        drop(queue);
        // A log that cannot be written has nowhere to say so.
        let mut write = || drop(stderr.write_all(&line));
        if has_bars {
            between_bars(write)
        } else {
            write()
        }
        if let Some(queue) = &mut *QUEUE.lock() {
            queue.remove_written_line();
        }
        CHANGED.notify_all();
    }
}

/// Gives what is queued a moment to be written. Only a reader that has stopped loses lines by this.
pub fn flush_log() {
    let mut queue = QUEUE.lock();
    let has_lines = |queue: &mut Option<Queue>| queue.as_ref().is_some_and(|queue| !queue.lines.is_empty());
    CHANGED.wait_while_for(&mut queue, has_lines, FLUSH_TIMEOUT);
}

/// Ends the process without running the libraries' destructors, for when threads are stuck inside them.
#[expect(clippy::disallowed_methods, reason = "the log has been flushed")]
pub fn exit_now(status: u8) -> ! {
    flush_log();
    signal_hook::low_level::exit(status.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_beyond_the_limit_are_dropped_and_counted_in_their_place() {
        let mut queue = Queue::default();
        for _ in 0..7 {
            queue.push(&vec![b'x'; MAX_QUEUED_BYTES / 4]);
        }
        for _ in 0..4 {
            queue.remove_written_line();
        }
        assert_eq!(queue.lines, [b"3 lines of the log were dropped here, as it was not being read\n"]);
    }
}
