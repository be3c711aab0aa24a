// What is drawn over a camera's picture. Everything here is in the pixels of the screen.

import { svg } from "./dom.js";
import { distance, grid } from "./ground.js";
import { labelText, speedText } from "./words.js";

const CAPTION_HEIGHT = 15;
const NARROW_PICTURE = 500;
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = "600 12px system-ui, sans-serif";

/** The pairs of COCO's 17 points of a body that a limb joins. */
// biome-ignore format: one line a part of the body
const LIMBS = [
  [0, 1], [0, 2], [1, 3], [2, 4],
  [5, 7], [7, 9], [6, 8], [8, 10],
  [5, 6], [5, 11], [6, 12], [11, 12],
  [11, 13], [13, 15], [12, 14], [14, 16],
];

export class Overlay {
  /** @type {SVGElement[]} */
  #shapes = [];
  /** @type {SVGElement[]} */
  #captions = [];
  /** @type {{ left: number, right: number, top: number }[]} */
  #taken = [];

  /** @param {Point} size */
  constructor([width, height]) {
    this.width = width;
    this.height = height;
  }

  get elements() {
    return [...this.#shapes, ...this.#captions];
  }

  /**
   * Puts it whole inside the picture, at the first of these heights where it covers no other
   * caption. In a crowd there may be none, and it is left out.
   * @param {string} text
   * @param {number} x
   * @param {number[]} tops
   */
  #caption(text, x, tops) {
    const letters = [...text];
    let shown = text;
    while (letters.length > 1 && ruler.measureText(shown).width > this.width - 6) {
      letters.splice(-Math.ceil(letters.length / 16));
      shown = `${letters.join("")}…`;
    }
    const length = ruler.measureText(shown).width + 6;
    const left = Math.max(Math.min(x, this.width - length), 0);
    const spots = tops.map((top) => ({
      left,
      right: left + length,
      top: Math.max(Math.min(top, this.height - CAPTION_HEIGHT), 0),
    }));
    const free = spots.find((spot) =>
      this.#taken.every(
        (other) =>
          other.right <= spot.left || spot.right <= other.left || Math.abs(other.top - spot.top) >= CAPTION_HEIGHT,
      ),
    );
    if (!free) return;
    this.#taken.push(free);
    this.#captions.push(svg("text", { x: left + 3, y: free.top + CAPTION_HEIGHT - 3 }, shown));
  }

  /**
   * A line if it has two points, and otherwise a zone.
   * @param {string} name
   * @param {Point[]} shares Of the picture's width and height.
   * @param {string} stroke
   */
  place(name, shares, stroke) {
    const points = this.#pixels(shares);
    this.#shapes.push(svg("polygon", { points: points.join(" "), stroke, fill: stroke, "fill-opacity": 0.12 }));
    if (points.length === 2) {
      // An arrow to the right of someone who walks along the line, which is the way "in".
      const [[x1, y1], [x2, y2]] = points;
      const turn = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
      const transform = `translate(${(x1 + x2) / 2} ${(y1 + y2) / 2}) rotate(${turn})`;
      this.#shapes.push(svg("polygon", { points: "-7,0 7,0 0,13", fill: stroke, transform }));
    }
    const tops = [-1, 0, -2, 1, -3, 2].map((row) => points[0][1] + row * CAPTION_HEIGHT);
    if (name) this.#caption(name, points[0][0], tops);
  }

  /** @param {Edges} edges */
  #rectangle([left, top, right, bottom]) {
    const [x, y] = [left * this.width, top * this.height];
    return { x, y, width: right * this.width - x, height: bottom * this.height - y };
  }

  /**
   * Darkens what lies outside a region.
   * @param {Edges} region
   */
  shadeAround(region) {
    const { x, y, width, height } = this.#rectangle(region);
    const d = `M0,0H${this.width}V${this.height}H0z M${x},${y}h${width}v${height}h${-width}z`;
    this.#shapes.push(svg("path", { class: "shade", d }));
  }

  /**
   * @param {string} model Its name for the captions, or nothing for none.
   * @param {Tiling} tiling
   * @param {string} stroke
   */
  tiling(model, { region, tiles, ignore }, stroke) {
    for (const tile of tiles) this.#shapes.push(svg("rect", { class: "tile", ...this.#rectangle(tile), stroke }));
    if (region) this.#shapes.push(svg("rect", { class: "region", ...this.#rectangle(region), stroke }));
    const rowsFrom = (/** @type {number} */ y) => [0, 1, 2, -1].map((row) => y + row * CAPTION_HEIGHT);
    const parts = [region && "region", tiles.length > 0 && `${tiles.length} tiles`].filter(Boolean);
    if (model && parts.length > 0) {
      const { x, y } = this.#rectangle(region ?? [0, 0, 1, 1]);
      this.#caption(`${model}: ${parts.join(", ")}`, x, rowsFrom(y));
    }
    for (const area of ignore) {
      const points = this.#pixels(area);
      this.#shapes.push(svg("polygon", { class: "ignored", points: points.join(" "), stroke }));
      const [x, y] = points.reduce((highest, point) => (point[1] < highest[1] ? point : highest));
      if (model) this.#caption(`${model}: ignored`, x, rowsFrom(y));
    }
  }

  /** @param {Point[]} shares */
  #pixels(shares) {
    return shares.map(([x, y]) => [x * this.width, y * this.height]);
  }

  /**
   * Names an area that is black in the picture already, so that it is not taken for a fault.
   * @param {Point[]} area
   */
  privateArea(area) {
    const [x, y] = this.#pixels(area).reduce((highest, point) => (point[1] < highest[1] ? point : highest));
    this.#caption("private", x, [y, y + CAPTION_HEIGHT]);
  }

  /**
   * Its outline with the length of each side, and a grid of squares.
   * @param {Ground} ground
   * @param {string} stroke
   */
  ground(ground, stroke) {
    const { step, lines } = grid(ground);
    for (const ends of lines) {
      this.#shapes.push(svg("polyline", { class: "grid", points: this.#pixels(ends).join(" "), stroke }));
    }
    const corners = this.#pixels(ground.picture);
    this.#shapes.push(svg("polygon", { points: corners.join(" "), stroke, fill: "none" }));
    this.#caption(`squares of ${step} m`, 0, [this.height]);
    for (const [index, [x, y]] of corners.entries()) {
      const next = (index + 1) % corners.length;
      const length = Number(distance(ground.metres[index], ground.metres[next]).toPrecision(3));
      const middle = (y + corners[next][1]) / 2;
      this.#caption(`${length} m`, (x + corners[next][0]) / 2, [middle, middle - CAPTION_HEIGHT]);
    }
  }

  /**
   * @param {Point[]} shares
   * @param {boolean} isNumbered
   */
  handles(shares, isNumbered) {
    for (const [index, [x, y]] of this.#pixels(shares).entries()) {
      this.#shapes.push(svg("circle", { cx: x, cy: y, r: 4, fill: "#fff", stroke: "#000" }));
      if (isNumbered) this.#caption(String(index + 1), x + 3, [y - CAPTION_HEIGHT, y, y - 2 * CAPTION_HEIGHT]);
    }
  }

  /**
   * @param {Detection} detection
   * @param {number} scale Pixels of the screen for each of the camera's.
   * @param {string} stroke
   */
  detection(detection, scale, stroke) {
    const { label, track_id, tentative, box, corners, outlines = [], keypoints = [], attributes, speed } = detection;
    const scaled = (/** @type {number[][]} */ points) => points.map(([x, y]) => `${x * scale},${y * scale}`).join(" ");
    const [left, top, right, bottom] = box.map((edge) => edge * scale);
    const style = { stroke, fill: "none", "stroke-dasharray": tentative ? "4 4" : "none" };
    this.#shapes.push(
      corners
        ? svg("polygon", { points: scaled(corners), ...style })
        : svg("rect", { x: left, y: top, width: right - left, height: bottom - top, ...style }),
    );
    for (const outline of outlines) {
      this.#shapes.push(svg("polygon", { points: scaled(outline), stroke, fill: stroke, "fill-opacity": 0.3 }));
    }
    const isSeen = (/** @type {number[]} */ point) => (point[2] ?? 1) >= 0.5;
    for (const limb of keypoints.length === 17 ? LIMBS : []) {
      const ends = limb.map((index) => keypoints[index]);
      if (ends.every(isSeen)) this.#shapes.push(svg("polyline", { points: scaled(ends), stroke }));
    }
    for (const [x, y] of keypoints.filter(isSeen)) {
      this.#shapes.push(svg("circle", { cx: x * scale, cy: y * scale, r: 2, fill: "#fff" }));
    }
    const facts = Object.values(attributes ?? {}).map(({ value }) => value);
    if (speed !== undefined) facts.push(speedText(speed));
    const hasRoomForId = facts.length === 0 || this.width > NARROW_PICTURE;
    const id = track_id !== undefined && !tentative && hasRoomForId ? ` #${track_id}` : "";
    this.#caption([labelText(label) + id, ...facts].join(" · "), left, [top - CAPTION_HEIGHT, bottom, top]);
  }
}
