//! The endpoints at which Frigate is heard.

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
use crate::pipeline::{Host, ServedModels};
use crate::util::supervisor::Supervisor;

/// Beyond this the oldest is closed: those of a machine that has lost power never end by themselves.
const MAX_CONNECTIONS: usize = 64;
/// So many different faults of peers are logged for an endpoint.
const MAX_COMPLAINTS: usize = 16;

pub struct Frigate {
    runtime: Handle,
    supervisor: Supervisor,
    serving: Arc<OnceLock<ServedModels>>,
    open: Vec<Open>,
}

struct Open {
    endpoint: Endpoint,
    detector: Arc<Detector>,
    task: JoinHandle<()>,
}

impl Frigate {
    pub fn new(runtime: Handle, supervisor: Supervisor) -> Self {
        Self { runtime, supervisor, serving: Arc::default(), open: Vec::new() }
    }

    /// Until this is called, nothing is found in any picture.
    pub fn serve_from(&self, serving: &ServedModels) {
        self.serving.get_or_init(|| serving.clone());
    }

    /// Listens at these endpoints too, except where one of ours is in the way.
    pub fn add(&mut self, wanted: &[FrigateSettings]) -> Result<()> {
        let _inside = self.runtime.enter();
        for settings in wanted {
            let (model, endpoint) = (&settings.model, settings.endpoint.clone());
            let cannot = |cause| {
                let error =
                    Error::failure(cause).about(format!("model {model}: cannot listen for Frigate at {endpoint}"));
                error.with_remedy("Set another `frigate`")
            };
            if self.open.iter().any(|open| open.endpoint.collides_with(&endpoint)) {
                if let Endpoint::Tcp(address) = endpoint {
                    // Whether this machine has that address can be tried on any port.
                    std::net::TcpListener::bind(SocketAddr::new(address.ip(), 0)).map_err(cannot)?;
                }
                continue;
            }
            let (listener, bound) = Listener::bind(&endpoint).map_err(cannot)?;
            tracing::info!("model {model}: Frigate is heard at {bound}");
            let detector = Arc::new(Detector { settings: Mutex::new(settings.clone()), serving: self.serving.clone() });
            let task = self.supervisor.spawn_task("Frigate", listener.serve(detector.clone()));
            self.open.push(Open { endpoint, detector, task });
        }
        Ok(())
    }

    /// Listens at these endpoints too, and closes those of ours that are in their way.
    pub fn add_in_place_of_colliding(&mut self, wanted: &[FrigateSettings]) -> Result<()> {
        let is_in_the_way = |ours: &Endpoint| {
            wanted.iter().any(|settings| settings.endpoint != *ours && settings.endpoint.collides_with(ours))
        };
        for open in self.open.extract_if(.., |open| is_in_the_way(&open.endpoint)) {
            crate::util::blocking::abort_and_wait(open.task);
        }
        self.add(wanted)
    }

    /// Listens at these endpoints and no others. A connection to one that stays is kept.
    pub fn set(&mut self, wanted: &[FrigateSettings]) -> Result<()> {
        for open in std::mem::take(&mut self.open) {
            if let Some(settings) = wanted.iter().find(|settings| settings.endpoint == open.endpoint) {
                *open.detector.settings.lock() = settings.clone();
                self.open.push(open);
            } else {
                crate::util::blocking::abort_and_wait(open.task);
            }
        }
        self.add(wanted)
    }
}

enum Listener {
    Tcp(TcpListener),
    Ipc(UnixListener, PathBuf),
}

/// A socket's file outlasts a process that is killed.
fn remove_if_stale(path: &Path) -> io::Result<()> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let is_unheard =
        || std::os::unix::net::UnixStream::connect(path).is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused);
    if is_socket && is_unheard() { std::fs::remove_file(path) } else { Ok(()) }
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
        let (mut tasks, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
        let complaints = Arc::<Mutex<Vec<String>>>::default();
        loop {
            let Ok((socket, host)) = self.accept().await else {
                // As when descriptors have run out.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            by_age.retain(|connection| !connection.is_finished());
            // A host that is not allowed ends at once, and must not displace one that is.
            let is_allowed = detector.settings.lock().allows(host);
            let (detector, complaints) = (detector.clone(), complaints.clone());
            let connection = tasks.spawn(async move {
                let Err(error) = detector.converse(socket, host).await;
                if error.kind() == ErrorKind::InvalidData {
                    complain(&detector, host, &error, &mut complaints.lock());
                }
            });
            by_age.extend(is_allowed.then_some(connection));
            if by_age.len() > MAX_CONNECTIONS
                && let Some(oldest) = by_age.pop_front()
            {
                oldest.abort();
            }
        }
    }
}

/// ZeroMQ connects again ten times a second, so each fault is logged once.
fn complain(detector: &Detector, host: Host, error: &io::Error, logged: &mut Vec<String>) {
    let peer = host.map_or("a client".into(), |address| address.to_string());
    let line =
        format!("model {}: {peer} is turned away from Frigate's endpoint: {error}", detector.settings.lock().model);
    if logged.len() < MAX_COMPLAINTS && !logged.contains(&line) {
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
