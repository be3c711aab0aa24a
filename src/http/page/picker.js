// Turns clicks on a picture into a line or a zone for the configuration.

import { getJson } from "./api.js";
import { button, Choice, html } from "./dom.js";
import { sentence } from "./words.js";

/** A click this many pixels from the last point repeats it, and from the first closes the zone. */
const SAME_SPOT = 12;

export class Picker {
  /** @type {Point[]} */
  points = [];
  isOpen = false;
  /** @type {Record<string, Model>} */
  #models = {};
  #camera;
  #redraw;
  /** What was last checked, so that a late answer about something else is ignored. */
  #asked = "";
  #model = new Choice("Model", () => this.#check());
  #name = /** @type {HTMLInputElement} */ (html("input", ""));
  #verdict = html("p", "");
  #snippet = html("pre", "");
  #undo = button("Undo", () => this.#set(this.points.slice(0, -1)));
  #copy = button("Copy", () => this.#copySnippet());
  #howToApply = html(
    "p",
    "quiet",
    "Add this at the end of the configuration file, and run ",
    html("code", "", "sudo systemctl reload tasuki"),
    ". Without the service, send tasuki a SIGHUP.",
  );

  /**
   * @param {string} camera
   * @param {() => void} redraw
   */
  constructor(camera, redraw) {
    this.#camera = camera;
    this.#redraw = redraw;
    this.#name.name = "name";
    this.#name.autocapitalize = "none";
    this.#name.addEventListener("input", () => this.#check());
    const name = html("label", "", html("span", "quiet", "Name"), this.#name);
    const controls = html("div", "controls", this.#model.element, name, this.#undo, this.#copy);
    this.element = html("div", "picker", controls, this.#verdict, this.#snippet, this.#howToApply);
    this.element.hidden = true;
  }

  /** @param {Record<string, Model>} models Those that find boxes on this camera. */
  offer(models) {
    this.#models = models;
    this.#model.offer(Object.keys(models).map((name) => [name, name]));
    if (this.isOpen) this.#check();
  }

  toggle() {
    this.isOpen = !this.isOpen;
    this.element.hidden = !this.isOpen;
    this.#name.value = "";
    // The likeliest is one that counts already, and then the one that finds most.
    const promise = (/** @type {string} */ name) => {
      const model = this.#models[name];
      const { counts } = model.cameras?.[this.#camera] ?? model;
      return (model.lines || model.zones ? 1e6 : 0) + Object.values(counts).reduce((sum, count) => sum + count, 0);
    };
    this.#model.menu.value = Object.keys(this.#models).sort((a, b) => promise(b) - promise(a))[0] ?? "";
    this.#set([]);
  }

  /**
   * @param {MouseEvent} click
   * @param {DOMRect} picture
   */
  add({ clientX, clientY }, { left, top, width, height }) {
    if (!this.isOpen) return;
    const [x, y] = [(clientX - left) / width, (clientY - top) / height];
    const isAt = (/** @type {Point | undefined} */ point) =>
      point && Math.hypot((point[0] - x) * width, (point[1] - y) * height) < SAME_SPOT;
    if (isAt(this.points[0]) || isAt(this.points.at(-1))) return;
    const rounded = (/** @type {number} */ share) => Math.min(Math.max(Math.round(share * 100) / 100, 0), 1);
    this.#set([...this.points, [rounded(x), rounded(y)]]);
  }

  /** @param {Point[]} points */
  #set(points) {
    this.points = points;
    this.#undo.disabled = points.length === 0;
    this.#redraw();
    this.#check();
  }

  /** Totals are kept by name, so a shape that is somewhere else gets another. */
  #usualName() {
    const middle = (/** @type {number} */ axis) =>
      Math.round((100 * this.points.reduce((sum, point) => sum + point[axis], 0)) / this.points.length);
    const place = `${this.points.length > 2 ? "zone" : "line"}_x${middle(0)}_y${middle(1)}`;
    return this.#models[this.#model.menu.value]?.cameras ? `${this.#camera.slice(0, 100)}_${place}` : place;
  }

  async #check() {
    const modelName = this.#model.menu.value;
    const model = this.#models[modelName];
    this.#name.placeholder = this.points.length < 2 ? "" : this.#usualName();
    const name = this.#name.value.trim() || this.#name.placeholder;
    const kind = this.points.length > 2 ? "zones" : "lines";
    const isTaken = Object.hasOwn(model?.[kind] ?? {}, name);
    const asked = JSON.stringify([modelName, name, this.points, isTaken, Boolean(model?.cameras)]);
    if (asked === this.#asked) return;
    this.#asked = asked;

    if (!model) return this.#tell("bad", "No model finds boxes on this camera, so nothing could be counted.");
    if (this.points.length < 2) {
      return this.#tell("quiet", "Click two points for a line, or more for a zone. People are counted by their feet.");
    }
    if (isTaken)
      return this.#tell("bad", `${modelName} already has ${name} among its ${kind}. Give this one another name.`);
    if (!/^[\w-]{1,128}$/.test(name)) return this.#tell("bad", "A name may have up to 128 of A-Z, a-z, 0-9, _ and -.");
    const question = getJson("api/check-place", { points: JSON.stringify(this.points) });
    const verdict = await question.catch(() => null);
    if (asked !== this.#asked) return;
    if (!verdict) {
      this.#asked = "";
      return this.#tell("bad", "The appliance does not answer, so the shape cannot be checked yet.");
    }
    if (verdict.error) return this.#tell("bad", sentence(verdict.error));
    const points = this.points.map(([x, y]) => `[${x}, ${y}]`);
    const lines = [
      `[models.${modelName}.${kind}.${name}]`,
      ...(model.cameras ? [`camera = "${this.#camera}"`] : []),
      ...(kind === "zones" ? [`polygon = [${points.join(", ")}]`] : [`from = ${points[0]}`, `to = ${points[1]}`]),
    ];
    const hint = kind === "zones" ? "The zone closes by itself." : "The arrow points in. A third point makes a zone.";
    this.#tell("quiet", hint, `${lines.join("\n")}\n`);
  }

  /**
   * @param {string} mood
   * @param {string} text
   */
  #tell(mood, text, snippet = "") {
    this.#verdict.className = mood;
    this.#verdict.textContent = text;
    this.#snippet.textContent = snippet;
    this.#copy.disabled = this.#howToApply.hidden = snippet === "";
    this.#copy.textContent = "Copy";
  }

  /** The newer `navigator.clipboard` is absent from a page that came over plain HTTP. */
  #copySnippet() {
    getSelection()?.selectAllChildren(this.#snippet);
    this.#copy.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it yourself";
  }
}
