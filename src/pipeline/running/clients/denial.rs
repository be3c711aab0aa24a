//! Why a client gets no outputs.

use std::fmt::Display;

use crate::error::Error;
use crate::pipeline::dispatch::Unserved;

/// A message may quote a client, whose words can be of any length.
const MAX_MESSAGE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Invalid,
    TooLarge,
    /// The request itself was too long in coming.
    Slow,
    Full,
    Expired,
    /// The client left before its answer.
    Gone,
    Unavailable,
    Failed,
}

impl Reason {
    /// In the order of the variants.
    pub const NAMES: [&str; 8] = ["invalid", "too_large", "slow", "full", "expired", "gone", "unavailable", "failed"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn because(self, message: impl Display) -> Denial {
        Denial { reason: self, message: message.to_string().chars().take(MAX_MESSAGE).collect() }
    }
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub reason: Reason,
    pub message: String,
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        if error.is_refusal() { Reason::Invalid } else { Reason::Failed }.because(error)
    }
}

impl From<Unserved> for Denial {
    fn from(cause: Unserved) -> Self {
        match cause {
            Unserved::Expired => Reason::Expired.because(
                "the request's time-out passed before its turn came, so it was not run. Send fewer at once, or raise \
                 the `fps` of the model's `serve` table",
            ),
            Unserved::Paused => Reason::Unavailable.because("the model has been paused by a command"),
            Unserved::Failing(cause) => Reason::Unavailable.because(format!("the model is failing: {cause}")),
            Unserved::Refused(cause) => Reason::Invalid.because(cause),
            Unserved::EngineFailed(cause) => Reason::Failed.because(cause),
            Unserved::Withdrawn => Reason::Unavailable.because("a reload has just ended this model's service"),
            Unserved::Stopping => Reason::Unavailable.because("the appliance is stopping"),
        }
    }
}
