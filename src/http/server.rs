//! Where the server listens, and how that changes.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::{access, connections, routes};
use crate::error::{Context, Result, fail};
use crate::outlets::{DEFAULT_ADDRESS, HttpSettings, Resources, StatusSource};
use crate::util::blocking::abort_and_wait;

/// Refuses a port that is in use at once, before engines take minutes to build.
pub fn check_port(settings: &HttpSettings) -> Result<()> {
    settings.address.map_or(Ok(()), |address| bind(address).map(drop))
}

fn bind(address: SocketAddr) -> Result<std::net::TcpListener> {
    let remedy = "Set another `listen` under [http], or \"off\"";
    match std::net::TcpListener::bind(address) {
        Ok(listener) => Ok(listener),
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            fail!("the port {} is in use at {}, perhaps by another tasuki. {remedy}", address.port(), address.ip())
        }
        Err(error) => fail!("cannot listen on {address}: {error}. {remedy}"),
    }
}

#[derive(Clone, Copy)]
struct Address {
    /// As in the settings, where it may be absent or have the port 0.
    configured: Option<SocketAddr>,
    bound: SocketAddr,
}

/// A port that has been taken, and on which nothing is accepted yet.
struct Port {
    address: Address,
    listener: TcpListener,
}

struct Running {
    address: Address,
    task: JoinHandle<()>,
}

pub struct Server {
    router: axum::Router,
    token: access::Token,
    resources: Resources,
    running: Option<Running>,
    /// If the default port is in use, it takes any free one.
    may_move: bool,
}

/// A change whose port has been taken. Dropping it leaves the server as it was.
pub struct ServerChange<'a> {
    server: &'a mut Server,
    settings: Option<HttpSettings>,
    /// `None` if the address stays, or if there will be no page.
    port: Option<Port>,
    /// Where the server listened, if it has had to give up its port for this change.
    vacated: Option<Address>,
}

impl Server {
    /// It listens nowhere before the first change.
    pub fn new(source: Arc<StatusSource>, resources: &Resources, may_move: bool) -> Self {
        let token = access::Token::default();
        Self {
            router: routes::router(source, token.clone()),
            token,
            resources: resources.clone(),
            running: None,
            may_move,
        }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.running.as_ref().map(|running| running.address.bound)
    }

    pub fn prepare(&mut self, settings: Option<&HttpSettings>) -> Result<ServerChange<'_>> {
        let current = self.running.as_ref().map(|running| running.address);
        let mut change = ServerChange { server: self, settings: settings.cloned(), port: None, vacated: None };
        let Some(&HttpSettings { address: configured, .. }) = settings else { return Ok(change) };
        let wanted = configured.unwrap_or(DEFAULT_ADDRESS);
        match current {
            Some(current) if current.configured == configured => return Ok(change),
            Some(current) if current.bound.port() == wanted.port() => {
                // Whether this machine has that address can be tried on any port, with no connection closed.
                bind(SocketAddr::new(wanted.ip(), 0))?;
                // Only once the port has been given up does it show whether another program holds it too.
                change.server.stop_listening();
                change.vacated = Some(current);
            }
            _ => {}
        }
        let mut port = change.server.take_port(configured, wanted);
        if port.is_err() && configured.is_none() && change.server.may_move {
            port = change.server.take_port(configured, SocketAddr::new(wanted.ip(), 0));
        }
        match port {
            Ok(port) => change.port = Some(port),
            Err(error) if configured.is_none() => tracing::warn!("there will be no page: {error}"),
            Err(error) => return Err(error),
        }
        Ok(change)
    }

    fn take_port(&self, configured: Option<SocketAddr>, address: SocketAddr) -> Result<Port> {
        let doing = "cannot listen for HTTP";
        let listener = bind(address)?;
        listener.set_nonblocking(true).or_fail(doing)?;
        let address = Address { configured, bound: listener.local_addr().or_fail(doing)? };
        let _on_the_runtime = self.resources.network.enter();
        Ok(Port { address, listener: TcpListener::from_std(listener).or_fail(doing)? })
    }

    fn listen(&mut self, Port { address, listener }: Port) {
        let _on_the_runtime = self.resources.network.enter();
        let task = self.resources.supervisor.spawn_task("HTTP", connections::serve(listener, self.router.clone()));
        tracing::info!("the page is at http://{}/", address.bound);
        self.running = Some(Running { address, task });
    }

    fn stop_listening(&mut self) {
        if let Some(running) = self.running.take() {
            abort_and_wait(running.task);
        }
    }
}

impl ServerChange<'_> {
    /// A new token holds from the next request on, on connections that are open too.
    pub fn commit(mut self) {
        self.vacated = None;
        let current = self.server.running.as_ref().map(|running| running.address.configured);
        // The old address goes before the token does, or it would be open to anyone for a moment.
        if current != self.settings.as_ref().map(|settings| settings.address) {
            self.server.stop_listening();
        }
        if let Some(settings) = self.settings.take() {
            *self.server.token.lock() = settings.token;
        }
        if let Some(port) = self.port.take() {
            self.server.listen(port);
        }
    }
}

impl Drop for ServerChange<'_> {
    fn drop(&mut self) {
        self.port = None;
        let Some(address) = self.vacated else { return };
        match self.server.take_port(address.configured, address.bound) {
            Ok(port) => self.server.listen(port),
            Err(error) => self.server.resources.supervisor.fail(error),
        }
    }
}
