//! The connection to the broker. Each attempt gets a new client: messages stay in our own outbox
//! until they are acknowledged, so nothing depends on the client's memory or the broker's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions, Outgoing, Packet,
    PublishOptions, QoS, StateError, SubscribeNoticeError, TlsConfiguration, Transport,
};

use super::experience::Experience;
use super::flow::{Flow, WIDEST_WINDOW};
use super::sender::{Aftermath, LOST, MAX_DISCARDED, Sender};
use super::{Mqtt, commands, tls};
use crate::error::{Context, Error, Result};
use crate::pipeline::Handles;
use crate::util::backoff::Backoff;

const KEEP_ALIVE_SECONDS: u16 = 10;
/// MQTT's own limit.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Up to this size a command is refused politely. A larger one costs the connection.
const MAX_INCOMING_BYTES: usize = 2 << 20;
/// After that, commands are not listened to for this long, in case it is a retained one.
const DEAF_FOR: Duration = Duration::from_secs(60);
/// At the end, the backlog gets this long before `offline` is said.
const LAST_CALL: Duration = Duration::from_millis(500);
/// For the name, TCP, TLS and the broker's answer together. After that has passed, the next attempt gets the second.
const QUICK_CONNECT: Duration = Duration::from_secs(10);
const SLOW_CONNECT: Duration = Duration::from_secs(60);
/// The sender judges whether a link is dead, so the client's limit on each write is out of its way.
const WRITTEN_WITHIN: Duration = Duration::from_secs(3600);
/// A broker that hangs up sooner than this, twice in a row, does so for a reason.
const BRIEF: Duration = Duration::from_secs(20);
/// A time-out with more than this on its way may have been a slow link rather than a dead one.
const SLOW_BYTES: usize = 8 << 10;
const MAX_SLOWNESS: u32 = 16;
const MAX_UNACKNOWLEDGED: usize = MAX_DISCARDED + 2 * WIDEST_WINDOW;

/// Why a connection has ended, or did not come about.
enum Loss {
    HungUp,
    ConnectTimedOut,
    PingTimedOut,
    CommandTooLarge,
    Other(Error),
}

impl From<Error> for Loss {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

struct Link {
    mqtt: Arc<Mqtt>,
    handles: Handles,
    connect_within: Duration,
    listen_from: Instant,
    /// Connections in a row that the broker has ended soon.
    brief_connections: u32,
}

impl Mqtt {
    /// Ends after `close`.
    pub async fn keep_connected(self: Arc<Self>, handles: Handles) {
        let (now, connect_within) = (Instant::now(), QUICK_CONNECT);
        let mut link = Link { mqtt: self.clone(), handles, connect_within, listen_from: now, brief_connections: 0 };
        let flow = Flow::new(self.settings.max_rate, now);
        let mut known = Experience { flow, refusals: Default::default(), is_wary: false, slowness: 1 };
        let (mut backoff, mut closing) = (Backoff::up_to(Duration::from_secs(5)), self.closing.subscribe());
        loop {
            let (started, mut aftermath) = (Instant::now(), None);
            let Err(loss) = link.connect_and_send(&mut known, &mut aftermath).await else { return };
            link.learn(&loss, aftermath.as_ref(), started.elapsed(), &mut known);
            self.note_loss(link.explain(loss, aftermath.as_ref()));
            let pause = match aftermath {
                // Each such connection brings the search for a refused message nearer its end.
                Some(Aftermath { has_suspect: true, untried_size: Some(_), .. }) => backoff.after_attempt(true),
                _ => backoff.after_attempt_of(started.elapsed()),
            };
            if tokio::time::timeout(pause, closing.wait_for(|closing| *closing)).await.is_ok() {
                return;
            }
        }
    }

    fn options(&self, slowness: u32) -> Result<MqttOptions> {
        // An IPv6 address has brackets only in a URL.
        let host = self.settings.host.trim_matches(['[', ']']);
        let mut options = MqttOptions::new(self.client_id(), (host.to_string(), self.settings.port));
        options.set_keep_alive(KEEP_ALIVE_SECONDS * slowness as u16).set_inflight(MAX_UNACKNOWLEDGED as u16);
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
        let mut closing = self.closing.subscribe();
        let last_call = async {
            closing.wait_for(|closing| *closing).await.ok();
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            sent = sender.send_all() => sent?,
            () = last_call => {}
        }
        let retained = PublishOptions::at_least_once().retained();
        // A clean disconnection discards the last will, so it is said here.
        let notice = client.publish_tracked(self.topic("status"), "offline", retained).await.or_fail(LOST)?;
        notice.wait_async().await.or_fail(LOST)?;
        client.disconnect_now().await.or_fail(LOST)
    }
}

impl Link {
    /// Leaves an `aftermath` if there was a connection.
    async fn connect_and_send(&self, known: &mut Experience, aftermath: &mut Option<Aftermath>) -> Result<(), Loss> {
        let mqtt = &self.mqtt;
        let built = AsyncClient::builder(mqtt.options(known.slowness)?).capacity(MAX_UNACKNOWLEDGED).try_build();
        let (client, mut events) = built.or_fail("the settings are not usable")?;
        let mut network = events.network_options();
        network.set_tcp_nodelay(true);
        network.set_connection_timeout(WRITTEN_WITHIN.as_secs());
        events.set_network_options(network);
        let connected = tokio::time::timeout(self.connect_within, events.poll()).await;
        connected.map_err(|_| Loss::ConnectTimedOut)?.map_err(explain_refusal)?;
        // A broker that keeps hanging up would fill the log.
        if !known.is_wary {
            tracing::info!("MQTT: connected to {}, publishing under {}/", mqtt.settings.url(), mqtt.root);
        }
        mqtt.note_connection();

        let mut sender = Sender::new(mqtt, &client, known);
        let listen_and_send = async {
            let listen = async {
                self.listen(&client).await?;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                failed = listen => failed,
                sent = mqtt.send_until_closed(&client, &mut sender) => sent,
            }?;
            std::future::pending().await
        };
        let ended = tokio::select! {
            // Its error is the cause; the sender's would only be that the client has gone.
            biased;
            ended = self.drive(&mut events) => ended,
            failed = listen_and_send => failed,
        };
        *aftermath = Some(sender.finish(matches!(ended, Err(Loss::HungUp))));
        ended
    }

    async fn listen(&self, client: &AsyncClient) -> Result<()> {
        if !self.mqtt.settings.commands {
            return Ok(());
        }
        if self.listen_from > Instant::now() {
            tokio::time::sleep_until(self.listen_from.into()).await;
        }
        let topic = self.mqtt.topic("models/+/set");
        let answer = client.subscribe_tracked(topic.clone(), QoS::AtLeastOnce).await.or_fail(LOST)?;
        let refusal = match answer.wait_completion_async().await {
            Err(SubscribeNoticeError::V4SubAckFailure(_)) => Some(format!(
                "the broker refused the subscription to {topic}, so no command will arrive. Allow this client to subscribe to it"
            )),
            answered => answered.map(|()| None).or_fail(LOST)?,
        };
        self.mqtt.note_subscription(refusal);
        Ok(())
    }

    fn learn(&mut self, loss: &Loss, aftermath: Option<&Aftermath>, lasted: Duration, known: &mut Experience) {
        let may_be_slow = matches!(loss, Loss::ConnectTimedOut) && self.connect_within == QUICK_CONNECT;
        self.connect_within = if may_be_slow { SLOW_CONNECT } else { QUICK_CONNECT };
        let Some(aftermath) = aftermath else { return };
        if let Loss::CommandTooLarge = loss {
            self.listen_from = Instant::now() + DEAF_FOR;
            let refusal = Err(Error::refusal(commands::TOO_LARGE));
            self.mqtt.send_reply(commands::reply(&self.handles, None, Default::default(), refusal));
        }
        self.brief_connections = match loss {
            Loss::HungUp if lasted < BRIEF => self.brief_connections.saturating_add(1),
            _ => 0,
        };
        known.is_wary = self.brief_connections >= 2 || matches!(loss, Loss::HungUp) && aftermath.untried_size.is_some();
        let has_timed_out = aftermath.has_timed_out || matches!(loss, Loss::PingTimedOut);
        if has_timed_out && aftermath.bytes_in_flight > SLOW_BYTES {
            known.slowness = MAX_SLOWNESS.min(known.slowness * 2);
        } else if lasted > BRIEF {
            known.slowness = 1;
        }
    }

    fn explain(&self, loss: Loss, aftermath: Option<&Aftermath>) -> String {
        match loss {
            Loss::HungUp if aftermath.is_some_and(|aftermath| aftermath.untried_size.is_some()) => {
                "the broker hung up on the largest message so far. If it limits a message's size, set `message_limit`"
                    .into()
            }
            Loss::HungUp => format!(
                "the broker hung up. If it keeps doing so, another client may have the client id {:?}: give each \
                 appliance its own `name` or `client_id`",
                self.mqtt.client_id()
            ),
            Loss::ConnectTimedOut => "the broker does not answer. Check `url` and the network".into(),
            Loss::PingTimedOut => "the broker has stopped answering".into(),
            Loss::CommandTooLarge => commands::TOO_LARGE.into(),
            Loss::Other(error) => error.to_string(),
        }
    }

    async fn drive(&self, events: &mut EventLoop) -> Result<(), Loss> {
        loop {
            match events.poll().await.map_err(explain_loss)? {
                Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
                // An empty message is how a retained one is cleared.
                Event::Incoming(Packet::Publish(command)) if !command.payload.is_empty() => {
                    let topic = String::from_utf8_lossy(&command.topic);
                    let model: String = topic.rsplit('/').nth(1).unwrap_or_default().chars().take(128).collect();
                    self.mqtt.send_reply(commands::obey(&self.handles, &model, &command.payload, command.retain));
                    tokio::task::yield_now().await;
                }
                _ => {}
            }
        }
    }
}

/// For an error before the broker has accepted the connection.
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

fn explain_loss(error: ConnectionError) -> Loss {
    use rumqttc::mqttbytes::Error as Malformed;
    match error {
        ConnectionError::MqttState(StateError::Deserialization(Malformed::PayloadSizeLimitExceeded(_))) => {
            Loss::CommandTooLarge
        }
        ConnectionError::MqttState(StateError::AwaitPingResp) => Loss::PingTimedOut,
        ConnectionError::Io(_)
        | ConnectionError::MqttState(
            StateError::ConnectionAborted | StateError::Io(_) | StateError::Deserialization(Malformed::Io(_)),
        ) => Loss::HungUp,
        other => Error::failure(other).into(),
    }
}
