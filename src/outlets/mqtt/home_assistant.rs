//! Device discovery for Home Assistant 2024.11 and later. Every entity reads the telemetry message.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::broker::Broker;
use super::discovery_parts::{self, Earlier, Places};
use super::settings::MqttSettings;
use crate::outlets::TelemetryMessage;
use crate::pipeline::ModelStatus;
use crate::util::state_folder::{StateFile, StateFolder};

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

/// A template's test of whether a part of telemetry is the one with that place in it. A label that
/// is not seen, or a sensor that is not read, is missing from its map in every part.
fn is_in_part(path: &[&str]) -> String {
    let present = match path {
        [_] => return "value_json.get('part', 1) == 1".into(),
        [.., "counts", _] | ["temps_c" | "power_mw", _] => &path[..path.len() - 1],
        _ => path,
    };
    let (last, above) = present.split_last().unwrap_or((&"", &[]));
    let map = if above.is_empty() { "value_json".into() } else { format!("({} or {{}})", lookup(above)) };
    format!("'part' not in value_json or {} in {map}", json!(last))
}

struct Components {
    by_key: Map<String, Value>,
    may_come_in_parts: bool,
}

impl Components {
    fn add(&mut self, platform: &str, path: &[&str], name: String, template: String, mut settings: Value) {
        settings["platform"] = platform.into();
        settings["name"] = name.into();
        let mut template = format!("{{{{ {template} }}}}");
        // Home Assistant keeps an entity's state when its template gives nothing.
        if self.may_come_in_parts {
            template = format!("{{% if {} %}}{template}{{% endif %}}", is_in_part(path));
        }
        settings["value_template"] = template.into();
        self.by_key.insert(path.iter().map(|part| id_part(part)).collect::<Vec<_>>().join("-"), settings);
    }

    fn sensor(&mut self, path: &[&str], name: String, unit: &str, class: Option<&str>) {
        let mut settings = json!({"state_class": "measurement", "unit_of_measurement": unit});
        if let Some(class) = class {
            settings["device_class"] = class.into();
        }
        self.add("sensor", path, name, lookup(path), settings);
    }

    fn count(&mut self, path: &[&str], name: String, state_class: &str) {
        self.add("sensor", path, name, format!("{} or 0", lookup(path)), json!({"state_class": state_class}));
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
        let components = self.components(telemetry, &now, limit < NEVER_SPLIT);
        let platform = |(key, settings): (&String, &Value)| {
            (key.clone(), settings["platform"].as_str().unwrap_or_default().into())
        };
        now.platforms = components.iter().map(platform).collect();
        if self.sent_under == Some(limit) && now == self.announced {
            return;
        }
        let room = limit.saturating_sub(self.message(telemetry, Map::new()).len());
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
        let mut all = Components { by_key: Map::new(), may_come_in_parts };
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
        }
        for model in &telemetry.status.models {
            self.add_model(&mut all, model, &seen.labels[&model.name]);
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
            all.count(&["models", name, "counts", label], format!("{name} {label}"), "measurement");
        }
        if model.cameras.len() > 1 {
            for camera in model.cameras.keys() {
                all.sensor(&["models", name, "cameras", camera, "fps"], format!("{name} {camera} FPS"), "FPS", None);
                for label in labels {
                    let path = ["models", name, "cameras", camera, "counts", label];
                    all.count(&path, format!("{name} {camera} {label}"), "measurement");
                }
            }
        }
        for zone in model.zones.keys() {
            all.count(&["models", name, "zones", zone, "occupancy"], format!("{name} {zone} occupancy"), "measurement");
            all.count(&["models", name, "zones", zone, "in"], format!("{name} {zone} entries"), "total_increasing");
        }
        for (line, direction) in model.lines.keys().flat_map(|line| [(line, "in"), (line, "out")]) {
            all.count(
                &["models", name, "lines", line, direction],
                format!("{name} {line} {direction}"),
                "total_increasing",
            );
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
        for (field, key, title, [min, max]) in
            [("target_fps", "fps", "rate", [0.001, 1000.0]), ("threshold", "threshold", "threshold", [0.0, 1.0])]
        {
            let number = json!({
                "command_topic": command_topic, "qos": 1, "command_template": format!(r#"{{"{key}": {{{{ value }}}}}}"#),
                "min": min, "max": max, "step": 0.001, "mode": "box", "entity_category": "config",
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
