//! The history as an outlet: it queues events for the writer's thread, and answers queries.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;
use parking_lot::MutexGuard;
use rusqlite::Connection;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::counts::{Counts, Field, HourTally};
use super::losses::Losses;
use super::migration;
use super::query::{self, Cursor, Filter, Page};
use super::record::Record;
use super::report::{CountReport, Period, ReportTally};
use super::state::{State, Wanted};
use super::sums::Collector;
use super::whole_since::WholeSince;
use super::writer::{Shared, Writer};
use crate::error::{Error, Result, fail, refuse};
use crate::outlets::outlet::{Commit, Outlet};
use crate::outlets::{Metrics, Outgoing, OutletSettings, TelemetryMessage};
use crate::pipeline::ModelStatus;
use crate::util::sqlite::is_damage;
use crate::util::supervisor::{Supervisor, Thread};
use crate::vision::PlaceName;

#[derive(Clone, Debug, Serialize)]
pub struct HistoryStatus {
    pub bytes: u64,
    pub limit_bytes: u64,
    /// Events that have not been stored yet.
    pub waiting: usize,
    #[serde(flatten)]
    pub losses: Losses,
    pub whole_since: WholeSince,
    pub migrating: bool,
    /// How often the file was lost and a new one took its place.
    pub replaced: u64,
    /// It stores what it should now. `error` may also tell of the past, or of what is to come.
    pub up: bool,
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
        let mut whole_since = state.health.whole_since;
        whole_since.merge(state.unsaved.whole_since());
        Some(HistoryStatus {
            bytes: state.health.used_bytes,
            limit_bytes: state.wanted.settings.as_ref()?.limit,
            waiting: state.unstored(),
            losses: Losses { unsummed_events: state.unsaved.dropped, ..state.losses },
            whole_since,
            migrating: state.health.is_migrating,
            replaced: state.replaced,
            up: state.health.error.is_none(),
            error: state.problems(),
        })
    }

    pub fn page(&self, filter: &Filter, after: Option<Cursor>, limit: usize) -> Result<Page> {
        query::whole_page(after, limit, |after, limit| {
            self.read(|database| {
                let part = query::page_part(database, filter, after, limit)?;
                Ok(Page { whole_since: self.whole_since(database)?, ..part })
            })
        })
    }

    /// Each hour is also split by the fields in `by`, if there are any.
    pub fn counts(&self, filter: &Filter, by: &[Field]) -> Result<Counts> {
        if !filter.search.is_empty() {
            refuse!(
                "the sums do not know attributes or alerts' names. Leave those out, or count what /api/events finds"
            );
        }
        let mut tally = HourTally::new(filter, by);
        let whole_since = self.collect_sums(filter, &mut tally)?;
        Ok(Counts { hours: tally.into_hours()?, whole_since })
    }

    /// The periods are those of this machine's time zone.
    pub fn report(&self, filter: &Filter, period: Period) -> Result<CountReport> {
        let mut tally = ReportTally::new(filter, period, TimeZone::system());
        let whole_since = self.collect_sums(filter, &mut tally)?.sums;
        tally.into_report(whole_since.max(self.shared.state.lock().in_memory_since))
    }

    fn collect_sums(&self, filter: &Filter, collector: &mut impl Collector) -> Result<WholeSince> {
        let quarters = filter.quarters();
        self.read(|database| {
            query::collect_sums(database, &quarters, collector)?;
            self.shared.state.lock().unsaved.collect(&quarters, collector);
            self.whole_since(database)
        })
    }

    /// Gives each zone and line its `today`.
    pub fn add_today(&self, models: &mut [ModelStatus]) {
        let state = self.shared.state.lock();
        let Some(today) = &state.today else { return };
        for model in models {
            for (name, place) in model.zones.iter_mut().chain(&mut model.lines) {
                place.today = Some(today.counts(&model.name, PlaceName::of(name, &place.shape)));
            }
        }
    }

    fn whole_since(&self, database: &Connection) -> rusqlite::Result<WholeSince> {
        let mut whole_since = WholeSince::read(database)?;
        whole_since.merge(self.shared.state.lock().unsaved.whole_since());
        Ok(whole_since)
    }

    pub fn snapshot(&self, id: i64) -> Result<Option<Vec<u8>>> {
        self.read(|database| query::snapshot(database, id))
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut storage = self.shared.storage.lock();
        let unmigrated;
        let database = if let Some(store) = &storage.store {
            store.for_reading()
        } else {
            unmigrated = migration::open_unmigrated(&self.shared.path);
            let Ok(database) = &unmigrated else {
                let cause = self.shared.state.lock().problems();
                fail!("the history is not open: {}", cause.as_deref().unwrap_or("it is starting"))
            };
            database
        };
        // One transaction spares each statement the locking of the file.
        let outcome = database.unchecked_transaction().and_then(|reading| read(&reading));
        let outcome = outcome.map_err(|error| {
            if is_damage(&error) {
                storage.damage = Some(error.to_string());
            }
            Error::failure(error).about("cannot read the history")
        });
        // A search reads again at once, and the writer must get its turn in between.
        MutexGuard::unlock_fair(storage);
        outcome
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
        let mut add = |name, help, value: u64| metrics.add(name, help, &[], value as f64);
        let losses = status.losses;
        add("history_up", "Whether the history works", status.up.into());
        add("history_bytes", "What the history holds", status.bytes);
        add("history_waiting_events", "Events that have not been stored yet", status.waiting as u64);
        add("history_replaced_total", "Times that the history's file was lost and replaced", status.replaced);
        add("history_dropped_events_total", "Events lost to a full, slow or failing disk", losses.dropped_events);
        add("history_dropped_snapshots_total", "Snapshots lost to a full or slow disk", losses.dropped_snapshots);
        add("history_evicted_events_total", "Events that made room within the limit", losses.evicted_events);
        add("history_evicted_snapshots_total", "Snapshots that made room within the limit", losses.evicted_snapshots);
        add("history_unsummed_events_total", "Events that are missing from the sums", losses.unsummed_events);
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.shared.state.lock().deadline = Some(deadline);
        self.shared.writer_needed.notify_one();
        if let Some(thread) = &self.thread {
            thread.join_until(deadline);
        }
        // Without `[history]`, the events were never meant to outlast the process.
        let Some(HistoryStatus { waiting, losses, error, .. }) = self.status() else { return Ok(()) };
        if losses.dropped_events > 0 {
            tracing::warn!("the history dropped {} events that it could not keep", losses.dropped_events);
        }
        let cause = error.as_deref().unwrap_or("the disk is too slow");
        if waiting > 0 {
            fail!("{waiting} events were lost, since the history could not store them: {cause}");
        }
        let unsummed = self.shared.state.lock().unsaved.events();
        if unsummed > 0 {
            fail!("the sums of {unsummed} events were lost, since the history could not store them: {cause}");
        }
        Ok(())
    }
}
