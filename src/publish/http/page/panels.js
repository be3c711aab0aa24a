// Warnings, memory, the machine and the MQTT link.

import { color, html, list, svg } from "./dom.js";

/** @param {number} mebibytes */
const size = (mebibytes) => `${mebibytes.toFixed(Math.abs(mebibytes) < 100 ? 1 : 0)} MiB`;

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
  const { board, uptime_s: seconds } = status;
  const minutes = Math.floor(seconds / 60);
  const uptime =
    minutes >= 2880
      ? `${Math.floor(minutes / 1440)} days`
      : minutes >= 120
        ? `${Math.floor(minutes / 60)} h`
        : `${minutes} min`;
  const parts = [
    board?.name,
    board?.jetpack && `JetPack ${board.jetpack}`,
    board?.power_mode,
    status.backend.description,
    status.policy,
  ];
  return [...parts, `up ${minutes > 0 ? uptime : `${seconds} s`}`].filter(Boolean).join(" · ");
}

/** @param {Status} status */
export function warnings(status) {
  const failing = Object.entries(status.models).map(([name, model]) => model.error && `Model ${name}: ${model.error}`);
  const spool = status.mqtt?.spool_error && `The spool does not work: ${status.mqtt.spool_error}`;
  return [status.throttled, spool, ...failing].flatMap((text) => (text ? [html("li", "", text)] : []));
}

/**
 * @param {Status} status
 * @param {string[]} names
 */
export function memory({ memory }, names) {
  const total = memory.process.rss_mb + memory.process.gpu_mb;
  /** @type {(name: string, amount: number, fill: string) => HTMLElement} */
  const row = (name, amount, fill) => meter(name, size(amount), amount / total, fill);
  return [
    ...names.map((name, index) => row(name, memory.models[name].total_mb, color(index))),
    row("shared by all", memory.shared.total_mb, color(6)),
    row("cameras and the rest", memory.unattributed_mb, color(6)),
    html("p", "quiet", `The process has ${size(total)}.`),
  ];
}

/** @param {Status} status */
export function machine(status) {
  const cores = (status.cpu_load_pct ?? []).filter((load) => load !== null);
  const cpu = cores.reduce((sum, load) => sum + load, 0) / cores.length;
  const { ram_used_mb: used, ram_total_mb: total, gpu_load_pct: gpu } = status;
  const meters = [
    cores.length > 0 && meter(`CPU, ${cores.length} cores`, `${cpu.toFixed(0)}%`, cpu / 100, color(6)),
    gpu !== null && meter("GPU", `${gpu}%`, gpu / 100, color(6)),
    used !== null && total !== null && meter("RAM", `${used} of ${total} MiB`, used / total, color(6)),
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
  return [
    list([
      [mqtt.broker, html("span", mqtt.connected ? "good" : "bad", mqtt.connected ? "connected" : "not connected")],
      ["waiting", String(mqtt.waiting)],
      ["dropped", `${mqtt.dropped_results} results, ${mqtt.dropped_events} events`],
    ]),
    meter("spool", spool, mqtt.spool_bytes / mqtt.spool_limit_bytes, color(6)),
    html("p", "bad", mqtt.error ?? ""),
  ];
}
