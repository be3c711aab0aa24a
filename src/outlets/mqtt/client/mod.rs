//! One connection to a broker, in either version of MQTT. Each version has a library of its own.

mod v3;
mod v5;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::settings::Protocol;
use super::tls;
use crate::error::{Error, Result};
use crate::outlets::outbox::Message;
use crate::util::secret::Secret;

pub const LOST: &str = "the connection was lost";
/// AWS IoT Core takes no more unacknowledged publishes than this, and MQTT 3.1.1 has no way to say so.
pub const MAX_IN_FLIGHT: usize = 100;
/// The client's queue also holds telemetry, a subscription and the disconnection.
const QUEUE_LENGTH: usize = 4 * MAX_IN_FLIGHT;
/// The link judges whether a broker is too slow, so the libraries' own timeouts are out of its way.
const LIBRARY_TIMEOUT_SECONDS: u64 = 3600;
/// After a timeout, MQTT 5 gets this long beyond a multiple of what MQTT 3.1.1 has needed.
const MIN_COMPARED_TIMEOUT: Duration = Duration::from_secs(2);

const LOGIN_REFUSED: &str = "the broker refused the login. Check `username` and the password";
const CLIENT_ID_REFUSED: &str = "the broker refused the client id. Set `client_id` to one that it allows";
const CHECK_URL: &str = "Check `url`, and that the broker is running";

#[derive(Clone)]
pub struct ConnectOptions {
    pub host: String,
    pub port: u16,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub client_id: String,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// This is for the name, TCP, TLS and the broker's answer together.
    pub timeout: Duration,
    pub keep_alive_seconds: u16,
    /// The last will is `offline` on this topic.
    pub status_topic: String,
}

/// What the broker has said that it takes. MQTT 3.1.1 says nothing, and gets the defaults.
#[derive(Clone, Copy)]
pub struct Limits {
    pub max_in_flight: usize,
    pub max_packet_bytes: Option<usize>,
    pub has_retain: bool,
    pub has_qos_1: bool,
    pub has_wildcards: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_in_flight: MAX_IN_FLIGHT,
            max_packet_bytes: None,
            has_retain: true,
            has_qos_1: true,
            has_wildcards: true,
        }
    }
}

#[derive(Clone, Copy)]
pub struct PublishFlags {
    pub is_acknowledged: bool,
    pub is_retained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    /// This client may not publish on that topic.
    Forbidden,
    Quota,
    TooLarge,
    /// The fault may be the message's, its topic's or the broker's own.
    Unclear,
}

/// Why the broker has not taken a message.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub reason: String,
}

/// The broker's answer to a publish.
pub enum Answer {
    Accepted,
    Refused(Refusal),
    /// The connection has ended first.
    Missing,
}

/// Why a connection has ended.
pub enum Loss {
    HungUp,
    /// The broker has ended it over something that was published.
    Refused(Refusal),
    TakenOver,
    PingTimedOut,
    AcknowledgementTimedOut,
    CommandTooLarge,
    Other(Error),
}

impl From<Error> for Loss {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub enum Incoming {
    Command {
        topic: String,
        payload: Bytes,
        is_retained: bool,
    },
    /// Our own disconnection has been sent.
    Disconnected,
    Other,
}

/// None of these makes progress unless the connection's `incoming` is polled.
pub trait Client: Send + Sync {
    /// A message that is not to be acknowledged counts as accepted once it has been written.
    fn publish(&self, message: &Message, flags: PublishFlags) -> Result<BoxFuture<'static, Answer>>;

    /// Returns whether the broker has granted the subscription.
    fn subscribe(&self, filter: &str) -> BoxFuture<'_, Result<bool>>;

    fn disconnect(&self) -> BoxFuture<'_, Result<()>>;
}

pub struct Connection {
    pub protocol: Protocol,
    pub limits: Limits,
    pub client: Box<dyn Client>,
    pub incoming: BoxStream<'static, Result<Incoming, Loss>>,
}

pub enum ConnectError {
    /// The broker's answer shows that it does not speak this version.
    WrongProtocol,
    HungUp,
    TimedOut,
    Other(Error),
}

impl ConnectError {
    pub fn explain(&self) -> String {
        const CHECK_PROTOCOL: &str = "Check the port and the scheme of `url`, and `protocol` if it is set";
        match self {
            Self::WrongProtocol => format!("the broker does not speak this version of MQTT. {CHECK_PROTOCOL}"),
            Self::HungUp => format!(
                "the broker hung up before it answered. {CHECK_PROTOCOL}. It may also not allow this `client_id`"
            ),
            Self::TimedOut => "the broker does not answer. Check `url` and the network".into(),
            Self::Other(error) => error.to_string(),
        }
    }

    /// `is_from_broker` is whether the broker had been reached.
    fn of_transport(error: &(dyn std::error::Error + 'static), is_from_broker: bool) -> Self {
        match tls::explain(error) {
            Some(cause) => Self::Other(Error::failure(cause)),
            None if is_from_broker => Self::HungUp,
            None => Self::Other(Error::failure(error).with_remedy(CHECK_URL)),
        }
    }
}

pub async fn connect(options: &ConnectOptions, protocol: Protocol) -> Result<Connection, ConnectError> {
    connect_within(options.timeout, options, protocol).await
}

/// Uses MQTT 3.1.1 only with a broker that refuses MQTT 5. `last` is what that broker spoke the last time.
///
/// An old broker refuses in the format of MQTT 3.1.1, which the library ignores. That looks just like a bad link, and
/// a needless MQTT 3.1.1 would hide the broker's refusals. So MQTT 5 must keep failing while MQTT 3.1.1 is answered.
pub async fn connect_with_either(options: &ConnectOptions, last: Option<Protocol>) -> Result<Connection, ConnectError> {
    let comparisons = match last {
        Some(Protocol::V5) => 10,
        None => 2,
        Some(Protocol::V3) => 1,
    };
    let mut connected = connect(options, Protocol::V5).await;
    for _ in 0..comparisons {
        let Err(error @ (ConnectError::HungUp | ConnectError::TimedOut)) = &connected else { break };
        let began = Instant::now();
        drop(connect(options, Protocol::V3).await?);
        let timeout = match error {
            ConnectError::TimedOut => MIN_COMPARED_TIMEOUT + 3 * began.elapsed(),
            _ => options.timeout,
        };
        connected = connect_within(timeout, options, Protocol::V5).await;
    }
    match connected {
        Err(ConnectError::WrongProtocol | ConnectError::HungUp | ConnectError::TimedOut) => {
            connect(options, Protocol::V3).await
        }
        connected => connected,
    }
}

async fn connect_within(
    timeout: Duration,
    options: &ConnectOptions,
    protocol: Protocol,
) -> Result<Connection, ConnectError> {
    let connected = match protocol {
        Protocol::V5 => tokio::time::timeout(timeout, v5::connect(options)).await,
        Protocol::V3 => tokio::time::timeout(timeout, v3::connect(options)).await,
    };
    connected.unwrap_or(Err(ConnectError::TimedOut))
}
