// Asks the appliance how it stands, twice a second, and says so when it no longer answers.

import { address, getJson, Refusal, sleep } from "./api.js";
import { CameraCard } from "./camera.js";
import { rates, turns } from "./charts.js";
import { byId, html, show } from "./dom.js";
import { EventsPanel } from "./events.js";
import { about, machine, memory, mqtt } from "./panels.js";
import { problems } from "./problems.js";

/** @type {Map<string, CameraCard>} */
const cameras = new Map();
const events = new EventsPanel(byId("events"));
/** @type {Date | null} */
let lastHeard = null;

/** @param {Status} status */
function showCameras(status) {
  for (const [name, card] of cameras) {
    if (Object.hasOwn(status.cameras, name)) continue;
    card.element.remove();
    cameras.delete(name);
  }
  for (const name of Object.keys(status.cameras)) {
    if (cameras.has(name)) continue;
    const card = new CameraCard(name);
    cameras.set(name, card);
    byId("cameras").append(card.element);
    card.watch();
  }
  for (const card of cameras.values()) card.update(status);
}

/**
 * @param {Status} status
 * @param {Recent} recent
 */
function showAll(status, recent) {
  const wrong = problems(status);
  document.title = `${wrong.length > 0 ? "⚠ " : ""}${status.device} · tasuki`;
  show(byId("device"), [new Text(status.device)]);
  show(byId("about"), [new Text(about(status))]);
  show(byId("warnings"), wrong);
  showCameras(status);
  events.update(status);
  show(byId("models"), rates(status, recent));
  show(byId("turns"), turns(status, recent));
  show(byId("memory"), memory(status));
  show(byId("machine"), machine(status));
  show(byId("mqtt"), mqtt(status));
}

/** @param {unknown} error */
function explainSilence(error) {
  const since = lastHeard ? ` These figures are from ${lastHeard.toLocaleTimeString()}.` : "";
  if (error instanceof Refusal && error.status === 401) {
    const link = Object.assign(html("a", "", "Log in again"), { href: String(address("")) });
    return [new Text(`The appliance no longer takes this token.${since} `), link];
  }
  const what = error instanceof Refusal ? `The appliance refuses: ${error.message}` : "The appliance does not answer.";
  return [new Text(`${what}${since} Trying again.`)];
}

async function refresh() {
  const answers = await Promise.all([getJson("api/status"), getJson("api/recent")]).catch((error) => {
    show(byId("lost"), explainSilence(error));
    return null;
  });
  byId("lost").hidden = answers !== null;
  byId("figures").classList.toggle("stale", answers === null);
  if (answers) {
    lastHeard = new Date();
    showAll(...answers);
  }
  return answers !== null;
}

for (let round = 0; ; round++) {
  const isHeard = (!document.hidden || !lastHeard) && (await refresh().catch(console.error));
  if (isHeard && round % 4 === 0) events.refresh();
  await sleep(500);
}
