// Text for the configuration, where it goes, and what has been copied but is not in effect yet.

import { button, html } from "./dom.js";

/**
 * @typedef {object} Copy
 * @property {string} table The heading of the table that the text belongs to.
 * @property {string} key The key that it sets, or "" if it is a whole table.
 * @property {Point[]} points
 * @property {symbol} drawing A shape keeps this while points are added to it or taken back.
 */

/**
 * The appliance knows only the file as it was last loaded. A table or a key may stand only once in it, so a second
 * snippet must allow for the first. All cameras share this list, since they can share a model.
 * @type {(Copy & { subject: string })[]}
 */
let copies = [];
let loadedConfiguration = "";

/**
 * Forgets what has been copied once the file has been loaded again.
 * @param {Status} status
 */
export function noteReloads({ boot, reloads, reload_error }) {
  const configuration = `${boot} ${reloads}`;
  if (reload_error || configuration === loadedConfiguration) return;
  loadedConfiguration = configuration;
  copies = [];
}

/**
 * The other shapes that have been copied for the same key, each as it was last copied.
 * @param {string} subject
 * @param {symbol} drawing
 */
export function copiedAreas(subject, drawing) {
  const others = copies.filter((copy) => copy.subject === subject && copy.drawing !== drawing);
  return [...new Map(others.map((copy) => [copy.drawing, copy.points])).values()];
}

export class Snippet {
  /** @type {(Copy & { subject: string }) | null} */
  #shown = null;
  #text = html("pre", "");
  #where = html("span", "");
  #howToApply = html(
    "p",
    "quiet",
    this.#where,
    ", and run ",
    html("code", "", "sudo systemctl reload tasuki"),
    ". Without the service, send tasuki a SIGHUP.",
  );
  copyButton = button("Copy", () => this.#copy());
  element = html("div", "snippet", this.#text, this.#howToApply);

  constructor() {
    // A browser leaves the last line break out of a selection, and the file may lack its own. With a break at either
    // end, the text stays whole lines wherever it is pasted.
    document.addEventListener("copy", (event) => {
      if (!this.#shown || getSelection()?.toString().trim() !== this.#text.textContent?.trim()) return;
      event.clipboardData?.setData("text/plain", `\n${this.#text.textContent}`);
      event.preventDefault();
      copies.push(this.#shown);
    });
  }

  clear() {
    this.#shown = null;
    this.#show("", "");
  }

  /**
   * @param {string} subject The shape, the model and the camera that it is for.
   * @param {Omit<Copy, "table">} picked
   * @param {Setting} setting
   */
  offer(subject, picked, { table, has_table, has_key, text }) {
    const { key } = picked;
    this.#shown = { ...picked, table, subject };
    const copiedToTable = copies.filter((copy) => copy.table === table);
    const wasCopied = copiedToTable.some((copy) => copy.key === key);
    const file = "in the configuration file";
    if (key === "" && wasCopied) {
      const where = `You have copied ${table} before. Give this one another name, or put it in place of that ${file}`;
      this.#show(`${table}\n${text}\n`, where);
    } else if (!has_table && copiedToTable.length === 0) {
      this.#show(`${table}\n${text}\n`, "Add this at the end of the configuration file");
    } else {
      const where =
        has_key || wasCopied ? `in place of the key "${key}" under ${table}` : `right under the line ${table}`;
      const isPending = !has_table || (wasCopied && !has_key);
      this.#show(`${text}\n`, `Put this ${where} ${file}${isPending ? ", where you pasted the last copy" : ""}`);
    }
  }

  /**
   * @param {string} text
   * @param {string} where
   */
  #show(text, where) {
    this.#text.textContent = text;
    this.#where.textContent = where;
    this.element.hidden = text === "";
    this.copyButton.disabled = text === "";
    this.copyButton.textContent = "Copy";
  }

  /** The newer `navigator.clipboard` is absent from a page that came over plain HTTP. */
  #copy() {
    getSelection()?.selectAllChildren(this.#text);
    this.copyButton.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it yourself";
  }
}
