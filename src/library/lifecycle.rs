//! How an appliance is started, reloaded and stopped: the order of its parts in each.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::appliance::Appliance;
use super::inbox::Inbox;
use super::spec::Spec;
use crate::config::{Config, Keys};
use crate::error::{Context, Error, Result, fail};
use crate::http::{self, Server};
use crate::outlets::{LocalOutputs, Outlet, Outlets, Resources, StatusSource, Telemetry};
use crate::pipeline::{Change, Ending, First, Loader, Pipeline};
use crate::serving::{Frigate, FrigateChange};
use crate::telemetry::TelemetrySettings;
use crate::util::activity::Activity;
use crate::util::state_folder::StateFolder;
use crate::util::stop::Stop;
use crate::util::supervisor::Supervisor;

/// Parsers of models recurse, so the loading thread has as much stack as a process's first thread.
const STACK_FOR_LOADING: usize = 8 << 20;
/// One each for the status, the metrics, the page's charts, a picture, a query and a command, and two for MQTT's
/// name lookups.
const MAX_BLOCKING_THREADS: usize = 8;
/// The network thread drops its tasks at once. This only keeps a name lookup that hangs from being waited for.
const NETWORK_SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(200);

type OnLoaded = Box<dyn FnOnce(&Stop) + Send>;

/// What the command does that another host program does not.
#[derive(Default)]
pub struct Hosting {
    pub outputs: LocalOutputs,
    /// The command owns the process, and may start helpers such as tegrastats.
    pub is_the_command: bool,
    /// A loader that has measured the models already.
    pub loader: Option<Arc<Loader>>,
    /// A loader that is opened for the appliance says here what it is doing.
    pub activity: Activity,
    /// The folder for the spool, the history and the totals, in place of `state_dir`.
    pub records_folder: Option<PathBuf>,
    /// If the page's default port is in use, it takes any free one.
    pub page_may_move: bool,
    /// This is called once the models are loaded. From then on a stop has something to store.
    pub on_loaded: Option<OnLoaded>,
    /// This is called a few times a second, while turns are being given and finished.
    pub heartbeat: Option<fn()>,
}

/// The network thread, and the parts that need it and that a change needs for itself.
pub struct Network {
    server: Server,
    telemetry: Telemetry,
    runtime: Runtime,
}

pub struct AppliedKeys {
    at_start: Keys,
    latest: Keys,
}

/// How a stop went.
pub struct Stopped {
    pub outcome: Result<()>,
    /// The names of the threads that did not end, as when one is stuck in a driver.
    pub stuck: Vec<String>,
}

fn start_network_thread() -> Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).max_blocking_threads(MAX_BLOCKING_THREADS).thread_name("network").enable_all();
    builder.build().or_fail("cannot start a thread")
}

impl Appliance {
    /// It starts on a thread of its own, so that a hang in the GPU's driver is an error here. That error is fatal,
    /// and the thread is still stuck after it.
    pub(crate) fn start_with(spec: &Spec, hosting: Hosting) -> Result<Self> {
        let (outcome_sender, outcomes) = channel();
        let hang_sender = outcome_sender.clone();
        let first_turns = First(Arc::new(move |hang| drop(hang_sender.send(Err(hang)))));
        let config = spec.config.clone();
        let start = move || outcome_sender.send(Self::start_here(&config, hosting, &first_turns)).ok();
        let builder = std::thread::Builder::new().name("starting".into()).stack_size(STACK_FOR_LOADING);
        builder.spawn(start).or_fail("cannot start a thread")?;
        outcomes.recv().unwrap_or_else(|_| Err(Error::failure("the start panicked, which is a bug in tasuki")))
    }

    fn start_here(config: &Config, mut hosting: Hosting, first_turns: &First) -> Result<Self> {
        let state_folder = StateFolder::lock(hosting.records_folder.as_ref().unwrap_or(&config.spec.state_dir))?;
        config.outlets.http.iter().try_for_each(http::check_port)?;
        let supervisor = Supervisor::default();
        let runtime = start_network_thread()?;
        let resources = Resources {
            device: config.spec.name.clone(),
            state_dir: state_folder.clone(),
            supervisor: supervisor.clone(),
            network: runtime.handle().clone(),
            commit_lock: Arc::default(),
        };
        let inbox = Arc::new(Inbox::new());
        let inbox_outlet: Option<Arc<dyn Outlet>> = if hosting.is_the_command { None } else { Some(inbox.clone()) };
        let outlets = Arc::new(Outlets::open(&hosting.outputs, inbox_outlet, &resources)?);
        let frigate = Arc::new(Frigate::new(resources.network.clone(), supervisor.clone()));
        let frigate_change = frigate.begin_change(&config.outlets.frigate)?;

        let loader = match hosting.loader.take() {
            Some(loader) => loader,
            None => Arc::new(Loader::open_showing(&config.spec, hosting.activity.clone())?),
        };
        let pipeline = Pipeline::new(&config.spec, loader, Some(&state_folder), outlets.clone(), &supervisor)?;
        let source = Arc::new(StatusSource::new(pipeline.handles(), outlets.clone(), frigate.clone()));
        let server = Server::new(source.clone(), &resources, hosting.page_may_move);
        let appliance = Self {
            handles: pipeline.handles(),
            pipeline,
            outlets,
            inbox,
            frigate: frigate.clone(),
            network: Mutex::new(Some(Network { server, telemetry: Telemetry::new(source, &resources), runtime })),
            supervisor,
            is_the_command: hosting.is_the_command,
            keys: Mutex::new(AppliedKeys { at_start: config.keys.clone(), latest: config.keys.clone() }),
            state_folder,
            stopped: OnceLock::new(),
        };
        if let Err(error) = appliance.make_first_change(config, hosting, frigate_change, first_turns) {
            // Nothing has run, so dropping it must not go through a stop, which would save and publish.
            appliance.stopped.get_or_init(|| Stopped { outcome: Ok(()), stuck: Vec::new() });
            appliance.state_folder.unlock();
            return Err(error);
        }
        Ok(appliance)
    }

    fn make_first_change(
        &self,
        config: &Config,
        hosting: Hosting,
        frigate_change: FrigateChange,
        first_turns: &First,
    ) -> Result<()> {
        let pipeline_change = self.pipeline.prepare(&config.spec, first_turns)?;
        self.pipeline.start_watchdog(hosting.heartbeat.unwrap_or(|| {}))?;
        // A failure requests the stop, but it is the host that carries it out, and the host may be waiting for a message.
        let stop = self.supervisor.stop.clone();
        let inbox = self.inbox.clone();
        self.supervisor.spawn("stop", move || {
            stop.wait();
            inbox.note_stop();
            Ok(())
        })?;
        if let Some(on_loaded) = hosting.on_loaded {
            on_loaded(&self.supervisor.stop);
        }
        self.complete_change(config, frigate_change, pipeline_change)
    }

    /// Prepares the rest of a change whose models are loaded, and then commits all of it. An error in preparing
    /// drops what has been prepared, which undoes it.
    fn complete_change(&self, config: &Config, frigate: FrigateChange, pipeline: Change) -> Result<()> {
        let settings = &config.outlets;
        let mut network = self.network.lock();
        let Some(Network { server, telemetry, .. }) = &mut *network else { fail!("the appliance has been stopped") };
        let outlets = self.outlets.prepare(settings)?;
        let telemetry_settings = TelemetrySettings { runs_programs: self.is_the_command, ..settings.telemetry.clone() };
        let commit_telemetry = telemetry.prepare(telemetry_settings)?;
        // These two come last, since moving to another address on the same port closes the connections.
        frigate.prepare()?;
        let server = server.prepare(settings.http.as_ref())?;

        outlets.commit_before(&self.handles, || pipeline.commit());
        self.handles.control.note_applied(config.digests.clone());
        commit_telemetry();
        frigate.commit(&self.handles.serving);
        server.commit();
        Ok(())
    }

    /// Applies all of it, or none. Returns the keys that are not in effect until a restart.
    pub(super) fn reload(&self, Spec { config, origin }: &Spec) -> Result<Vec<String>> {
        let mut keys = self.keys.lock();
        self.set_pending_reload(Some("its models are being loaded".into()));
        let replaced_files = self.change(config).inspect_err(|error| self.announce_failed_reload(error))?;

        let mut changed = config.keys.differences(&keys.latest);
        changed.retain(|key| !Keys::needs_restart(key));
        changed.extend(replaced_files.iter().map(|model| format!("models.{model}.file")));
        let mut needs_restart = config.keys.differences(&keys.at_start);
        needs_restart.retain(|key| Keys::needs_restart(key));
        keys.latest = config.keys.clone();

        let list = if changed.is_empty() { "nothing has changed".into() } else { changed.join(", ") };
        tracing::info!("reloaded {origin}: {list}");
        if !needs_restart.is_empty() {
            tracing::warn!("changes to {} take a restart, and are not in effect", needs_restart.join(", "));
        }
        self.handles.control.announce_reload(changed, needs_restart.clone());
        Ok(needs_restart)
    }

    /// Returns the models whose files have another content now.
    fn change(&self, config: &Config) -> Result<Vec<String>> {
        let frigate_change = self.frigate.begin_change(&config.outlets.frigate)?;
        let pipeline_change = self.pipeline.prepare(&config.spec, &First(Arc::new(drop)))?;
        let replaced_files = pipeline_change.replaced_files();
        self.complete_change(config, frigate_change, pipeline_change)?;
        Ok(replaced_files)
    }

    pub(crate) fn page_address(&self) -> Option<SocketAddr> {
        self.network.lock().as_ref()?.server.address()
    }

    pub(crate) fn set_pending_reload(&self, cause: Option<String>) {
        self.handles.control.set_pending_reload(cause);
    }

    pub(crate) fn announce_failed_reload(&self, error: &Error) {
        // A reload that a stop has cut short has no running settings to keep.
        if !self.supervisor.stop.is_requested() {
            tracing::error!("{}. The running settings are kept", error.to_string().trim_end_matches('.'));
            self.handles.control.announce_failed_reload(error.to_string());
        }
    }

    /// Stops each part after those that feed it, all by one deadline.
    pub(super) fn shut_down(&self) -> Stopped {
        // The pipeline requests the stop itself, once it has finished the frames that were pushed.
        let Ending { outcome, mut stuck, lost_events } = self.pipeline.finish();
        let deadline = self.supervisor.stop.request();
        let mut errors = Vec::from_iter(outcome.err());
        if lost_events > 0 {
            errors.push(Error::failure(format!("{lost_events} events were lost before they reached any outlet")));
        }

        // A reload may be about to open an outlet, so it is waited for, but the outlets keep most of their time.
        let time_left = deadline.saturating_duration_since(Instant::now());
        let mut network = self.network.try_lock_for(time_left / 4).and_then(|mut network| network.take());
        let telemetry_thread = network.as_mut().and_then(|network| network.telemetry.stop());
        errors.extend(self.outlets.close(deadline));
        errors.extend(self.pipeline.wait_for_totals(deadline).err());

        if let Some(thread) = telemetry_thread {
            let has_ended = thread.join_until(deadline);
            if !has_ended {
                stuck.push(thread.name().into());
            }
        }
        if let Some(Network { runtime, .. }) = network {
            runtime.shutdown_timeout(NETWORK_SHUTDOWN_TIMEOUT);
        }
        self.state_folder.unlock();
        // The errors become the sentences of one, which has the kind of the first.
        let error = errors.into_iter().reduce(Error::with_remedy);
        Stopped { outcome: error.map_or(Ok(()), Err), stuck }
    }
}
