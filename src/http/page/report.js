// What each zone and line has counted, by hour or by day, as a table and as a file for a spreadsheet.

import { address, getJson } from "./api.js";
import { Choice, Field, html, isInView, link, show } from "./dom.js";
import { clock, duration, labelText, sentence } from "./words.js";

const MAX_ROWS_SHOWN = 300;
const REFRESH_MS = 10_000;
const DAY_MS = 86_400_000;
/** @type {Record<string, number>} */
const USUAL_DAYS_BACK = { hour: 1, day: 30 };
const COLUMNS = ["Place", "In", "Out", "Mean stay", "Longest"];

/**
 * A period's start has the appliance's local time, which is shown as it is, wherever the reader is.
 * @param {string} start
 * @param {string} by
 */
function periodText(start, by) {
  const time = new Date(`${start.slice(0, 19)}Z`);
  const day = time.toLocaleDateString([], { timeZone: "UTC", dateStyle: "medium" });
  return by === "day" ? day : `${day}, ${time.toLocaleTimeString([], { timeZone: "UTC", timeStyle: "short" })}`;
}

/**
 * The newest period is first.
 * @param {ReportRow[]} rows
 * @param {string} by
 */
function table(rows, by) {
  const varies = (/** @type {"model" | "camera"} */ field) => rows.some((row) => row[field] !== rows[0][field]);
  const namesModel = varies("model");
  const namesCamera = varies("camera");
  const stay = (/** @type {number | null} */ seconds) => (seconds === null ? "" : duration(seconds));
  /** @type {Map<string, HTMLElement>} */
  const periods = new Map();
  for (const row of rows) {
    const heading = Object.assign(html("th", "", periodText(row.start, by)), { colSpan: COLUMNS.length });
    const period = periods.get(row.start) ?? html("tbody", "", html("tr", "", heading));
    const what = [labelText(row.label), namesCamera && row.camera, namesModel && row.model].filter(Boolean).join(" · ");
    const place = html("td", "", `${row.zone ?? row.line} `, html("span", "quiet", what));
    const figures = [String(row.in), String(row.out), stay(row.mean_stay_s), stay(row.longest_stay_s)];
    period.append(html("tr", "", place, ...figures.map((figure) => html("td", "", figure))));
    periods.set(row.start, period);
  }
  const head = html("thead", "", html("tr", "", ...COLUMNS.map((title) => html("th", "quiet", title))));
  return html("table", "", head, ...[...periods.values()].reverse());
}

export class ReportPanel {
  #element;
  #requests = 0;
  /** When it last asked, by `performance.now()`. */
  #askedAt = -Infinity;
  /** The appliance's time, which the browser's need not agree with. */
  #now = new Date();
  #hasHistory = false;
  #hasChosenFirstDay = false;
  #by = new Choice("By", () => this.#refresh());
  #place = new Choice("Place", () => this.#refresh());
  #firstDay = new Field("From", "date", () => {
    this.#hasChosenFirstDay = true;
    this.#refresh();
  });
  #lastDay = new Field("To", "date", () => this.#refresh());
  #download = link("api/report?format=csv", "button", "Download CSV");
  #table = html("div", "report");
  #note = html("p", "quiet");

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
    this.#by.offer(Object.keys(USUAL_DAYS_BACK).map((period) => [period, period]));
    const fields = [this.#by, this.#place, this.#firstDay, this.#lastDay].map((field) => field.element);
    const download = html("div", "controls", this.#download);
    element.append(html("div", "fields", ...fields), this.#table, this.#note, download);
  }

  /** @param {Status} status */
  update(status) {
    const places = Object.values(status.models).flatMap((model) => Object.keys({ ...model.lines, ...model.zones }));
    this.#element.hidden = places.length === 0;
    this.#place.offerAllOr([...new Set(places)]);
    this.#now = new Date(status.time);
    this.#hasHistory = status.history !== null;
    // A report reads many sums, so after the first it is renewed only while it can be seen.
    const isDue = performance.now() - this.#askedAt > REFRESH_MS && (this.#requests === 0 || isInView(this.#element));
    if (isDue && !this.#element.hidden) this.#refresh();
  }

  /** The appliance reads a date in its own time zone, so every day of the report is whole. */
  #query() {
    const by = this.#by.menu.value;
    const dateText = (/** @type {number} */ time) => new Date(time).toISOString().slice(0, 10);
    if (!this.#hasChosenFirstDay) {
      const localNow = this.#now.getTime() - this.#now.getTimezoneOffset() * 60_000;
      const usual = dateText(Math.max(localNow - USUAL_DAYS_BACK[by] * DAY_MS, 0));
      if (this.#firstDay.input.value !== usual) this.#firstDay.input.value = usual;
    }
    const lastDay = this.#lastDay.input.valueAsDate;
    const until = lastDay ? dateText(lastDay.getTime() + DAY_MS) : "";
    return { by, place: this.#place.menu.value, since: this.#firstDay.input.value, until };
  }

  /** @param {CountReport} report */
  #noteText({ time_zone, rows, whole_since }) {
    const sentences = [
      `Times are the appliance's${time_zone ? `, in ${time_zone}` : ""}.`,
      rows.length > MAX_ROWS_SHOWN &&
        `These are the latest ${MAX_ROWS_SHOWN} rows, and the CSV has all ${rows.length}.`,
      whole_since && `Counts from before ${clock(new Date(whole_since), "short")} are missing.`,
      !this.#hasHistory && "Without [history] in the configuration, it begins anew at each start.",
    ];
    return sentences.filter(Boolean).join(" ");
  }

  async #refresh() {
    const request = ++this.#requests;
    this.#askedAt = performance.now();
    const query = this.#query();
    this.#download.href = String(address("api/report", { ...query, format: "csv" }));
    try {
      /** @type {CountReport} */
      const report = await getJson("api/report", query);
      if (request !== this.#requests) return;
      const rows = report.rows.slice(-MAX_ROWS_SHOWN);
      show(this.#table, [
        rows.length > 0 ? table(rows, query.by) : html("p", "", "Nothing was counted on these days."),
      ]);
      show(this.#note, [new Text(this.#noteText(report))]);
    } catch (error) {
      if (request !== this.#requests) return;
      const cause = error instanceof Error ? error.message : "";
      show(this.#table, [html("p", "bad", `The report cannot be made. ${sentence(cause)}`)]);
      show(this.#note, []);
    }
  }
}
