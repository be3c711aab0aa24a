//! The connection to the broker. Each attempt gets a new client: messages stay in our own outbox
//! until they are acknowledged, so nothing depends on the client's memory or the broker's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions, Outgoing, Packet,
    PublishOptions, QoS, StateError, SubscribeNoticeError, TlsConfiguration, Transport,
};

use super::broker::{Broker, LinkEnd};
use super::flow::{Flow, MAX_WINDOW};
use super::refusals::Refusals;
use super::sender::{ConnectionEnd, LOST, MAX_DISCARDED, Sender};
use super::{commands, tls};
use crate::error::{Context, Error, Result};
use crate::pipeline::Handles;
use crate::util::backoff::Backoff;
use crate::util::blocking::off_the_network_thread;

const KEEP_ALIVE_SECONDS: u16 = 10;
/// This is MQTT's own limit.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Up to this size a command is refused politely. A larger one costs the connection.
const MAX_INCOMING_BYTES: usize = 2 << 20;
/// After that, commands are not listened to for this long, in case it is a retained one.
const COMMAND_BACKOFF: Duration = Duration::from_secs(60);
/// A link that is to end has this long to say `offline`, and sends its messages in the first half of that.
/// Nothing is lost when it runs out, since what has not been acknowledged stays in the outbox.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// This is for the name, TCP, TLS and the broker's answer together. After it runs out, one attempt gets the long one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONG_CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// The sender judges whether a link is dead, so the client's limit on each write is out of its way.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3600);
/// A broker that hangs up sooner than this, twice in a row, does so for a reason.
const BRIEF_CONNECTION: Duration = Duration::from_secs(20);
/// A time-out with more than this on its way may have been a slow link rather than a dead one.
const SLOW_BYTES: usize = 8 << 10;
const MAX_TIMEOUT_FACTOR: u32 = 16;
const MAX_UNACKNOWLEDGED: usize = MAX_DISCARDED + 2 * MAX_WINDOW;

/// Why a connection has ended, or did not come about.
enum LinkLoss {
    HungUp,
    ConnectTimedOut,
    PingTimedOut,
    CommandTooLarge,
    Other(Error),
}

impl From<Error> for LinkLoss {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What has been learned about a broker and the way to it. It outlasts a connection.
pub struct LinkProfile {
    pub flow: Flow,
    pub refusals: Refusals,
    /// The broker keeps hanging up, so each message that may be the cause is sent alone.
    pub keeps_hanging_up: bool,
    /// Timeouts are multiplied by this, for a link that has been too slow for them.
    pub timeout_factor: u32,
}

struct Link {
    broker: Arc<Broker>,
    handles: Handles,
    connect_timeout: Duration,
    listen_from: Instant,
    /// How many connections in a row the broker has ended soon.
    brief_connections: u32,
}

/// Keeps the broker connected, and returns after `Broker::end_link`.
pub async fn run(broker: Arc<Broker>, handles: Handles) {
    let link = Link {
        broker: broker.clone(),
        handles,
        connect_timeout: CONNECT_TIMEOUT,
        listen_from: Instant::now(),
        brief_connections: 0,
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
    fn options(&self, timeout_factor: u32) -> Result<MqttOptions> {
        // An IPv6 address has brackets only in a URL.
        let host = self.settings.host.trim_matches(['[', ']']);
        let mut options = MqttOptions::new(self.client_id(), (host.to_string(), self.settings.port));
        options.set_keep_alive(KEEP_ALIVE_SECONDS * timeout_factor as u16).set_inflight(MAX_UNACKNOWLEDGED as u16);
        options.set_max_packet_size(MAX_INCOMING_BYTES, MAX_PACKET_BYTES);
        options.set_last_will(LastWill::new(self.topic("status"), "offline", QoS::AtLeastOnce, true));
        if let Some(username) = &self.settings.username {
            match self.settings.password.clone() {
                Some(password) => options.set_credentials(username, password.0),
                None => options.set_username(username),
            };
        }
        if let Some(tls) = &self.settings.tls {
            options.set_transport(Transport::tls_with_config(TlsConfiguration::Rustls(tls.client()?)));
        }
        Ok(options)
    }

    fn client_id(&self) -> String {
        self.settings.client_id.clone().unwrap_or_else(|| self.root.replace('/', "-"))
    }

    async fn send_until_closed(&self, client: &AsyncClient, sender: &mut Sender<'_>) -> Result<()> {
        let timeout = async {
            self.wait_for_link_end().await;
            tokio::time::sleep(DISCONNECT_TIMEOUT / 2).await;
        };
        tokio::select! {
            sent = sender.send_all() => sent?,
            () = timeout => {}
        }
        let retained = PublishOptions::at_least_once().retained();
        // A clean disconnection discards the last will, so it is said here.
        let notice = client.publish_tracked(self.topic("status"), "offline", retained).await.or_fail(LOST)?;
        notice.wait_async().await.or_fail(LOST)?;
        client.disconnect_now().await.or_fail(LOST)
    }
}

impl Link {
    async fn keep_connected(mut self) {
        let flow = Flow::new(self.broker.settings.max_rate, Instant::now());
        let mut profile =
            LinkProfile { flow, refusals: Refusals::default(), keeps_hanging_up: false, timeout_factor: 1 };
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        // Of several reloads in a row, only the last one's broker needs a connection.
        while self.broker.link_end() != Some(LinkEnd::Replaced) {
            let started = Instant::now();
            let mut connection_end = None;
            let Err(loss) = self.connect_and_send(&mut profile, &mut connection_end).await else { return };
            self.learn(&loss, connection_end.as_ref(), started.elapsed(), &mut profile);
            self.broker.note_loss(self.explain(loss, connection_end.as_ref()));
            let pause = match connection_end {
                // Each such connection brings the search for a refused message nearer its end.
                Some(ConnectionEnd { has_suspect: true, untried_size: Some(_), .. }) => backoff.after_attempt(true),
                _ => backoff.after_attempt_of(started.elapsed()),
            };
            let link_end = tokio::time::timeout(pause, self.broker.wait_for_link_end()).await;
            if link_end.is_ok() {
                return;
            }
        }
    }

    /// Sets `connection_end` if there was a connection.
    async fn connect_and_send(
        &self,
        profile: &mut LinkProfile,
        connection_end: &mut Option<ConnectionEnd>,
    ) -> Result<(), LinkLoss> {
        let broker = self.broker.clone();
        let timeout_factor = profile.timeout_factor;
        let options = off_the_network_thread(move || broker.options(timeout_factor)).await?;
        let broker = &self.broker;
        let built = AsyncClient::builder(options).capacity(MAX_UNACKNOWLEDGED).try_build();
        let (client, mut events) = built.or_fail("the settings are not usable")?;
        let mut network = events.network_options();
        network.set_tcp_nodelay(true);
        network.set_connection_timeout(WRITE_TIMEOUT.as_secs());
        events.set_network_options(network);
        let connected = tokio::time::timeout(self.connect_timeout, events.poll()).await;
        connected.map_err(|_| LinkLoss::ConnectTimedOut)?.map_err(explain_refusal)?;
        // A broker that keeps hanging up would fill the log.
        if !profile.keeps_hanging_up {
            tracing::info!("MQTT: connected to {}, publishing under {}/", broker.settings.url(), broker.root);
        }
        broker.note_connection();

        let mut sender = Sender::new(broker, &client, profile);
        let listen_and_send = async {
            let listen = async {
                self.listen(&client).await?;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                failed = listen => failed,
                sent = broker.send_until_closed(&client, &mut sender) => sent,
            }?;
            std::future::pending().await
        };
        let ended = tokio::select! {
            // Its error is the cause; the sender's would only be that the client has gone.
            biased;
            ended = self.drive(&mut events) => ended,
            failed = listen_and_send => failed,
        };
        *connection_end = Some(sender.finish(matches!(ended, Err(LinkLoss::HungUp))));
        ended
    }

    async fn listen(&self, client: &AsyncClient) -> Result<()> {
        if !self.broker.settings.commands {
            return Ok(());
        }
        if self.listen_from > Instant::now() {
            tokio::time::sleep_until(self.listen_from.into()).await;
        }
        let topic = self.broker.topic("models/+/set");
        let answer = client.subscribe_tracked(topic.clone(), QoS::AtLeastOnce).await.or_fail(LOST)?;
        let refusal = match answer.wait_completion_async().await {
            Err(SubscribeNoticeError::V4SubAckFailure(_)) => Some(format!(
                "the broker refused the subscription to {topic}, so no command will arrive. Allow this client to subscribe to it"
            )),
            answered => answered.map(|()| None).or_fail(LOST)?,
        };
        self.broker.note_subscription(refusal);
        Ok(())
    }

    fn learn(
        &mut self,
        loss: &LinkLoss,
        connection_end: Option<&ConnectionEnd>,
        lasted: Duration,
        profile: &mut LinkProfile,
    ) {
        let may_be_slow = matches!(loss, LinkLoss::ConnectTimedOut) && self.connect_timeout == CONNECT_TIMEOUT;
        self.connect_timeout = if may_be_slow { LONG_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        let Some(connection_end) = connection_end else { return };
        if let LinkLoss::CommandTooLarge = loss {
            self.listen_from = Instant::now() + COMMAND_BACKOFF;
            let refusal = Err(Error::refusal(commands::TOO_LARGE));
            self.broker.send_reply(commands::reply(&self.handles, None, Default::default(), refusal));
        }
        self.brief_connections = match loss {
            LinkLoss::HungUp if lasted < BRIEF_CONNECTION => self.brief_connections.saturating_add(1),
            _ => 0,
        };
        profile.keeps_hanging_up =
            self.brief_connections >= 2 || matches!(loss, LinkLoss::HungUp) && connection_end.untried_size.is_some();
        let has_timed_out = connection_end.has_timed_out || matches!(loss, LinkLoss::PingTimedOut);
        if has_timed_out && connection_end.bytes_in_flight > SLOW_BYTES {
            profile.timeout_factor = MAX_TIMEOUT_FACTOR.min(profile.timeout_factor * 2);
        } else if lasted > BRIEF_CONNECTION {
            profile.timeout_factor = 1;
        }
    }

    fn explain(&self, loss: LinkLoss, connection_end: Option<&ConnectionEnd>) -> String {
        match loss {
            LinkLoss::HungUp if connection_end.is_some_and(|connection_end| connection_end.untried_size.is_some()) => {
                "the broker hung up on the largest message so far. If it limits a message's size, set `message_limit`"
                    .into()
            }
            LinkLoss::HungUp => format!(
                "the broker hung up. If it keeps doing so, another client may have the client id {:?}: give each \
                 appliance its own `name` or `client_id`",
                self.broker.client_id()
            ),
            LinkLoss::ConnectTimedOut => "the broker does not answer. Check `url` and the network".into(),
            LinkLoss::PingTimedOut => "the broker has stopped answering".into(),
            LinkLoss::CommandTooLarge => commands::TOO_LARGE.into(),
            LinkLoss::Other(error) => error.to_string(),
        }
    }

    async fn drive(&self, events: &mut EventLoop) -> Result<(), LinkLoss> {
        loop {
            match events.poll().await.map_err(explain_loss)? {
                Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
                // An empty message is how a retained one is cleared.
                Event::Incoming(Packet::Publish(command)) if !command.payload.is_empty() => {
                    let topic = String::from_utf8_lossy(&command.topic);
                    let model: String = topic.rsplit('/').nth(1).unwrap_or_default().chars().take(128).collect();
                    let handles = self.handles.clone();
                    let commit_lock = self.broker.commit_lock.clone();
                    // The next packet is read only after this, so commands keep their order and need no queue.
                    let reply = off_the_network_thread(move || {
                        let _no_commit = commit_lock.lock();
                        commands::obey(&handles, &model, &command.payload, command.retain)
                    });
                    self.broker.send_reply(reply.await);
                }
                _ => {}
            }
        }
    }
}

/// Explains an error that came before the broker has accepted the connection.
fn explain_refusal(error: ConnectionError) -> Error {
    if let Some(cause) = tls::explain(&error) {
        return Error::failure(cause);
    }
    match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
        ) => Error::failure("the broker refused the login. Check `username` and the password"),
        ConnectionError::ConnectionRefused(ConnectReturnCode::BadClientId) => {
            Error::failure("the broker refused the client id. Set `client_id` to one that it allows")
        }
        ConnectionError::MqttState(_) => Error::failure("the broker hung up before it answered")
            .with_remedy("Check the port and the scheme of `url`, and that the broker allows this `client_id`"),
        other => Error::failure(other).with_remedy("Check `url`, and that the broker is running"),
    }
}

fn explain_loss(error: ConnectionError) -> LinkLoss {
    use rumqttc::mqttbytes::Error as Malformed;
    match error {
        ConnectionError::MqttState(StateError::Deserialization(Malformed::PayloadSizeLimitExceeded(_))) => {
            LinkLoss::CommandTooLarge
        }
        ConnectionError::MqttState(StateError::AwaitPingResp) => LinkLoss::PingTimedOut,
        ConnectionError::Io(_)
        | ConnectionError::MqttState(
            StateError::ConnectionAborted | StateError::Io(_) | StateError::Deserialization(Malformed::Io(_)),
        ) => LinkLoss::HungUp,
        other => Error::failure(other).into(),
    }
}
