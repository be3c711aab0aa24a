//! All the outlets of an appliance, which get every report, and are changed and closed together.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::history::History;
use super::metrics::Metrics;
use super::mqtt::Mqtt;
use super::outgoing::Outgoing;
use super::outlet::{Commit, Outlet, Resources};
use super::record::CsvRecord;
use super::settings::{LocalOutputs, OutletSettings};
use super::standard_output::StandardOutput;
use super::status::TelemetryMessage;
use super::subscribers::Subscribers;
use super::trace::{RecentTurns, Trace};
use super::webhooks::Webhooks;
use crate::error::{Error, Result};
use crate::pipeline::{Handles, Report, Sink};

/// A longer timeout is taken as this one, since it could not be added to the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

pub struct Outlets {
    all: Vec<Arc<dyn Outlet>>,
    /// The HTTP server reads these three, which are also in `all`.
    pub history: Arc<History>,
    pub subscribers: Arc<Subscribers>,
    pub recent_turns: Arc<RecentTurns>,
    commit_lock: Arc<Mutex<()>>,
    /// When each thread whose `wait_until_flushed` has timed out began to wait. Its next call goes on from there,
    /// or the reports of live cameras could keep it waiting for ever.
    flushing_since: Mutex<HashMap<ThreadId, Instant>>,
    is_closed: AtomicBool,
}

/// A change that every outlet has prepared. Dropping it leaves them as they were.
pub struct OutletsChange<'a> {
    commits: Vec<Commit<'a>>,
    commit_lock: &'a Mutex<()>,
}

impl OutletsChange<'_> {
    /// The outlets change before the pipeline does, so that a new model's first result goes where it should.
    pub fn commit_before(self, handles: &Handles, commit_pipeline: impl FnOnce()) {
        let _committing = self.commit_lock.lock();
        for commit in self.commits {
            commit(handles);
        }
        commit_pipeline();
    }
}

impl Outlets {
    /// `extra` is an outlet of the caller's own, such as the library's inbox.
    pub fn open(outputs: &LocalOutputs, extra: Option<Arc<dyn Outlet>>, resources: &Resources) -> Result<Self> {
        let supervisor = &resources.supervisor;
        let history = History::start(&resources.state_dir, supervisor)?;
        let subscribers = Arc::<Subscribers>::default();
        let recent_turns = Arc::<RecentTurns>::default();
        let mut all: Vec<Arc<dyn Outlet>> = vec![
            Arc::new(Mqtt::new(resources)),
            Arc::new(Webhooks::new(resources)),
            history.clone(),
            subscribers.clone(),
            recent_turns.clone(),
            Arc::new(StandardOutput::start(outputs.print, supervisor)?),
        ];
        if let Some(path) = &outputs.record {
            all.push(Arc::new(CsvRecord::create(path, supervisor)?));
        }
        if let Some(path) = &outputs.trace {
            all.push(Arc::new(Trace::create(path, supervisor)?));
        }
        all.extend(extra);
        Ok(Self {
            all,
            history,
            subscribers,
            recent_turns,
            commit_lock: resources.commit_lock.clone(),
            flushing_since: Mutex::default(),
            is_closed: AtomicBool::new(false),
        })
    }

    pub fn prepare(&self, settings: &OutletSettings) -> Result<OutletsChange<'_>> {
        let commits = self.all.iter().map(|outlet| outlet.prepare(settings)).collect::<Result<_>>()?;
        Ok(OutletsChange { commits, commit_lock: &self.commit_lock })
    }

    pub(super) fn send_telemetry(&self, message: &TelemetryMessage) {
        for outlet in &self.all {
            outlet.take_telemetry(message);
        }
    }

    pub(super) fn status(&self) -> Map<String, Value> {
        let mut fields = Map::new();
        for outlet in &self.all {
            outlet.add_status(&mut fields);
        }
        fields
    }

    pub fn add_metrics(&self, message: &TelemetryMessage, metrics: &mut Metrics) {
        for outlet in &self.all {
            outlet.add_metrics(message, metrics);
        }
    }

    /// Closes them side by side, so that a slow one takes no time from the others. Returns what each has lost.
    pub fn close(&self, deadline: Instant) -> Vec<Error> {
        self.is_closed.store(true, Ordering::Relaxed);
        std::thread::scope(|scope| {
            let start_closing = |outlet: &Arc<dyn Outlet>| {
                let closing = outlet.clone();
                let builder = std::thread::Builder::new().name("closing".into());
                (outlet.clone(), builder.spawn_scoped(scope, move || closing.close(deadline)))
            };
            let mut errors = Vec::new();
            for (outlet, thread) in self.all.iter().map(start_closing).collect::<Vec<_>>() {
                let outcome = match thread {
                    Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    // A process that has run out of threads must still store what it has.
                    Err(_) => outlet.close(deadline),
                };
                errors.extend(outcome.err());
            }
            errors
        })
    }
}

impl Sink for Outlets {
    fn send(&self, report: Report) {
        let outgoing = Outgoing::new(report);
        for outlet in &self.all {
            outlet.take(&outgoing);
        }
    }

    fn wait_for_room(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout.min(MAX_TIMEOUT);
        self.all.iter().all(|outlet| outlet.wait_for_room(deadline))
    }

    fn wait_until_flushed(&self, timeout: Duration) -> bool {
        let caller = std::thread::current().id();
        let since = self.flushing_since.lock().remove(&caller).unwrap_or_else(Instant::now);
        let deadline = Instant::now() + timeout.min(MAX_TIMEOUT);
        let is_flushed = self.all.iter().all(|outlet| outlet.wait_until_flushed(since, deadline));
        if !is_flushed {
            self.flushing_since.lock().insert(caller, since);
        }
        is_flushed
    }
}

/// After a start that has failed, the outlets hold nothing, and their threads only need to be told to end.
impl Drop for Outlets {
    fn drop(&mut self) {
        if !*self.is_closed.get_mut() {
            self.close(Instant::now());
        }
    }
}
