//! Clients' requests: what waits for a model, and what comes back.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;

use crate::backend::Outputs;
use crate::schedule::{EngineId, Seconds, Turn};
use crate::vision::RawTensor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// Where a client is. `None` is this process, or one behind a socket that has no address.
pub type Host = Option<IpAddr>;

pub struct Request {
    pub id: RequestId,
    pub host: Host,
    pub tensors: Arc<[RawTensor]>,
    pub arrived_at: Seconds,
    pub expires_at: Seconds,
}

/// A request between its first slice and its last.
pub struct ClientJob<C> {
    pub request: RequestId,
    pub engine: EngineId,
    pub configuration: C,
    pub waited: Seconds,
    pub device_time: Seconds,
    /// The turn in progress, and when it was granted.
    pub turn: Option<(Turn, Seconds)>,
}

/// A request that has had its turns.
pub struct Served<C> {
    /// Or why the engine failed on it.
    pub outputs: Result<Outputs, String>,
    /// The one under which it was begun.
    pub configuration: C,
    /// From its arrival to its first turn.
    pub waited: Seconds,
    pub device_time: Seconds,
}

/// Why a request was not run.
#[derive(Clone, Debug, PartialEq)]
pub enum Unserved {
    Expired,
    Paused,
    Failing(String),
    /// The model, or its `serve`, has been taken away.
    Withdrawn,
    Stopping,
}

pub type Answer<C> = Result<Served<C>, Unserved>;

/// Hosts take turns, and each one's requests keep their order. A connection has one request at a
/// time, so the connections of a host take turns too.
#[derive(Default)]
pub struct Requests(VecDeque<VecDeque<Request>>);

impl Requests {
    pub fn push(&mut self, request: Request) {
        match self.0.iter_mut().find(|of_host| of_host[0].host == request.host) {
            Some(of_host) => of_host.push_back(request),
            None => self.0.push_back([request].into()),
        }
    }

    pub fn take(&mut self) -> Option<Request> {
        let mut of_host = self.0.pop_front()?;
        let request = of_host.pop_front();
        self.0.extend(Some(of_host).filter(|rest| !rest.is_empty()));
        request
    }

    pub fn take_all_that(&mut self, is_it: impl Fn(&Request) -> bool) -> Vec<RequestId> {
        let taken = self.0.iter().flatten().filter(|request| is_it(request)).map(|request| request.id).collect();
        self.0.retain_mut(|of_host| {
            of_host.retain(|request| !is_it(request));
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
