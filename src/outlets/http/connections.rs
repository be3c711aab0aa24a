//! Accepts connections, and closes those that only take up room.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

/// Beyond this the one that has been idle longest is closed, so that idle ones cannot shut a new one
/// out. The occupied ones are bounded by the models' queues and by the number of streams.
const MAX_IDLE: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// This also bounds a request's headers. With less, a large body takes longer to read.
const MAX_READ_AT_ONCE: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The other end of a connection. Each of its requests carries it as an extension.
pub struct Caller {
    pub host: IpAddr,
    activity: Mutex<Activity>,
    /// When a body of its was last left unread.
    pub last_refused: Mutex<Option<Instant>>,
}

struct Activity {
    last: Instant,
    occupations: usize,
    /// The connection is closed then.
    deadline: Option<Instant>,
}

/// While it lives, the connection is not idle.
pub struct Occupation(Arc<Caller>);

impl Caller {
    pub fn occupy(self: &Arc<Self>) -> Occupation {
        self.activity.lock().occupations += 1;
        Occupation(self.clone())
    }

    fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.occupations == 0).then_some(activity.last)
    }

    fn is_overdue(&self) -> bool {
        self.activity.lock().deadline.is_some_and(|deadline| deadline < Instant::now())
    }
}

impl Occupation {
    /// For an answer that its client may never read.
    pub fn must_end_within(&self, timeout: Duration) {
        self.0.activity.lock().deadline = Some(Instant::now() + timeout);
    }
}

impl Drop for Occupation {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        *activity = Activity { last: Instant::now(), occupations: activity.occupations - 1, deadline: None };
    }
}

pub async fn serve(listener: TcpListener, router: axum::Router) {
    let (mut tasks, mut open) = (JoinSet::new(), Vec::<(Arc<Caller>, AbortHandle)>::new());
    loop {
        let accepted = tokio::time::timeout(SWEEP_INTERVAL, listener.accept()).await;
        while tasks.try_join_next().is_some() {}
        for (_, task) in open.extract_if(.., |(caller, task)| task.is_finished() || caller.is_overdue()) {
            task.abort();
        }
        match accepted {
            Ok(Ok((stream, address))) => {
                let idle =
                    open.iter().enumerate().filter_map(|(index, (caller, _))| Some((caller.idle_since()?, index)));
                if let Some((_, index)) = idle.clone().min().filter(|_| idle.count() >= MAX_IDLE) {
                    open.remove(index).1.abort();
                }
                let activity = Mutex::new(Activity { last: Instant::now(), occupations: 0, deadline: None });
                let caller =
                    Arc::new(Caller { host: address.ip().to_canonical(), activity, last_refused: Mutex::default() });
                open.push((caller.clone(), tasks.spawn(converse(stream, caller, router.clone()))));
                // In a burst of connections, each gets to its request before the next can displace it.
                tokio::task::yield_now().await;
            }
            // As when descriptors have run out.
            Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(_) => {}
        }
    }
}

async fn converse(stream: TcpStream, caller: Arc<Caller>, router: axum::Router) {
    stream.set_nodelay(true).ok();
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        caller.activity.lock().last = Instant::now();
        request.extensions_mut().insert(caller.clone());
        routes.call(request)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_READ_AT_ONCE);
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}
