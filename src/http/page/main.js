// Asks the appliance how it stands, twice a second, and says so when it no longer answers.

import { alerts, raisedAlerts } from "./alerts.js";
import { getJson, Refusal, sleep } from "./api.js";
import { CameraCard } from "./camera.js";
import { rates, turns } from "./charts.js";
import { byId, link, show } from "./dom.js";
import { EventsPanel } from "./events.js";
import { about, machine, memory, mqtt, webhooks } from "./panels.js";
import { problems } from "./problems.js";
import { ReportPanel } from "./report.js";
import { noteReloads } from "./snippet.js";
import { clock } from "./words.js";

/** A tab in the background shows only its title, so it asks only in every so many rounds. */
const ROUNDS_WHILE_HIDDEN = 10;

/** @type {Map<string, CameraCard>} */
const cameras = new Map();
const events = new EventsPanel(byId("events"));
const report = new ReportPanel(byId("report"));
let usualTitle = "tasuki";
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
  const raised = raisedAlerts(status);
  const alertSign = raised.length > 0 ? `Alert: ${raised.join(", ")} · ` : "";
  usualTitle = `${status.device} · tasuki`;
  document.title = `${wrong.length > 0 ? "⚠ " : ""}${alertSign}${usualTitle}`;
  noteReloads(status);
  show(byId("device"), [new Text(status.device)]);
  show(byId("about"), [new Text(about(status))]);
  show(
    byId("alerts"),
    alerts(status, (name) => events.showAlert(name)),
  );
  show(byId("warnings"), wrong);
  showCameras(status);
  events.update(status);
  report.update(status);
  show(byId("models"), rates(status, recent));
  show(byId("turns"), turns(status, recent));
  show(byId("memory"), memory(status));
  show(byId("machine"), machine(status));
  show(byId("mqtt"), mqtt(status));
  show(byId("webhooks"), webhooks(status));
}

/** @param {unknown} error */
function explainSilence(error) {
  const since = lastHeard ? ` These figures are from ${clock(lastHeard, "medium")}.` : "";
  if (error instanceof Refusal && error.status === 401) {
    return [new Text(`The appliance no longer takes this token.${since} `), link("", "", "Log in again")];
  }
  const what = error instanceof Refusal ? `The appliance refuses: ${error.message}` : "The appliance does not answer.";
  return [new Text(`${what}${since} Trying again.`)];
}

async function refresh() {
  const answers = await Promise.all([getJson("api/status"), getJson("api/recent")]).catch((error) => {
    show(byId("lost"), explainSilence(error));
    document.title = `⚠ No answer · ${usualTitle}`;
    return null;
  });
  byId("lost").hidden = answers !== null;
  for (const id of ["alerts", "figures"]) byId(id).classList.toggle("stale", answers === null);
  if (answers) {
    lastHeard = new Date();
    showAll(...answers);
  }
  return answers !== null;
}

for (let round = 0; ; round++) {
  const isDue = !document.hidden || !lastHeard || round % ROUNDS_WHILE_HIDDEN === 0;
  const isHeard = isDue && (await refresh().catch(console.error));
  if (isHeard && !document.hidden && round % 4 === 0) events.refresh();
  await sleep(500);
}
