// A table that stays quick with any number of rows, because only those in sight are elements.

import { fill, html } from "./dom.js";
import { go, here } from "./place.js";

/**
 * @typedef {object} Row
 * @property {string} key
 * @property {(string | number)[]} cells What is filtered and sorted.
 * @property {Partial<import("./place.js").Place>} opens Where the row leads.
 * @property {string} [tone] A class: "bad" or "faint".
 */

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {(cell: any) => string} [show]
 */

const rowHeight = 28;
const order = new Intl.Collator("en", { numeric: true });

export class Grid {
  /** @type {Column[]} */ columns = [];
  /** @type {Map<string, Row>} */ rows = new Map();
  /** @type {Row[]} */ #shown = [];
  /** @type {number[]} */ #widths = [];
  #cursor = "";
  #stale = true;
  #scheduled = false;
  /** @type {string | undefined} */ #status = "Loading…";

  #head = html("div", { role: "row", class: "head" });
  #body = html("div", { role: "rowgroup" });
  #count = html("span", { class: "count", role: "status" });
  #filter = html("input", { id: "filter", type: "search", placeholder: "Filter", "aria-label": "Filter", autocomplete: "off" });
  #grid = html("div", { role: "grid", tabindex: 0 }, this.#head, this.#body);

  /**
   * @param {HTMLElement} into
   * @param {string} title
   * @param {AbortSignal} signal
   * @param {{column: number, sign: number}} sort The column -1 sorts by key.
   */
  constructor(into, title, signal, sort = { column: -1, sign: 1 }) {
    this.sort = sort;
    const focused = into.contains(document.activeElement) && document.activeElement?.getAttribute("role") === "grid";
    this.#grid.setAttribute("aria-label", title);
    fill(into, html("div", { class: "bar" }, html("h2", {}, title), this.#count, this.#filter), this.#grid);
    if (focused) this.#grid.focus();
    this.#filter.value = here().filter;
    this.#filter.addEventListener("input", () => go({ filter: this.#filter.value }, true));
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key === "Enter" || event.key === "ArrowDown") this.#grid.focus();
    });
    this.#grid.addEventListener("scroll", () => this.#schedule());
    this.#grid.addEventListener("focus", () => this.#schedule());
    this.#grid.addEventListener("keydown", (event) => this.#press(event));
    // Rows are replaced as they change, so a click's two halves may find different elements.
    this.#body.addEventListener("mousedown", (event) => {
      if (event.button === 0) this.#open(this.#shown[Math.floor((event.clientY - this.#body.getBoundingClientRect().top) / rowHeight)]);
    });
    addEventListener("resize", () => this.#schedule(), { signal });
    addEventListener("hashchange", () => this.changed(), { signal });
    const ageing = setInterval(() => this.#schedule(), 1000);
    signal.addEventListener("abort", () => clearInterval(ageing));
    this.changed();
  }

  /**
   * Says that the rows or the columns are new.
   * @returns {void}
   */
  changed() {
    this.#stale = true;
    this.#schedule();
  }

  /**
   * @param {string} [text] What to say beside the count.
   * @returns {void}
   */
  tell(text) {
    this.#status = text;
    this.changed();
  }

  /** @returns {void} */
  #schedule() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      if (this.#stale) this.#arrange();
      this.#draw();
    });
  }

  /**
   * @param {Row} row
   * @param {number} column
   * @returns {string}
   */
  #text(row, column) {
    const cell = row.cells[column] ?? "";
    return this.columns[column]?.show?.(cell) ?? String(cell);
  }

  /** @returns {void} */
  #arrange() {
    this.#stale = false;
    const { filter } = here();
    if (document.activeElement !== this.#filter) this.#filter.value = filter;
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    const { column, sign } = this.sort;
    this.#shown = [...this.rows.values()];
    if (words.length > 0) this.#shown = this.#shown.filter((row) => words.every((word) => row.cells.join(" ").toLowerCase().includes(word)));
    this.#shown.sort((a, b) => sign * ((column < 0 ? 0 : compare(a.cells[column], b.cells[column])) || (a.key < b.key ? -1 : 1)));

    const counted = words.length > 0 ? `${this.#shown.length.toLocaleString("en")} of ` : "";
    const count = [counted + this.rows.size.toLocaleString("en"), this.#status].filter(Boolean).join(" · ");
    if (this.#count.textContent !== count) fill(this.#count, count);
    this.#grid.setAttribute("aria-rowcount", String(this.#shown.length + 1));
    this.#body.style.height = `${this.#shown.length * rowHeight}px`;
    if (this.#head.childElementCount !== this.columns.length) fill(this.#head, ...this.columns.map((c, i) => this.#heading(c, i)));
    [...this.#head.children].forEach((heading, i) => {
      heading.setAttribute("aria-sort", i !== column ? "none" : sign > 0 ? "ascending" : "descending");
    });
  }

  /**
   * @param {Column} column
   * @param {number} index
   * @returns {HTMLElement}
   */
  #heading(column, index) {
    const button = html("button", { type: "button" }, column.name);
    button.addEventListener("click", () => {
      this.sort = { column: index, sign: this.sort.column === index ? -this.sort.sign : 1 };
      this.changed();
    });
    return html("div", { role: "columnheader" }, button);
  }

  /** @returns {void} */
  #draw() {
    const first = Math.max(Math.floor(this.#grid.scrollTop / rowHeight) - 5, 0);
    const visible = this.#shown.slice(first, first + Math.ceil(this.#grid.clientHeight / rowHeight) + 10);
    if (!this.rows.has(this.#cursor) && document.activeElement === this.#grid) this.#cursor = visible[0]?.key ?? "";
    const place = /** @type {Record<string, string>} */ (here());
    this.#grid.removeAttribute("aria-activedescendant");
    fill(this.#body, ...visible.map((row, i) => {
      const isOpen = Object.entries(row.opens).every(([key, value]) => key === "tab" || place[key] === value);
      const cells = this.columns.map((_, column) => this.#text(row, column));
      // Columns only grow, so that they hold still while rows pass.
      cells.forEach((text, column) => (this.#widths[column] = Math.max(this.#widths[column] ?? 0, Math.min(text.length, 60))));
      const element = html("div", { role: "row", class: row.tone, "aria-rowindex": first + i + 2, "aria-selected": String(isOpen) },
        ...cells.map((text) => html("div", { role: "gridcell", title: text.length > 60 && text }, text)));
      element.style.top = `${(first + i) * rowHeight}px`;
      if (row.key === this.#cursor) this.#grid.setAttribute("aria-activedescendant", (element.id = "cursor"));
      return element;
    }));
    const widths = this.columns.map((column, i) => `${Math.max(this.#widths[i] ?? 0, column.name.length + 2) + 3}ch`);
    this.#grid.style.setProperty("--columns", widths.join(" "));
  }

  /**
   * @param {Row} [row]
   * @returns {void}
   */
  #open(row) {
    if (!row) return;
    this.#cursor = row.key;
    go({ change: "", ...row.opens });
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {void}
   */
  #press(event) {
    if (event.target !== this.#grid || event.ctrlKey || event.metaKey || event.altKey) return;
    const at = this.#shown.findIndex((row) => row.key === this.#cursor);
    const page = Math.floor(this.#grid.clientHeight / rowHeight) - 1;
    /** @type {Record<string, number>} */
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    const step = steps[event.key];
    if (event.key === "Enter") this.#open(this.#shown[Math.max(at, 0)]);
    if (step === undefined) return;
    event.preventDefault();
    const next = Math.max(Math.min(at + step, this.#shown.length - 1), 0);
    this.#cursor = this.#shown[next]?.key ?? "";
    this.#grid.scrollTop = Math.min(Math.max(this.#grid.scrollTop, (next + 1 - page) * rowHeight), next * rowHeight);
    this.#schedule();
  }
}

/**
 * @param {string | number | undefined} a
 * @param {string | number | undefined} b
 * @returns {number}
 */
function compare(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : order.compare(String(a), String(b));
}
