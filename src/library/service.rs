//! The running core together with its outlets: started, changed and ended as one.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use parking_lot::Mutex;

use super::spec::Spec;
use crate::config::Keys;
use crate::error::{Context, Error, Result, refuse};
use crate::outlets::{HttpSettings, LocalOutputs, OutletSettings, Outlets};
use crate::pipeline::{Change, Ending, First, Handles, Loader, Pipeline, Report, Watchdog};
use crate::util::stop::Stop;
use crate::util::supervisor::Supervisor;

const WATCHDOG_INTERVAL: Duration = Duration::from_millis(250);
/// As much as a process's first thread has, since parsers of models recurse.
const STACK_FOR_LOADING: usize = 8 << 20;

type OnLoaded = Box<dyn FnOnce(&Stop) + Send>;

/// What the command does that another host program does not.
#[derive(Default)]
pub struct Hosting {
    pub outputs: LocalOutputs,
    /// It owns the process, and may start helpers such as tegrastats.
    pub is_the_command: bool,
    /// One that has measured the models already.
    pub loader: Option<Arc<Loader>>,
    /// For the spool, the history and the totals, in place of `state_dir`.
    pub records_folder: Option<PathBuf>,
    /// Called when the models are loaded, from when there is something to flush.
    pub on_loaded: Option<OnLoaded>,
    /// Called a few times a second, while turns are being given and finished.
    pub heartbeat: Option<fn()>,
}

pub struct Service {
    core: Pipeline,
    pub handles: Handles,
    pub supervisor: Supervisor,
    is_the_command: bool,
    /// `None` once they have been ended. With them goes the lock on the state folder.
    outlets: Mutex<Option<(Outlets, File)>>,
    keys_at_start: Keys,
    /// Locked from the start of a change to its end.
    keys_applied: Mutex<Keys>,
}

fn lock(state_dir: &Path) -> Result<File> {
    let doing = format!("cannot use {} as `state_dir`", state_dir.display());
    let file =
        std::fs::create_dir_all(state_dir).and_then(|()| File::create(state_dir.join("run.lock"))).or_refuse(&doing)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => refuse!(
            "another tasuki is running on {}. Stop it, or give this one its own `state_dir`",
            state_dir.display()
        ),
        locked => locked.map(|()| file).or_fail(doing),
    }
}

impl Service {
    /// After a fatal error a thread is still stuck in the GPU's driver.
    pub fn start(spec: &Spec, hosting: Hosting, listen: impl Fn(&Report) + Send + Sync + 'static) -> Result<Self> {
        let (outcome, first_outcome) = channel();
        let (alarm, spec) = (outcome.clone(), spec.clone());
        let first_turns = First(Arc::new(move |hang| drop(alarm.send(Err(hang)))));
        let starting = std::thread::Builder::new().name("starting".into()).stack_size(STACK_FOR_LOADING);
        let start = move || outcome.send(Self::start_here(&spec, hosting, listen, &first_turns)).ok();
        starting.spawn(start).or_fail("cannot start a thread")?;
        first_outcome.recv().unwrap_or_else(|_| Err(Error::failure("the start panicked, which is a bug in tasuki")))
    }

    fn start_here(
        Spec { config, .. }: &Spec,
        hosting: Hosting,
        listen: impl Fn(&Report) + Send + Sync + 'static,
        first_turns: &First,
    ) -> Result<Self> {
        let (folder, supervisor) =
            (hosting.records_folder.as_ref().unwrap_or(&config.spec.state_dir), Supervisor::default());
        let lock = lock(folder)?;
        config.outlets.http.iter().try_for_each(HttpSettings::check_port)?;
        let mut outlets = Outlets::open(&hosting.outputs, &config.spec.name, folder, &supervisor)?;
        outlets.expect(&config.outlets)?;
        let loader = hosting.loader.map_or_else(|| Loader::open(&config.spec).map(Arc::new), Ok)?;
        let to_outlets = outlets.sink();
        let sink = move |report: Report| {
            listen(&report);
            to_outlets.send(report);
        };
        let core = Pipeline::new(&config.spec, loader, Some(folder), Arc::new(sink), &supervisor)?;
        let service = Self {
            handles: core.handles(),
            core,
            supervisor,
            is_the_command: hosting.is_the_command,
            outlets: Mutex::new(Some((outlets, lock))),
            keys_at_start: config.keys.clone(),
            keys_applied: Mutex::new(config.keys.clone()),
        };
        let change = service.core.prepare(&config.spec, first_turns)?;
        if let Some(on_loaded) = hosting.on_loaded {
            on_loaded(&service.supervisor.stop);
        }
        service.commit(change, &config.outlets)?;
        service.start_watchdog(hosting.heartbeat.unwrap_or(|| {})).map(|()| service)
    }

    fn start_watchdog(&self, heartbeat: fn()) -> Result<()> {
        let (handles, stop) = (self.handles.clone(), self.supervisor.stop.clone());
        let watch = move || {
            let mut watchdog = Watchdog::default();
            while stop.sleep(WATCHDOG_INTERVAL) {
                if watchdog.check(&handles.status) {
                    heartbeat();
                }
            }
            // After a fault, a turn may never end, and the host may be waiting for its answer.
            handles.control.stop_giving_turns();
            Ok(())
        };
        self.supervisor.spawn("watchdog", watch).map(drop)
    }

    /// It does nothing once they have been ended.
    fn with_outlets(&self, work: impl FnOnce(&mut Outlets) -> Result<()>) -> Result<()> {
        self.outlets.lock().as_mut().map_or(Ok(()), |(outlets, _)| work(outlets))
    }

    /// Puts a change of the models and one of the outlets into effect together. The first change is the start.
    fn commit(&self, change: Change, settings: &OutletSettings) -> Result<()> {
        let mut settings = settings.clone();
        settings.telemetry.runs_programs = self.is_the_command;
        self.with_outlets(|outlets| {
            let mut outlet_change = outlets.prepare(&settings)?;
            // From here on there is no way back, so an error ends the appliance.
            let outcome = outlets
                .redirect(&mut outlet_change)
                .and_then(|()| change.commit())
                .and_then(|()| outlets.commit(outlet_change, &self.handles));
            outcome.inspect_err(|error| self.core.fail(error.clone()))
        })
    }

    /// All of it, or none. Returns the keys that are not in effect until a restart.
    pub fn apply(&self, Spec { config, origin }: &Spec) -> Result<Vec<String>> {
        let mut applied = self.keys_applied.lock();
        let change_all = || {
            self.with_outlets(|outlets| outlets.expect(&config.outlets))?;
            let change = self.core.prepare(&config.spec, &First(Arc::new(drop)))?;
            let replaced = change.replaced_files();
            self.commit(change, &config.outlets).map(|()| replaced)
        };
        let replaced = change_all().inspect_err(|error| {
            self.with_outlets(Outlets::give_up).unwrap_or_else(|error| self.core.fail(error));
            self.announce_failed_change(error);
        })?;

        let mut changed = config.keys.differences(&applied);
        changed.retain(|key| !Keys::needs_restart(key));
        changed.extend(replaced.iter().map(|model| format!("models.{model}.file")));
        let mut needs_restart = config.keys.differences(&self.keys_at_start);
        needs_restart.retain(|key| Keys::needs_restart(key));
        *applied = config.keys.clone();

        let list = if changed.is_empty() { "nothing has changed".into() } else { changed.join(", ") };
        tracing::info!("reloaded {origin}: {list}");
        if !needs_restart.is_empty() {
            tracing::warn!("changes to {} take a restart, and are not in effect", needs_restart.join(", "));
        }
        self.handles.control.announce_reload(changed, needs_restart.clone());
        Ok(needs_restart)
    }

    pub fn announce_failed_change(&self, error: &Error) {
        tracing::error!("{}. The running settings are kept", error.to_string().trim_end_matches('.'));
        self.handles.control.announce_failed_reload(error.to_string());
    }

    /// `before_flushing` hears how the core has ended, while the outlets can still take their time.
    pub fn finish(&self, before_flushing: impl FnOnce(&Result<()>)) -> Ending {
        let Ending { outcome, stuck, lost_events } = self.core.finish();
        before_flushing(&outcome);
        let flushed = self.outlets.lock().take().map_or(Ok(()), |(outlets, _lock)| outlets.finish());
        Ending { outcome: outcome.and(flushed), stuck, lost_events }
    }
}
