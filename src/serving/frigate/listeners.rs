//! The endpoints at which Frigate connects, and how they change.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, UnixListener};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::conversation::{Detector, Socket};
use super::settings::{Endpoint, FrigateSettings};
use crate::error::{Error, Result};
use crate::pipeline::{FrigateStatus, Host, ModelStatus, Reason, ServedModels};
use crate::util::blocking::abort_and_wait;
use crate::util::supervisor::Supervisor;

/// Beyond this the oldest is closed: those of a machine that has lost power never end by themselves.
const MAX_CONNECTIONS: usize = 64;
/// At most this many different errors of peers are logged for an endpoint.
const MAX_LOGGED_ERRORS: usize = 16;

pub struct Frigate {
    runtime: Handle,
    supervisor: Supervisor,
    serving: Arc<OnceLock<ServedModels>>,
    endpoints: Mutex<Endpoints>,
}

#[derive(Default)]
struct Endpoints {
    open: Vec<OpenEndpoint>,
    /// The settings of the last change that was committed.
    committed: Vec<FrigateSettings>,
}

struct OpenEndpoint {
    endpoint: Endpoint,
    detector: Arc<Detector>,
    task: JoinHandle<()>,
}

/// A change that is under way. Dropping it goes back to the endpoints from before.
pub struct FrigateChange<'a> {
    frigate: &'a Frigate,
    wanted: &'a [FrigateSettings],
}

impl Frigate {
    pub fn new(runtime: Handle, supervisor: Supervisor) -> Self {
        Self { runtime, supervisor, serving: Arc::default(), endpoints: Mutex::default() }
    }

    /// Listens at the new endpoints at once, except where an old one is in the way. This comes before the models
    /// are loaded, which can take minutes: Frigate gives up for good on a detector that does not answer within 30 s.
    pub fn begin_change<'a>(&'a self, wanted: &'a [FrigateSettings]) -> Result<FrigateChange<'a>> {
        let change = FrigateChange { frigate: self, wanted };
        self.listen(&mut self.endpoints.lock().open, wanted)?;
        Ok(change)
    }

    /// Adds to each model's status what only its endpoint knows.
    pub fn add_to_status(&self, models: &mut [ModelStatus]) {
        for open in &self.endpoints.lock().open {
            let name = open.detector.settings.lock().model.clone();
            let model = models.iter_mut().find(|model| model.name == name);
            let Some(serve) = model.and_then(|model| model.serve.as_mut()) else { continue };
            let requests = *open.detector.requests.lock();
            serve.frigate = Some(FrigateStatus { last_asked_s: requests.last.map(|last| last.elapsed().as_secs()) });
            *serve.refused.entry(Reason::Unavailable.name()).or_default() += requests.too_early;
            if requests.too_early > 0 {
                serve.last_refusal.get_or_insert_with(|| "Frigate asked while the model was still loading".into());
            }
        }
    }

    /// Adds each wanted endpoint that collides with none that is open.
    fn listen(&self, open: &mut Vec<OpenEndpoint>, wanted: &[FrigateSettings]) -> Result<()> {
        // A reload can outlast a stop, and must open nothing then.
        if self.supervisor.stop.is_requested() {
            return Ok(());
        }
        let _on_the_runtime = self.runtime.enter();
        for settings in wanted {
            let FrigateSettings { model, endpoint, .. } = settings;
            let cannot = |cause| {
                let error =
                    Error::failure(cause).about(format!("model {model}: cannot listen for Frigate at {endpoint}"));
                error.with_remedy("Set another `frigate`")
            };
            if open.iter().any(|open| open.endpoint.collides_with(endpoint)) {
                if let Endpoint::Tcp(address) = endpoint {
                    // Whether this machine has that address can be tried on any port.
                    std::net::TcpListener::bind(SocketAddr::new(address.ip(), 0)).map_err(cannot)?;
                }
                continue;
            }
            let (listener, bound) = Listener::bind(endpoint).map_err(cannot)?;
            tracing::info!("model {model}: Frigate is heard at {bound}");
            let detector = Arc::new(Detector {
                settings: Mutex::new(settings.clone()),
                serving: self.serving.clone(),
                requests: Mutex::default(),
            });
            let task = self.supervisor.spawn_task("Frigate", listener.serve(detector.clone()));
            open.push(OpenEndpoint { endpoint: endpoint.clone(), detector, task });
        }
        Ok(())
    }
}

impl FrigateChange<'_> {
    /// Takes the rest of the new endpoints, after closing the old ones that are in their way.
    pub fn prepare(&self) -> Result<()> {
        let open = &mut self.frigate.endpoints.lock().open;
        let is_in_the_way = |old: &Endpoint| {
            self.wanted.iter().any(|settings| settings.endpoint != *old && settings.endpoint.collides_with(old))
        };
        for old in open.extract_if(.., |old| is_in_the_way(&old.endpoint)) {
            abort_and_wait(old.task);
        }
        self.frigate.listen(open, self.wanted)
    }

    /// Until the first commit, nothing is found in any picture.
    pub fn commit(self, serving: &ServedModels) {
        self.frigate.serving.get_or_init(|| serving.clone());
        self.frigate.endpoints.lock().committed = self.wanted.into();
    }
}

/// Leaves exactly the committed endpoints open. After a commit they all are already, so nothing can fail then.
/// A connection to an endpoint that stays is kept.
impl Drop for FrigateChange<'_> {
    fn drop(&mut self) {
        let Endpoints { open, committed } = &mut *self.frigate.endpoints.lock();
        let mut to_reopen = committed.clone();
        for listening in std::mem::take(open) {
            match to_reopen.iter().position(|settings| settings.endpoint == listening.endpoint) {
                Some(index) => {
                    *listening.detector.settings.lock() = to_reopen.remove(index);
                    open.push(listening);
                }
                None => abort_and_wait(listening.task),
            }
        }
        if let Err(error) = self.frigate.listen(open, &to_reopen) {
            self.frigate.supervisor.fail(error);
        }
    }
}

enum Listener {
    Tcp(TcpListener),
    Ipc(UnixListener, PathBuf),
}

/// A socket's file outlasts a process that is killed.
fn remove_if_stale(path: &Path) -> io::Result<()> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let is_abandoned = || {
        std::os::unix::net::UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if is_socket && is_abandoned() { std::fs::remove_file(path) } else { Ok(()) }
}

impl Listener {
    /// Also returns the endpoint, with the port that the kernel has chosen for 0.
    fn bind(endpoint: &Endpoint) -> io::Result<(Self, Endpoint)> {
        match endpoint {
            Endpoint::Tcp(address) => {
                let listener = std::net::TcpListener::bind(address)?;
                listener.set_nonblocking(true)?;
                let bound = Endpoint::Tcp(listener.local_addr()?);
                Ok((Self::Tcp(TcpListener::from_std(listener)?), bound))
            }
            Endpoint::Ipc(path) => {
                remove_if_stale(path)?;
                Ok((Self::Ipc(UnixListener::bind(path)?, path.clone()), endpoint.clone()))
            }
        }
    }

    async fn accept(&self) -> io::Result<(Box<dyn Socket>, Host)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok((Box::new(stream), Some(address.ip().to_canonical())))
            }
            Self::Ipc(listener, _) => Ok((Box::new(listener.accept().await?.0), None)),
        }
    }

    async fn serve(self, detector: Arc<Detector>) {
        let mut tasks = JoinSet::new();
        let mut by_age = VecDeque::<AbortHandle>::new();
        let logged_errors = Arc::<Mutex<Vec<String>>>::default();
        loop {
            let Ok((socket, host)) = self.accept().await else {
                // Accepting fails while descriptors have run out, so it is tried again a little later.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            by_age.retain(|connection| !connection.is_finished());
            // A host that is not allowed ends at once, and must not displace one that is.
            let is_allowed = detector.settings.lock().allows(host);
            let detector = detector.clone();
            let logged_errors = logged_errors.clone();
            let connection = tasks.spawn(async move {
                let Err(error) = detector.converse(socket, host).await;
                if error.kind() == ErrorKind::InvalidData {
                    log_once(&detector, host, &error, &mut logged_errors.lock());
                }
            });
            if is_allowed {
                by_age.push_back(connection);
            }
            if by_age.len() > MAX_CONNECTIONS
                && let Some(oldest) = by_age.pop_front()
            {
                oldest.abort();
            }
        }
    }
}

/// ZeroMQ connects again ten times a second, so each error is logged once.
fn log_once(detector: &Detector, host: Host, error: &io::Error, logged: &mut Vec<String>) {
    let peer = host.map_or("a client".into(), |address| address.to_string());
    let line =
        format!("model {}: {peer} is turned away from Frigate's endpoint: {error}", detector.settings.lock().model);
    if logged.len() < MAX_LOGGED_ERRORS && !logged.contains(&line) {
        tracing::warn!("{line}");
        logged.push(line);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Ipc(_, path) = self {
            std::fs::remove_file(path).ok();
        }
    }
}
