// Elements are only ever built from text nodes, so no label or name can become markup.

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
 * Changes only what differs, and nothing that the reader has selected.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function show(parent, children) {
  const selection = getSelection();
  const isSelected = (/** @type {Node} */ node) =>
    selection?.isCollapsed === false && selection.containsNode(node, true);
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    if (!old[index]) parent.append(child);
    else if (!old[index].isEqualNode(child) && !isSelected(old[index])) old[index].replaceWith(child);
  });
  for (const extra of old.slice(children.length)) {
    if (!isSelected(extra)) extra.remove();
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
}
