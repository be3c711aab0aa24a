//! The history as an outlet: it queues events for the writer's thread, and answers queries.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rusqlite::Connection;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::query::{self, Cursor, Filter, Hour, Page};
use super::record::Record;
use super::writer::{Shared, State, Wanted, Writer};
use crate::error::{Error, Result, fail};
use crate::outlets::outlet::{Commit, Outlet};
use crate::outlets::{Metrics, Outgoing, OutletSettings, TelemetryMessage};
use crate::util::sqlite::is_damage;
use crate::util::supervisor::{Supervisor, Thread};

#[derive(Clone, Debug, Serialize)]
pub struct HistoryStatus {
    pub bytes: u64,
    pub limit_bytes: u64,
    /// Events that have not been stored yet.
    pub waiting: usize,
    /// Events that could not be stored.
    pub dropped: u64,
    pub error: Option<String>,
}

pub struct History {
    pub(super) shared: Arc<Shared>,
    /// `None` in tests that step the writer by hand.
    pub(super) thread: Option<Thread>,
}

impl History {
    /// Nothing is opened before the first change.
    pub fn start(state_dir: &Path, supervisor: &Supervisor) -> Result<Arc<Self>> {
        let writer = Writer::new(state_dir);
        let shared = writer.shared.clone();
        let thread = supervisor.spawn("history", move || {
            writer.run();
            Ok(())
        })?;
        Ok(Arc::new(Self { shared, thread: Some(thread) }))
    }

    pub(super) fn configure(&self, wanted: Wanted) {
        let mut state = self.shared.state.lock();
        state.wanted = wanted;
        state.wanted_since = Instant::now();
        self.wake_writer(&mut state);
    }

    fn wake_writer(&self, state: &mut State) {
        state.is_urgent = true;
        self.shared.writer_needed.notify_one();
    }

    /// Returns `None` without `[history]`.
    pub(super) fn status(&self) -> Option<HistoryStatus> {
        let state = self.shared.state.lock();
        Some(HistoryStatus {
            bytes: state.used_bytes,
            limit_bytes: state.wanted.settings.as_ref()?.limit,
            waiting: state.unstored(),
            dropped: state.dropped,
            error: state.error.clone(),
        })
    }

    pub fn page(&self, filter: &Filter, after: Option<Cursor>, limit: usize) -> Result<Page> {
        self.read(|database| query::page(database, filter, after, limit))
    }

    pub fn hours(&self, filter: &Filter) -> Result<Vec<Hour>> {
        self.read(|database| query::hours(database, filter))
    }

    pub fn snapshot(&self, id: i64) -> Result<Option<Vec<u8>>> {
        self.read(|database| query::snapshot(database, id))
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut storage = self.shared.storage.lock();
        let Some(store) = &storage.store else {
            let cause = self.shared.state.lock().error.clone();
            fail!("the history is not open: {}", cause.as_deref().unwrap_or("it is starting"))
        };
        read(&store.database).map_err(|error| {
            if is_damage(&error) {
                storage.damage = Some(error.to_string());
            }
            Error::failure(error).about("cannot read the history")
        })
    }

    /// Returns whether the condition held by the deadline, or storing fails and waiting would not help.
    fn wait_until(&self, deadline: Instant, condition: impl Fn(&State) -> bool) -> bool {
        let is_waiting = |state: &mut State| !state.is_failing && !condition(state);
        let mut state = self.shared.state.lock();
        if is_waiting(&mut state) {
            self.wake_writer(&mut state);
            self.shared.batch_done.wait_while_until(&mut state, is_waiting, deadline);
        }
        !is_waiting(&mut state)
    }
}

impl Outlet for History {
    /// A file that cannot be opened refuses no change: the writer reports that, and tries again.
    fn prepare(&self, settings: &OutletSettings) -> Result<Commit<'_>> {
        let wanted = Wanted { settings: settings.history.clone(), spools: settings.spools() };
        Ok(Box::new(|_| self.configure(wanted)))
    }

    fn take(&self, outgoing: &Outgoing) {
        let Some(record) = Record::of(outgoing) else { return };
        let mut state = self.shared.state.lock();
        state.push(record);
        if state.has_full_batch() && !state.is_failing {
            self.wake_writer(&mut state);
        }
    }

    fn wait_for_room(&self, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| !state.has_full_batch())
    }

    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| state.oldest_unstored().is_none_or(|queued_at| queued_at > taken_by))
    }

    fn add_status(&self, fields: &mut Map<String, Value>) {
        fields.insert("history".into(), json!(self.status()));
    }

    fn add_metrics(&self, _message: &TelemetryMessage, metrics: &mut Metrics) {
        let Some(status) = self.status() else { return };
        metrics.add("history_up", "Whether the history works", &[], f64::from(status.error.is_none()));
        metrics.add("history_bytes", "What the history holds", &[], status.bytes as f64);
        metrics.add("history_dropped_events_total", "Events that could not be stored", &[], status.dropped as f64);
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.shared.state.lock().deadline = Some(deadline);
        self.shared.writer_needed.notify_one();
        if let Some(thread) = &self.thread {
            thread.join_until(deadline);
        }
        // Without `[history]`, the events were never meant to outlast the process.
        let Some(HistoryStatus { waiting, dropped, error, .. }) = self.status() else { return Ok(()) };
        if dropped > 0 {
            tracing::warn!("the history dropped {dropped} events that it could not store in time");
        }
        if waiting > 0 {
            let cause = error.as_deref().unwrap_or("the disk is too slow");
            fail!("{waiting} events were lost, since the history could not store them: {cause}");
        }
        Ok(())
    }
}
