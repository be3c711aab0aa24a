//! MQTT 5, in which a broker states its limits, and says why it refuses a publish.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use rumqttc_v5::mqttbytes::Error as Malformed;
use rumqttc_v5::{
    AsyncClient, ConnAckProperties, ConnectReturnCode, ConnectionError, DisconnectReasonCode, Event, LastWill,
    MqttOptions, Outgoing, Packet, PubAck, PubAckReason, PublishOptions, PublishResult, QoS, StateError,
    SubscribeNoticeError, TlsConfiguration, Transport,
};

use super::{
    Answer, CLIENT_ID_REFUSED, Client, ConnectError, ConnectOptions, Connection, Incoming, LIBRARY_TIMEOUT_SECONDS,
    LOGIN_REFUSED, LOST, Limits, Loss, MAX_IN_FLIGHT, Protocol, PublishFlags, QUEUE_LENGTH, Refusal, RefusalKind,
};
use crate::error::{Context, Error, Result};
use crate::outlets::outbox::Message;

/// Up to this size a command is refused politely. The broker is told to keep a larger one to itself.
const MAX_INCOMING_BYTES: u32 = 8 << 20;
/// The broker's own words are cut to this many characters.
const MAX_REASON_LENGTH: usize = 200;

pub async fn connect(options: &ConnectOptions) -> Result<Connection, ConnectError> {
    let mut will = LastWill::new(&options.status_topic, "offline", QoS::AtLeastOnce, true, None);
    loop {
        let built = AsyncClient::builder(library_options(options, will.clone())).capacity(QUEUE_LENGTH).try_build();
        let (client, mut events) = built.or_fail("the settings are not usable").map_err(ConnectError::Other)?;
        let properties = match events.poll().await {
            Ok(Event::Incoming(Packet::ConnAck(answer))) => answer.properties,
            Ok(_) => None,
            // A broker that lacks one of these features refuses a last will that needs it.
            Err(ConnectionError::ConnectionRefused(ConnectReturnCode::RetainNotSupported)) if will.retain => {
                will.retain = false;
                continue;
            }
            Err(ConnectionError::ConnectionRefused(ConnectReturnCode::QoSNotSupported))
                if will.qos != QoS::AtMostOnce =>
            {
                will.qos = QoS::AtMostOnce;
                continue;
            }
            Err(error) => return Err(connect_error_of(error)),
        };
        let incoming = stream::unfold(events, async |mut events| {
            let next = events.poll().await.map(incoming_of).map_err(loss_of);
            Some((next, events))
        });
        let limits = properties.as_ref().map(limits_of).unwrap_or_default();
        return Ok(Connection { protocol: Protocol::V5, limits, client: Box::new(client), incoming: incoming.boxed() });
    }
}

fn library_options(options: &ConnectOptions, will: LastWill) -> MqttOptions {
    let mut library = MqttOptions::new(&options.client_id, (options.host.clone(), options.port));
    library.set_keep_alive(options.keep_alive_seconds);
    library.set_outgoing_inflight_upper_limit(QUEUE_LENGTH as u16);
    library.set_max_packet_size(Some(MAX_INCOMING_BYTES));
    library.set_last_will(will);
    let mut network = library.network_options();
    network.set_tcp_nodelay(true);
    library.set_network_options(network);
    library.set_connect_timeout(Duration::from_secs(LIBRARY_TIMEOUT_SECONDS));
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

fn limits_of(stated: &ConnAckProperties) -> Limits {
    Limits {
        max_in_flight: stated.receive_max.map_or(MAX_IN_FLIGHT, |max| usize::from(max).clamp(1, MAX_IN_FLIGHT)),
        max_packet_bytes: stated.max_packet_size.map(|bytes| bytes as usize),
        has_retain: stated.retain_available != Some(0),
        has_qos_1: stated.max_qos != Some(0),
        has_wildcards: stated.wildcard_subscription_available != Some(0),
    }
}

impl Client for AsyncClient {
    fn publish(&self, message: &Message, flags: PublishFlags) -> Result<BoxFuture<'static, Answer>> {
        let qos = if flags.is_acknowledged { QoS::AtLeastOnce } else { QoS::AtMostOnce };
        let options = PublishOptions::new(qos).retain(flags.is_retained);
        let notice = self.try_publish_tracked(message.topic.clone(), message.payload.clone(), options).or_fail(LOST)?;
        let answer = notice.wait_async().map(|result| match result {
            Ok(PublishResult::Qos1(acknowledgement)) => answer_of(acknowledgement),
            Ok(_) => Answer::Accepted,
            Err(_) => Answer::Missing,
        });
        Ok(answer.boxed())
    }

    fn subscribe(&self, filter: &str) -> BoxFuture<'_, Result<bool>> {
        let filter = filter.to_string();
        Box::pin(async move {
            let notice = self.subscribe_tracked(filter, QoS::AtLeastOnce).await.or_fail(LOST)?;
            match notice.wait_completion_async().await {
                Err(SubscribeNoticeError::V5SubAckFailure(_)) => Ok(false),
                answered => answered.map(|()| true).or_fail(LOST),
            }
        })
    }

    fn disconnect(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { self.disconnect_now().await.or_fail(LOST) })
    }
}

/// Adds the broker's own words to a reason code's meaning. They are quoted, since they go into the log.
fn reason(meaning: &str, words: Option<String>) -> String {
    match words {
        Some(words) => format!("{meaning}, {:?}", words.chars().take(MAX_REASON_LENGTH).collect::<String>()),
        None => meaning.into(),
    }
}

fn answer_of(acknowledgement: PubAck) -> Answer {
    let (kind, meaning) = match acknowledgement.reason {
        PubAckReason::Success | PubAckReason::NoMatchingSubscribers => return Answer::Accepted,
        PubAckReason::NotAuthorized => (RefusalKind::Forbidden, "not authorized"),
        PubAckReason::TopicNameInvalid => (RefusalKind::Forbidden, "topic name invalid"),
        PubAckReason::QuotaExceeded => (RefusalKind::Quota, "quota exceeded"),
        PubAckReason::PayloadFormatInvalid => (RefusalKind::Unclear, "payload format invalid"),
        PubAckReason::PacketIdentifierInUse => (RefusalKind::Unclear, "packet identifier in use"),
        // Mosquitto 1.6 says this of a message above its `message_size_limit`.
        PubAckReason::ImplementationSpecificError => (RefusalKind::Unclear, "implementation specific error"),
        PubAckReason::UnspecifiedError => (RefusalKind::Unclear, "unspecified error"),
    };
    let words = acknowledgement.properties.and_then(|properties| properties.reason_string);
    Answer::Refused(Refusal { kind, reason: reason(meaning, words) })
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
    use ConnectReturnCode as Code;
    let code = match error {
        ConnectionError::ConnectionRefused(code) => code,
        ConnectionError::MqttState(StateError::Deserialization(Malformed::Io(cause))) => {
            return ConnectError::of_transport(&cause, true);
        }
        ConnectionError::MqttState(StateError::Deserialization(_)) => return ConnectError::WrongProtocol,
        _ => return ConnectError::of_transport(&error, matches!(error, ConnectionError::MqttState(_))),
    };
    ConnectError::Other(match code {
        Code::UnsupportedProtocolVersion | Code::RefusedProtocolVersion => return ConnectError::WrongProtocol,
        Code::BadUserNamePassword | Code::NotAuthorized | Code::BadAuthenticationMethod => {
            Error::failure(LOGIN_REFUSED)
        }
        Code::ClientIdentifierNotValid | Code::BadClientId => Error::failure(CLIENT_ID_REFUSED),
        Code::TopicNameInvalid => Error::failure("the broker refused the topic of the last will. Check `prefix`"),
        Code::UseAnotherServer | Code::ServerMoved => Error::failure("the broker says that it has moved. Check `url`"),
        other => Error::failure(format!("the broker refused the connection ({other:?}). Its own log may say why")),
    })
}

fn loss_of(error: ConnectionError) -> Loss {
    let state = match error {
        ConnectionError::MqttState(state) => state,
        ConnectionError::Io(_) => return Loss::HungUp,
        other => return Error::failure(other).into(),
    };
    match state {
        StateError::ServerDisconnect { reason_code, reason_string } => disconnection(reason_code, reason_string),
        // Mosquitto 2 acknowledges a message above its `message_size_limit` with a disconnection's code. The standard
        // does not allow those there, so the library ends the connection.
        StateError::Deserialization(Malformed::InvalidConnectReturnCode(code)) => {
            disconnection(code.try_into().unwrap_or(DisconnectReasonCode::UnspecifiedError), None)
        }
        StateError::IncomingPacketTooLarge { .. }
        | StateError::Deserialization(Malformed::PayloadSizeLimitExceeded { .. }) => Loss::CommandTooLarge,
        StateError::AwaitPingResp => Loss::PingTimedOut,
        StateError::ConnectionAborted | StateError::Io(_) | StateError::Deserialization(Malformed::Io(_)) => {
            Loss::HungUp
        }
        other => Error::failure(other).into(),
    }
}

fn disconnection(code: DisconnectReasonCode, words: Option<String>) -> Loss {
    use DisconnectReasonCode as Code;
    let (kind, meaning) = match code {
        Code::SessionTakenOver => return Loss::TakenOver,
        Code::NotAuthorized => (RefusalKind::Forbidden, "not authorized"),
        Code::TopicNameInvalid => (RefusalKind::Forbidden, "topic name invalid"),
        Code::QuotaExceeded => (RefusalKind::Quota, "quota exceeded"),
        Code::MessageRateTooHigh => (RefusalKind::Quota, "message rate too high"),
        Code::PacketTooLarge => (RefusalKind::TooLarge, "packet too large"),
        Code::NormalDisconnection
        | Code::ServerShuttingDown
        | Code::ServerBusy
        | Code::KeepAliveTimeout
        | Code::MaximumConnectTime
        | Code::UseAnotherServer
        | Code::ServerMoved => {
            let cause = reason(&format!("{code:?}"), words);
            return Error::failure(format!("the broker has ended the connection ({cause})")).into();
        }
        other => (RefusalKind::Unclear, &*format!("{other:?}")),
    };
    Loss::Refused(Refusal { kind, reason: reason(meaning, words) })
}
