// Asks the appliance how it stands, twice a second, and says so when it no longer answers.

import { CameraCard } from "./camera.js";
import { rates, turns } from "./charts.js";
import { byId, getJson, sleep } from "./dom.js";
import { about, machine, memory, mqtt, warnings } from "./panels.js";

/** @type {CameraCard[]} */
let cameras = [];
let boot = "";
let lastHeard = new Date();

/**
 * @param {Status} status
 * @param {Recent} recent
 */
function show(status, recent) {
  // After a restart it may have other cameras.
  if (status.boot !== boot) {
    boot = status.boot;
    cameras = Object.keys(status.cameras).map((name) => new CameraCard(name));
    byId("cameras").replaceChildren(...cameras.map((camera) => camera.element));
    for (const camera of cameras) camera.watch();
  }
  for (const camera of cameras) camera.update(status, recent.names);
  document.title = `${status.device} · tasuki`;
  byId("device").textContent = status.device;
  byId("about").textContent = about(status);
  byId("about").title = status.backend.fallback_reason ?? "";
  byId("warnings").replaceChildren(...warnings(status));
  byId("models").replaceChildren(...rates(status, recent));
  byId("turns").replaceChildren(...turns(recent));
  byId("memory").replaceChildren(...memory(status, recent.names));
  byId("machine").replaceChildren(...machine(status));
  byId("mqtt").replaceChildren(...mqtt(status));
}

async function refresh() {
  const answers = await Promise.all([getJson("api/status"), getJson("api/recent")]).catch(() => null);
  if (answers) {
    lastHeard = new Date();
    show(...answers);
  }
  byId("lost").hidden = answers !== null;
  byId("lost").textContent =
    `The appliance does not answer. These figures are from ${lastHeard.toLocaleTimeString()}; trying again.`;
  document.querySelector("main")?.classList.toggle("stale", answers === null);
}

for (;;) {
  if (!document.hidden || !boot) await refresh().catch(console.error);
  await sleep(500);
}
