// The list of past events, a page at a time, with their counts by the hour.

import { getJson } from "./api.js";
import { button, html, show } from "./dom.js";
import { entry } from "./event-entry.js";
import { EventFilters } from "./event-filters.js";
import { HOUR_MS, HourBars } from "./hours.js";
import { clock, sentence } from "./words.js";

const PAGE_LENGTH = 12;
const MAX_HOURS_COUNTED = 7 * 24;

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

export class EventsPanel {
  /** The `next` of each page that has been turned. */
  #turned = /** @type {string[]} */ ([]);
  /** @type {string | null} */
  #next = null;
  /** Every label that has been counted. */
  #labels = /** @type {string[]} */ ([]);
  /** @type {Map<string, HTMLElement>} */
  #entries = new Map();
  #requests = 0;
  /** The appliance's time, which the browser's need not agree with. */
  #now = new Date();
  #filters = new EventFilters(() => this.#turn([]));
  #bars = new HourBars((until) => {
    this.#filters.listUntil(until);
    this.#element.scrollIntoView();
  });
  #element;
  #note = html("p", "quiet");
  #list = html("ul", "events");
  #wholeness = html("p", "quiet");
  #countsHeading = html("h3", "");
  #hours = html("div", "hours");
  #latest = button("Latest", () => this.#filters.listUntil(null));
  #newer = button("Newer", () => this.#turn(this.#turned.slice(0, -1)));
  #older = button("Older", () => this.#turn([...this.#turned, this.#next ?? ""]));

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
    // These stand above the list and are never hidden, so that they stay under the pointer from page to page.
    const paging = html("div", "controls paging", this.#latest, this.#newer, this.#older);
    const counts = [this.#countsHeading, this.#hours];
    element.append(this.#filters.element, paging, this.#list, this.#wholeness, ...counts, this.#note);
    this.#enablePaging();
  }

  /** @param {Status} status */
  update(status) {
    this.#filters.update(status, this.#labels);
    this.#now = new Date(status.time);
    const kept = status.history
      ? ""
      : "These are only the last few since the start, from memory. Add [history] to the configuration to keep them. ";
    show(this.#note, [new Text(`${kept}An event has a picture where its model sets snapshots.`)]);
  }

  /** @param {string} name */
  showAlert(name) {
    this.#filters.chooseAlert(name);
    this.#element.scrollIntoView();
  }

  /**
   * An entry that is shown already is kept, so that its picture is not loaded again.
   * @param {PastEvent[]} events
   */
  #showEvents(events) {
    // After midnight an entry is made anew, since its time then needs a date.
    const today = new Date().toDateString();
    const key = (/** @type {PastEvent} */ event) => `${today} ${event.time} ${event.id} ${event.snapshot_url}`;
    this.#entries = new Map(events.map((event) => [key(event), this.#entries.get(key(event)) ?? entry(event)]));
    const items = events.length > 0 ? [...this.#entries.values()] : [html("li", "quiet", this.#noneText())];
    const shown = this.#list.children;
    if (items.length !== shown.length || items.some((item, index) => !item.isEqualNode(shown[index]))) {
      this.#list.replaceChildren(...items);
    }
  }

  #noneText() {
    const { until, hours } = this.#filters;
    if (until) return `None before ${clock(until, "short")}.`;
    if (hours === 0) return "None.";
    return `None in the last ${hours > 24 ? `${hours / 24} days` : `${hours} hours`}.`;
  }

  /** @param {Hour[] | undefined} hours Absent where the appliance cannot count what is chosen. */
  #showHours(hours) {
    const { query, until } = this.#filters;
    const rows = this.#bars.rows(hours ?? [], query.event === "", until);
    const none = hours ? "None." : "There are no counts for a single alert or an attribute.";
    show(this.#countsHeading, [new Text(this.#filters.hours ? "By hour" : "By hour, for the last 7 days")]);
    show(this.#hours, rows.length > 0 ? rows : [html("p", "quiet", none)]);
    this.#labels = [...new Set([...this.#labels, ...(hours ?? []).flatMap((hour) => Object.keys(hour.labels))])];
  }

  /** @param {string[]} turned */
  #turn(turned) {
    this.#turned = turned;
    // A short last page would shorten the document, and so scroll the buttons away from under the pointer.
    this.#list.style.minHeight = turned.length > 0 ? `${this.#list.offsetHeight}px` : "";
    // A second click before the answer would otherwise turn to the same page again.
    this.#next = null;
    this.#enablePaging();
    this.refresh();
  }

  #enablePaging() {
    this.#latest.disabled = this.#turned.length === 0 && this.#filters.until === null;
    this.#newer.disabled = this.#turned.length === 0;
    this.#older.disabled = this.#next === null;
  }

  async refresh() {
    const request = ++this.#requests;
    // Hours are counted from `since`, so it is on the hour of the reader's own time zone.
    const thisHour = new Date(this.#now).setMinutes(0, 0, 0);
    const last = (/** @type {number} */ hours) => new Date(thisHour - (hours - 1) * HOUR_MS).toISOString();
    const { query, hours, until } = this.#filters;
    const listed = {
      since: hours && !until ? last(hours) : "",
      until: until?.toISOString() ?? "",
      limit: String(PAGE_LENGTH),
      next: this.#turned.at(-1) ?? "",
    };
    const counted = { since: last(hours || MAX_HOURS_COUNTED), by: "event,direction" };
    try {
      /** @type {[EventPage, { hours: Hour[] } | null]} */
      const [page, counts] = await Promise.all([
        getJson("api/events", { ...query, ...listed }),
        query.alert || query.attribute ? null : getJson("api/events/counts", { ...query, ...counted }),
      ]);
      if (request !== this.#requests) return;
      this.#next = page.next;
      this.#showEvents(page.events);
      show(this.#wholeness, [new Text(wholeness(page.whole_since))]);
      this.#showHours(counts?.hours);
    } catch (error) {
      if (request !== this.#requests) return;
      this.#next = null;
      const cause = error instanceof Error ? error.message : "";
      show(this.#list, [html("li", "bad", `The events cannot be read. ${sentence(cause)}`)]);
      show(this.#hours, []);
    }
    this.#enablePaging();
  }
}
