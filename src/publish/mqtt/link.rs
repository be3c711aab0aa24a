//! The connection to the broker. Each attempt gets a new client: messages stay in our own backlog
//! until they are acknowledged, so nothing depends on the client's memory or the broker's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions, Outgoing, PublishOptions,
    QoS,
};

use super::Mqtt;
use crate::backoff::Backoff;
use crate::error::{Context, Error, Result};

const IN_FLIGHT: usize = 32;
const KEEP_ALIVE_SECONDS: u16 = 10;
/// Above the largest result: 1000 detections, or the raw decoder's limit.
const MAX_PACKET_BYTES: usize = 16 << 20;
const LOST: &str = "the connection was lost";

impl Mqtt {
    /// Ends after `close`.
    pub async fn keep_connected(self: Arc<Self>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        let mut last_cause = None;
        let mut closing = self.closing.subscribe();
        loop {
            let started = Instant::now();
            let Err(error) = self.connect_and_send(&mut last_cause).await else { return };
            let cause = Some(error.to_string());
            if cause != last_cause {
                tracing::warn!("MQTT: {:?}: {error}. Results wait in memory while it is tried again", self.settings);
            }
            last_cause = cause;
            if tokio::time::timeout(backoff.after_attempt_of(started.elapsed()), closing.wait_for(|closing| *closing))
                .await
                .is_ok()
            {
                return;
            }
        }
    }

    fn options(&self) -> MqttOptions {
        let mut options =
            MqttOptions::new(self.root.replace('/', "-"), (self.settings.host.clone(), self.settings.port));
        options.set_keep_alive(KEEP_ALIVE_SECONDS).set_max_packet_size(64 << 10, MAX_PACKET_BYTES);
        options.set_last_will(LastWill::new(self.topic("status"), "offline", QoS::AtLeastOnce, true));
        if let Some(username) = &self.settings.username {
            match self.settings.password.clone() {
                Some(password) => options.set_credentials(username, password),
                None => options.set_username(username),
            };
        }
        options
    }

    async fn connect_and_send(&self, last_cause: &mut Option<String>) -> Result<()> {
        let (client, mut events) = AsyncClient::builder(self.options())
            .capacity(2 * IN_FLIGHT)
            .try_build()
            .or_fail("the settings are not usable")?;
        let mut network = events.network_options();
        network.set_tcp_nodelay(true);
        events.set_network_options(network);
        events.poll().await.map_err(explain)?;
        tracing::info!("MQTT: connected to {:?}, publishing under {}/", self.settings, self.root);
        *last_cause = None;

        let send_then_wait = async {
            self.send_until_closed(&client).await?;
            std::future::pending().await
        };
        tokio::select! {
            // Its error is the cause; the sender's would only be that the client has gone.
            biased;
            ended = drive(&mut events) => ended,
            failed = send_then_wait => failed,
        }
    }

    async fn send_until_closed(&self, client: &AsyncClient) -> Result<()> {
        let retained = || PublishOptions::at_least_once().retained();
        client.publish(self.topic("status"), "online", retained()).await.or_fail(LOST)?;
        let (mut in_flight, mut next_number) = (VecDeque::new(), 0);
        loop {
            let telemetry = self.telemetry.lock().take();
            if let Some(payload) = telemetry {
                client.publish(self.topic("telemetry"), payload, PublishOptions::at_most_once()).await.or_fail(LOST)?;
            }
            let next = self.backlog.lock().first_from(next_number).filter(|_| in_flight.len() < IN_FLIGHT);
            if let Some((number, message)) = next {
                let notice = client
                    .publish_tracked(message.topic, message.payload, PublishOptions::at_least_once())
                    .await
                    .or_fail(LOST)?;
                in_flight.push_back((number, Box::pin(notice.wait_async())));
                next_number = number + 1;
            } else if let Some((number, acknowledgement)) = in_flight.front_mut() {
                tokio::select! {
                    () = self.news.notified() => continue,
                    acknowledged = acknowledgement => acknowledged.or_fail(LOST)?,
                };
                self.backlog.lock().acknowledge(*number);
                in_flight.pop_front();
            } else if *self.closing.borrow() {
                break;
            } else {
                self.news.notified().await;
            }
        }
        // A clean disconnection discards the last will, so it is said here.
        client
            .publish_tracked(self.topic("status"), "offline", retained())
            .await
            .or_fail(LOST)?
            .wait_async()
            .await
            .or_fail(LOST)?;
        client.disconnect().await.or_fail(LOST)
    }
}

async fn drive(events: &mut EventLoop) -> Result<()> {
    while !matches!(events.poll().await.map_err(explain)?, Event::Outgoing(Outgoing::Disconnect)) {}
    Ok(())
}

fn explain(error: ConnectionError) -> Error {
    match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
        ) => Error::failure("the broker refused the login. Check `username` and `password_file`"),
        ConnectionError::Io(cause) => Error::failure(cause).with_remedy("Check `url`, and that the broker is running"),
        other => Error::failure(other),
    }
}
