// What a zone or a line has counted today, and in all.

import { html } from "./dom.js";
import { clock, duration, labelText } from "./words.js";

/**
 * @param {Place} place
 * @param {Today} today
 */
function todayText(place, today) {
  const since = new Date(today.since);
  // For a reader in another time zone, this also says when the appliance's day began.
  const isFromMidnight = since.getTime() === new Date(since).setHours(0, 0, 0, 0);
  const period = isFromMidnight ? "today" : `today, since ${clock(since, "short")}`;
  return `${period}: ${place.polygon ? `${today.in} entered` : `${today.in} in · ${today.out} out`}`;
}

/** @param {Place} place */
export function totals(place) {
  const inside = (/** @type {Tally} */ counts) => (place.current_occupancy === null ? "?" : counts.occupancy);
  const figures = (/** @type {Tally} */ counts) =>
    place.polygon ? `${inside(counts)} inside · ${counts.in} entered` : `${counts.in} in · ${counts.out} out`;
  const labels = Object.entries(place.labels).map(([label, counts]) => `${labelText(label)}: ${figures(counts)}`);
  const [first, ...others] = labels.length === 1 ? labels : [figures(place), ...labels];
  const since = place.since ? [html("span", "quiet promise", ` since ${clock(new Date(place.since), "short")}`)] : [];
  const { today } = place;
  if (today) others.push(todayText(place, today));
  if (today && today.mean_stay_s !== null && today.longest_stay_s !== null) {
    others.push(`mean stay ${duration(today.mean_stay_s)} · longest ${duration(today.longest_stay_s)}`);
  }
  return html("div", "", first, ...since, ...others.map((text) => html("div", "quiet", text)));
}
