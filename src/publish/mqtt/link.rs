//! The connection to the broker. Each attempt gets a new client: messages stay in our own outbox
//! until they are acknowledged, so nothing depends on the client's memory or the broker's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions, Outgoing, Packet,
    PublishOptions, QoS, StateError, TlsConfiguration, Transport,
};

use super::{Mqtt, commands, tls};
use crate::backoff::Backoff;
use crate::error::{Context, Error, Result, fail};
use crate::pipeline::Observer;

const IN_FLIGHT: usize = 32;
const KEEP_ALIVE_SECONDS: u16 = 10;
/// MQTT's own limit.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Up to this size a command is refused politely. A larger one costs the connection.
const MAX_INCOMING_BYTES: usize = 2 << 20;
/// After that, commands are not listened to for this long, in case it is a retained one.
const DEAF_FOR: Duration = Duration::from_secs(60);
/// At the end, the backlog gets this long before `offline` is said.
const LAST_CALL: Duration = Duration::from_millis(500);
/// The client sends no pings while it has anything else to send, so only this notices a link that
/// swallows messages. A large one gets more, at that many bytes a second.
const ACKNOWLEDGED_WITHIN: Duration = Duration::from_secs(15);
const SLOWEST_LINK: u64 = 4000;
const LOST: &str = "the connection was lost";

struct InFlight<N> {
    number: u64,
    bytes: usize,
    sent_at: Instant,
    /// `None` for one above `message_limit`, which is given up when its place in the order comes.
    notice: Option<N>,
}

struct Link {
    mqtt: Arc<Mqtt>,
    observer: Observer,
}

impl Mqtt {
    /// Ends after `close`.
    pub async fn keep_connected(self: Arc<Self>, observer: Observer) {
        let link = Link { mqtt: self.clone(), observer };
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        let (mut closing, mut listen_from) = (self.closing.subscribe(), Instant::now());
        loop {
            let started = Instant::now();
            let Err(error) = link.connect_and_send(listen_from).await else { return };
            let cause = error.to_string();
            if cause == commands::TOO_LARGE {
                listen_from = Instant::now() + DEAF_FOR;
                self.send_reply(commands::reply(&link.observer, None, Default::default(), Err(error)));
            }
            self.update(|current| {
                current.is_connected = false;
                if current.error.replace(cause.clone()).as_ref() != Some(&cause) {
                    tracing::warn!(
                        "MQTT: {}: {cause}. Results are spooled while it is tried again",
                        self.settings.url()
                    );
                }
            });
            let pause = backoff.after_attempt_of(started.elapsed());
            if tokio::time::timeout(pause, closing.wait_for(|closing| *closing)).await.is_ok() {
                return;
            }
        }
    }

    fn options(&self) -> Result<MqttOptions> {
        // An IPv6 address has brackets only in a URL.
        let host = self.settings.host.trim_matches(['[', ']']);
        let mut options = MqttOptions::new(self.root.replace('/', "-"), (host.to_string(), self.settings.port));
        options.set_keep_alive(KEEP_ALIVE_SECONDS).set_max_packet_size(MAX_INCOMING_BYTES, MAX_PACKET_BYTES);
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

    /// The next of what goes ahead of the backlog.
    fn next_current(&self) -> Option<(String, Bytes, PublishOptions)> {
        let current = &mut *self.current.lock();
        if let Some(message) = current.discovery.get(current.discovery_sent).cloned() {
            current.discovery_sent += 1;
            return Some((message.topic, message.payload, retained()));
        }
        let reply =
            current.replies.pop_front().map(|reply| (self.topic("reply"), reply, PublishOptions::at_least_once()));
        reply.or_else(|| Some((self.topic("telemetry"), current.telemetry.take()?, PublishOptions::at_most_once())))
    }

    async fn send_until_closed(&self, client: &AsyncClient) -> Result<()> {
        let mut closing = self.closing.subscribe();
        let last_call = async {
            closing.wait_for(|closing| *closing).await.ok();
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            sent = self.send_all(client) => sent?,
            () = last_call => {}
        }
        // A clean disconnection discards the last will, so it is said here.
        let notice = client.publish_tracked(self.topic("status"), "offline", retained()).await.or_fail(LOST)?;
        notice.wait_async().await.or_fail(LOST)?;
        client.disconnect().await.or_fail(LOST)
    }

    /// Ends when it is closing and nothing is left.
    async fn send_all(&self, client: &AsyncClient) -> Result<()> {
        client.publish(self.topic("status"), "online", retained()).await.or_fail(LOST)?;
        self.outbox.rewind();
        let (mut in_flight, mut last_progress) = (VecDeque::new(), Instant::now());
        loop {
            if let Some((topic, payload, options)) = self.next_current() {
                client.publish(topic, payload, options).await.or_fail(LOST)?;
            } else if let Some((number, message)) = (in_flight.len() < IN_FLIGHT).then(|| self.outbox.next()).flatten()
            {
                let (bytes, sent_at) = (message.payload.len(), Instant::now());
                let notice = if bytes as u64 > self.settings.message_limit {
                    None
                } else {
                    let sent = client.publish_tracked(message.topic, message.payload, PublishOptions::at_least_once());
                    Some(Box::pin(sent.await.or_fail(LOST)?.wait_async()))
                };
                in_flight.push_back(InFlight { number, bytes, sent_at, notice });
            } else if let Some(InFlight { number, bytes, sent_at, notice }) = in_flight.front_mut() {
                let patience = ACKNOWLEDGED_WITHIN + Duration::from_secs(*bytes as u64 / SLOWEST_LINK);
                if let Some(notice) = notice {
                    tokio::select! {
                        biased;
                        acknowledged = notice => acknowledged.or_fail(LOST)?,
                        () = tokio::time::sleep_until((last_progress.max(*sent_at) + patience).into()) => {
                            fail!("the broker has stopped acknowledging messages")
                        }
                        () = self.news.notified() => continue,
                    };
                } else {
                    self.outbox.count_oversized(*bytes);
                }
                self.outbox.acknowledge(*number);
                in_flight.pop_front();
                last_progress = Instant::now();
            } else if *self.closing.borrow() && self.outbox.is_all_sent() {
                return Ok(());
            } else {
                self.news.notified().await;
            }
        }
    }
}

impl Link {
    async fn connect_and_send(&self, listen_from: Instant) -> Result<()> {
        let mqtt = &self.mqtt;
        let built = AsyncClient::builder(mqtt.options()?).capacity(2 * IN_FLIGHT).try_build();
        let (client, mut events) = built.or_fail("the settings are not usable")?;
        let mut network = events.network_options();
        network.set_tcp_nodelay(true);
        events.set_network_options(network);
        events.poll().await.map_err(explain)?;
        tracing::info!("MQTT: connected to {}, publishing under {}/", mqtt.settings.url(), mqtt.root);
        mqtt.update(|current| {
            (current.is_connected, current.error) = (true, None);
            // The broker may have forgotten what it retained.
            current.discovery_sent = current.discovery_sent.min(current.discovery.len().saturating_sub(1));
        });

        let listen = async {
            if mqtt.settings.commands {
                if listen_from > Instant::now() {
                    tokio::time::sleep_until(listen_from.into()).await;
                }
                client.subscribe(mqtt.topic("models/+/set"), QoS::AtLeastOnce).await.or_fail(LOST)?;
            }
            Ok(())
        };
        let listen_and_send = async {
            tokio::try_join!(biased; listen, mqtt.send_until_closed(&client))?;
            std::future::pending().await
        };
        tokio::select! {
            // Its error is the cause; the sender's would only be that the client has gone.
            biased;
            ended = self.drive(&mut events) => ended,
            failed = listen_and_send => failed,
        }
    }

    async fn drive(&self, events: &mut EventLoop) -> Result<()> {
        loop {
            match events.poll().await.map_err(explain)? {
                Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
                // An empty message is how a retained one is cleared.
                Event::Incoming(Packet::Publish(command)) if !command.payload.is_empty() => {
                    let topic = String::from_utf8_lossy(&command.topic);
                    let model: String = topic.rsplit('/').nth(1).unwrap_or_default().chars().take(128).collect();
                    self.mqtt.send_reply(commands::obey(&self.observer, &model, &command.payload, command.retain));
                    tokio::task::yield_now().await;
                }
                _ => {}
            }
        }
    }
}

fn retained() -> PublishOptions {
    PublishOptions::at_least_once().retained()
}

fn explain(error: ConnectionError) -> Error {
    if let Some(cause) = tls::explain(&error) {
        return Error::failure(cause);
    }
    match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
        ) => Error::failure("the broker refused the login. Check `username` and the password"),
        ConnectionError::MqttState(StateError::Deserialization(
            rumqttc::mqttbytes::Error::PayloadSizeLimitExceeded(_),
        )) => Error::failure(commands::TOO_LARGE),
        ConnectionError::MqttState(cause) => Error::failure(cause)
            .with_remedy("If the broker hangs up every time, it may limit a message's size: set `message_limit`"),
        other => Error::failure(other).with_remedy("Check `url`, and that the broker is running"),
    }
}
