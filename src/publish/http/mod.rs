//! The page, the status, the metrics and the snapshots.

mod access;
mod metrics;
mod pictures;
mod routes;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::task::{AbortHandle, JoinSet};

use super::Secret;
use super::live::Live;
use crate::error::{Context, Result, fail};

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8420);
/// Beyond this the oldest is closed, so that idle ones cannot shut a new one out.
const MOST_CONNECTIONS: usize = 128;
const HEADER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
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

pub struct Server {
    listener: TcpListener,
    token: Option<Secret>,
}

impl Server {
    pub fn bind(settings: &HttpSettings) -> Result<Option<Self>> {
        let listener = match settings.address {
            Some(address) => Some(bind(address)?),
            None => bind(DEFAULT_ADDRESS).inspect_err(|error| tracing::warn!("there will be no page: {error}")).ok(),
        };
        Ok(listener.map(|listener| Self { listener, token: settings.token.clone() }))
    }

    /// Must be called on the tokio runtime.
    pub fn start(self, live: Arc<Live>) -> Result<()> {
        let listener =
            self.listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(self.listener));
        let listener = listener.or_fail("cannot listen for HTTP")?;
        tracing::info!("the page is at http://{}/", listener.local_addr().or_fail("cannot listen for HTTP")?);
        tokio::spawn(serve(listener, routes::router(live, self.token)));
        Ok(())
    }
}

async fn serve(listener: tokio::net::TcpListener, router: axum::Router) {
    let (mut connections, mut by_age) = (JoinSet::new(), Vec::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // As when descriptors have run out.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        by_age.retain(|connection| !connection.is_finished());
        if by_age.len() >= MOST_CONNECTIONS {
            by_age.remove(0).abort();
        }
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_PATIENCE).max_buf_size(64 << 10);
        by_age.push(
            connections.spawn(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))),
        );
    }
}
