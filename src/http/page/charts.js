// Each model's rate over time, and the timeline of turns.

import { color, html, list, svg } from "./dom.js";
import { sentence, span } from "./words.js";

/** Why a camera is lent time. */
const BUSY = { objects: "moving objects", change: "changing picture" };

/**
 * The model on each of its cameras.
 * @param {Model} model
 * @returns {Task[]}
 */
const tasksOf = (model) => Object.values(model.cameras ?? [model]);

/** @param {(number | null | undefined)[]} rates */
const distinct = (rates) => [...new Set(rates.flatMap((fps) => fps ?? []))].sort((a, b) => a - b);

/** @param {Model} model */
const isLentTime = (model) => tasksOf(model).some((task) => task.max_fps !== undefined);

/**
 * Whether its cameras are meant to have different rates, so that no one figure stands for them all.
 * @param {Model} model
 */
const isUneven = (model) =>
  model.cameras !== undefined && (isLentTime(model) || new Set(tasksOf(model).map((task) => task.target_fps)).size > 1);

/**
 * @param {Status} status
 * @param {Recent} recent
 */
export function rates(status, recent) {
  const span = Math.max(recent.fps.length, 30);
  const cards = Object.entries(status.models).map(([name, model], index) => {
    // Just after a reload the two answers can be of different models.
    const column = recent.names.indexOf(name);
    const history = recent.fps.map((rates) => rates[column]).filter((range) => range !== null && range !== undefined);
    const title = html("span", "", html("strong", "", model.on ? `${name}, on ${model.on}` : name));
    if (model.backend === "sim") title.append(" ", html("span", "badge", "simulated"));
    const sees = model.cameras
      ? [byCamera(model, status.cameras, color(index))]
      : [...lending(model, status.cameras[model.camera ?? ""]), html("p", "sees", model.sees)];
    return html(
      "div",
      "model",
      html("div", "row", title, rate(model)),
      chart(name, model, history, span, color(index)),
      ...(model.camera === null ? [] : [html("p", "quiet", details(model)), ...sees]),
      ...(model.serve ? [clients(model.serve, model.camera !== null)] : []),
    );
  });
  const models = Object.values(status.models);
  const legend = [
    `The last ${Math.round(span * recent.interval_s)} s. The dashed line is the target.`,
    models.some(isLentTime) && "Spare time is lent where something moves, up to the dotted line.",
    models.some(isUneven) && "The thin curve is the fastest camera, and the thick one the slowest.",
  ];
  return [...cards, html("p", "quiet", legend.filter(Boolean).join(" "))];
}

/**
 * @param {string} name
 * @param {Model} model
 * @param {[slowest: number, fastest: number][]} history
 * @param {number} span How many moments the chart has room for.
 * @param {string} stroke
 */
function chart(name, model, history, span, stroke) {
  const targets = distinct(tasksOf(model).map((task) => task.target_fps));
  const limits = distinct(tasksOf(model).map((task) => task.max_fps));
  const curves = (isUneven(model) ? [0, 1] : [0]).map((end) => history.map((range) => range[end]));
  const top = 1.15 * Math.max(...targets, ...limits, ...curves.flat(), 0.01);
  const element = svg("svg", {
    class: limits.length > 0 ? "chart tall" : "chart",
    viewBox: `1 0 ${span - 1} 1.04`,
    preserveAspectRatio: "none",
    role: "img",
  });
  element.append(svg("title", {}, `${name}: FPS over time`));
  for (const [index, curve] of history.length > 1 ? curves.entries() : []) {
    const points = curve.map((fps, at) => `${span - curve.length + at + 1},${1 - fps / top}`).join(" ");
    const floor = `${span},1 ${span - curve.length + 1},1`;
    element.append(svg("polygon", { points: `${points} ${floor}`, fill: stroke, opacity: 0.12 }));
    element.append(svg("polyline", { points, fill: "none", stroke, "stroke-width": index === 0 ? 2 : 1 }));
  }
  const level = (/** @type {string} */ kind, /** @type {number} */ fps) =>
    svg("line", { class: kind, x1: 0, x2: span, y1: 1 - fps / top, y2: 1 - fps / top });
  element.append(...targets.map((fps) => level("target", fps)), ...limits.map((fps) => level("limit", fps)));
  return element;
}

/**
 * Says what is lent on one camera and why, if the model has `max_fps` there.
 * @param {Task} task
 * @param {Camera | undefined} camera
 */
function lending({ max_fps, busy, lent_fps = 0, gate_misses = 0 }, camera) {
  if (max_fps === undefined) return [];
  const whyIdle = camera?.state === "running" ? "quiet now" : "no picture";
  const found = gate_misses === 1 ? "1 object was" : `${gate_misses} objects were`;
  const parts = [
    busy ? BUSY[busy] : whyIdle,
    (busy || lent_fps > 0) && `${lent_fps.toFixed(1)} FPS lent`,
    gate_misses > 0 && `${found} found only by a promised turn`,
  ];
  return [html("p", busy ? "lending" : "lending quiet", parts.filter(Boolean).join(" · "))];
}

/**
 * The words that follow a rate, such as " of 5 FPS".
 * @param {Task[]} tasks
 */
function promise(tasks) {
  const targets = distinct(tasks.map((task) => task.target_fps));
  const limit = distinct(tasks.map((task) => task.max_fps)).at(-1);
  const target = targets.length > 1 ? `${targets[0]} to ${targets.at(-1)}` : targets[0];
  if (limit !== undefined) return ` FPS (${target} promised, up to ${limit})`;
  return target === undefined ? " FPS" : ` of ${target} FPS`;
}

/**
 * As `promise`, and short enough for a camera's row on a phone.
 * @param {Task} task
 */
const ownPromise = (task) =>
  task.max_fps === undefined ? promise([task]) : ` FPS (${task.target_fps} to ${task.max_fps})`;

/**
 * A bar that is solid as far as the rate is promised, and pale for what is lent.
 * @param {Task} task
 * @param {number} top
 * @param {string} fill
 */
function rateBar({ fps, lent_fps = 0 }, top, fill) {
  const bar = svg("svg", { class: "meter", viewBox: `0 0 ${top} 1`, preserveAspectRatio: "none", fill });
  bar.append(svg("rect", { width: fps, height: 1, opacity: 0.45 }));
  bar.append(svg("rect", { width: Math.max(fps - lent_fps, 0), height: 1 }));
  return bar;
}

/**
 * @param {Model} model
 * @param {Status["cameras"]} cameras
 * @param {string} fill
 */
function byCamera(model, cameras, fill) {
  const top = Math.max(...tasksOf(model).map((task) => task.max_fps ?? task.fps));
  const row = (/** @type {string} */ camera, /** @type {Task} */ task) =>
    html(
      "div",
      "",
      html("span", "sees", task.sees),
      task.sees && " · ",
      html("span", task.short ? "bad" : "", task.fps.toFixed(2)),
      html("span", isUneven(model) ? "quiet" : "", isUneven(model) ? ownPromise(task) : " FPS"),
      ...lending(task, cameras[camera]),
      ...(isLentTime(model) ? [rateBar(task, top, fill)] : []),
    );
  const rows = list(Object.entries(model.cameras ?? {}).map(([camera, task]) => [camera, row(camera, task)]));
  rows.classList.add("by-camera");
  return rows;
}

/**
 * @param {Serve} serve
 * @returns {[string, string][]} No row for a model that Frigate cannot reach.
 */
function frigateRow({ frigate }) {
  if (!frigate) return [];
  if (frigate.last_asked_s === null) return [["Frigate", "has not asked yet. If it is running, restart it"]];
  return [["Frigate", `last asked ${span(frigate.last_asked_s)} ago`]];
}

/**
 * @param {Serve} serve
 * @param {boolean} withRate False where the model's own rate is that of its clients.
 */
function clients(serve, withRate) {
  const budget = serve.target_fps === null ? "" : ` of at most ${serve.target_fps}`;
  const wait = serve.wait_p99_ms === null ? "" : `, for up to ${serve.wait_p99_ms.toFixed(0)} ms`;
  const refused = Object.entries(serve.refused).filter(([, count]) => count > 0);
  const reasons = refused.map(([reason, count]) => `${count} ${reason.replace("_", " ")}`);
  const rate = html("span", serve.short ? "bad" : "", `${serve.fps.toFixed(1)}${budget} requests a second`);
  /** @type {[string, Node][]} */
  const first = withRate ? [["clients", rate]] : [];
  const rows = list([
    ...first,
    ["waiting", `${serve.waiting}${wait}`],
    ["answered", String(serve.answered)],
    ["refused", reasons.join(", ") || "none"],
    ...frigateRow(serve),
  ]);
  const last = serve.last_refusal ? [html("p", "quiet", sentence(`The last refusal: ${serve.last_refusal}`))] : [];
  return html("div", "clients", rows, ...last);
}

/** @param {Model} model */
function rate(model) {
  if (model.state !== "running") return html("span", model.state === "failing" ? "rate bad" : "rate", model.state);
  // Red only where the top of the page says why.
  const isLow =
    (model.camera === null ? model.serve : model)?.short ||
    Object.values(model.cameras ?? {}).some((task) => task.short);
  const fastest = Math.max(...tasksOf(model).map((task) => task.fps));
  const text = isUneven(model) ? `${model.fps.toFixed(2)} to ${fastest.toFixed(2)}` : model.fps.toFixed(2);
  const figure = html("span", isLow ? "rate bad" : "rate", text);
  if (model.camera !== null && !model.on)
    return html("span", "", figure, html("span", "quiet promise", promise(tasksOf(model))));
  const budget = model.target_fps === null ? "" : ` of at most ${model.target_fps}`;
  return html("span", "", figure, html("span", "quiet", `${budget} ${model.on ? "crops" : "requests"} a second`));
}

/** @param {Model} model */
function details(model) {
  // A model is granted nothing while it is paused or its camera is lost, which is no overload.
  const lowered = tasksOf(model).filter((task) => task.granted_fps && task.granted_fps !== task.target_fps);
  const parts = [
    model.cameras && !isUneven(model) && `on its worst camera, ${model.camera}`,
    model.latency_p99_ms !== null && `latency ${model.latency_p99_ms.toFixed(0)} ms`,
    model.jitter_p99_ms !== null && `jitter ${model.jitter_p99_ms.toFixed(1)} ms`,
    `${model.missed} missed`,
    model.slices > 1 && `${model.slices} slices`,
    lowered.length > 0 && `lowered to ${distinct(lowered.map((task) => task.granted_fps))[0]}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Status} status
 * @param {Recent} recent
 */
export function turns(status, recent) {
  const span = recent.turns.length > 150 ? 1000 : 2000;
  const lanes = Object.keys(status.models).map((name, index) => {
    const bars = recent.turns
      .filter(([model, , end]) => recent.names[model] === name && end < span)
      .map(([, start, end]) =>
        svg("rect", { x: span - start, width: Math.max(start - end - span / 500, span / 500), height: 1 }),
      );
    const lane = svg("svg", { viewBox: `0 0 ${span} 1`, preserveAspectRatio: "none", fill: color(index) }, ...bars);
    return html("div", "lane", html("span", "", name), lane);
  });
  return [...lanes, html("p", "quiet", `Who had the device in the last ${span / 1000} s.`)];
}
