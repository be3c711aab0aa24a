// Whatever is wrong, the worst first, with its cause and what to do.

import { html } from "./dom.js";
import { impairment, sentence, span } from "./words.js";

/** @typedef {{ model: string, text: string }} ShortRate */

const MAX_RATES_IN_A_SENTENCE = 2;
/** @type {Record<string, string>} */
const CAUSES = {
  camera: "The camera gives too few frames",
  overload: "The device is overloaded",
  blocked: "Another model's turns are too long",
  cpu: "The CPU is the limit",
  build: "A build is taking the device",
};

/**
 * @param {string} headline
 * @param {(string | null | undefined)[]} details
 */
function problem(headline, ...details) {
  const sentences = details.flatMap((text) => (text ? [sentence(text)] : []));
  return html("li", "", html("strong", "", sentence(headline)), ` ${sentences.join(" ")}`);
}

/**
 * A long list of rates is easier to read in rows, so it is taken out of the advice if every rate of it has a row.
 * @param {string} advice
 * @param {ShortRate[]} rates
 * @param {Record<string, { fps?: number }>} suggested
 */
function withRatesInRows(advice, rates, suggested) {
  const models = [...new Set(rates.map(({ model }) => model))];
  const listed = `lower ${models.map((model) => `${model} to ${suggested[model]?.fps} FPS`).join(", ")}`;
  if (models.length <= MAX_RATES_IN_A_SENTENCE || !advice.includes(listed)) {
    return { advice, rows: rates.map(({ text }) => text) };
  }
  return {
    advice: advice.replace(listed, "lower each as its row says"),
    rows: rates.map(({ model, text }) => `${text}; lower to ${suggested[model].fps}`),
  };
}

/**
 * Models that fall short for the same cause, with the same advice, share one entry. Each has a row in it.
 * @param {Status} status
 */
function shortfalls(status) {
  /** @type {Map<string, { short: Short, rates: ShortRate[] }>} */
  const groups = new Map();
  for (const [name, model] of Object.entries(status.models)) {
    /** @type {[string, Task | Serve][]} */
    const inputs = model.camera === null ? [] : Object.entries(model.cameras ?? { [model.camera]: model });
    if (model.serve) inputs.push(["", model.serve]);
    for (const [camera, { short, target_fps }] of inputs) {
      if (!short || status.cameras[camera]?.state === "lost") continue;
      const key = `${short.cause} ${short.advice}`;
      const group = groups.get(key) ?? { short, rates: [] };
      const input = camera === "" ? " for clients" : model.cameras ? ` on ${camera}` : "";
      const target = target_fps === null ? "" : ` of ${target_fps}`;
      group.rates.push({ model: name, text: `${name}${input} gets ${short.fps}${target} FPS` });
      groups.set(key, group);
    }
  }
  const told = [...groups.values()];
  const entries = told.map(({ short, rates }) => {
    const { advice, rows } = withRatesInRows(short.advice, rates, status.plan?.suggested ?? {});
    const entry = problem("Too slow", CAUSES[short.cause], advice);
    entry.append(...rows.map((row) => html("div", "short-rate", row)));
    return entry;
  });
  const untold = (status.plan?.advice ?? []).filter(
    (advice) => !told.some(({ short }) => short.advice.includes(advice)),
  );
  if (status.plan?.fits === false && (untold.length > 0 || told.length === 0)) {
    const need = `They need ${Math.round(100 * status.plan.utilization)}% of the device`;
    entries.push(problem("The rates do not fit", need, ...untold));
  }
  return entries;
}

/**
 * An entry for each camera on which things move too fast for a model's rate.
 * @param {Status} status
 */
function lowRates(status) {
  const entries = [];
  for (const [name, model] of Object.entries(status.models)) {
    if (model.camera === null) continue;
    for (const [camera, { needed_fps, max_fps }] of Object.entries(model.cameras ?? { [model.camera]: model })) {
      if (needed_fps === undefined) continue;
      entries.push(
        problem(
          `The model ${name} may count wrongly on ${camera}`,
          `Things move too far between its results, and it needs about ${needed_fps} FPS`,
          max_fps !== undefined && max_fps >= needed_fps
            ? "Raise its fps, since the time that was lent to it has not been enough"
            : `Raise its ${max_fps === undefined ? "fps" : "max_fps"}, and the camera's fps if that is lower`,
        ),
      );
    }
  }
  return entries;
}

/**
 * One entry for everything that has been given up since the start.
 * @param {Status} status
 */
function losses({ mqtt, history, webhooks, events_dropped, print_dropped }) {
  /** @type {Record<string, number | null | undefined>} */
  const counts = {
    "events before any output": events_dropped,
    "events for the broker": mqtt?.dropped_events,
    "results for the broker": mqtt?.dropped_results,
    "snapshots for the broker": mqtt?.dropped_snapshots,
    "messages too large for the broker": mqtt?.dropped_oversized,
    "events for the history": history?.dropped,
    "snapshots for the history": history?.dropped_snapshots,
    "history files that were deleted, replaced or set aside": history?.replaced,
    "lines of --print": print_dropped,
  };
  for (const [name, webhook] of Object.entries(webhooks ?? {})) {
    counts[`events for the webhook ${name}`] = webhook.dropped_events + webhook.dropped_oversized;
    counts[`events that the webhook ${name} has refused`] = webhook.refused;
    counts[`snapshots for the webhook ${name}`] = webhook.dropped_snapshots;
  }
  const lost = Object.entries(counts).flatMap(([what, count]) => (count ? [`${what}: ${count}`] : []));
  return lost.length > 0 ? [problem("Data has been lost since the start", lost.join("; "))] : [];
}

/** @param {Status} status */
export function problems(status) {
  const { mqtt, history, backend } = status;
  const entries = [];
  for (const [name, camera] of Object.entries(status.cameras)) {
    if (camera.state === "lost") entries.push(problem(`The camera ${name} is lost`, camera.error));
  }
  for (const [name, camera] of Object.entries(status.cameras)) {
    if (camera.state !== "running" || !camera.impaired) continue;
    const { state, sign, remedy } = impairment(camera.impaired);
    entries.push(problem(`The camera ${name} ${state}`, sign, "Its stays are held meanwhile", remedy));
  }
  for (const [name, model] of Object.entries(status.models)) {
    if (model.error) entries.push(problem(`The model ${name} is failing`, model.error));
    if (model.proof === "unchecked") {
      entries.push(problem(`The engine of the model ${name} is unchecked`, model.proof_reason));
    }
  }
  if (mqtt && (!mqtt.connected || mqtt.error)) {
    const fault = mqtt.connected ? "refuses messages" : "is not connected";
    entries.push(problem(`The broker ${mqtt.broker} ${fault}`, mqtt.error, `Messages waiting: ${mqtt.waiting}`));
  }
  if (mqtt?.commands_error) entries.push(problem("Commands cannot arrive", mqtt.commands_error));
  if (mqtt?.spool_error) entries.push(problem("The spool does not work as it should", mqtt.spool_error));
  for (const [name, { receiver, error, waiting, spool_error }] of Object.entries(status.webhooks ?? {})) {
    if (error)
      entries.push(problem(`The webhook ${name} has trouble with ${receiver}`, error, `Events waiting: ${waiting}`));
    if (spool_error) entries.push(problem(`The spool of the webhook ${name} does not work as it should`, spool_error));
  }
  if (history?.error) entries.push(problem("The history does not work as it should", history.error));
  if (status.totals_error) entries.push(problem("The totals are not stored as they should be", status.totals_error));
  if (status.state_error) entries.push(problem("The state folder does not work as it should", status.state_error));
  entries.push(...losses(status));
  if (status.clock_unset) {
    const remedy = "Connect the machine to a time server. Events get their true time once the clock is set";
    entries.push(problem("The clock is not set", `It says ${status.time.slice(0, 10)}`, remedy));
  }
  if (status.reload_error) {
    entries.push(problem("The last reload failed, so the configuration before it still runs", status.reload_error));
  }
  if (status.needs_restart?.length) {
    const waiting = `Changes to ${status.needs_restart.join(", ")} are not in effect until tasuki is restarted`;
    entries.push(problem("The configuration needs a restart", waiting));
  }
  if (backend.fallback_reason) {
    entries.push(problem(`It has fallen back to ${backend.description}`, backend.fallback_reason));
  }
  if (status.throttled) entries.push(problem("The board is throttled", status.throttled));
  entries.push(...shortfalls(status), ...lowRates(status));
  for (const [name, model] of Object.entries(status.models)) {
    if (model.precision_reason) {
      const text = `the model ${name} has the precision ${model.precision}, since ${model.precision_reason}`;
      entries.push(html("li", "notice", sentence(text)));
    }
  }
  if (status.loading) {
    entries.push(html("li", "notice", sentence(`${status.loading}, ${span(status.loading_s ?? 0)} so far`)));
  }
  return entries;
}
