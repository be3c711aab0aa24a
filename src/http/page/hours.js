// How many events there were in each hour.

import { button, color, html, svg } from "./dom.js";
import { clock, labelText } from "./words.js";

export const HOUR_MS = 3600_000;
/**
 * What an object did, in the order of the legend.
 * @type {Record<string, string>}
 */
const VERBS = {
  track_start: "appeared",
  line_cross: "crossed",
  zone_enter: "entered",
  zone_leave: "left",
  track_end: "gone",
  alert: "raised an alert",
  alert_ended: "ended an alert",
};
/** Among all events, these would count again what has been counted at its start. */
const ENDINGS = ["track_end", "alert_ended"];

/**
 * Different events are never added up, since one object has several. In and out stay apart too.
 * @param {Hour} hour
 * @param {boolean} isAllEvents
 */
function countsOf(hour, isAllEvents) {
  const order = (/** @type {Group} */ group) => Object.keys(VERBS).indexOf(group.event);
  const groups = hour.groups.filter((group) => !(isAllEvents && ENDINGS.includes(group.event)));
  /** @type {Map<string, { text: string, event: string, count: number }>} */
  const counts = new Map();
  for (const { event, label, direction, count } of groups.sort((a, b) => order(a) - order(b))) {
    const what = label === event ? event.replaceAll("_", " ") : labelText(label);
    const text = [what, VERBS[event], event === "line_cross" && direction].filter(Boolean).join(" ");
    counts.set(text, { text, event, count: count + (counts.get(text)?.count ?? 0) });
  }
  return [...counts.values()];
}

export class HourBars {
  /**
   * All that has had a bar, in a fixed order so that each keeps its colour.
   * @type {string[]}
   */
  #colored = [];
  #listUntil;

  /** @param {(until: Date) => void} listUntil Is given the end of an hour that is clicked. */
  constructor(listUntil) {
    this.#listUntil = listUntil;
  }

  /**
   * A button for each hour that has any events, the newest first.
   * @param {Hour[]} hours
   * @param {boolean} isAllEvents
   * @param {Date | null} until Where the list of events begins.
   */
  rows(hours, isAllEvents, until) {
    const counted = hours.map((hour) => ({ start: new Date(hour.start), counts: countsOf(hour, isAllEvents) }));
    // A bar of all events shows each object once, as it appears.
    const hasStarts = counted.some(({ counts }) => counts.some(({ event }) => event === "track_start"));
    const isInBar = (/** @type {{ event: string }} */ { event }) => !hasStarts || event === "track_start";
    const totals = counted.map(({ counts }) => counts.filter(isInBar).reduce((sum, { count }) => sum + count, 0));
    const viewBox = `0 0 ${Math.max(...totals, 1)} 1`;
    const rows = counted.filter(({ counts }) => counts.length > 0);
    return rows.map(({ start, counts }) => {
      const bar = svg("svg", { class: "meter", viewBox, preserveAspectRatio: "none" });
      const legend = html("span", "legend");
      let x = 0;
      for (const { text, event, count } of counts) {
        const item = html("span", "", `${count} × ${text}`);
        legend.append(item);
        if (!isInBar({ event })) continue;
        const fill = this.#colorOf(text);
        bar.append(svg("rect", { x, width: count, height: 1, fill }));
        item.prepend(svg("svg", { viewBox: "0 0 2 2" }, svg("circle", { cx: 1, cy: 1, r: 1, fill })));
        x += count;
      }
      const end = new Date(start.getTime() + HOUR_MS);
      const row = button("", () => this.#listUntil(end));
      row.value = start.toISOString();
      row.ariaPressed = String(until !== null && start < until && until <= end);
      row.append(html("span", "row", html("span", "quiet", clock(start, "short")), legend), bar);
      return row;
    });
  }

  /** @param {string} text */
  #colorOf(text) {
    if (!this.#colored.includes(text)) this.#colored.push(text);
    return color(this.#colored.indexOf(text));
  }
}
