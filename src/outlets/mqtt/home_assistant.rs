//! Device discovery for Home Assistant 2024.11 and later. Entities read the telemetry message, but for an
//! alert's event and its picture.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::broker::Broker;
use super::discovery_parts::{self, Earlier, Places};
use super::settings::MqttSettings;
use crate::outlets::TelemetryMessage;
use crate::pipeline::{AlertStatus, FPS_RANGE, ModelStatus};
use crate::util::state_folder::{StateFile, StateFolder};
use crate::vision::Impairment;

/// A classifier can see a thousand labels in time.
const MAX_LABELS: usize = 20;
/// Under a limit of this many bytes, telemetry may come in parts.
const NEVER_SPLIT: usize = 1 << 20;

/// Leaving an entity out does not remove it, so what was announced is kept across restarts.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Announced {
    version: u32,
    /// Each component's platform, by its key.
    platforms: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Places::is_empty")]
    places: Places,
    /// What has been seen so far: labels by model, and the names of sensors and rails.
    labels: BTreeMap<String, BTreeSet<String>>,
    sensors: BTreeSet<String>,
    rails: BTreeSet<String>,
}

pub struct HomeAssistant {
    discovery_prefix: String,
    root: String,
    device: String,
    id: String,
    has_commands: bool,
    file: Arc<StateFile>,
    announced: Announced,
    /// The limit on a message's size under which it was last sent.
    sent_under: Option<usize>,
}

fn read_announced(file: &StateFile) -> Announced {
    let stored = file.read().map_err(|error| error.to_string()).and_then(|json| match json {
        Some(json) => serde_json::from_slice(&json).map_err(|_| "it is damaged".into()),
        None => Ok(Announced::default()),
    });
    stored.unwrap_or_else(|cause| {
        if let Err(error) = file.set_aside(&format!("{cause}, so old entities must be removed in Home Assistant")) {
            tracing::warn!("{error}");
        }
        Announced::default()
    })
}

/// Any text as a part of an id. A digest keeps those apart that differ only in what is replaced.
fn id_part(text: &str) -> String {
    let plain = text.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if text.contains(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_') {
        format!("{plain}_{:.6x}", Sha256::digest(text))
    } else {
        plain
    }
}

/// A template's expression for that place in the telemetry message. JSON's quoting is also Jinja's.
fn lookup(path: &[&str]) -> String {
    let (last, above) = path.split_last().unwrap_or((&"", &[]));
    let above: String = above.iter().map(|key| format!(".get({}, {{}})", json!(key))).collect();
    format!("value_json{above}.get({})", json!(last))
}

/// A template's test of whether a part of telemetry is the one with that place in it. A sensor that
/// is not read is missing from its map in every part.
fn is_in_part(path: &[&str]) -> String {
    let present = match path {
        [_] => return "value_json.get('part', 1) == 1".into(),
        ["temps_c" | "power_mw", _] => &path[..path.len() - 1],
        _ => path,
    };
    let (last, above) = present.split_last().unwrap_or((&"", &[]));
    let map = if above.is_empty() { "value_json".into() } else { format!("({} or {{}})", lookup(above)) };
    format!("'part' not in value_json or {} in {map}", json!(last))
}

/// An entity's id is made of this, so it must stay as it is.
fn key_of(path: &[&str]) -> String {
    path.iter().map(|part| id_part(part)).collect::<Vec<_>>().join("-")
}

struct Components<'a> {
    by_key: Map<String, Value>,
    may_come_in_parts: bool,
    /// The topic under which the device's own are.
    root: &'a str,
}

impl Components<'_> {
    /// Home Assistant keeps an entity as it is when a template gives nothing, as this does for other parts.
    fn template(&self, path: &[&str], expression: &str) -> String {
        let template = format!("{{{{ {expression} }}}}");
        if self.may_come_in_parts {
            format!("{{% if {} %}}{template}{{% endif %}}", is_in_part(path))
        } else {
            template
        }
    }

    fn add(&mut self, platform: &str, path: &[&str], name: String, expression: String, mut settings: Value) {
        settings["platform"] = platform.into();
        settings["name"] = name.into();
        settings["value_template"] = self.template(path, &expression).into();
        self.by_key.insert(key_of(path), settings);
    }

    fn sensor(&mut self, path: &[&str], name: String, unit: &str, class: Option<&str>) {
        let mut settings = json!({"state_class": "measurement", "unit_of_measurement": unit});
        if let Some(class) = class {
            settings["device_class"] = class.into();
        }
        self.add("sensor", path, name, lookup(path), settings);
    }

    /// A total that is missing must not read as 0, which Home Assistant would take for a reset.
    fn total(&mut self, path: &[&str], name: String) {
        self.add("sensor", path, name, lookup(path), json!({"state_class": "total_increasing"}));
    }

    /// Adds a count that is unavailable while the value at `path` is null. `expression` has that value as `seen`.
    fn count_in_view(&mut self, key: String, name: String, path: &[&str], expression: &str) {
        let (field, above) = path.split_last().unwrap_or((&"", &[]));
        let above: String = above.iter().map(|key| format!(".get({}, {{}})", json!(key))).collect();
        // A part that does not have the field gives `false`, and then the template gives nothing.
        let if_missing = if self.may_come_in_parts { "false" } else { "none" };
        let template = |expression: &str| {
            let seen = format!("value_json{above}.get({}, {if_missing})", json!(field));
            format!("{{% set seen = {seen} %}}{{{{ '' if seen is false else {expression} }}}}")
        };
        let is_seeing = template("'offline' if seen is none else 'online'");
        let settings = json!({
            "state_class": "measurement", "platform": "sensor", "name": name, "value_template": template(expression),
            "availability_mode": "all",
            "availability": [
                {"topic": format!("{}/status", self.root)},
                {"topic": format!("{}/telemetry", self.root), "value_template": is_seeing},
            ],
        });
        self.by_key.insert(key, settings);
    }

    /// `figures` is the path of a model, or of one of its cameras.
    fn label_count(&mut self, figures: &[&str], label: &str, name: String) {
        let key = key_of(&[figures, &["counts", label]].concat());
        let expression = format!("none if seen is none else seen.get({}, 0)", json!(label));
        self.count_in_view(key, name, &[figures, &["current_counts"]].concat(), &expression);
    }

    /// Adds whether the camera is impaired, and the cause. The cause is an entity rather than an attribute, since a
    /// template for attributes cannot pass over a part of telemetry.
    fn impairment(&mut self, camera: &str) {
        let path = ["cameras", camera, "impaired"];
        let is_impaired = format!("'ON' if {} else 'OFF'", lookup(&path));
        let name = format!("Camera {camera} impaired");
        self.add("binary_sensor", &path, name, is_impaired, json!({"device_class": "problem"}));
        let options: Vec<_> = Impairment::ALL.into_iter().map(Impairment::name).chain(["clear"]).collect();
        let cause = json!({
            "platform": "sensor", "name": format!("Camera {camera} view"), "device_class": "enum", "options": options,
            "value_template": self.template(&path, &format!("{} or 'clear'", lookup(&path))),
        });
        self.by_key.insert(key_of(&["cameras", camera, "view"]), cause);
    }

    /// Adds an event for automations, the latest picture, and whether the alert is active if it has an end.
    fn alert(&mut self, name: &str, status: &AlertStatus) {
        let event_types = if status.active.is_some() { json!(["alert", "alert_ended"]) } else { json!(["alert"]) };
        // Home Assistant keeps an event's fields in its database, which is no place for the picture.
        let fields = ["camera", "zone", "line", "direction", "label", "track_id", "value", "speed", "attributes"];
        let fields: String = fields.iter().map(|field| format!(", '{field}': value_json.get('{field}')")).collect();
        let template = format!(
            "{{% if value_json.event in {event_types} and value_json.alert == {} %}}\
             {{{{ {{'event_type': value_json.event{fields}}} | to_json }}}}{{% endif %}}",
            json!(name)
        );
        let event = json!({
            "platform": "event", "name": format!("Alert {name}"), "state_topic": format!("{}/events", self.root),
            "event_types": event_types, "value_template": template, "qos": 1,
        });
        self.by_key.insert(key_of(&["alerts", name, "event"]), event);
        let picture = json!({
            "platform": "image", "name": format!("Alert {name} picture"), "content_type": "image/jpeg",
            "image_topic": format!("{}/alerts/{name}/snapshot", self.root), "image_encoding": "b64",
        });
        self.by_key.insert(key_of(&["alerts", name, "picture"]), picture);
        if status.active.is_some() {
            let path = ["alerts", name, "active"];
            let is_active = format!("'ON' if {} else 'OFF'", lookup(&path));
            self.add(
                "binary_sensor",
                &path,
                format!("Alert {name} active"),
                is_active,
                json!({"device_class": "problem"}),
            );
        }
    }

    /// `zone` is the path of a zone.
    fn occupancy(&mut self, zone: &[&str], name: String) {
        let key = key_of(&[zone, &["occupancy"]].concat());
        self.count_in_view(key, name, &[zone, &["current_occupancy"]].concat(), "seen");
    }
}

/// A count for which a message has no room with its own availability goes without. While the model cannot see, it is
/// then unknown instead of unavailable.
fn shorten_to_fit(components: &mut Map<String, Value>, room: usize) {
    for (key, settings) in components {
        if discovery_parts::size_of(key, settings) > room
            && let Some(settings) = settings.as_object_mut()
        {
            settings.shift_remove("availability");
            settings.shift_remove("availability_mode");
        }
    }
}

impl HomeAssistant {
    pub fn new(settings: &MqttSettings, device: &str, state_folder: &StateFolder) -> Option<Self> {
        let discovery_prefix = settings.home_assistant.clone()?;
        let root = settings.root(device);
        let file = state_folder.file("home-assistant.json");
        let id = format!("{}-{device}", id_part(&settings.prefix));
        let announced = read_announced(&file);
        Some(Self {
            discovery_prefix,
            root,
            device: device.into(),
            id,
            has_commands: settings.commands,
            file,
            announced,
            sent_under: None,
        })
    }

    /// Sends the configuration at first, and whenever something new has been seen or a reload has changed it.
    /// The broker must be connected, since what is removed is forgotten here once it has been sent.
    pub fn announce(&mut self, telemetry: &TelemetryMessage, broker: &Broker) {
        let mut now = Announced { version: 1, ..self.announced.clone() };
        now.sensors.extend(telemetry.reading.real_temps_c().map(|(name, _)| name.into()));
        now.rails.extend(telemetry.reading.power_mw.keys().cloned());
        for model in &telemetry.status.models {
            let labels = now.labels.entry(model.name.clone()).or_default();
            let new = model.figures.counts.keys().map(ToString::to_string).filter(|label| !labels.contains(label));
            labels.extend(new.take(MAX_LABELS.saturating_sub(labels.len())).collect::<Vec<_>>());
        }
        let limit = broker.part_limit();
        let mut components = self.components(telemetry, &now, limit < NEVER_SPLIT);
        let platform = |(key, settings): (&String, &Value)| {
            (key.clone(), settings["platform"].as_str().unwrap_or_default().into())
        };
        now.platforms = components.iter().map(platform).collect();
        if self.sent_under == Some(limit) && now == self.announced {
            return;
        }
        let room = limit.saturating_sub(self.message(telemetry, Map::new()).len());
        shorten_to_fit(&mut components, room);
        let earlier = Earlier { platforms: &self.announced.platforms, places: &self.announced.places };
        now.places = discovery_parts::place(&components, &earlier, room);
        for (part, components) in discovery_parts::messages(&components, &now.places, &earlier, room) {
            let message = if components.is_empty() { String::new() } else { self.message(telemetry, components) };
            broker.send_discovery(self.topic(part), message);
        }
        if now != self.announced {
            // The file reports an error itself, and is written later.
            self.file.write(json!(now).to_string().into()).ok();
        }
        self.announced = now;
        self.sent_under = Some(limit);
    }

    fn topic(&self, part: usize) -> String {
        let Self { discovery_prefix, id, .. } = self;
        match part {
            0 => format!("{discovery_prefix}/device/{id}/config"),
            _ => format!("{discovery_prefix}/device/{id}/part-{}/config", part + 1),
        }
    }

    fn message(&self, telemetry: &TelemetryMessage, components: Map<String, Value>) -> String {
        let model = telemetry.reading.board.as_ref().and_then(|board| board.name.as_deref()).unwrap_or("tasuki");
        let config = json!({
            "device": {"identifiers": [self.id], "name": self.device, "model": model, "sw_version": telemetry.version},
            "origin": {"name": "tasuki", "sw_version": telemetry.version},
            "state_topic": format!("{}/telemetry", self.root),
            "availability": [{"topic": format!("{}/status", self.root)}],
            "components": components,
        });
        config.to_string()
    }

    fn components(
        &self,
        telemetry: &TelemetryMessage,
        seen: &Announced,
        may_come_in_parts: bool,
    ) -> Map<String, Value> {
        let mut all = Components { by_key: Map::new(), may_come_in_parts, root: &self.root };
        all.sensor(&["ram_used_mb"], "RAM used".into(), "MiB", Some("data_size"));
        all.sensor(&["gpu_load_pct"], "GPU load".into(), "%", None);
        let template = format!("'ON' if {} else 'OFF'", lookup(&["throttled"]));
        all.add("binary_sensor", &["throttled"], "Throttled".into(), template, json!({"device_class": "heat"}));
        for sensor in &seen.sensors {
            all.sensor(&["temps_c", sensor], format!("{sensor} temperature"), "°C", Some("temperature"));
        }
        for rail in &seen.rails {
            let path = ["power_mw", rail];
            let settings = json!({"state_class": "measurement", "unit_of_measurement": "W", "device_class": "power"});
            let template = format!("{0} / 1000 if {0} is number else None", lookup(&path));
            all.add("sensor", &path, format!("{rail} power"), template, settings);
        }
        for camera in telemetry.status.cameras.keys() {
            let path = ["cameras", camera, "state"];
            let template = format!("'ON' if {} == 'running' else 'OFF'", lookup(&path));
            all.add(
                "binary_sensor",
                &path,
                format!("Camera {camera}"),
                template,
                json!({"device_class": "connectivity"}),
            );
            all.impairment(camera);
        }
        for model in &telemetry.status.models {
            self.add_model(&mut all, model, &seen.labels[&model.name]);
        }
        for (name, alert) in &telemetry.status.alerts {
            all.alert(name, alert);
        }
        for (key, settings) in &mut all.by_key {
            settings["unique_id"] = format!("{}-{key}", self.id).into();
        }
        all.by_key
    }

    fn add_model(&self, all: &mut Components, model: &ModelStatus, labels: &BTreeSet<String>) {
        let name = &*model.name;
        all.sensor(&["models", name, "fps"], format!("{name} FPS"), "FPS", None);
        all.sensor(&["models", name, "memory_mb"], format!("{name} memory"), "MiB", Some("data_size"));
        for label in labels {
            all.label_count(&["models", name], label, format!("{name} {label}"));
        }
        if model.cameras.len() > 1 {
            for camera in model.cameras.keys() {
                all.sensor(&["models", name, "cameras", camera, "fps"], format!("{name} {camera} FPS"), "FPS", None);
                for label in labels {
                    all.label_count(&["models", name, "cameras", camera], label, format!("{name} {camera} {label}"));
                }
            }
        }
        for zone in model.zones.keys() {
            all.occupancy(&["models", name, "zones", zone], format!("{name} {zone} occupancy"));
            all.total(&["models", name, "zones", zone, "in"], format!("{name} {zone} entries"));
        }
        for (line, direction) in model.lines.keys().flat_map(|line| [(line, "in"), (line, "out")]) {
            all.total(&["models", name, "lines", line, direction], format!("{name} {line} {direction}"));
        }
        if !self.has_commands {
            return;
        }
        let command_topic = format!("{}/models/{name}/set", self.root);
        let switch = json!({
            "command_topic": command_topic, "qos": 1, "state_on": "ON", "state_off": "OFF",
            "payload_on": r#"{"enabled":true}"#, "payload_off": r#"{"enabled":false}"#,
        });
        let path = ["models", name, "enabled"];
        all.add("switch", &path, name.into(), format!("'ON' if {} else 'OFF'", lookup(&path)), switch);
        for (field, key, title, range) in
            [("target_fps", "fps", "rate", FPS_RANGE), ("threshold", "threshold", "threshold", 0.0..=1.0)]
        {
            let number = json!({
                "command_topic": command_topic, "qos": 1, "command_template": format!(r#"{{"{key}": {{{{ value }}}}}}"#),
                "min": range.start(), "max": range.end(), "step": 0.001, "mode": "box", "entity_category": "config",
            });
            all.add(
                "number",
                &["models", name, field],
                format!("{name} {title}"),
                lookup(&["models", name, field]),
                number,
            );
        }
    }
}
