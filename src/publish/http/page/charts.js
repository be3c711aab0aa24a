// Each model's rate over time, and the timeline of turns.

import { color, html, svg } from "./dom.js";

/**
 * @param {Status} status
 * @param {Recent} recent
 */
export function rates(status, recent) {
  const span = Math.max(recent.fps.length, 30);
  const cards = recent.names.map((name, index) => {
    const model = status.models[name];
    const history = recent.fps.map((rates) => rates[index]);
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
    const heading = html("div", "row", html("strong", "", model.on ? `${name}, on ${model.on}` : name), rate(model));
    return html("div", "model", heading, chart, html("p", "quiet", details(model)), html("p", "sees", model.sees));
  });
  return [
    ...cards,
    html("p", "quiet", `The last ${Math.round(span * recent.interval_s)} s. The dashed line is the target.`),
  ];
}

/** @param {Model} model */
function rate(model) {
  if (model.state !== "running") return html("span", "rate bad", model.state);
  const isLow = !model.on && model.fps < 0.98 * (model.target_fps ?? 0);
  const target = model.target_fps === null ? "" : ` of ${model.on ? "at most " : ""}${model.target_fps}`;
  const figure = html("span", isLow ? "rate bad" : "rate", model.fps.toFixed(2));
  return html("span", "", figure, html("span", "quiet", `${target} ${model.on ? "crops a second" : "FPS"}`));
}

/** @param {Model} model */
function details(model) {
  const parts = [
    model.latency_p99_ms !== null && `latency ${model.latency_p99_ms.toFixed(0)} ms`,
    model.jitter_p99_ms !== null && `jitter ${model.jitter_p99_ms.toFixed(1)} ms`,
    `${model.missed} missed`,
    model.slices > 1 && `${model.slices} slices`,
    model.granted_fps !== model.target_fps && `lowered to ${model.granted_fps}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Recent} recent */
export function turns(recent) {
  const span = recent.turns.length > 150 ? 1000 : 2000;
  const lanes = recent.names.map((name, index) => {
    const bars = recent.turns
      .filter(([model, , end]) => model === index && end < span)
      .map(([, start, end]) =>
        svg("rect", { x: span - start, width: Math.max(start - end - span / 500, span / 500), height: 1 }),
      );
    const lane = svg("svg", { viewBox: `0 0 ${span} 1`, preserveAspectRatio: "none", fill: color(index) }, ...bars);
    return html("div", "lane", html("span", "", name), lane);
  });
  return [...lanes, html("p", "quiet", `Who had the device in the last ${span / 1000} s.`)];
}
