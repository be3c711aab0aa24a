// The menus and fields that choose events. They give way to each other, so that no choice rules out every event.

import { Choice, Field, html } from "./dom.js";
import { countedText, EVENT_NAMES } from "./words.js";

const MINUTE_MS = 60_000;
/** @type {[string, string][]} */
const PERIODS = [
  ["24", "24 hours"],
  ["168", "7 days"],
  ["", "all that is kept"],
];
/** The events that can happen at a zone and at a line. The likeliest is first, and "" stands for all. */
const AT_A_ZONE = ["zone_enter", "zone_leave", "alert", "alert_ended", ""];
const AT_A_LINE = ["line_cross", "alert", ""];
const OF_AN_ALERT = ["alert", "alert_ended", ""];

/**
 * As a field for a date and a time takes it, in the reader's time zone.
 * @param {Date} time
 */
const fieldText = (time) => new Date(time.getTime() - time.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);

export class EventFilters {
  /**
   * Only events before this are listed. The field alone could not tell the hours apart that summer time repeats.
   * @type {Date | null}
   */
  until = null;
  /** @type {string[]} */
  #zones = [];
  /** @type {string[]} */
  #lines = [];
  #isFirstUpdate = true;
  /** Whether the event is still the page's own choice. */
  #isEventPreset = true;
  #onChange;
  #event = new Choice("Event", () => this.#followEvent());
  #place = new Choice("Place", () => this.#followPlace());
  #direction = new Choice("Direction", () => this.#changed());
  #alert = new Choice("Alert", () => this.#followAlert());
  #label = new Choice("Label", () => this.#changed());
  #model = new Choice("Model", () => this.#changed());
  #camera = new Choice("Camera", () => this.#changed());
  #period = new Choice("Last", () => this.listUntil(null));
  #attribute = new Field("Attribute", "search", () => this.#followAttribute());
  #lastMinute = new Field("Up to", "datetime-local", () => this.#followLastMinute());
  #menus = [this.#event, this.#place, this.#direction, this.#alert, this.#label, this.#model, this.#camera];

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#event.offer([["", "all"], ...Object.entries(EVENT_NAMES)]);
    this.#direction.offer([
      ["", "both"],
      ["in", "in"],
      ["out", "out"],
    ]);
    this.#period.offer(PERIODS);
    this.#period.menu.value = "24";
    this.#attribute.input.placeholder = "such as a plate";
    this.#lastMinute.element.classList.add("wide");
    const controls = [...this.#menus, this.#period, this.#attribute, this.#lastMinute];
    this.element = html("div", "fields", ...controls.map((control) => control.element));
  }

  /** How many hours are looked back on, or 0 for all. */
  get hours() {
    return Number(this.#period.menu.value);
  }

  /** The parameters for `api/events`, without the times. */
  get query() {
    const text = this.#attribute.input.value.trim();
    /** @type {Record<string, string>} */
    const query = Object.fromEntries(this.#menus.map(({ menu }) => [menu.name, menu.value]));
    // The appliance matches whole values, but the reader may know only a part of one.
    query.attribute = text === "" || text.includes("*") ? text : `*${text}*`;
    return query;
  }

  /**
   * @param {Status} status
   * @param {string[]} labels
   */
  update(status, labels) {
    const models = Object.values(status.models);
    this.#lines = models.flatMap((model) => Object.keys(model.lines ?? {}));
    this.#zones = models.flatMap((model) => Object.keys(model.zones ?? {}));
    if (this.#isFirstUpdate) {
      this.#isFirstUpdate = false;
      this.#event.menu.value = this.#lines.length > 0 ? "line_cross" : this.#zones.length > 0 ? "zone_enter" : "";
    }
    this.#place.offerAllOr([...new Set([...this.#lines, ...this.#zones])]);
    this.#alert.offerAllOr(Object.keys(status.alerts ?? {}));
    this.#label.offerAllOr([...labels].sort(), countedText);
    this.#model.offerAllOr(Object.keys(status.models));
    this.#camera.offerAllOr(Object.keys(status.cameras));
    this.#direction.element.hidden = this.#lines.length === 0 && this.#direction.menu.value === "";
    // Attributes come from cascades.
    this.#attribute.element.hidden = !models.some((model) => model.on) && this.#attribute.input.value === "";
  }

  /** @param {Date | null} until */
  listUntil(until) {
    this.until = until;
    this.#lastMinute.input.value = until ? fieldText(new Date(until.getTime() - MINUTE_MS)) : "";
    this.#changed();
  }

  /**
   * Chooses the latest events of that alert, and nothing else.
   * @param {string} name
   */
  chooseAlert(name) {
    for (const { menu } of this.#menus) menu.value = "";
    this.#attribute.input.value = "";
    this.#event.menu.value = "alert";
    this.#alert.menu.value = name;
    this.#isEventPreset = false;
    this.listUntil(null);
  }

  /** Returns the events that can happen at the chosen place, or null if any can be asked for. */
  #eventsAtPlace() {
    const place = this.#place.menu.value;
    if (place === "") return null;
    return [...(this.#lines.includes(place) ? AT_A_LINE : []), ...(this.#zones.includes(place) ? AT_A_ZONE : [])];
  }

  #followEvent() {
    const event = this.#event.menu.value;
    this.#isEventPreset = false;
    if (this.#eventsAtPlace()?.includes(event) === false) this.#place.menu.value = "";
    this.#changed();
  }

  #followPlace() {
    const events = this.#eventsAtPlace();
    if (events && !events.includes(this.#event.menu.value)) this.#event.menu.value = events[0];
    this.#changed();
  }

  #followAlert() {
    if (this.#alert.menu.value !== "") {
      if (!OF_AN_ALERT.includes(this.#event.menu.value)) this.#event.menu.value = "alert";
      this.#place.menu.value = "";
      this.#direction.menu.value = "";
    }
    this.#changed();
  }

  /** What is searched for may never have crossed a line. */
  #followAttribute() {
    if (this.#isEventPreset && this.#place.menu.value === "") this.#event.menu.value = "";
    this.#changed();
  }

  #followLastMinute() {
    const minute = Date.parse(this.#lastMinute.input.value);
    this.until = Number.isNaN(minute) ? null : new Date(minute + MINUTE_MS);
    this.#changed();
  }

  #changed() {
    const event = this.#event.menu.value;
    const hasDirection = AT_A_LINE.includes(event) && this.#eventsAtPlace()?.includes("line_cross") !== false;
    this.#direction.menu.disabled = !hasDirection;
    if (!hasDirection) this.#direction.menu.value = "";
    if (!OF_AN_ALERT.includes(event)) this.#alert.menu.value = "";
    this.#onChange();
  }
}
