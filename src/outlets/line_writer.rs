//! Writes lines on a thread of its own, so that a slow pipe or disk holds up no live camera.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Context, Result, fail};
use crate::util::queue::BoundedQueue;
use crate::util::supervisor::Supervisor;

const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A longer line counts as this long, so that a few raw outputs of several MiB do not push each other out.
const MAX_COUNTED_BYTES: usize = MAX_QUEUED_BYTES / 128;
/// A recording waits while more than this is queued.
const BACKPRESSURE_BYTES: usize = MAX_QUEUED_BYTES / 16;

struct Line {
    text: Arc<str>,
    is_expendable: bool,
    queued_at: Instant,
}

struct State {
    queue: BoundedQueue<Line>,
    /// When the line that is being written was queued.
    writing: Option<Instant>,
    dropped: u64,
    is_closing: bool,
    /// This is set when the thread has ended, after which nothing more is written.
    outcome: Option<io::Result<()>>,
}

struct Shared {
    state: Mutex<State>,
    line_queued: Condvar,
    line_written: Condvar,
}

pub struct LineWriter {
    name: &'static str,
    shared: Arc<Shared>,
}

impl LineWriter {
    /// `write` gets `None` after the last line.
    pub fn start(
        name: &'static str,
        supervisor: &Supervisor,
        write: impl FnMut(Option<&str>) -> io::Result<()> + Send + 'static,
    ) -> Result<Self> {
        let queue = BoundedQueue::new(MAX_QUEUED_BYTES);
        let state = Mutex::new(State { queue, writing: None, dropped: 0, is_closing: false, outcome: None });
        let shared = Arc::new(Shared { state, line_queued: Condvar::new(), line_written: Condvar::new() });
        let writer = shared.clone();
        supervisor.spawn(name, move || {
            let outcome = writer.write_all(write);
            writer.state.lock().outcome = Some(outcome);
            writer.line_written.notify_all();
            Ok(())
        })?;
        Ok(Self { name, shared })
    }

    pub fn send(&self, text: Arc<str>) {
        self.queue(text, false);
    }

    /// When the queue is full, such a line is dropped before any that came through `send`.
    pub fn send_expendable(&self, text: Arc<str>) {
        self.queue(text, true);
    }

    fn queue(&self, text: Arc<str>, is_expendable: bool) {
        let mut state = self.shared.state.lock();
        if state.outcome.is_some() {
            return;
        }
        let size = text.len().min(MAX_COUNTED_BYTES);
        let line = Line { text, is_expendable, queued_at: Instant::now() };
        state.queue.push_dropping_first(line, size, |line| line.is_expendable);
        let dropped = state.queue.take_dropped();
        if state.dropped == 0 && dropped > 0 {
            tracing::warn!("{} is not keeping up, so lines are being dropped", self.name);
        }
        state.dropped += dropped;
        self.shared.line_queued.notify_one();
    }

    pub fn dropped(&self) -> u64 {
        self.shared.state.lock().dropped
    }

    pub fn wait_for_room(&self, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| state.queue.size() <= BACKPRESSURE_BYTES)
    }

    pub fn wait_until_flushed(&self, queued_by: Instant, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| {
            let oldest = state.writing.or(state.queue.oldest().map(|line| line.queued_at));
            oldest.is_none_or(|queued_at| queued_at > queued_by)
        })
    }

    /// Returns whether the condition held, or the thread had ended, by the deadline.
    fn wait_until(&self, deadline: Instant, condition: impl Fn(&State) -> bool) -> bool {
        let is_waiting = |state: &mut State| state.outcome.is_none() && !condition(state);
        let mut state = self.shared.state.lock();
        self.shared.line_written.wait_while_until(&mut state, is_waiting, deadline);
        !is_waiting(&mut state)
    }

    /// A reader that has gone, such as `head`, is no error.
    pub fn close(&self, deadline: Instant) -> Result<()> {
        self.shared.state.lock().is_closing = true;
        self.shared.line_queued.notify_one();
        self.wait_until(deadline, |_| false);
        let state = self.shared.state.lock();
        if state.dropped > 0 {
            tracing::warn!("{} lines for {} were dropped", state.dropped, self.name);
        }
        let unwritten = state.queue.len() + usize::from(state.writing.is_some());
        match &state.outcome {
            Some(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            Some(outcome) => outcome.as_ref().copied().or_fail(format!("cannot write to {}", self.name)),
            None => fail!("{unwritten} lines were lost, since {} did not take them in time", self.name),
        }
    }
}

impl Shared {
    fn write_all(&self, mut write: impl FnMut(Option<&str>) -> io::Result<()>) -> io::Result<()> {
        let mut state = self.state.lock();
        loop {
            self.line_queued.wait_while(&mut state, |state| state.queue.is_empty() && !state.is_closing);
            let Some(line) = state.queue.pop() else { break };
            state.writing = Some(line.queued_at);
            MutexGuard::unlocked(&mut state, || write(Some(&line.text)))?;
            state.writing = None;
            self.line_written.notify_all();
        }
        drop(state);
        write(None)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, sync_channel};
    use std::time::Duration;

    use super::*;

    /// Each line is written only when the test receives it.
    fn writer_and_reader() -> (LineWriter, Receiver<String>) {
        let (sender, reader) = sync_channel(0);
        let write = move |line: Option<&str>| match line {
            Some(line) => sender.send(line.trim_end().to_string()).map_err(|_| io::ErrorKind::BrokenPipe.into()),
            None => Ok(()),
        };
        (LineWriter::start("the pipe", &Supervisor::default(), write).unwrap(), reader)
    }

    fn long_line(text: &str) -> Arc<str> {
        (text.to_string() + &" ".repeat(MAX_COUNTED_BYTES)).into()
    }

    #[test]
    fn a_slow_reader_holds_a_recording_back_and_loses_results_before_events() {
        let (writer, reader) = writer_and_reader();
        for _ in 0..100 {
            writer.send(long_line("event"));
            writer.send_expendable(long_line("result"));
        }
        let sent_by = Instant::now();
        assert!(!writer.wait_for_room(sent_by) && !writer.wait_until_flushed(sent_by, sent_by));

        let lines: Vec<String> = reader.iter().take(200 - writer.dropped() as usize).collect();
        assert!(lines.len() < 200);
        assert_eq!(lines.iter().filter(|line| *line == "event").count(), 100);
        writer.send("a later line, which nobody reads".into());
        let deadline = Instant::now() + Duration::from_secs(120);
        assert!(writer.wait_for_room(deadline) && writer.wait_until_flushed(sent_by, deadline));
    }

    #[test]
    fn lines_that_are_unwritten_at_the_deadline_are_counted_unless_the_reader_has_gone() {
        let (writer, reader) = writer_and_reader();
        for _ in 0..3 {
            writer.send("event".into());
        }
        assert!(writer.close(Instant::now()).unwrap_err().to_string().starts_with("3 lines were lost"));
        drop(reader);
        writer.close(Instant::now() + Duration::from_secs(120)).unwrap();
    }
}
