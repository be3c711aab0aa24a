// Figures and names, as people say them.

/**
 * A model with no labels has only numbers for its classes.
 * @param {string} label
 */
export const labelText = (label) => (/^\d+$/.test(label) ? `class ${label}` : label);

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {number} mebibytes */
export const size = (mebibytes) => `${mebibytes.toFixed(Math.abs(mebibytes) < 100 ? 1 : 0)} MiB`;

/** @param {string} text */
export function sentence(text) {
  const stop = /[.!?]$/.test(text) ? "" : ".";
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${stop}`;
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
