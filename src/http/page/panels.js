// Memory, the machine, the MQTT link and the webhooks.

import { color, html, list, NEUTRAL, svg } from "./dom.js";
import { size, span } from "./words.js";

/**
 * @param {string} name
 * @param {string} figure
 * @param {number} share
 * @param {string} fill
 */
function meter(name, figure, share, fill) {
  const bar = svg("rect", { width: Math.max(share, 0), height: 1, fill });
  const track = svg("svg", { class: "meter", viewBox: "0 0 1 1", preserveAspectRatio: "none" }, bar);
  return html("div", "", html("div", "row", html("span", "", name), html("span", "", figure)), track);
}

/** @param {Status} status */
export function about(status) {
  const { board } = status;
  const parts = [
    board?.name,
    board?.jetpack && `JetPack ${board.jetpack}`,
    board?.power_mode,
    status.backend.description,
    status.policy,
  ];
  return [...parts, `up ${span(status.uptime_s)}`].filter(Boolean).join(" · ");
}

/** @param {Status} status */
export function memory({ memory, models }) {
  const total = memory.process.rss_mb + memory.process.gpu_mb;
  /** @type {(name: string, amount: number, fill: string) => HTMLElement} */
  const row = (name, amount, fill) => meter(name, size(amount), amount / total, fill);
  return [
    // A model that has just come is measured at the next reading.
    ...Object.keys(models).map((name, index) => row(name, memory.models[name]?.total_mb ?? 0, color(index))),
    row("shared by all", memory.shared.total_mb, NEUTRAL),
    row("cameras and the rest", memory.unattributed_mb, NEUTRAL),
    html("p", "quiet", `The process has ${size(total)}.`),
  ];
}

/** @param {Status} status */
export function machine(status) {
  const cores = (status.cpu_load_pct ?? []).filter((load) => load !== null);
  const cpu = cores.reduce((sum, load) => sum + load, 0) / cores.length;
  const { ram_used_mb: used, ram_total_mb: total, gpu_load_pct: gpu } = status;
  const meters = [
    cores.length > 0 && meter(`CPU, ${cores.length} cores`, `${cpu.toFixed(0)}%`, cpu / 100, NEUTRAL),
    gpu !== null && meter("GPU", `${gpu}%`, gpu / 100, NEUTRAL),
    used !== null && total !== null && meter("RAM", `${used} of ${total} MiB`, used / total, NEUTRAL),
  ];
  /** @type {[string, string][]} */
  const sensors = [];
  for (const [name, degrees] of Object.entries(status.temps_c)) {
    // That sensor reads a constant.
    if (name !== "PMIC") sensors.push([name, `${degrees.toFixed(1)} °C`]);
  }
  for (const [name, milliwatts] of Object.entries(status.power_mw))
    sensors.push([name, `${(milliwatts / 1000).toFixed(2)} W`]);
  const readings =
    sensors.length > 0 ? list(sensors) : html("p", "quiet", "No sensor of temperature or power was found.");
  return [...meters.filter((meter) => meter !== false), readings];
}

/** @param {Status} status */
export function mqtt({ mqtt }) {
  if (!mqtt) return [html("p", "quiet", "No broker is set. Add an [mqtt] table to the configuration.")];
  const spool = `${size(mqtt.spool_bytes / 2 ** 20)} of ${size(mqtt.spool_limit_bytes / 2 ** 20)}`;
  const link = mqtt.error ? "refuses messages" : `connected, MQTT ${mqtt.protocol}`;
  return [
    list([
      [
        mqtt.broker,
        html("span", mqtt.connected && !mqtt.error ? "good" : "bad", mqtt.connected ? link : "not connected"),
      ],
      ["waiting", String(mqtt.waiting)],
      [
        "dropped",
        `${mqtt.dropped_results} results, ${mqtt.dropped_events} events, ${mqtt.dropped_snapshots} snapshots`,
      ],
      ["too large", String(mqtt.dropped_oversized)],
    ]),
    meter("spool", spool, mqtt.spool_bytes / mqtt.spool_limit_bytes, NEUTRAL),
  ];
}

/** @param {Status} status */
export function webhooks(status) {
  return Object.entries(status.webhooks ?? {}).map(([name, webhook]) => {
    const rows = list([
      [name, html("span", webhook.error ? "bad" : "", webhook.receiver)],
      ["delivered", String(webhook.delivered)],
      ["waiting", String(webhook.waiting)],
      ["refused", String(webhook.refused)],
      [
        "dropped",
        `${webhook.dropped_events + webhook.dropped_oversized} events, ${webhook.dropped_snapshots} snapshots`,
      ],
    ]);
    return html("div", "webhook", rows);
  });
}
