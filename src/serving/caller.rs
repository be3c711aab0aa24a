//! The other end of an HTTP connection, and whether it is busy.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Each request of a connection carries this as an extension.
pub struct Caller {
    pub host: IpAddr,
    activity: Mutex<Activity>,
    /// When the body of one of its requests was last left unread.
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
    pub fn new(host: IpAddr) -> Self {
        let activity = Mutex::new(Activity { last: Instant::now(), occupations: 0, deadline: None });
        Self { host, activity, last_refused: Mutex::default() }
    }

    pub fn note_request(&self) {
        self.activity.lock().last = Instant::now();
    }

    pub fn occupy(self: &Arc<Self>) -> Occupation {
        self.activity.lock().occupations += 1;
        Occupation(self.clone())
    }

    pub fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.occupations == 0).then_some(activity.last)
    }

    pub fn is_overdue(&self) -> bool {
        self.activity.lock().deadline.is_some_and(|deadline| deadline < Instant::now())
    }
}

impl Occupation {
    /// Has the connection closed after that time, since a client may never read its answer.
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
