// Figures and names, as people say them.

/**
 * A model with no labels has only numbers for its classes.
 * @param {string} label
 */
export const labelText = (label) => (/^\d+$/.test(label) ? `class ${label}` : label);

/**
 * The events that can be chosen by name.
 * @type {Record<string, string>}
 */
export const EVENT_NAMES = {
  alert: "alert",
  alert_ended: "alert ended",
  line_cross: "line crossed",
  zone_enter: "zone entered",
  zone_leave: "zone left",
  track_start: "appeared",
  track_end: "gone",
  camera_lost: "camera lost",
  camera_impaired: "camera impaired",
  camera_clear: "camera clear",
};

/**
 * An event that has no label is counted under its own name.
 * @param {string} label
 */
export const countedText = (label) => (Object.hasOwn(EVENT_NAMES, label) ? EVENT_NAMES[label] : labelText(label));

/** @param {number} metresPerSecond */
export const speedText = (metresPerSecond) => `${Math.round(3.6 * metresPerSecond)}\u00a0km/h`;

/**
 * For each cause of an impaired camera, what it is called, what was noticed, and what to do.
 * @type {Record<string, { state: string, sign: string, remedy: string }>}
 */
const IMPAIRMENTS = {
  frozen: {
    state: "is frozen",
    sign: "It sends the same picture over and over",
    remedy: "Restart the camera, or the recorder that passes its stream on",
  },
  covered: {
    state: "is covered",
    sign: "Its picture has lost its detail",
    remedy: "Clear what is in front of it, clean its lens, and check the light",
  },
  moved: {
    state: "has been moved",
    sign: "Its view is not the one that it had",
    remedy: "Turn it back. If the new view is right, restart tasuki or wait for 10 minutes",
  },
};

/** @param {string} cause */
export const impairment = (cause) => IMPAIRMENTS[cause] ?? { state: `is impaired (${cause})`, sign: "", remedy: "" };

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/**
 * As `span`, but exact enough to compare two stays.
 * @param {number} seconds
 */
export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${Number(seconds.toFixed(1))} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** @param {number} mebibytes */
export const size = (mebibytes) => `${mebibytes.toFixed(Math.abs(mebibytes) < 100 ? 1 : 0)} MiB`;

/**
 * Only a plain word gets a capital, since an address, a file or a key would be another with one.
 * @param {string} text
 */
export function sentence(text) {
  const stop = /[.!?]$/.test(text) ? "" : ".";
  return text.replace(/^[a-z](?=[a-z']*[,:.]?(\s|$))/, (letter) => letter.toUpperCase()) + stop;
}

/**
 * With its day, unless that is today.
 * @param {Date} time
 * @param {"short" | "medium"} timeStyle
 */
export function clock(time, timeStyle) {
  const isToday = time.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${time.toLocaleDateString([], { month: "short", day: "numeric" })}, `;
  return day + time.toLocaleTimeString([], { timeStyle });
}
