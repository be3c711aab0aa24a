// Elements are only ever built from text nodes, so no label or name can become markup.

import { address } from "./api.js";

/** The first six are told apart with any kind of colour vision, on light and dark alike. */
const COLORS = ["#2f9be0", "#e69f00", "#10a97c", "#d679ae", "#e0502a", "#8f6fe8", "#9bb51f", "#19c3d4", "#a5714a"];
const GOLDEN_ANGLE = 137.5;

export const NEUTRAL = "#8a93a1";

/** @param {number} index */
export const color = (index) => COLORS[index] ?? `hsl(${(index * GOLDEN_ANGLE) % 360} 55% ${index % 2 ? 42 : 64}%)`;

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

/**
 * @param {string} text
 * @param {() => void} act
 */
export function button(text, act) {
  const element = /** @type {HTMLButtonElement} */ (html("button", "", text));
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string} path On the appliance.
 * @param {string} className
 * @param {Node | string} content
 */
export function link(path, className, content) {
  const element = /** @type {HTMLAnchorElement} */ (html("a", className, content));
  element.href = String(address(path));
  return element;
}

/** @param {Element} element */
export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return !document.hidden && bottom > 0 && top < innerHeight;
}

/**
 * Changes only what differs, and nothing that the reader has selected. A parent that so keeps old figures has the
 * class "paused", for which the page shows a notice.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function show(parent, children) {
  const selection = getSelection();
  const old = [...parent.childNodes];
  let isPaused = false;
  for (const [index, node] of old.entries()) {
    const child = children.at(index);
    if (child?.isEqualNode(node)) continue;
    if (selection?.isCollapsed === false && selection.containsNode(node, true)) isPaused = true;
    else if (child) node.replaceWith(child);
    else node.remove();
  }
  parent.append(...children.slice(old.length));
  parent.classList.toggle("paused", isPaused);
}

document.addEventListener("selectionchange", () => {
  if (getSelection()?.isCollapsed === false) return;
  for (const element of document.querySelectorAll(".paused")) element.classList.remove("paused");
});

/** A labelled field to type in. */
export class Field {
  input = /** @type {HTMLInputElement} */ (html("input", ""));

  /**
   * @param {string} title
   * @param {string} type
   * @param {() => void} onInput
   */
  constructor(title, type, onInput) {
    Object.assign(this.input, { type, name: title.toLowerCase().replace(" ", "_"), autocapitalize: "none" });
    this.input.addEventListener("input", onInput);
    this.element = html("label", "", html("span", "quiet", title), this.input);
  }
}

/** A labelled menu. */
export class Choice {
  menu = /** @type {HTMLSelectElement} */ (html("select", ""));
  #offered = "";

  /**
   * @param {string} title
   * @param {() => void} onChange
   */
  constructor(title, onChange) {
    this.menu.name = title.toLowerCase();
    this.menu.addEventListener("change", onChange);
    this.element = html("label", "", html("span", "quiet", title), this.menu);
  }

  /**
   * What was chosen stays so, if it is still on offer.
   * @param {[value: string, text: string][]} options
   */
  offer(options) {
    if (this.#offered === JSON.stringify(options)) return;
    this.#offered = JSON.stringify(options);
    const chosen = this.menu.value;
    this.menu.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
  }

  /**
   * Offers them as a filter, which is hidden while there is nothing to choose between.
   * @param {string[]} values
   * @param {(value: string) => string} toText
   */
  offerAllOr(values, toText = String) {
    this.offer([["", "all"], ...values.map((value) => /** @type {[string, string]} */ ([value, toText(value)]))]);
    this.element.hidden = values.length < 2 && this.menu.value === "";
  }
}
