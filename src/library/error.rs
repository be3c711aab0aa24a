//! What can go wrong, by kind.

use std::fmt;

use crate::pipeline::{Denial, Reason};

/// An error. Its text names the cause and, where there is one, the remedy.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) cause: crate::error::Error,
}

/// What a program can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a file or an argument is wrong. The same call will fail again.
    Invalid,
    /// The model cannot take the request now: its queue is full, its turn did not come in time, or it
    /// is paused. A later call may work.
    Busy,
    /// The machine or the model is at fault. If the appliance has ended of it, every later call says so too.
    Failed,
    /// The appliance has been stopped.
    Stopped,
}

impl Error {
    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of(cause: crate::error::Error) -> Self {
        Self { kind: if cause.is_refusal() { ErrorKind::Invalid } else { ErrorKind::Failed }, cause }
    }

    pub(super) fn invalid(message: impl fmt::Display) -> Self {
        Self::of(crate::error::Error::refusal(message))
    }

    pub(super) fn stopped() -> Self {
        Self { kind: ErrorKind::Stopped, cause: crate::error::Error::failure("the appliance has been stopped") }
    }

    pub(super) fn of_denial(Denial { reason, message }: Denial) -> Self {
        let kind = match reason {
            Reason::Invalid | Reason::TooLarge => ErrorKind::Invalid,
            Reason::Full | Reason::Expired | Reason::Unavailable => ErrorKind::Busy,
            Reason::Slow | Reason::Gone | Reason::Failed => ErrorKind::Failed,
        };
        Self { kind, cause: crate::error::Error::failure(message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// This is what a `main` that returns it prints, so it reads as a sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.cause, self.kind)
    }
}

impl std::error::Error for Error {}
