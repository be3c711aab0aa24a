// One event in the list: what happened, in words, and a close-up of its object.

import { address } from "./api.js";
import { html, link } from "./dom.js";
import { clock, duration, impairment, labelText, speedText } from "./words.js";

/** A close-up is this many times as wide as its object's longer side. */
const CLOSE_UP_MARGIN = 1.4;
/** A snapshot has too few pixels for a close-up of less than this share of its shorter side. */
const MIN_CLOSE_UP = 1 / 8;
/**
 * Why a stay or a track ended, unless its object was seen to leave.
 * @type {Record<string, string>}
 */
const REASONS = {
  lost: " (lost from sight)",
  ended: " (the recording ended)",
  removed: " (removed from the configuration)",
};

/** @param {PastEvent} event */
const objectText = (event) => `${labelText(event.label ?? "")} #${event.track_id}`;

/** @param {PastEvent} event */
function alertCause(event) {
  const { trigger, zone, line, direction, value = 0 } = event;
  const inZone = zone ? ` in ${zone}` : "";
  const what = objectText(event) + (line ? ` crossed ${line}, ${direction}` : inZone);
  if (trigger === "more_than") return `${value}${inZone || " in view"}`;
  if (trigger === "stays") return `${what} for ${duration(value)}`;
  return trigger === "faster_than" ? `${what}, at ${speedText(value)}` : what;
}

/** @param {PastEvent} event */
function headline(event) {
  const who = objectText(event);
  const why = REASONS[event.reason ?? ""] ?? "";
  switch (event.event) {
    case "alert":
      return `Alert ${event.alert}: ${alertCause(event)}`;
    case "alert_ended":
      return `Alert ${event.alert} has ended: ${alertCause(event)}${why}`;
    case "line_cross":
      return `${who} crossed ${event.line}, ${event.direction}`;
    case "zone_enter":
      return `${who} entered ${event.zone}`;
    case "zone_leave":
      return `${who} left ${event.zone} after ${duration(event.duration_s ?? 0)}${why}`;
    case "track_start":
      return `${who} appeared`;
    case "track_end":
      return `${who} is gone after ${duration(event.duration_s ?? 0)}${why}`;
    case "camera_impaired":
      return `The camera ${event.camera} ${impairment(event.cause ?? "").state}`;
    case "camera_clear":
      return `The camera ${event.camera} sees clearly again`;
    // The advice of these can name every model, and the problems have it for as long as it holds.
    case "rate_short":
    case "rate_lowered":
    case "rate_raised": {
      const target = event.target_fps ? ` of ${event.target_fps}` : "";
      return `${event.event.replace("_", " ")}: ${event.fps}${target} FPS${event.cause ? ` (${event.cause})` : ""}`;
    }
    default:
      return [event.event.replaceAll("_", " "), event.reason].filter(Boolean).join(": ");
  }
}

/**
 * Enlarges and shifts a picture of the whole frame, so that its square shows only the object.
 * @param {HTMLImageElement} picture
 * @param {PastEvent} event
 */
function closeIn(picture, { box, width, height }) {
  // Events that an earlier release has stored lack the frame's size.
  if (!box || !width || !height) return;
  const [left, top, right, bottom] = box;
  const wanted = CLOSE_UP_MARGIN * Math.max(right - left, bottom - top);
  const side = Math.min(Math.max(wanted, MIN_CLOSE_UP * Math.min(width, height)), Math.max(width, height));
  const start = (/** @type {number} */ middle, /** @type {number} */ length) =>
    side > length ? (length - side) / 2 : Math.min(Math.max(middle - side / 2, 0), length - side);
  const percent = (/** @type {number} */ pixels) => `${(100 * pixels) / side}%`;
  Object.assign(picture.style, {
    width: percent(width),
    height: percent(height),
    left: percent(-start((left + right) / 2, width)),
    top: percent(-start((top + bottom) / 2, height)),
  });
}

/**
 * @param {PastEvent} event
 * @param {string} path
 */
function thumbnail(event, path) {
  const picture = Object.assign(new Image(), { src: String(address(path)), alt: headline(event) });
  // An alert's picture is a close-up already.
  if (event.event !== "alert") closeIn(picture, event);
  return Object.assign(link(path, "thumbnail", picture), { target: "_blank", title: "Open the whole picture" });
}

/** @param {PastEvent} event */
export function entry(event) {
  const facts = Object.entries(event.attributes ?? {}).map(([name, { value }]) => `${name} ${value}`);
  if (event.speed !== undefined && event.trigger !== "faster_than") facts.push(speedText(event.speed));
  const time = event.clock_unset ? "before the clock was set" : clock(new Date(event.time), "medium");
  const lostPicture = event.snapshot_error && `no picture: ${event.snapshot_error}`;
  const text = html(
    "div",
    "",
    html("div", event.event === "alert" ? "bad" : "", [headline(event), ...facts].join(" · ")),
    html("div", "quiet", [time, event.camera, event.model, lostPicture].filter(Boolean).join(" · ")),
  );
  return html("li", "", ...(event.snapshot_url ? [thumbnail(event, event.snapshot_url)] : []), text);
}
