// One camera: its picture, its boxes, its zones and lines, and a way to pick their points.

import { color, getJson, html, list, sleep, svg } from "./dom.js";

const PLACE_COLOR = "#ffd60a";

export class CameraCard {
  /** @type {Point[] | null} */
  #picked = null;
  /** @type {View | null} */
  #view = null;
  /** @type {[string, Place][]} */
  #places = [];
  /** @type {string[]} */
  #models = [];
  #ownModel = "";
  #isRunning = false;
  #picture = new Image();
  #overlay = svg("svg", {});
  #frame = html("div", "picture", this.#picture, this.#overlay);
  #state = html("span", "quiet");
  #counts = html("div", "");
  #button = html("button", "", "Pick points");
  #hint = html("span", "quiet");
  #snippet = html("pre", "");

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    this.#picture.alt = `What the camera ${name} sees`;
    const heading = html("div", "row", html("h2", "", name), this.#state);
    this.element = html(
      "section",
      "",
      heading,
      this.#frame,
      this.#counts,
      html("div", "row", this.#hint, this.#button),
      this.#snippet,
    );
    this.#button.addEventListener("click", () => this.#pick(this.#picked ? null : []));
    this.#frame.addEventListener("click", (click) => {
      const { left, top, width, height } = this.#frame.getBoundingClientRect();
      const [x, y] = [(click.clientX - left) / width, (click.clientY - top) / height].map(
        (share) => Math.round(share * 100) / 100,
      );
      if (this.#picked) this.#pick([...this.#picked, [x, y]]);
    });
  }

  /**
   * @param {Status} status
   * @param {string[]} names
   */
  update(status, names) {
    const camera = status.cameras[this.name];
    const own = names.filter((name) => status.models[name].camera === this.name);
    this.#models = names;
    this.#ownModel = own[0] ?? "";
    this.#isRunning = camera.state === "running";
    this.#places = own.flatMap((name) => [
      ...Object.entries(status.models[name].zones ?? {}),
      ...Object.entries(status.models[name].lines ?? {}),
    ]);
    this.#state.className = camera.error ? "bad" : "quiet";
    this.#state.textContent = this.#isRunning
      ? `${camera.width} × ${camera.height} at ${camera.fps.toFixed(1)} FPS`
      : (camera.error ?? camera.state);
    this.#frame.classList.toggle("stale", !this.#isRunning);
    /** @param {Place} place */
    const tally = (place) =>
      place.polygon ? `${place.occupancy} inside · ${place.in} entered` : `${place.in} in · ${place.out} out`;
    this.#counts.replaceChildren(list(this.#places.map(([name, place]) => [name, tally(place)])));
  }

  /** Asks for pictures only while they can be seen, since each costs the appliance an encoding. */
  async watch() {
    while (this.element.isConnected) {
      const { top, bottom } = this.#frame.getBoundingClientRect();
      if (this.#isRunning && !document.hidden && bottom > 0 && top < innerHeight) {
        const view = /** @type {View | null} */ (await getJson(`cameras/${this.name}/view.json`).catch(() => null));
        if (view) {
          this.#picture.src = `data:image/jpeg;base64,${view.jpeg}`;
          this.#view = view;
          this.#draw();
        }
      }
      await sleep(200);
    }
  }

  /** @param {Point[] | null} points */
  #pick(points) {
    this.#picked = points;
    this.#frame.classList.toggle("picking", points !== null);
    this.#button.textContent = points ? "Clear" : "Pick points";
    this.#hint.textContent = points
      ? "Two points make a line, and more make a zone. Copy the result into the configuration."
      : "";
    const [from, to, ...more] = (points ?? []).map(([x, y]) => `[${x}, ${y}]`);
    const line = `[models.${this.#ownModel}.lines.new]\nfrom = ${from}\nto = ${to}`;
    const zone = `[models.${this.#ownModel}.zones.new]\npolygon = [${[from, to, ...more].join(", ")}]`;
    this.#snippet.textContent = more.length > 0 ? zone : to ? line : "";
    this.#draw();
  }

  #draw() {
    if (!this.#view) return;
    const [width, height] = this.#view.size;
    const unit = width / Math.max(this.#frame.clientWidth, 1);
    /** @type {(x: number, y: number, text: string) => SVGElement} */
    const caption = (x, y, text) =>
      svg("text", { x: x + 2 * unit, y: Math.max(y - 4 * unit, 13 * unit), "font-size": 12 * unit }, text);
    /** @type {(name: string, shares: Point[], stroke: string) => SVGElement[]} */
    const outline = (name, shares, stroke) => {
      const points = shares.map(([x, y]) => [x * width, y * height]);
      const shapes = [
        svg("polygon", { points: points.join(" "), stroke, "stroke-width": 2, fill: stroke, "fill-opacity": 0.12 }),
      ];
      if (points.length === 2) {
        // An arrow to the right of someone who walks along the line, which is the way "in".
        const [[x1, y1], [x2, y2]] = points;
        const turn = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
        const transform = `translate(${(x1 + x2) / 2} ${(y1 + y2) / 2}) rotate(${turn}) scale(${unit})`;
        shapes.push(svg("polygon", { points: "-7,0 7,0 0,13", fill: stroke, transform }));
      }
      return [...shapes, caption(points[0][0], points[0][1], name)];
    };
    const places = this.#places.flatMap(([name, { polygon, from, to }]) =>
      outline(name, polygon ?? (from && to ? [from, to] : []), PLACE_COLOR),
    );
    const boxes = Object.entries(this.#view.boxes).flatMap(([model, detections]) =>
      detections.flatMap(({ label, track_id, box: [left, top, right, bottom] }) => [
        svg("rect", {
          x: left,
          y: top,
          width: right - left,
          height: bottom - top,
          fill: "none",
          stroke: color(this.#models.indexOf(model)),
          "stroke-width": 2,
        }),
        caption(left, top, track_id === undefined ? label : `${label} ${track_id}`),
      ]),
    );
    const dots = (this.#picked ?? []).map(([x, y]) =>
      svg("circle", { cx: x * width, cy: y * height, r: 4 * unit, fill: "#fff" }),
    );
    this.#overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#overlay.replaceChildren(
      ...places,
      ...boxes,
      ...(this.#picked?.length ? outline("", this.#picked, "#fff") : []),
      ...dots,
    );
  }
}
