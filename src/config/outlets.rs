//! `[mqtt]`, `[http]` and `[telemetry]`

use std::time::Duration;

use super::document::Table;
use super::text::read_text;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::publish::{MqttSettings, OutletSettings};
use crate::telemetry::TelemetrySettings;

const MQTT_UNBUILT: [&str; 6] = ["ca_file", "cert_file", "key_file", "spool_limit", "home_assistant", "commands"];

pub fn read(root: &Table) -> Result<OutletSettings> {
    if let Some(http) = root.table("http", &["listen", "token_file"])? {
        http.read("listen", |value| if value.is_word("off") { Ok(()) } else { Err(value.unbuilt()) })?;
        http.refuse_unbuilt(&["token_file"])?;
    }
    let mqtt = root.table("mqtt", &[&["url", "prefix", "username", "password_file"][..], &MQTT_UNBUILT].concat())?;
    let telemetry = root.table("telemetry", &["interval", "tegrastats"])?;
    Ok(OutletSettings {
        mqtt: mqtt.as_ref().map(read_mqtt).transpose()?,
        telemetry: telemetry.as_ref().map(read_telemetry).transpose()?.unwrap_or_default(),
        ..OutletSettings::default()
    })
}

/// Its errors never quote the URL, which may hold a password.
pub fn parse_broker(text: &str) -> Result<MqttSettings> {
    let url = url::Url::parse(text).ok().filter(|url| ["mqtt", "tcp", "mqtts"].contains(&url.scheme()));
    let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
        refuse!("the broker's URL must look like mqtt://host or mqtt://host:1883");
    };
    if url.scheme() == "mqtts" {
        refuse!(
            "mqtts:// is not supported by tasuki {}. Use mqtt:// to a local broker that bridges over TLS",
            env!("CARGO_PKG_VERSION")
        );
    }
    if !url.username().is_empty() || url.password().is_some() {
        refuse!("the broker's URL must not hold a login. Use `username` and `password_file`");
    }
    Ok(MqttSettings {
        host: host.into(),
        port: url.port().unwrap_or(1883),
        prefix: "tasuki".into(),
        username: None,
        password: None,
    })
}

fn read_mqtt(table: &Table) -> Result<MqttSettings> {
    table.refuse_unbuilt(&MQTT_UNBUILT)?;
    let broker = table.read("url", |value| parse_broker(value.text()?).map_err(|error| value.error(error)))?;
    let broker = broker.ok_or_else(|| table.error("needs a `url`, such as \"mqtt://127.0.0.1:1883\""))?;
    let password = |value: &Value| Ok(read_text(&value.existing_path()?)?.trim_end_matches('\n').to_string());
    let settings = MqttSettings {
        prefix: table.read("prefix", prefix)?.unwrap_or(broker.prefix),
        username: table.read("username", |value| value.text().map(String::from))?,
        password: table.read("password_file", password)?,
        ..broker
    };
    if settings.password.is_some() && settings.username.is_none() {
        return Err(table.error("has a `password_file` but no `username`. Add one"));
    }
    Ok(settings)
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
    let usual = TelemetrySettings::default();
    let interval = |value: &Value| {
        let from_text = || humantime::parse_duration(&value.text().ok()?.to_lowercase()).ok();
        let interval = value.number(0.0..=1e6).ok().map(Duration::from_secs_f64).or_else(from_text);
        interval
            .filter(|interval| (0.1..=3600.0).contains(&interval.as_secs_f64()))
            .ok_or_else(|| value.wrong("a time from \"100ms\" to \"1h\""))
    };
    // A bare name is looked for beside the file, and then on PATH.
    let program = |value: &Value| match value.existing_path() {
        Ok(path) if path.is_file() => Ok(path),
        _ if value.text()?.contains('/') => value.path(),
        _ => Ok(value.text()?.into()),
    };
    Ok(TelemetrySettings {
        interval: table.read("interval", interval)?.unwrap_or(usual.interval),
        tegrastats: table.read("tegrastats", program)?.unwrap_or(usual.tegrastats),
    })
}
