// One camera: its picture, with the boxes that were found in it, its zones and lines, and what each model sees of it.

import { getJson, sleep } from "./api.js";
import { button, Choice, color, html, isInView, link, list, show, svg } from "./dom.js";
import { Overlay } from "./overlay.js";
import { Picker } from "./picker.js";
import { totals } from "./totals.js";
import { impairment, sentence, span } from "./words.js";

const PLACE_COLOR = "#ffd60a";
/** In seconds. An older picture says how old it is, and a much older one is greyed out too. */
const LIVE_WITHIN = 1.5;
const STALE_AFTER = 5;

/**
 * Why a camera has given no picture, by its state.
 * @type {Record<string, string>}
 */
const NO_PICTURE = {
  lost: "The camera is lost",
  unused: "No model uses this camera, so it is not opened",
  ended: "The recording has ended",
};

export class CameraCard {
  /** @type {View | null} */
  #view = null;
  /** When the picture was taken, by `performance.now()`. */
  #takenAt = 0;
  /** @type {[string, Place][]} */
  #places = [];
  /** @type {string[]} */
  #names = [];
  /** How many models take its frames. */
  #modelCount = 0;
  #isRunning = false;
  #whyNoPicture = "";
  #picker;
  #picture = new Image();
  #overlay = svg("svg", {});
  #age = html("span", "age");
  #impairment = html("div", "impairment");
  #blurNotice = html("div", "blur-notice");
  #banners = html("div", "banners", this.#impairment, this.#blurNotice);
  #frame = html("div", "picture", this.#picture, this.#overlay, this.#banners, this.#age);
  #state = html("span", "quiet");
  #counts = html("div", "");
  #shownModel = new Choice("Boxes", () => this.#fetchView());
  #pick = button("Pick points", () => this.#picker.toggle());

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    this.#picker = new Picker(name, () => this.#draw());
    const heading = html("div", "row", html("h2", "", name), this.#state);
    const stream = Object.assign(link(`cameras/${name}/stream.mjpg`, "button", "MJPEG stream"), { target: "_blank" });
    const controls = html("div", "controls", this.#pick, stream, this.#shownModel.element);
    this.element = html("section", "", heading, this.#frame, controls, this.#picker.element, this.#counts);
    this.#frame.addEventListener("click", (click) => this.#picker.add(click, this.#frame.getBoundingClientRect()));
    new ResizeObserver(() => this.#draw()).observe(this.#frame);
  }

  /** @param {Status} status */
  update(status) {
    const camera = status.cameras[this.name];
    const own = Object.entries(status.models).filter(
      ([, model]) => !model.on && Object.hasOwn(model.cameras ?? { [model.camera ?? ""]: model }, this.name),
    );
    this.#names = Object.keys(status.models);
    this.#modelCount = own.length;
    this.#isRunning = camera.state === "running";
    this.#whyNoPicture = NO_PICTURE[camera.state] ?? "No picture has come yet";
    this.#state.className = camera.state === "lost" ? "bad" : "quiet";
    this.#state.textContent = this.#isRunning
      ? `${camera.width} × ${camera.height} at ${camera.fps.toFixed(1)} FPS`
      : camera.state;
    this.#showImpairment(this.#isRunning ? camera.impaired : null);

    const detectors = own.filter(([name]) => this.#view?.detectors.includes(name));
    this.#picker.update({ models: Object.fromEntries(own), whyNoPicture: this.#whyNoPicture, reloads: status.reloads });
    this.#shownModel.offer([
      ["", "any model"],
      ...detectors.map(([name]) => /** @type {[string, string]} */ ([name, name])),
    ]);
    this.#shownModel.element.hidden = detectors.length < 2;

    const counting = own.filter(([, model]) => model.zones || model.lines);
    this.#places = counting.flatMap(([modelName, model]) =>
      [...Object.entries(model.zones ?? {}), ...Object.entries(model.lines ?? {})]
        .filter(([, place]) => (place.camera ?? this.name) === this.name)
        .map(
          ([name, place]) =>
            /** @type {[string, Place]} */ ([counting.length > 1 ? `${name} (${modelName})` : name, place]),
        ),
    );
    const rows = list(this.#places.map(([name, place]) => [name, totals(place)]));
    show(this.#counts, this.#places.length > 0 ? [html("h3", "", "Totals"), rows] : []);
  }

  /** Asks for pictures only while they can be seen, since each costs the appliance an encoding. */
  async watch() {
    const ageing = setInterval(() => this.#showAge(), 250);
    while (this.element.isConnected) {
      if (this.#isRunning && isInView(this.#frame)) await this.#fetchView();
      await sleep(200);
    }
    clearInterval(ageing);
  }

  async #fetchView() {
    const picture = new Image();
    const askedAt = performance.now();
    try {
      /** @type {View} */
      const view = await getJson(`cameras/${this.name}/view.json`, { model: this.#shownModel.menu.value });
      picture.src = `data:image/jpeg;base64,${view.jpeg}`;
      // The picture and its boxes change in one step.
      await picture.decode();
      this.#view = view;
      this.#takenAt = askedAt - 1000 * view.age_s;
    } catch {
      // The old picture stays, and says how old it is.
      return;
    }
    picture.alt = `What the camera ${this.name} sees`;
    this.#picture.replaceWith(picture);
    this.#picture = picture;
    this.#showAge();
    this.#showBlur(this.#view);
    this.#picker.update({ view: this.#view });
    this.#draw();
  }

  /** @param {View} view */
  #showBlur({ blur, wholly_blurred }) {
    const text = `All is blurred while ${blur.join(" or ")} has no fresh result to say what must be hidden.`;
    show(this.#blurNotice, wholly_blurred ? [new Text(text)] : []);
  }

  /** @param {string | null} cause */
  #showImpairment(cause) {
    this.#impairment.hidden = !cause;
    if (!cause) return;
    const { state, remedy } = impairment(cause);
    const headline = html("strong", "", sentence(`This camera ${state}`));
    show(this.#impairment, [headline, new Text(remedy && ` ${sentence(remedy)}`)]);
  }

  #showAge() {
    const age = (performance.now() - this.#takenAt) / 1000;
    const text = this.#view ? `This picture is ${span(age)} old` : this.#whyNoPicture;
    if (this.#age.textContent !== text) this.#age.textContent = text;
    this.#age.hidden = this.#view !== null && age < LIVE_WITHIN;
    this.#frame.classList.toggle("old", !this.#isRunning || age > STALE_AFTER);
  }

  #draw() {
    const { isOpen } = this.#picker;
    this.#frame.classList.toggle("picking", isOpen);
    this.#pick.textContent = isOpen ? "Stop picking" : "Pick points";
    if (!this.#view) return;
    const [width, height] = this.#view.size;
    this.#frame.style.setProperty("--aspect", String(width / height));
    const scale = this.#frame.clientWidth / width;
    const overlay = new Overlay([width * scale, height * scale]);
    this.#drawTilings(overlay, this.#view.tilings);
    this.#picker.draw(overlay);
    for (const area of this.#view.privacy) overlay.privateArea(area);
    for (const [name, { polygon, from, to }] of this.#places) {
      overlay.place(name, polygon ?? /** @type {Point[]} */ ([from, to]), PLACE_COLOR);
    }
    this.#drawBoxes(overlay, this.#view, scale);
    this.#overlay.replaceChildren(...overlay.elements);
  }

  /**
   * @param {Overlay} overlay
   * @param {View} view
   * @param {number} scale
   */
  #drawBoxes(overlay, { boxes, blur }, scale) {
    const chosen = this.#shownModel.menu.value;
    for (const [model, detections] of Object.entries(boxes)) {
      // Other models sometimes have seen the same frame as the chosen one.
      if (chosen && chosen !== model) continue;
      for (const detection of detections) {
        // A caption would give away the very plate that is blurred.
        const attributes = blur.length > 0 ? {} : detection.attributes;
        overlay.detection({ ...detection, attributes }, scale, this.#colorOf(model));
      }
    }
  }

  /**
   * Those of the model that is being picked for, or whose boxes are shown, or else those of all.
   * @param {Overlay} overlay
   * @param {Record<string, Tiling>} tilings
   */
  #drawTilings(overlay, tilings) {
    const chosen = this.#picker.isOpen ? this.#picker.modelName : this.#shownModel.menu.value;
    for (const [model, tiling] of Object.entries(tilings)) {
      if (chosen && chosen !== model) continue;
      // Another model may look at what this one does not.
      const isAlone = chosen !== "" || this.#modelCount === 1;
      if (tiling.region && isAlone && !this.#picker.isOpen) overlay.shadeAround(tiling.region);
      overlay.tiling(model, tiling, this.#colorOf(model));
    }
  }

  /** @param {string} model */
  #colorOf(model) {
    return color(Math.max(this.#names.indexOf(model), 0));
  }
}
