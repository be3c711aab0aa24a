// Each model's rate over time, and the timeline of turns.

import { color, html, list, svg } from "./dom.js";
import { sentence } from "./words.js";

/**
 * @param {Status} status
 * @param {Recent} recent
 */
export function rates(status, recent) {
  const span = Math.max(recent.fps.length, 30);
  const cards = Object.entries(status.models).map(([name, model], index) => {
    // Just after a reload the two answers can be of different models.
    const column = recent.names.indexOf(name);
    const history = recent.fps.flatMap((rates) => rates[column] ?? []);
    const top = 1.15 * Math.max(model.target_fps ?? 0, ...history, 0.01);
    const points = history.map((fps, at) => `${span - history.length + at + 1},${1 - fps / top}`).join(" ");
    const chart = svg("svg", {
      class: "chart",
      viewBox: `1 0 ${span - 1} 1.04`,
      preserveAspectRatio: "none",
      role: "img",
    });
    chart.append(svg("title", {}, `${name}: FPS over time`));
    if (history.length > 1) {
      const floor = `${span},1 ${span - history.length + 1},1`;
      chart.append(svg("polygon", { points: `${points} ${floor}`, fill: color(index), opacity: 0.12 }));
      chart.append(svg("polyline", { points, fill: "none", stroke: color(index), "stroke-width": 2 }));
    }
    if (model.target_fps !== null) {
      const y = 1 - model.target_fps / top;
      chart.append(svg("line", { class: "target", x1: 0, x2: span, y1: y, y2: y }));
    }
    const title = html("span", "", html("strong", "", model.on ? `${name}, on ${model.on}` : name));
    if (model.backend === "sim") title.append(" ", html("span", "badge", "simulated"));
    const sees = model.cameras ? byCamera(model.cameras) : html("p", "sees", model.sees);
    return html(
      "div",
      "model",
      html("div", "row", title, rate(model)),
      chart,
      ...(model.camera === null ? [] : [html("p", "quiet", details(model)), sees]),
      ...(model.serve ? [clients(model.serve, model.camera !== null)] : []),
    );
  });
  return [
    ...cards,
    html("p", "quiet", `The last ${Math.round(span * recent.interval_s)} s. The dashed line is the target.`),
  ];
}

/** @param {Record<string, Task>} cameras */
function byCamera(cameras) {
  const row = (/** @type {Task} */ { fps, short, sees }) =>
    html(
      "span",
      "",
      html("span", "sees", sees),
      sees && " · ",
      html("span", short ? "bad" : "", `${fps.toFixed(2)} FPS`),
    );
  return list(Object.entries(cameras).map(([camera, task]) => [camera, row(task)]));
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
  const unit = model.camera === null ? "requests a second" : model.on ? "crops a second" : "FPS";
  const target = model.target_fps === null ? "" : ` of ${unit === "FPS" ? "" : "at most "}${model.target_fps}`;
  const figure = html("span", isLow ? "rate bad" : "rate", model.fps.toFixed(2));
  return html("span", "", figure, html("span", "quiet", `${target} ${unit}`));
}

/** @param {Model} model */
function details(model) {
  const parts = [
    model.cameras && `on its worst camera, ${model.camera}`,
    model.latency_p99_ms !== null && `latency ${model.latency_p99_ms.toFixed(0)} ms`,
    model.jitter_p99_ms !== null && `jitter ${model.jitter_p99_ms.toFixed(1)} ms`,
    `${model.missed} missed`,
    model.slices > 1 && `${model.slices} slices`,
    model.granted_fps !== model.target_fps && `lowered to ${model.granted_fps}`,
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
