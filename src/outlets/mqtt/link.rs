//! The connection to the broker. Each attempt gets a new client: messages stay in our own outbox
//! until they are acknowledged, so nothing depends on the client's memory or the broker's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::broker::{Broker, LinkEnd};
use super::client::{
    self, Client, ConnectError, ConnectOptions, Connection, Incoming, Limits, Loss, PublishFlags, RefusalKind,
};
use super::commands;
use super::pace::Pace;
use super::refusals::Refusals;
use super::sender::Sender;
use super::settings::Protocol;
use super::sizes::Sizes;
use crate::error::{Error, Result};
use crate::outlets::outbox::Message;
use crate::pipeline::Handles;
use crate::util::backoff::Backoff;
use crate::util::blocking::off_the_network_thread;

const KEEP_ALIVE_SECONDS: u16 = 10;
/// After a command that has cost the connection, none is listened to for this long, in case it is a retained one.
const COMMAND_BACKOFF: Duration = Duration::from_secs(60);
/// A link that is to end has this long to say `offline`, and sends its messages in the first half of that.
/// Nothing is lost when it runs out, since what has not been acknowledged stays in the outbox.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// After this has run out, one attempt gets the long one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONG_CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection that has lasted this long has worked.
pub const LASTING_CONNECTION: Duration = Duration::from_secs(30);
/// A timeout with more than this on its way may have been a slow link rather than a dead one.
const SLOW_BYTES: usize = 8 << 10;
const MAX_TIMEOUT_FACTOR: u32 = 16;

/// What has been learned about a broker and the way to it. It outlasts a connection.
pub struct LinkProfile {
    pub pace: Pace,
    pub refusals: Refusals,
    pub sizes: Sizes,
    /// Timeouts are multiplied by this, for a link that has been too slow for them.
    pub timeout_factor: u32,
}

/// How a connection stood when it was lost.
struct ConnectionEnd {
    loss: Loss,
    bytes_in_flight: usize,
    /// One message is to blame, and the sender has dealt with it.
    has_culprit: bool,
}

struct Link {
    broker: Arc<Broker>,
    handles: Handles,
    connect_timeout: Duration,
    listen_from: Instant,
    last_protocol: Option<Protocol>,
}

/// Keeps the broker connected, and returns after `Broker::end_link`.
pub async fn run(broker: Arc<Broker>, handles: Handles) {
    let link = Link {
        broker: broker.clone(),
        handles,
        connect_timeout: CONNECT_TIMEOUT,
        listen_from: Instant::now(),
        last_protocol: None,
    };
    let timeout = async {
        broker.wait_for_link_end().await;
        tokio::time::sleep(DISCONNECT_TIMEOUT).await;
    };
    tokio::select! {
        () = link.keep_connected() => {}
        () = timeout => {}
    }
}

impl Broker {
    /// This reads the TLS files and the system's authorities, which takes a while.
    fn connect_options(&self, timeout: Duration, timeout_factor: u32) -> Result<ConnectOptions> {
        Ok(ConnectOptions {
            // An IPv6 address has brackets only in a URL.
            host: self.settings.host.trim_matches(['[', ']']).into(),
            port: self.settings.port,
            tls: self.settings.tls.as_ref().map(|tls| tls.client()).transpose()?,
            client_id: self.client_id(),
            username: self.settings.username.clone(),
            password: self.settings.password.clone(),
            timeout,
            keep_alive_seconds: KEEP_ALIVE_SECONDS * timeout_factor as u16,
            status_topic: self.topic("status"),
        })
    }

    fn client_id(&self) -> String {
        self.settings.client_id.clone().unwrap_or_else(|| self.root.replace('/', "-"))
    }

    async fn send_until_closed(&self, client: &dyn Client, sender: &mut Sender<'_>) -> Result<(), Loss> {
        let timeout = async {
            self.wait_for_link_end().await;
            tokio::time::sleep(DISCONNECT_TIMEOUT / 2).await;
        };
        tokio::select! {
            sent = sender.send_all() => sent?,
            () = timeout => {}
        }
        // A clean disconnection discards the last will, so it is said here.
        let offline = Message::new(self.topic("status"), "offline");
        let answer = sender.publish(&offline, PublishFlags { is_acknowledged: true, is_retained: true })?;
        answer.await;
        sender.take_last_answers();
        Ok(client.disconnect().await?)
    }
}

impl Link {
    async fn keep_connected(mut self) {
        let settings = &self.broker.settings;
        let mut profile = LinkProfile {
            pace: Pace::new(settings.max_rate, Instant::now()),
            refusals: Refusals::default(),
            sizes: Sizes::new(settings.message_limit as usize),
            timeout_factor: 1,
        };
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        // Of several reloads in a row, only the last one's broker needs a connection.
        while self.broker.link_end() != Some(LinkEnd::Replaced) {
            let pause = match self.connect(profile.timeout_factor).await {
                Ok(connection) => {
                    let connected_at = Instant::now();
                    let Err(end) = self.send_on(connection, &mut profile).await else { return };
                    let lasted = connected_at.elapsed();
                    self.learn(&end, lasted, &mut profile);
                    self.broker.note_loss(self.explain(&end));
                    if end.has_culprit { backoff.after_attempt(true) } else { backoff.after_attempt_of(lasted) }
                }
                Err(error) => {
                    profile.sizes.forget_refusal();
                    self.broker.note_loss(error.explain());
                    backoff.after_attempt(false)
                }
            };
            let link_end = tokio::time::timeout(pause, self.broker.wait_for_link_end()).await;
            if link_end.is_ok() {
                return;
            }
        }
    }

    async fn connect(&mut self, timeout_factor: u32) -> Result<Connection, ConnectError> {
        let broker = self.broker.clone();
        let timeout = self.connect_timeout;
        let options = off_the_network_thread(move || broker.connect_options(timeout, timeout_factor)).await;
        let options = options.map_err(ConnectError::Other)?;
        let connected = match self.broker.settings.protocol {
            Some(protocol) => client::connect(&options, protocol).await,
            None => client::connect_with_either(&options, self.last_protocol).await,
        };
        if let Ok(connection) = &connected {
            self.last_protocol = Some(connection.protocol);
        }
        let may_be_slow = matches!(connected, Err(ConnectError::TimedOut)) && timeout == CONNECT_TIMEOUT;
        self.connect_timeout = if may_be_slow { LONG_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        connected
    }

    /// Returns once the link has said `offline`, or the connection is lost.
    async fn send_on(&self, connection: Connection, profile: &mut LinkProfile) -> Result<(), ConnectionEnd> {
        let Connection { protocol, limits, client, mut incoming } = connection;
        let broker = &self.broker;
        let mut sender = Sender::new(broker, &*client, limits, profile);
        broker.note_connection(protocol, limits);
        let listen = async {
            self.listen(&*client, limits).await?;
            std::future::pending().await
        };
        let send = async {
            broker.send_until_closed(&*client, &mut sender).await?;
            std::future::pending().await
        };
        let ended = tokio::select! {
            // Its error is the cause; the others' would only be that the client has gone.
            biased;
            ended = self.receive(&mut incoming) => ended,
            failed = listen => failed,
            failed = send => failed,
        };
        ended.map_err(|loss| {
            let bytes_in_flight = sender.bytes_in_flight();
            let has_culprit = sender.finish(&loss);
            ConnectionEnd { loss, bytes_in_flight, has_culprit }
        })
    }

    async fn listen(&self, client: &dyn Client, limits: Limits) -> Result<()> {
        if !self.broker.settings.commands {
            return Ok(());
        }
        if self.listen_from > Instant::now() {
            tokio::time::sleep_until(self.listen_from.into()).await;
        }
        let topic = self.broker.topic("models/+/set");
        let is_granted = limits.has_wildcards && client.subscribe(&topic).await?;
        let refusal = format!(
            "the broker refused the subscription to {topic}, so no command will arrive. Allow this client to subscribe to it"
        );
        self.broker.note_subscription(if is_granted { None } else { Some(refusal) });
        Ok(())
    }

    async fn receive(&self, incoming: &mut BoxStream<'static, Result<Incoming, Loss>>) -> Result<(), Loss> {
        while let Some(next) = incoming.next().await {
            match next? {
                Incoming::Disconnected => break,
                // An empty message is how a retained one is cleared.
                Incoming::Command { topic, payload, is_retained } if !payload.is_empty() => {
                    let model: String = topic.rsplit('/').nth(1).unwrap_or_default().chars().take(128).collect();
                    let handles = self.handles.clone();
                    let commit_lock = self.broker.commit_lock.clone();
                    // The next packet is read only after this, so commands keep their order and need no queue.
                    let reply = off_the_network_thread(move || {
                        let _no_commit = commit_lock.lock();
                        commands::obey(&handles, &model, &payload, is_retained)
                    });
                    self.broker.send_reply(reply.await);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn learn(&mut self, end: &ConnectionEnd, lasted: Duration, profile: &mut LinkProfile) {
        if let Loss::CommandTooLarge = end.loss {
            self.listen_from = Instant::now() + COMMAND_BACKOFF;
            let refusal = Err(Error::refusal(commands::TOO_LARGE));
            self.broker.send_reply(commands::reply(&self.handles, None, Default::default(), refusal));
        }
        if !end.has_culprit {
            profile.sizes.forget_refusal();
        }
        let has_timed_out = matches!(end.loss, Loss::PingTimedOut | Loss::AcknowledgementTimedOut);
        if has_timed_out && end.bytes_in_flight > SLOW_BYTES {
            profile.timeout_factor = MAX_TIMEOUT_FACTOR.min(profile.timeout_factor * 2);
        } else if lasted > LASTING_CONNECTION {
            profile.timeout_factor = 1;
        }
    }

    fn explain(&self, end: &ConnectionEnd) -> String {
        let client_id = self.broker.client_id();
        let twin = format!(
            "another client may have the client id {client_id:?}: give each appliance its own `name` or `client_id`"
        );
        match &end.loss {
            Loss::HungUp if end.has_culprit => "the broker hung up on a message".into(),
            Loss::HungUp => format!("the broker hung up. If it keeps doing so, {twin}"),
            Loss::TakenOver => format!("the broker has given the session to a new connection, so {twin}"),
            Loss::Refused(refusal) if refusal.kind == RefusalKind::TooLarge => {
                "a message is too large for the broker. Set `message_limit` to the broker's limit, to spare the connection"
                    .into()
            }
            Loss::Refused(refusal) => format!("the broker has ended the connection ({})", refusal.reason),
            Loss::PingTimedOut => "the broker has stopped answering".into(),
            Loss::AcknowledgementTimedOut => {
                "the broker has stopped acknowledging messages. If it has a quota, set `max_rate` within it".into()
            }
            Loss::CommandTooLarge => commands::TOO_LARGE.into(),
            Loss::Other(error) => error.to_string(),
        }
    }
}
