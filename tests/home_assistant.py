"""Checks discovery messages with Home Assistant's own schemas, and prints the state that each entity would have.

Standard input has the messages: {"configs": [...], "telemetry": {...}}.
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
                states[entity["name"]] = template.async_render_with_possible_json_value(
                    json.dumps(messages["telemetry"])
                )
    print(json.dumps(states))


asyncio.run(main())
