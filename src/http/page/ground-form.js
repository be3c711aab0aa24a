// Asks where a ground's four points are: as a rectangle's two sides, or as four pairs of coordinates.

import { Choice, Field, html } from "./dom.js";

export class GroundForm {
  #given;
  #sides;
  #coordinates;

  /** @param {() => void} onChange */
  constructor(onChange) {
    const field = (/** @type {string} */ title, /** @type {string} */ name) => {
      const number = new Field(`${title} (m)`, "number", onChange);
      Object.assign(number.input, { name, step: "any" });
      return number;
    };
    this.#given = new Choice("The points are given", () => {
      this.#showFields();
      onChange();
    });
    this.#given.offer([
      ["rectangle", "as a rectangle's corners"],
      ["coordinates", "by their coordinates"],
    ]);
    this.#given.menu.name = "given";
    this.#given.element.classList.add("wide");
    this.#sides = [field("Width, 1 to 2", "width"), field("Length, 2 to 3", "length")];
    this.#coordinates = [1, 2, 3, 4].flatMap((point) =>
      ["x", "y"].map((axis) => field(`${axis} of ${point}`, axis + point)),
    );
    const fields = [this.#given, ...this.#sides, ...this.#coordinates];
    this.element = html("div", "fields pairs", ...fields.map((field) => field.element));
    this.#showFields();
  }

  get isRectangle() {
    return this.#given.menu.value === "rectangle";
  }

  /**
   * It is null until every field has a number, and each side of a rectangle is above 0.
   * @returns {Point[] | null}
   */
  get metres() {
    const numbers = (this.isRectangle ? this.#sides : this.#coordinates).map(({ input }) => input.valueAsNumber);
    if (!numbers.every(Number.isFinite)) return null;
    if (!this.isRectangle) return [0, 2, 4, 6].map((index) => [numbers[index], numbers[index + 1]]);
    const [width, length] = numbers;
    if (width <= 0 || length <= 0) return null;
    return [
      [0, 0],
      [width, 0],
      [width, length],
      [0, length],
    ];
  }

  #showFields() {
    for (const { element } of this.#sides) element.hidden = !this.isRectangle;
    for (const { element } of this.#coordinates) element.hidden = this.isRectangle;
  }
}
