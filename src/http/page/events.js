// The latest events, and how many there were in each hour.

import { address, getJson } from "./api.js";
import { button, Choice, color, html, show, svg } from "./dom.js";
import { clock, impairment, labelText, sentence } from "./words.js";

const PAGE_LENGTH = 4;
const MOST_HOURS_COUNTED = 7 * 24;
const HOUR = 3600_000;
/** @type {[string, string][]} */
const EVENTS = [
  ["", "all"],
  ["line_cross", "line crossed"],
  ["zone_enter", "zone entered"],
  ["zone_leave", "zone left"],
  ["track_start", "appeared"],
  ["track_end", "gone"],
  ["camera_impaired", "camera impaired"],
  ["camera_clear", "camera clear"],
];
/** @type {[string, string][]} */
const PERIODS = [
  ["24", "24 hours"],
  ["168", "7 days"],
  ["", "all that is kept"],
];
/**
 * Why a stay or a track ended, unless its object was seen to leave.
 * @type {Record<string, string>}
 */
const REASONS = {
  lost: " (lost from sight)",
  ended: " (the recording ended)",
  removed: " (removed from the configuration)",
};

/**
 * An event that has no label is counted under its own name.
 * @param {string} label
 */
const countedText = (label) => EVENTS.find(([event]) => event === label)?.[1] ?? labelText(label);

/** @param {PastEvent} event */
function headline(event) {
  const who = `${labelText(event.label ?? "")} #${event.track_id}`;
  const why = REASONS[event.reason ?? ""] ?? "";
  switch (event.event) {
    case "line_cross":
      return `${who} crossed ${event.line}, ${event.direction}`;
    case "zone_enter":
      return `${who} entered ${event.zone}`;
    case "zone_leave":
      return `${who} left ${event.zone} after ${event.duration_s} s${why}`;
    case "track_start":
      return `${who} appeared`;
    case "track_end":
      return `${who} is gone after ${event.duration_s} s${why}`;
    case "camera_impaired":
      return `The camera ${event.camera} ${impairment(event.cause ?? "").state}`;
    case "camera_clear":
      return `The camera ${event.camera} sees clearly again`;
    default:
      return [event.event.replaceAll("_", " "), event.reason ?? event.advice].filter(Boolean).join(": ");
  }
}

/** @param {PastEvent} event */
function entry(event) {
  const time = event.clock_unset ? "before the clock was set" : clock(new Date(event.time), "medium");
  const lostPicture = event.snapshot_error && `no picture: ${event.snapshot_error}`;
  const where = [time, event.camera, event.model, lostPicture].filter(Boolean).join(" · ");
  const item = html("li", "", html("div", "", html("div", "", headline(event)), html("div", "quiet", where)));
  if (event.snapshot_url) {
    const href = String(address(event.snapshot_url));
    const picture = Object.assign(new Image(), { src: href, alt: headline(event) });
    item.prepend(Object.assign(html("a", "", picture), { href, target: "_blank" }));
  }
  return item;
}

/**
 * Says since when the history lacks nothing, if anything has gone.
 * @param {WholeSince | undefined} whole
 */
function wholeness(whole) {
  const since = (/** @type {string} */ time) => clock(new Date(time), "medium");
  const sentences = [
    whole?.events && `All events are kept since ${since(whole.events)}.`,
    whole?.snapshots && whole.snapshots !== whole.events && `All pictures are kept since ${since(whole.snapshots)}.`,
    whole?.sums && `The hours are complete since ${since(whole.sums)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/**
 * A bar for each hour that has any, the newest first.
 * @param {Hour[]} hours
 * @param {string[]} labels
 */
function bars(hours, labels) {
  const total = (/** @type {Hour} */ hour) => Object.values(hour.labels).reduce((sum, count) => sum + count, 0);
  const most = Math.max(...hours.map(total));
  return hours.map((hour) => {
    const bar = svg("svg", { class: "meter", viewBox: `0 0 ${most} 1`, preserveAspectRatio: "none" });
    const legend = html("span", "legend");
    let x = 0;
    for (const [label, count] of Object.entries(hour.labels).sort((a, b) => b[1] - a[1])) {
      const fill = color(labels.indexOf(label));
      bar.append(svg("rect", { x, width: count, height: 1, fill }));
      const dot = svg("svg", { viewBox: "0 0 2 2" }, svg("circle", { cx: 1, cy: 1, r: 1, fill }));
      legend.append(html("span", "", dot, `${count} × ${countedText(label)}`));
      x += count;
    }
    return html(
      "div",
      "",
      html("div", "row", html("span", "quiet", clock(new Date(hour.start), "short")), legend),
      bar,
    );
  });
}

export class EventsPanel {
  /** The `next` of each page that has been turned. */
  #turned = /** @type {string[]} */ ([]);
  /** @type {string | null} */
  #next = null;
  /** Every label that has been counted, in a fixed order so that each keeps its colour. */
  #labels = /** @type {string[]} */ ([]);
  /** @type {Map<string, HTMLElement>} */
  #entries = new Map();
  #requests = 0;
  #hasChosenEvent = false;
  /** The appliance's time, which the browser's need not agree with. */
  #now = new Date();
  #filters = Object.fromEntries(
    ["Event", "Place", "Label", "Model", "Camera"].map((title) => [
      title.toLowerCase(),
      new Choice(title, () => this.#turn([])),
    ]),
  );
  #period = new Choice("Last", () => this.#turn([]));
  #note = html("p", "quiet");
  #list = html("ul", "events");
  #wholeness = html("p", "quiet");
  #countsHeading = html("h3", "");
  #hours = html("div", "hours");
  #newer = button("Newer", () => this.#turn(this.#turned.slice(0, -1)));
  #older = button("Older", () => this.#turn([...this.#turned, this.#next ?? ""]));

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#filters.event.offer(EVENTS);
    this.#period.offer(PERIODS);
    this.#period.menu.value = "24";
    const menus = [...Object.values(this.#filters), this.#period].map((choice) => choice.element);
    const latest = html(
      "div",
      "",
      html("h3", "", "Latest"),
      this.#list,
      html("div", "controls", this.#newer, this.#older),
      this.#wholeness,
    );
    const counts = html("div", "", this.#countsHeading, this.#hours);
    element.append(html("div", "controls", ...menus), html("div", "halves", latest, counts), this.#note);
  }

  /** @param {Status} status */
  update(status) {
    const models = Object.values(status.models);
    const lines = models.flatMap((model) => Object.keys(model.lines ?? {}));
    const zones = models.flatMap((model) => Object.keys(model.zones ?? {}));
    if (!this.#hasChosenEvent) {
      this.#hasChosenEvent = true;
      this.#filters.event.menu.value = lines.length > 0 ? "line_cross" : zones.length > 0 ? "zone_enter" : "";
    }
    this.#offer("place", [...new Set([...lines, ...zones])]);
    this.#offer("label", [...this.#labels].sort(), countedText);
    this.#offer("model", Object.keys(status.models));
    this.#offer("camera", Object.keys(status.cameras));
    this.#now = new Date(status.time);
    const kept = status.history
      ? ""
      : "These are only the last few since the start, from memory. Add [history] to the configuration to keep them. ";
    show(this.#note, [new Text(`${kept}An event has a picture where its model sets snapshots.`)]);
  }

  /**
   * @param {string} filter
   * @param {string[]} values
   * @param {(value: string) => string} toText
   */
  #offer(filter, values, toText = String) {
    const choice = this.#filters[filter];
    choice.offer([["", "all"], ...values.map((value) => /** @type {[string, string]} */ ([value, toText(value)]))]);
    choice.element.hidden = values.length < 2 && choice.menu.value === "";
  }

  /**
   * An entry that is shown already is kept, so that its picture is not loaded again.
   * @param {PastEvent[]} events
   */
  #showEvents(events) {
    const key = (/** @type {PastEvent} */ event) => `${event.time} ${event.id} ${event.snapshot_url}`;
    this.#entries = new Map(events.map((event) => [key(event), this.#entries.get(key(event)) ?? entry(event)]));
    const items = events.length > 0 ? [...this.#entries.values()] : [html("li", "quiet", "None.")];
    const shown = this.#list.children;
    if (items.length !== shown.length || items.some((item, index) => !item.isEqualNode(shown[index]))) {
      this.#list.replaceChildren(...items);
    }
  }

  /** @param {string[]} turned */
  #turn(turned) {
    this.#turned = turned;
    this.refresh();
  }

  async refresh() {
    const request = ++this.#requests;
    // Hours are counted from `since`, so it is on the hour of the reader's own time zone.
    const thisHour = new Date(this.#now).setMinutes(0, 0, 0);
    const last = (/** @type {number} */ hours) => new Date(thisHour - (hours - 1) * HOUR).toISOString();
    const hours = Number(this.#period.menu.value);
    const query = Object.fromEntries(Object.entries(this.#filters).map(([key, { menu }]) => [key, menu.value]));
    const which = { since: hours ? last(hours) : "", limit: String(PAGE_LENGTH), next: this.#turned.at(-1) ?? "" };
    show(this.#countsHeading, [new Text(hours ? "By hour and label" : "By hour and label, for the last 7 days")]);
    try {
      /** @type {[EventPage, { hours: Hour[] }]} */
      const [page, counts] = await Promise.all([
        getJson("api/events", { ...query, ...which }),
        getJson("api/events/counts", { ...query, since: last(hours || MOST_HOURS_COUNTED) }),
      ]);
      if (request !== this.#requests) return;
      this.#next = page.next;
      this.#labels = [...new Set([...this.#labels, ...counts.hours.flatMap((hour) => Object.keys(hour.labels))])];
      this.#showEvents(page.events);
      show(this.#wholeness, [new Text(wholeness(page.whole_since))]);
      show(this.#hours, counts.hours.length > 0 ? bars(counts.hours, this.#labels) : [html("p", "quiet", "None.")]);
    } catch (error) {
      if (request !== this.#requests) return;
      this.#next = null;
      const cause = error instanceof Error ? error.message : "";
      show(this.#list, [html("li", "bad", `The events cannot be read. ${sentence(cause)}`)]);
      show(this.#hours, []);
    }
    this.#newer.hidden = this.#turned.length === 0;
    this.#older.hidden = this.#next === null;
  }
}
