//! Clients' requests: what waits for a model, and what comes back.

use std::collections::VecDeque;
use std::net::IpAddr;

use crate::pipeline::item::{EngineOutput, Item};
use crate::schedule::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// Where a client is. `None` is this process, or one behind a socket that has no address.
pub type Host = Option<IpAddr>;

pub struct ClientRequest {
    pub id: RequestId,
    pub host: Host,
    /// There is at least one.
    pub items: Vec<Item>,
    pub arrived_at: Seconds,
    pub expires_at: Seconds,
}

/// A request that has had its turns.
pub struct Served<C> {
    /// There is one for each item.
    pub outputs: Vec<EngineOutput>,
    /// The model's configuration and threshold as they were when the request began.
    pub configuration: C,
    pub threshold: Option<f32>,
    /// The time from the request's arrival to its first turn.
    pub waited: Seconds,
    pub device_time: Seconds,
}

/// Why a request has no outputs.
#[derive(Clone, Debug, PartialEq)]
pub enum Unserved {
    Expired,
    Paused,
    /// The model is waiting after a failure on a camera's frame.
    Failing(String),
    /// The engine cannot take this request's values.
    Refused(String),
    /// The engine failed on this very request.
    EngineFailed(String),
    /// The model, or its `serve`, has been taken away.
    Withdrawn,
    Stopping,
}

pub type ClientAnswer<C> = Result<Served<C>, Unserved>;

/// Hosts take turns, and each one's requests keep their order. A connection has one request at a
/// time, so the connections of a host take turns too.
#[derive(Default)]
pub struct RequestQueue(VecDeque<VecDeque<ClientRequest>>);

impl RequestQueue {
    pub fn push(&mut self, request: ClientRequest) {
        match self.0.iter_mut().find(|of_host| of_host[0].host == request.host) {
            Some(of_host) => of_host.push_back(request),
            None => self.0.push_back([request].into()),
        }
    }

    pub fn take(&mut self) -> Option<ClientRequest> {
        let mut of_host = self.0.pop_front()?;
        let request = of_host.pop_front();
        if !of_host.is_empty() {
            self.0.push_back(of_host);
        }
        request
    }

    pub fn remove_where(&mut self, matches: impl Fn(&ClientRequest) -> bool) -> Vec<RequestId> {
        let taken = self.0.iter().flatten().filter(|request| matches(request)).map(|request| request.id).collect();
        self.0.retain_mut(|of_host| {
            of_host.retain(|request| !matches(request));
            !of_host.is_empty()
        });
        taken
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(VecDeque::len).sum()
    }

    pub fn first_expiry(&self) -> Option<Seconds> {
        self.0.iter().flatten().map(|request| request.expires_at).reduce(f64::min)
    }
}
