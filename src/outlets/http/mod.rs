//! The page, the status, the metrics, the snapshots, and the routes for other programs.

mod access;
mod connections;
mod events;
pub mod kserve;
mod metrics;
mod page;
mod pictures;
mod routes;
mod serving;
mod stream;
mod upload;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::live::Live;
use super::mqtt::Secret;
use crate::error::{Context, Result, fail};
use crate::util::supervisor::Supervisor;

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8420);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpSettings {
    /// `None` is the default address, which another appliance on this machine may have taken.
    pub address: Option<SocketAddr>,
    pub token: Option<Secret>,
}

impl HttpSettings {
    /// For a quick refusal, before engines take minutes to build.
    pub fn check_port(&self) -> Result<()> {
        self.address.map_or(Ok(()), |address| bind(address).map(drop))
    }
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let remedy = "Set another `listen` under [http], or \"off\"";
    match TcpListener::bind(address) {
        Ok(listener) => Ok(listener),
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            fail!("the port {} is in use at {}, perhaps by another tasuki. {remedy}", address.port(), address.ip())
        }
        Err(error) => fail!("cannot listen on {address}: {error}. {remedy}"),
    }
}

/// Where a server is to listen after a change.
pub struct Listening {
    settings: Option<HttpSettings>,
    /// `None` if the address stays, or if there will be no page.
    listener: Option<TcpListener>,
}

fn bind_as_set(settings: &HttpSettings) -> Result<Option<TcpListener>> {
    match settings.address {
        Some(address) => bind(address).map(Some),
        None => Ok(bind(DEFAULT_ADDRESS).inspect_err(|error| tracing::warn!("there will be no page: {error}")).ok()),
    }
}

impl Listening {
    /// A server that holds the wanted port at another address stops listening, since only then does it
    /// show whether another program holds that port too. A change that is given up must put it back.
    pub fn prepare(settings: Option<&HttpSettings>, server: Option<&mut Server>) -> Result<Self> {
        let Some(wanted) = settings else { return Ok(Self { settings: None, listener: None }) };
        if let Some(server) = server
            && let Some(running) = &server.running
        {
            if wanted.address == running.asked {
                return Ok(Self { settings: settings.cloned(), listener: None });
            }
            let address = wanted.address.unwrap_or(DEFAULT_ADDRESS);
            if address.port() == running.port {
                // Whether this machine has that address can be tried on any port, with no connection closed.
                bind(SocketAddr::new(address.ip(), 0))?;
                server.stop_listening();
            }
        }
        Ok(Self { settings: settings.cloned(), listener: bind_as_set(wanted)? })
    }
}

pub struct Server {
    router: axum::Router,
    token: access::Token,
    runtime: tokio::runtime::Handle,
    supervisor: Supervisor,
    running: Option<RunningServer>,
}

struct RunningServer {
    asked: Option<SocketAddr>,
    port: u16,
    task: JoinHandle<()>,
}

impl Server {
    /// It listens nowhere until it is changed.
    pub fn new(live: Arc<Live>, runtime: tokio::runtime::Handle, supervisor: Supervisor) -> Self {
        let token = access::Token::default();
        Self { router: routes::router(live, token.clone()), token, runtime, supervisor, running: None }
    }

    fn stop_listening(&mut self) {
        if let Some(running) = self.running.take() {
            crate::util::blocking::abort_and_wait(running.task);
        }
    }

    /// A new token holds from the next request on, on connections that are open too.
    pub fn change(&mut self, Listening { settings, listener }: Listening) -> Result<()> {
        let asked = settings.as_ref().map(|settings| settings.address);
        // The old address goes before the token does, or it would be open to anyone for a moment.
        if self.running.as_ref().map(|running| running.asked) != asked {
            self.stop_listening();
        }
        let Some(settings) = settings else { return Ok(()) };
        *self.token.lock() = settings.token;
        let (Some(listener), doing) = (listener, "cannot listen for HTTP") else { return Ok(()) };
        let (address, _inside) = (listener.local_addr().or_fail(doing)?, self.runtime.enter());
        let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
        let task =
            self.supervisor.spawn_task("HTTP", connections::serve(listener.or_fail(doing)?, self.router.clone()));
        tracing::info!("the page is at http://{address}/");
        self.running = Some(RunningServer { asked: settings.address, port: address.port(), task });
        Ok(())
    }
}
