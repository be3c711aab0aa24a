// A button for each alert, which says whether it is active and leads to its events.

import { button, html } from "./dom.js";
import { clock } from "./words.js";

/** An alert that has no end, such as a crossing, stands out for this many milliseconds. */
const RECENT_MS = 60_000;

/**
 * @param {Alert} alert
 * @param {Status} status
 */
const isRaised = ({ active, last }, status) =>
  active === null ? last !== null && Date.parse(status.time) - Date.parse(last) < RECENT_MS : active > 0;

/** @param {Status} status */
export const raisedAlerts = (status) =>
  Object.entries(status.alerts ?? {}).flatMap(([name, alert]) => (isRaised(alert, status) ? [name] : []));

/** @param {Alert} alert */
function stateText({ active, last }) {
  if (active) return active === 1 ? "active now" : `${active} active now`;
  return last ? `last ${clock(new Date(last), "short")}` : "not raised yet";
}

/**
 * Every alert keeps its place and its size, so that one that is raised moves nothing under the pointer.
 * @param {Status} status
 * @param {(alert: string) => void} showEvents
 */
export function alerts(status, showEvents) {
  return Object.entries(status.alerts ?? {}).map(([name, alert]) => {
    const element = button("", () => showEvents(name));
    element.classList.toggle("raised", isRaised(alert, status));
    element.title = `Events of the alert ${name}. Raised since the start: ${alert.count}`;
    const count = html("span", "", alert.count > 0 ? `${alert.count}×` : "");
    element.append(html("strong", "", name), count, html("span", "state", stateText(alert)));
    return element;
  });
}
