//! A message that is to be published, and what it is for.

use super::client::PublishFlags;
use crate::outlets::outbox::{Message, MessageId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A result or an event from the outbox.
    Backlog(MessageId),
    /// The status, or Home Assistant's discovery.
    Retained,
    Reply,
    Telemetry,
}

#[derive(Clone, Debug)]
pub struct Publication {
    pub role: Role,
    pub message: Message,
}

impl Publication {
    pub fn id(&self) -> Option<MessageId> {
        match self.role {
            Role::Backlog(id) => Some(id),
            _ => None,
        }
    }

    pub fn flags(&self) -> PublishFlags {
        PublishFlags { is_acknowledged: self.role != Role::Telemetry, is_retained: self.role == Role::Retained }
    }
}
