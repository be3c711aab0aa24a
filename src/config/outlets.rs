//! `[mqtt]`, `[http]`, `[history]` and `[telemetry]`

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::login;
use super::table::Table;
use super::text::read_text;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::outlets::history::HistorySettings;
use crate::outlets::{ClientIdentity, HttpSettings, MqttSettings, OutletSettings, Protocol, Publish, TlsSettings};
use crate::telemetry::TelemetrySettings;
use crate::util::secret::Secret;

const TLS_KEYS: [&str; 4] = ["ca_file", "cert_file", "key_file", "alpn"];
const MQTT_KEYS: [&str; 10] = [
    "url",
    "client_id",
    "protocol",
    "max_rate",
    "prefix",
    "spool_limit",
    "message_limit",
    "home_assistant",
    "discovery_prefix",
    "commands",
];

pub fn read(root: &Table, models: &[(String, Table)]) -> Result<OutletSettings> {
    let mqtt =
        root.table("mqtt", &[&MQTT_KEYS[..], &TLS_KEYS, &login::KEYS].concat())?.as_ref().map(read_mqtt).transpose()?;
    let mut publish = BTreeMap::new();
    for (name, model) in models {
        if let Some(choice) = model.read("publish", |value| value.choice(&Publish::NAMES))? {
            publish.insert(name.clone(), choice);
        }
    }
    let telemetry = root.table("telemetry", &["interval", "tegrastats"])?;
    Ok(OutletSettings {
        mqtt,
        publish,
        webhooks: super::webhooks::read(root)?,
        frigate: super::serving::read_frigate(models)?,
        history: root.table("history", &["limit", "days"])?.as_ref().map(read_history).transpose()?,
        http: root
            .table("http", &["listen", "token_file"])?
            .map_or(Ok(Some(HttpSettings::default())), |http| read_http(&http))?,
        telemetry: telemetry.as_ref().map(read_telemetry).transpose()?.unwrap_or_default(),
    })
}

fn read_history(table: &Table) -> Result<HistorySettings> {
    let limit = table.read("limit", |value| value.size(HistorySettings::MIN_LIMIT))?;
    let days = table.read("days", |value| value.number(1e-5..=36_500.0))?;
    Ok(HistorySettings {
        limit: limit.unwrap_or(HistorySettings::default().limit),
        max_age: days.map(|days| Duration::from_secs_f64(days * 86_400.0)),
    })
}

fn read_http(table: &Table) -> Result<Option<HttpSettings>> {
    if table.get("listen").is_some_and(|value| value.is_word("off")) {
        return Ok(None);
    }
    let address = |value: &Value| {
        // No other name is taken: looking one up would be a connection.
        let text = value.text()?.to_lowercase().replace("localhost:", "127.0.0.1:");
        text.parse::<SocketAddr>()
            .map_err(|_| value.wrong("an IP address and a port, such as \"127.0.0.1:8420\", or \"off\""))
    };
    let settings = HttpSettings {
        address: table.read("listen", address)?,
        token: table
            .read("token_file", |value| read_token(&value.existing_path()?).map_err(|error| value.error(error)))?,
    };
    if settings.address.is_some_and(|address| !address.ip().is_loopback()) && settings.token.is_none() {
        return Err(table
            .error("listens beyond this machine, so it needs a `token_file`. Make one with `openssl rand -hex 16`"));
    }
    Ok(Some(settings))
}

pub fn read_token(path: &Path) -> Result<Secret> {
    let token = read_text(path)?.trim().to_string();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        refuse!("{} must hold one word of ASCII. Make one with `openssl rand -hex 16`", path.display());
    }
    Ok(Secret(token))
}

/// Its errors never quote the URL, which may hold a password.
pub fn parse_broker(text: &str) -> Result<MqttSettings> {
    let url = url::Url::parse(text).ok().filter(|url| ["mqtt", "tcp", "mqtts", "ssl"].contains(&url.scheme()));
    let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
        refuse!("the broker's URL must look like mqtt://host, mqtt://host:1883 or mqtts://host");
    };
    if !url.username().is_empty() || url.password().is_some() {
        refuse!("the broker's URL must not hold a login. Use `username` and `password_file`");
    }
    let tls = ["mqtts", "ssl"].contains(&url.scheme()).then(TlsSettings::default);
    Ok(MqttSettings::new(host, url.port().unwrap_or(if tls.is_some() { 8883 } else { 1883 }), tls))
}

fn read_mqtt(table: &Table) -> Result<MqttSettings> {
    let broker = table.read("url", |value| parse_broker(value.text()?).map_err(|error| value.error(error)))?;
    let broker = broker.ok_or_else(|| table.error("needs a `url`, such as \"mqtt://127.0.0.1:1883\""))?;
    if let Some(value) = TLS_KEYS.iter().find_map(|key| table.get(key))
        && broker.tls.is_none()
    {
        return Err(
            value.error(format!("`{}` is for TLS, but `url` does not start with mqtts://. Change one", value.key))
        );
    }
    let discovery_prefix = table.read("discovery_prefix", prefix)?.unwrap_or("homeassistant".into());
    let login = login::read(table)?;
    Ok(MqttSettings {
        tls: broker.tls.as_ref().map(|_| read_tls(table)).transpose()?,
        protocol: table.read("protocol", read_protocol)?.flatten(),
        prefix: table.read("prefix", prefix)?.unwrap_or(broker.prefix),
        client_id: table.read("client_id", |value| short_text(value, 256))?,
        max_rate: table.read("max_rate", |value| value.number(0.1..=1e6))?,
        username: login.username,
        password: login.password,
        spool_limit: table.read("spool_limit", |value| value.size(64 << 10))?.unwrap_or(broker.spool_limit),
        message_limit: table
            .read("message_limit", |value| value.size(1 << 10))?
            .unwrap_or(broker.message_limit)
            .min(255 << 20),
        commands: table.read("commands", Value::flag)?.unwrap_or(false),
        home_assistant: table.read("home_assistant", Value::flag)?.unwrap_or(false).then_some(discovery_prefix),
        ..broker
    })
}

/// The version 5 may be written as a number.
fn read_protocol(value: &Value) -> Result<Option<Protocol>> {
    match value.number(5.0..=5.0) {
        Ok(_) => Ok(Some(Protocol::V5)),
        Err(_) => value.choice_or_auto(&Protocol::NAMES),
    }
}

fn read_tls(table: &Table) -> Result<TlsSettings> {
    let file = |key| table.read(key, Value::existing_path);
    let identity = match (file("cert_file")?, file("key_file")?) {
        (Some(certificate), Some(key)) => Some(ClientIdentity { certificate, key }),
        (None, None) => None,
        _ => return Err(table.error("has only one of `cert_file` and `key_file`. Give both, or neither")),
    };
    let alpn = table.read("alpn", |value| value.list(|protocol| short_text(protocol, 255)))?.unwrap_or_default();
    let tls = TlsSettings::new(file("ca_file")?, identity, alpn);
    tls.client().map_err(|error| table.error(format!("cannot use TLS: {error}")))?;
    Ok(tls)
}

fn short_text(value: &Value, max_bytes: usize) -> Result<String> {
    let text = value.text()?;
    if !(1..=max_bytes).contains(&text.len()) || text.contains(char::is_control) {
        return Err(value.wrong(format!("a text of 1 to {max_bytes} bytes")));
    }
    Ok(text.into())
}

fn prefix(value: &Value) -> Result<String> {
    let prefix = value.text()?.trim_end_matches('/');
    if !(1..=256).contains(&prefix.len())
        || prefix.starts_with('$')
        || prefix.contains(|letter: char| "+#".contains(letter) || letter.is_control())
    {
        return Err(value.wrong("a topic of up to 256 bytes with no + or #, that does not start with $"));
    }
    Ok(prefix.into())
}

fn read_telemetry(table: &Table) -> Result<TelemetrySettings> {
    let defaults = TelemetrySettings::default();
    let interval = |value: &Value| value.duration(Duration::from_millis(100)..=Duration::from_secs(3600));
    // A bare name is looked for beside the file, and then on PATH.
    let program = |value: &Value| match value.existing_path() {
        Ok(path) if path.is_file() => Ok(path),
        _ if value.text()?.contains('/') => value.path(),
        _ => Ok(value.text()?.into()),
    };
    Ok(TelemetrySettings {
        runs_programs: true,
        interval: table.read("interval", interval)?.unwrap_or(defaults.interval),
        tegrastats: table.read("tegrastats", program)?.unwrap_or(defaults.tegrastats),
    })
}
