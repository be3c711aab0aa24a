//! The one error type: a message for the user, and whether a restart could help.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Refusal,
    BadInput,
    Failure,
    Fatal,
}

impl Error {
    /// Wrong usage, configuration or files.
    pub fn refusal(message: impl Display) -> Self {
        Self { message: message.to_string(), kind: Kind::Refusal }
    }

    /// A refusal of the values that a model was given, for which the model itself is not to blame.
    pub fn bad_input(message: impl Display) -> Self {
        Self { message: message.to_string(), kind: Kind::BadInput }
    }

    /// A fault of the machine or the moment.
    pub fn failure(message: impl Display) -> Self {
        Self { message: message.to_string(), kind: Kind::Failure }
    }

    /// A fault after which nothing in this process can use the GPU.
    pub fn fatal(message: impl Display) -> Self {
        Self { message: message.to_string(), kind: Kind::Fatal }
    }

    pub fn is_fatal(&self) -> bool {
        self.kind == Kind::Fatal
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, Kind::Refusal | Kind::BadInput)
    }

    pub fn is_bad_input(&self) -> bool {
        self.kind == Kind::BadInput
    }

    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn with_remedy(self, remedy: impl Display) -> Self {
        Self { message: format!("{}. {remedy}", self.message.trim_end_matches('.')), ..self }
    }

    pub fn exit_status(&self) -> u8 {
        if self.is_refusal() { 2 } else { 1 }
    }

    /// Rebuilds the error that a child process of ours ended with.
    pub fn from_exit_status(status: Option<i32>, message: impl Display) -> Self {
        if status == Some(2) { Self::refusal(message) } else { Self::failure(message) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns another library's error into ours, after saying what was being done.
pub trait Context<T> {
    fn or_refuse(self, doing: impl Display) -> Result<T>;
    fn or_fail(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_refuse(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::refusal(cause).about(doing))
    }

    fn or_fail(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failure(cause).about(doing))
    }
}

macro_rules! refuse {
    ($($format:tt)+) => { return Err($crate::error::Error::refusal(format!($($format)+))) };
}

macro_rules! fail {
    ($($format:tt)+) => { return Err($crate::error::Error::failure(format!($($format)+))) };
}

pub(crate) use {fail, refuse};
