//! MQTT 3.1.1, in which a broker can state no limit and refuse no publish.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use rumqttc_v4::mqttbytes::Error as Malformed;
use rumqttc_v4::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, LastWill, MqttOptions, Outgoing, Packet, PublishOptions,
    QoS, StateError, SubscribeNoticeError, TlsConfiguration, Transport,
};

use super::{
    Answer, CLIENT_ID_REFUSED, Client, ConnectError, ConnectOptions, Connection, Incoming, LIBRARY_TIMEOUT_SECONDS,
    LOGIN_REFUSED, LOST, Limits, Loss, Protocol, PublishFlags, QUEUE_LENGTH,
};
use crate::error::{Context, Error, Result};
use crate::outlets::outbox::Message;

/// This is MQTT's own limit.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Up to this size a command is refused politely. A larger one costs the connection.
const MAX_INCOMING_BYTES: usize = 2 << 20;

pub async fn connect(options: &ConnectOptions) -> Result<Connection, ConnectError> {
    let built = AsyncClient::builder(library_options(options)).capacity(QUEUE_LENGTH).try_build();
    let (client, mut events) = built.or_fail("the settings are not usable").map_err(ConnectError::Other)?;
    let mut network = events.network_options();
    network.set_tcp_nodelay(true);
    network.set_connection_timeout(LIBRARY_TIMEOUT_SECONDS);
    events.set_network_options(network);
    events.poll().await.map_err(connect_error_of)?;
    let incoming = stream::unfold(events, async |mut events| {
        let next = events.poll().await.map(incoming_of).map_err(loss_of);
        Some((next, events))
    });
    Ok(Connection {
        protocol: Protocol::V3,
        limits: Limits::default(),
        client: Box::new(client),
        incoming: incoming.boxed(),
    })
}

fn library_options(options: &ConnectOptions) -> MqttOptions {
    let mut library = MqttOptions::new(&options.client_id, (options.host.clone(), options.port));
    library.set_keep_alive(options.keep_alive_seconds);
    library.set_inflight(QUEUE_LENGTH as u16);
    library.set_max_packet_size(MAX_INCOMING_BYTES, MAX_PACKET_BYTES);
    library.set_last_will(LastWill::new(&options.status_topic, "offline", QoS::AtLeastOnce, true));
    if let Some(username) = &options.username {
        match options.password.clone() {
            Some(password) => library.set_credentials(username, password.0),
            None => library.set_username(username),
        };
    }
    if let Some(tls) = options.tls.clone() {
        library.set_transport(Transport::tls_with_config(TlsConfiguration::Rustls(tls)));
    }
    library
}

impl Client for AsyncClient {
    fn publish(&self, message: &Message, flags: PublishFlags) -> Result<BoxFuture<'static, Answer>> {
        let qos = if flags.is_acknowledged { QoS::AtLeastOnce } else { QoS::AtMostOnce };
        let options = PublishOptions::new(qos).retain(flags.is_retained);
        let notice = self.try_publish_tracked(message.topic.clone(), message.payload.clone(), options).or_fail(LOST)?;
        Ok(notice.wait_async().map(|answer| answer.map_or(Answer::Missing, |_| Answer::Accepted)).boxed())
    }

    fn subscribe(&self, filter: &str) -> BoxFuture<'_, Result<bool>> {
        let filter = filter.to_string();
        Box::pin(async move {
            let notice = self.subscribe_tracked(filter, QoS::AtLeastOnce).await.or_fail(LOST)?;
            match notice.wait_completion_async().await {
                Err(SubscribeNoticeError::V4SubAckFailure(_)) => Ok(false),
                answered => answered.map(|()| true).or_fail(LOST),
            }
        })
    }

    fn disconnect(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { self.disconnect_now().await.or_fail(LOST) })
    }
}

fn incoming_of(event: Event) -> Incoming {
    match event {
        Event::Outgoing(Outgoing::Disconnect) => Incoming::Disconnected,
        Event::Incoming(Packet::Publish(command)) => Incoming::Command {
            topic: String::from_utf8_lossy(&command.topic).into(),
            payload: command.payload,
            is_retained: command.retain,
        },
        _ => Incoming::Other,
    }
}

fn connect_error_of(error: ConnectionError) -> ConnectError {
    let ConnectionError::ConnectionRefused(code) = error else {
        return ConnectError::of_transport(&error, matches!(error, ConnectionError::MqttState(_)));
    };
    ConnectError::Other(match code {
        ConnectReturnCode::RefusedProtocolVersion => return ConnectError::WrongProtocol,
        ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => Error::failure(LOGIN_REFUSED),
        ConnectReturnCode::BadClientId => Error::failure(CLIENT_ID_REFUSED),
        _ => Error::failure("the broker says that it is not available"),
    })
}

fn loss_of(error: ConnectionError) -> Loss {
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
