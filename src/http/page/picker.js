// Turns clicks on a picture into a line, a zone, a region or an ignored area for the configuration.

import { getJson } from "./api.js";
import { button, Choice, html } from "./dom.js";
import { sentence } from "./words.js";

/** A click this many pixels from the last point repeats it, and from the first closes the zone. */
const SAME_SPOT = 12;
/** Nobody can click the very last pixel, so a corner of an area that is this many pixels from an edge is put on it. */
const NEAR_EDGE = 8;
/**
 * A region and an ignored area go by their keys in the configuration.
 * @type {Record<string, { title: string, minPoints: number, howToPick: string }>}
 */
const SHAPES = {
  place: {
    title: "line or zone",
    minPoints: 2,
    howToPick: "Click two points for a line, or more for a zone. People are counted by their feet.",
  },
  region: {
    title: "region",
    minPoints: 2,
    howToPick: "Click two opposite corners of all that the model is to see. Small objects are then easier to find.",
  },
  ignore: {
    title: "ignored area",
    minPoints: 3,
    howToPick: "Click three or more points around what the model is to ignore. People are placed by their feet.",
  },
};

export class Picker {
  /** @type {Point[]} */
  points = [];
  isOpen = false;
  /** @type {Record<string, Model>} */
  #models = {};
  /** @type {string[]} */
  #detectors = [];
  /** A reload can change the answer about the same points. */
  #reloads = 0;
  #camera;
  #redraw;
  /** What was last checked, so that a late answer about something else is ignored. */
  #asked = "";
  #model = new Choice("Model", () => this.#set(this.points));
  #shape = new Choice("Shape", () => this.#startShape());
  #name = /** @type {HTMLInputElement} */ (html("input", ""));
  #nameLabel = html("label", "", html("span", "quiet", "Name"), this.#name);
  #verdict = html("p", "");
  #snippet = html("pre", "");
  #undo = button("Undo", () => this.#set(this.points.slice(0, -1)));
  #copy = button("Copy", () => this.#copySnippet());
  #where = html("span", "");
  #howToApply = html(
    "p",
    "quiet",
    this.#where,
    ", and run ",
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
    this.#shape.offer(Object.entries(SHAPES).map(([shape, { title }]) => [shape, title]));
    const menus = [this.#model.element, this.#shape.element];
    const controls = html("div", "controls", ...menus, this.#nameLabel, this.#undo, this.#copy);
    this.element = html("div", "picker", controls, this.#verdict, this.#snippet, this.#howToApply);
    this.element.hidden = true;
  }

  get modelName() {
    return this.#model.menu.value;
  }

  /**
   * @param {Record<string, Model>} models Those that take this camera's frames.
   * @param {string[]} detectors Those of them that find boxes.
   * @param {number} reloads
   */
  offer(models, detectors, reloads) {
    this.#models = models;
    this.#detectors = detectors;
    this.#reloads = reloads;
    this.#offerModels();
    if (this.isOpen) this.#check();
  }

  /** Only a model that finds boxes can count, but any can have a region. */
  #offerModels() {
    const suits = (/** @type {string} */ name) => this.#shape.menu.value !== "place" || this.#detectors.includes(name);
    const names = Object.keys(this.#models).filter(suits);
    this.#model.offer(names.map((name) => [name, name]));
    return names;
  }

  #startShape() {
    this.#nameLabel.hidden = this.#shape.menu.value !== "place";
    this.#offerModels();
    this.#set([]);
  }

  /** @param {import("./overlay.js").Overlay} overlay */
  draw(overlay) {
    const { points } = this;
    const shape = this.#shape.menu.value;
    if (points.length > 1 && shape === "region") {
      const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
      /** @type {Edges} */
      const region = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
      overlay.shadeAround(region);
      overlay.tiling("", { region, tiles: [], ignore: [] }, "#fff");
    } else if (points.length > 1 && shape === "ignore") {
      overlay.tiling("", { region: null, tiles: [], ignore: [points] }, "#fff");
    } else if (points.length > 1) {
      overlay.place("", points, "#fff");
    }
    overlay.handles(points);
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
    this.#model.menu.value = this.#offerModels().sort((a, b) => promise(b) - promise(a))[0] ?? "";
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
    const shape = this.#shape.menu.value;
    const margin = shape === "place" ? 0 : NEAR_EDGE;
    const rounded = (/** @type {number} */ share, /** @type {number} */ side) => {
      if (share * side < margin) return 0;
      if ((1 - share) * side < margin) return 1;
      return Math.round(share * 100) / 100;
    };
    const kept = shape === "region" && this.points.length === 2 ? [] : this.points;
    this.#set([...kept, [rounded(x, width), rounded(y, height)]]);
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
    return this.#models[this.modelName]?.cameras ? `${this.#camera.slice(0, 100)}_${place}` : place;
  }

  async #check() {
    const { modelName, points } = this;
    const model = this.#models[modelName];
    const shape = this.#shape.menu.value;
    this.#name.placeholder = points.length < 2 ? "" : this.#usualName();
    const name = this.#name.value.trim() || this.#name.placeholder;
    const kind = points.length > 2 ? "zones" : "lines";
    const asked = JSON.stringify([shape, modelName, name, points, this.#reloads, Object.keys(model?.[kind] ?? {})]);
    if (asked === this.#asked) return;
    this.#asked = asked;

    const { minPoints, howToPick } = SHAPES[shape];
    if (!model && shape === "place") {
      return this.#tell("bad", "No model finds boxes on this camera, so nothing could be counted.");
    }
    if (!model) return this.#tell("bad", "No model takes this camera's frames.");
    if (points.length < minPoints) return this.#tell("quiet", howToPick);
    if (shape === "place" && Object.hasOwn(model[kind] ?? {}, name)) {
      return this.#tell("bad", `${modelName} already has ${name} among its ${kind}. Give this one another name.`);
    }
    if (shape === "place" && !/^[\w-]{1,128}$/.test(name)) {
      return this.#tell("bad", "A name may have up to 128 of A-Z, a-z, 0-9, _ and -.");
    }
    const question = { shape, model: modelName, camera: this.#camera, points: JSON.stringify(points) };
    /** @type {Verdict | null} */
    const verdict = await getJson("api/check-place", question).catch(() => null);
    if (asked !== this.#asked) return;
    if (!verdict) {
      this.#asked = "";
      return this.#tell("bad", "The appliance does not answer, so the shape cannot be checked yet.");
    }
    if (verdict.error) return this.#tell("bad", sentence(verdict.error));
    if (verdict.setting) return this.#tellSetting(shape, verdict.setting);
    const pairs = points.map(([x, y]) => `[${x}, ${y}]`);
    const lines = [
      `[models.${modelName}.${kind}.${name}]`,
      ...(model.cameras ? [`camera = "${this.#camera}"`] : []),
      ...(kind === "zones" ? [`polygon = [${pairs.join(", ")}]`] : [`from = ${pairs[0]}`, `to = ${pairs[1]}`]),
    ];
    const hint = kind === "zones" ? "The zone closes by itself." : "The arrow points in. A third point makes a zone.";
    this.#tell("quiet", hint, `${lines.join("\n")}\n`);
  }

  /**
   * A table or a key may stand only once in a file, so what is there already decides where the text goes.
   * @param {string} key
   * @param {NonNullable<Verdict["setting"]>} setting
   */
  #tellSetting(key, { table, has_table, has_key, text }) {
    const hint =
      key === "region"
        ? "The model will see only this. A third click starts again."
        : "This keeps the areas that are ignored now, so reload before you pick another.";
    if (!has_table) return this.#tell("quiet", hint, `${table}\n${text}\n`);
    const where = has_key ? `in place of the key "${key}" under ${table}` : `right under the line ${table}`;
    this.#tell("quiet", hint, `${text}\n`, `Put this ${where} in the configuration file`);
  }

  /**
   * @param {string} mood
   * @param {string} text
   */
  #tell(mood, text, snippet = "", where = "Add this at the end of the configuration file") {
    this.#verdict.className = mood;
    this.#verdict.textContent = text;
    this.#snippet.textContent = snippet;
    this.#where.textContent = where;
    this.#copy.disabled = this.#howToApply.hidden = snippet === "";
    this.#copy.textContent = "Copy";
  }

  /** The newer `navigator.clipboard` is absent from a page that came over plain HTTP. */
  #copySnippet() {
    getSelection()?.selectAllChildren(this.#snippet);
    this.#copy.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it yourself";
  }
}
