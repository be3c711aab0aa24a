// Turns clicks on a picture into a shape, has the appliance check it, and offers its text for the configuration.

import { getJson } from "./api.js";
import { button, Choice, Field, html } from "./dom.js";
import { GroundForm } from "./ground-form.js";
import { SHAPES, withClick } from "./shapes.js";
import { copiedAreas, Snippet } from "./snippet.js";
import { sentence } from "./words.js";

const PICKED_COLOR = "#fff";
const GROUND_COLOR = "#5ee7ff";

/**
 * @typedef {object} Scene What the picker must know of its camera.
 * @property {Record<string, Model>} models Those that take the camera's frames.
 * @property {View | null} view
 * @property {string} whyNoPicture
 * @property {number} reloads A reload can change the answer about the same points.
 */

export class Picker {
  isOpen = false;
  /** @type {Point[]} */
  #points = [];
  #drawing = Symbol();
  /** @type {Scene} */
  #scene = { models: {}, view: null, whyNoPicture: "", reloads: 0 };
  /**
   * The ground that has been picked, once the appliance has accepted it.
   * @type {Ground | null}
   */
  #ground = null;
  #camera;
  #redraw;
  /** What was last checked, so that a late answer about something else is ignored. */
  #asked = "";
  #model = new Choice("Model", () => this.#set(this.#points));
  #shape = new Choice("Shape", () => this.#startShape());
  #name = new Field("Name", "text", () => this.#check());
  #groundForm = new GroundForm(() => this.#check());
  #verdict = html("p", "");
  #snippet = new Snippet();
  #undo = button("Undo", () => this.#set(this.#points.slice(0, -1)));
  #startAgain = button("New shape", () => this.#startShape());

  /**
   * @param {string} camera
   * @param {() => void} redraw
   */
  constructor(camera, redraw) {
    this.#camera = camera;
    this.#redraw = redraw;
    this.#shape.offer(Object.entries(SHAPES).map(([shape, { title }]) => [shape, title]));
    const fields = html("div", "fields pairs", this.#shape.element, this.#model.element, this.#name.element);
    const buttons = html("div", "controls", this.#undo, this.#startAgain, this.#snippet.copyButton);
    this.element = html(
      "div",
      "picker",
      fields,
      this.#groundForm.element,
      buttons,
      this.#verdict,
      this.#snippet.element,
    );
    this.element.hidden = true;
  }

  /** It is "" while none is chosen, and for a key of the camera. */
  get modelName() {
    return SHAPES[this.#shape.menu.value].isOfModel ? this.#model.menu.value : "";
  }

  /** Snippets with the same subject set the same key. */
  get #subject() {
    return `${this.#shape.menu.value} ${this.modelName} ${this.#camera}`;
  }

  /** The other areas that have been copied for this key since the last reload. */
  get #copiedAreas() {
    return ["ignore", "privacy"].includes(this.#shape.menu.value) ? copiedAreas(this.#subject, this.#drawing) : [];
  }

  /** Only a model that finds boxes can count, but any can have a region. */
  get #suitableModels() {
    const { models, view } = this.#scene;
    return Object.keys(models).filter((name) => this.#shape.menu.value !== "place" || view?.detectors.includes(name));
  }

  /** @param {Partial<Scene>} changes */
  update(changes) {
    Object.assign(this.#scene, changes);
    this.#offerModels();
    if (this.isOpen) this.#check();
  }

  /** The choice is made for the user only where it is plain: there is one model, or only one that counts. */
  #offerModels() {
    const names = this.#suitableModels;
    const counting = names.filter((name) => this.#scene.models[name].lines || this.#scene.models[name].zones);
    const likely = counting.length > 0 ? counting : names;
    const chosen = this.#model.menu.value;
    /** @type {[string, string][]} */
    const options = names.map((name) => [name, name]);
    this.#model.offer(likely.length === 1 ? options : [["", "choose…"], ...options]);
    if (!names.includes(chosen) && likely.length === 1) this.#model.menu.value = likely[0];
  }

  #startShape() {
    const shape = this.#shape.menu.value;
    this.#model.element.hidden = !SHAPES[shape].isOfModel;
    this.#name.element.hidden = shape !== "place";
    this.#name.input.value = "";
    this.#drawing = Symbol();
    this.#offerModels();
    this.#set([]);
  }

  toggle() {
    this.isOpen = !this.isOpen;
    this.element.hidden = !this.isOpen;
    this.#startShape();
  }

  /**
   * @param {MouseEvent} click
   * @param {DOMRect} picture
   */
  add(click, picture) {
    if (this.isOpen && this.#scene.view) this.#set(withClick(this.#shape.menu.value, this.#points, click, picture));
  }

  /** @param {import("./overlay.js").Overlay} overlay */
  draw(overlay) {
    if (!this.isOpen) return;
    const points = this.#points;
    const shape = this.#shape.menu.value;
    if (shape === "ground") {
      const ground = points.length === 0 ? this.#scene.view?.ground : this.#ground;
      if (ground) overlay.ground(ground, GROUND_COLOR);
      else if (points.length > 2) overlay.place("", points, PICKED_COLOR);
    } else if (shape === "ignore" || shape === "privacy") {
      const areas = [...this.#copiedAreas, points].filter((area) => area.length > 1);
      overlay.tiling("", { region: null, tiles: [], ignore: areas }, PICKED_COLOR);
    } else if (shape === "region" && points.length > 1) {
      const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
      /** @type {Edges} */
      const region = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
      overlay.shadeAround(region);
      overlay.tiling("", { region, tiles: [], ignore: [] }, PICKED_COLOR);
    } else if (points.length > 1) {
      overlay.place("", points, PICKED_COLOR);
    }
    overlay.handles(points, shape === "ground");
  }

  /** @param {Point[]} points */
  #set(points) {
    this.#points = points;
    this.#groundForm.element.hidden = this.#shape.menu.value !== "ground" || points.length < SHAPES.ground.minPoints;
    this.#undo.disabled = points.length === 0;
    this.#startAgain.disabled = points.length === 0;
    this.#check();
    this.#redraw();
  }

  /** Totals are kept by name, so a shape that is somewhere else gets another. */
  #usualName() {
    const points = this.#points;
    if (points.length < 2) return "";
    const middle = (/** @type {number} */ axis) =>
      Math.round((100 * points.reduce((sum, point) => sum + point[axis], 0)) / points.length);
    const place = `${points.length > 2 ? "zone" : "line"}_x${middle(0)}_y${middle(1)}`;
    return this.#scene.models[this.modelName]?.cameras ? `${this.#camera.slice(0, 100)}_${place}` : place;
  }

  get #placeName() {
    return this.#name.input.value.trim() || this.#usualName();
  }

  get #placeKind() {
    return this.#points.length > 2 ? "zones" : "lines";
  }

  /**
   * Returns why the appliance cannot be asked about the shape yet, or null if it can.
   * @returns {[mood: string, text: string] | null}
   */
  #obstacle() {
    const { models, view, whyNoPicture } = this.#scene;
    const shape = this.#shape.menu.value;
    const { isOfModel, minPoints, howToPick } = SHAPES[shape];
    if (!view) return ["bad", `There is no picture to pick on. ${sentence(whyNoPicture)}`];
    if (isOfModel && Object.keys(models).length === 0) return ["bad", "No model takes this camera's frames."];
    if (isOfModel && this.#suitableModels.length === 0) {
      return ["bad", "No model finds boxes on this camera, so nothing could be counted."];
    }
    if (isOfModel && this.modelName === "") return ["bad", "Choose the model that this is for."];
    if (shape === "ground" && view.ground && this.#points.length === 0) {
      return ["quiet", `The grid shows the ground that is in effect. ${howToPick}`];
    }
    if (this.#points.length < minPoints) return ["quiet", howToPick];
    if (shape !== "place") return null;
    const name = this.#placeName;
    if (Object.hasOwn(models[this.modelName][this.#placeKind] ?? {}, name)) {
      return ["bad", `${this.modelName} already has ${name} among its ${this.#placeKind}. Give this one another name.`];
    }
    return /^[\w-]{1,128}$/.test(name) ? null : ["bad", "A name may have up to 128 of A-Z, a-z, 0-9, _ and -."];
  }

  async #check() {
    const points = this.#points;
    const shape = this.#shape.menu.value;
    const metres = shape === "ground" ? this.#groundForm.metres : null;
    const obstacle = this.#obstacle();
    const question = {
      shape,
      model: this.modelName,
      camera: this.#camera,
      points: JSON.stringify(points),
      copied: JSON.stringify(this.#copiedAreas),
      metres: JSON.stringify(metres),
    };
    const asked = JSON.stringify([
      question,
      obstacle,
      this.#placeName,
      this.#groundForm.isRectangle,
      this.#scene.reloads,
    ]);
    if (asked === this.#asked) return;
    this.#asked = asked;
    this.#ground = null;
    this.#name.input.placeholder = this.#usualName();
    if (obstacle) return this.#withhold(...obstacle);

    /** @type {Verdict | null} */
    const verdict = await getJson("api/check-place", question).catch(() => null);
    if (asked !== this.#asked) return;
    if (!verdict) {
      this.#asked = "";
      return this.#withhold("bad", "The appliance does not answer, so the shape cannot be checked yet.");
    }
    if (verdict.error) return this.#withhold("bad", sentence(verdict.error));
    if (shape === "ground" && !metres) {
      const missing = this.#groundForm.isRectangle
        ? "the rectangle's width and length, both above 0"
        : "each point's x and y";
      return this.#withhold("quiet", `Now type ${missing}.`);
    }
    this.#ground = metres && { picture: points, metres };
    const picked = { key: shape === "place" ? "" : shape, points, drawing: this.#drawing };
    this.#snippet.offer(this.#subject, picked, verdict.setting ?? this.#placeSetting());
    this.#tell("quiet", SHAPES[shape].hint);
    this.#redraw();
  }

  /** @returns {Setting} */
  #placeSetting() {
    const pairs = this.#points.map(([x, y]) => `[${x}, ${y}]`);
    const keys = [
      ...(this.#scene.models[this.modelName].cameras ? [`camera = "${this.#camera}"`] : []),
      ...(pairs.length > 2 ? [`polygon = [${pairs.join(", ")}]`] : [`from = ${pairs[0]}`, `to = ${pairs[1]}`]),
    ];
    const table = `[models.${this.modelName}.${this.#placeKind}.${this.#placeName}]`;
    return { table, has_table: false, has_key: false, text: keys.join("\n") };
  }

  /**
   * Says why there is no snippet.
   * @param {string} mood
   * @param {string} text
   */
  #withhold(mood, text) {
    this.#snippet.clear();
    this.#tell(mood, text);
  }

  /**
   * @param {string} mood
   * @param {string} text
   */
  #tell(mood, text) {
    this.#verdict.className = mood;
    this.#verdict.textContent = text;
  }
}
