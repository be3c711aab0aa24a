"""Checks discovery messages with Home Assistant's own schemas, and prints the state that each entity would have.

Standard input has the messages: {"configs": [...], "telemetry": {...}}. Telemetry may be a list of its parts.
With "history", a list of such readings in its place, it prints each entity's states in the order in which it took them.
With "events", the state of an event entity is the list of those that it fires for.
"""

import asyncio
import importlib
import json
import sys
import tempfile
from types import SimpleNamespace
from typing import Any

from homeassistant.components.mqtt.discovery import _merge_common_device_options
from homeassistant.components.mqtt.entity import MqttAvailabilityMixin
from homeassistant.components.mqtt.models import DATA_MQTT
from homeassistant.components.mqtt.schemas import DEVICE_DISCOVERY_SCHEMA
from homeassistant.core import HomeAssistant

Message = dict[str, Any]


class Entity:
    """Follows messages with Home Assistant's own templates and its own rules of availability."""

    def __init__(self, home: HomeAssistant, config: Message, component: Message) -> None:
        platform = importlib.import_module(f"homeassistant.components.mqtt.{component['platform']}")
        merged = {"device": config["device"], "origin": config["origin"]} | component
        _merge_common_device_options(merged, config)
        self.settings = platform.DISCOVERY_SCHEMA(merged)
        dropped = set(component) - set(self.settings) - {"platform"}
        assert not dropped, f"Home Assistant does not know {dropped}"
        if "value_template" in self.settings:
            self.settings["value_template"].hass = home
        self.availability = MqttAvailabilityMixin(self.settings)
        self.availability.hass = home
        self.availability.entity_id = "sensor.any"
        self.topics = [source["topic"] for source in self.settings["availability"]]
        self.availability._available = dict.fromkeys(self.topics, False)
        self.value = "unknown"
        self.states: list[str] = []
        self.hear_availability(config["availability"][0]["topic"], "online")

    def hear_availability(self, topic: str, payload: str) -> None:
        if topic in self.topics:
            self.availability._availability_message_received(SimpleNamespace(topic=topic, payload=payload))

    def state(self) -> str:
        return self.value if self.availability.available else "unavailable"

    def fired(self, events: list[Message]) -> list[Message]:
        render = self.settings["value_template"].async_render_with_possible_json_value
        fired = [json.loads(payload) for event in events if (payload := render(json.dumps(event)))]
        assert all(event["event_type"] in self.settings["event_types"] for event in fired)
        return fired

    def hear_telemetry(self, reading: Message | list[Message]) -> None:
        values = []
        for part in reading if isinstance(reading, list) else [reading]:
            payload = json.dumps(part)
            self.hear_availability(self.settings["state_topic"], payload)
            value = self.settings["value_template"].async_render_with_possible_json_value(payload)
            # An entity keeps its state when its template gives nothing.
            if value != "":
                self.value = value
                values.append(value)
            if self.states[-1:] != [self.state()]:
                self.states.append(self.state())
        assert len(values) == 1, f"just one part may speak of {self.settings['name']}, but it got {values}"


async def main() -> None:
    messages = json.load(sys.stdin)
    states: dict[str, str | list[str] | list[Message]] = {}
    with tempfile.TemporaryDirectory() as folder:
        home = HomeAssistant(folder)
        home.data[DATA_MQTT] = SimpleNamespace(client=SimpleNamespace(connected=True))
        for config in messages["configs"]:
            DEVICE_DISCOVERY_SCHEMA(config)
            for component in config["components"].values():
                if list(component) == ["platform"]:
                    continue
                entity = Entity(home, config, component)
                if component["platform"] == "event":
                    states[entity.settings["name"]] = entity.fired(messages["events"])
                if component["platform"] in ("event", "image"):
                    continue
                for reading in messages.get("history") or [messages["telemetry"]]:
                    entity.hear_telemetry(reading)
                states[entity.settings["name"]] = entity.states if "history" in messages else entity.state()
    print(json.dumps(states))


asyncio.run(main())
