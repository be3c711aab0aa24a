//! Accepts connections, and closes those that only take up room.

use std::sync::Arc;
use std::time::Duration;

use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::serving::Caller;

/// Beyond this the one that has been idle longest is closed, so that idle ones cannot shut a new one
/// out. The occupied ones are bounded by the models' queues and by the number of streams.
const MAX_IDLE: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// This also bounds a request's headers. With less, a large body takes longer to read.
const MAX_READ_AT_ONCE: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct OpenConnection {
    caller: Arc<Caller>,
    task: AbortHandle,
}

pub async fn serve(listener: TcpListener, router: axum::Router) {
    let mut tasks = JoinSet::new();
    let mut open = Vec::<OpenConnection>::new();
    loop {
        let accepted = tokio::time::timeout(SWEEP_INTERVAL, listener.accept()).await;
        while tasks.try_join_next().is_some() {}
        let is_over = |connection: &mut OpenConnection| connection.task.is_finished() || connection.caller.is_overdue();
        for connection in open.extract_if(.., is_over) {
            connection.task.abort();
        }
        match accepted {
            Ok(Ok((stream, address))) => {
                make_room(&mut open);
                let caller = Arc::new(Caller::new(address.ip().to_canonical()));
                let task = tasks.spawn(converse(stream, caller.clone(), router.clone()));
                open.push(OpenConnection { caller, task });
                // In a burst of connections, each gets to its request before the next can displace it.
                tokio::task::yield_now().await;
            }
            // Accepting fails while descriptors have run out, so it is tried again a little later.
            Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(_) => {}
        }
    }
}

/// Closes the connection that has been idle longest, if too many are idle.
fn make_room(open: &mut Vec<OpenConnection>) {
    let idle = open.iter().enumerate().filter_map(|(index, connection)| Some((connection.caller.idle_since()?, index)));
    if idle.clone().count() >= MAX_IDLE
        && let Some((_, index)) = idle.min()
    {
        open.remove(index).task.abort();
    }
}

async fn converse(stream: TcpStream, caller: Arc<Caller>, router: axum::Router) {
    stream.set_nodelay(true).ok();
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        caller.note_request();
        request.extensions_mut().insert(caller.clone());
        routes.call(request)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_READ_AT_ONCE);
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}
