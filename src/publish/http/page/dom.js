// Elements are only ever built from text nodes, so no label or name can become markup.

/** Told apart with any kind of colour vision, on light and dark alike. */
const COLORS = ["#2f9be0", "#e69f00", "#10a97c", "#d679ae", "#e0662a", "#8f7fe8", "#8a93a1"];

/** @param {number} index */
export const color = (index) => COLORS[index % COLORS.length];

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {[string, Node | string][]} rows */
export const list = (rows) =>
  html("dl", "", ...rows.flatMap(([name, value]) => [html("dt", "", name), html("dd", "", value)]));

/** @param {string} path */
export async function getJson(path) {
  // A page that was opened with a login in its address may not repeat that in its requests.
  const response = await fetch(new URL(path, location.origin + location.pathname), {
    signal: AbortSignal.timeout(4000),
  });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
