"""Checks discovery messages with Home Assistant's own schemas, and prints the state that each entity would have.

Standard input has the messages: {"configs": [...], "telemetry": {...}}. Telemetry may be a list of its parts.
"""

import asyncio
import importlib
import json
import sys
import tempfile

from homeassistant.components.mqtt.schemas import DEVICE_DISCOVERY_SCHEMA
from homeassistant.core import HomeAssistant


async def main() -> None:
    messages = json.load(sys.stdin)
    parts = messages["telemetry"] if isinstance(messages["telemetry"], list) else [messages["telemetry"]]
    states = {}
    with tempfile.TemporaryDirectory() as folder:
        home = HomeAssistant(folder)
        for config in messages["configs"]:
            DEVICE_DISCOVERY_SCHEMA(config)
            inherited = {key: config[key] for key in ("device", "origin", "state_topic", "availability")}
            for component in config["components"].values():
                if list(component) == ["platform"]:
                    continue
                platform = importlib.import_module(f"homeassistant.components.mqtt.{component['platform']}")
                entity = platform.DISCOVERY_SCHEMA(inherited | component)
                dropped = set(component) - set(entity) - {"platform"}
                assert not dropped, f"Home Assistant does not know {dropped}"
                template = entity["value_template"]
                template.hass = home
                rendered = [template.async_render_with_possible_json_value(json.dumps(part)) for part in parts]
                # An entity keeps its state when its template gives nothing, so just one part may speak of it.
                (states[entity["name"]],) = [state for state in rendered if state != ""]
    print(json.dumps(states))


asyncio.run(main())
