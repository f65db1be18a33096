// A table of any length, of which only the rows in sight are elements.

import { fill, h, setText } from "../dom.js";
import { clipped } from "../format.js";
import { arrivals, sorted } from "../rows.js";
import { openDialog } from "./widgets.js";

const ROW_PIXELS = 28; // As in data.css.
const SPARE_ROWS = 4;
export const MOST_COLUMNS = 200;
const LONGEST_CELL = 200;
const LONGEST_VALUE = 100_000;
const FRESH_MILLISECONDS = 600;
const CALM = matchMedia("(prefers-reduced-motion: reduce)");

export class Grid {
  /** As shown: in the chosen order. */
  rows = [];
  #given = [];
  #columns = [];
  #order = [];
  #usualOrder = [];
  #widths = [];
  #cursor = 0;
  #onSort;
  #head = h("tr");
  #body = h("tbody");
  #table = h("table", null, h("thead", null, this.#head), this.#body);
  #space = h("div", null, this.#table);
  element = h("div.grid", { tabindex: 0, role: "group", "aria-label": "Rows" }, this.#space);

  constructor(onSort) {
    this.#onSort = onSort;
    this.element.addEventListener("scroll", () => this.#paint(false));
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#paint(false)).observe(this.element);
  }

  /** `order` holds until a heading is clicked. */
  setColumns(columns, order = []) {
    this.#columns = columns;
    this.#usualOrder = order;
    this.#order = [];
    const shown = columns.slice(0, MOST_COLUMNS);
    this.#widths = shown.map((column) => column.name.length + 2);
    const heading = ({ name, type, isNumber }, at) =>
      h(
        "th",
        { class: isNumber && "number" },
        h("button", { title: type, onclick: () => this.#sortBy(at) }, name),
      );
    fill(this.#head, shown.map(heading));
    fill(this.#body);
  }

  setRows(rows) {
    this.#given = rows;
    this.rows = sorted(
      rows,
      this.#columns,
      this.#order.length ? [...this.#order, ...this.#usualOrder] : this.#usualOrder,
    );
    this.#cursor = Math.max(Math.min(this.#cursor, rows.length - 1), 0);
    this.#table.setAttribute("aria-rowcount", rows.length + 1);
    this.#space.style.height = `${(rows.length + 1) * ROW_PIXELS}px`;
    this.#paint(true);
  }

  #sortBy(at) {
    const [present] = this.#order;
    if (present?.at !== at) this.#order = [{ at, isDescending: false }];
    else this.#order = present.isDescending ? [] : [{ at, isDescending: true }];
    const [key] = this.#order;
    [...this.#head.cells].forEach((cell, place) => {
      cell.ariaSort = key?.at !== place ? null : key.isDescending ? "descending" : "ascending";
    });
    this.setRows(this.#given);
    this.#onSort();
  }

  #paint(showsChanges) {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(Math.min(Math.floor(scrollTop / ROW_PIXELS), this.rows.length) - SPARE_ROWS, 0);
    const rows = this.rows.slice(first, first + Math.ceil(clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
    while (this.#body.rows.length > rows.length) this.#body.lastChild.remove();
    while (this.#body.rows.length < rows.length) this.#body.append(this.#newLine());
    this.#space.style.paddingTop = `${first * ROW_PIXELS}px`;
    const since = showsChanges && !CALM.matches ? performance.now() - FRESH_MILLISECONDS : Infinity;
    rows.forEach((row, at) =>
      this.#paintLine(this.#body.rows[at], row, first + at, arrivals.get(row) > since),
    );
    // Columns only widen, so that nothing jumps about.
    const widths = this.#widths.map((width) => Math.min(width, 60) + 4);
    widths.forEach((width, at) => (this.#head.cells[at].style.width = `${width}ch`));
    const total = widths.reduce((sum, width) => sum + width, 0);
    Object.assign(this.#table.style, { minWidth: `${total}ch`, maxWidth: `${total + 12 * widths.length}ch` });
  }

  #newLine() {
    const place = () => line.ariaRowIndex - 2;
    const line = h(
      "tr",
      { onclick: () => this.#moveTo(place()), ondblclick: () => this.#open(place()) },
      this.#widths.map((_, at) => h("td", { class: this.#columns[at].isNumber && "number" })),
    );
    return line;
  }

  #paintLine(line, row, place, isFresh) {
    line.ariaRowIndex = place + 2;
    line.classList.toggle("cursor", place === this.#cursor);
    [...line.cells].forEach((cell, at) => {
      const text = clipped(row[at] ?? "null", LONGEST_CELL);
      if (isFresh && text !== cell.textContent) {
        for (const earlier of cell.getAnimations()) earlier.cancel();
        cell.animate([{ backgroundColor: "var(--flash)", offset: 0 }], 900);
      }
      setText(cell, text);
      cell.classList.toggle("null", row[at] === null);
      this.#widths[at] = Math.max(this.#widths[at], text.length);
    });
  }

  #moveTo(place) {
    this.#cursor = Math.max(Math.min(place, this.rows.length - 1), 0);
    const top = this.#cursor * ROW_PIXELS;
    const least = top + 2 * ROW_PIXELS - this.element.clientHeight;
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, least), top);
    this.#paint(false);
  }

  #onKey(event) {
    if (event.target !== this.element || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.element.clientHeight / ROW_PIXELS) - 1;
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    if (event.key in steps) this.#moveTo(this.#cursor + steps[event.key]);
    else if (event.key === "Enter") this.#open(this.#cursor);
    else return;
    event.preventDefault();
  }

  #open(place) {
    const pair = (value, at) => [
      h("dt", null, this.#columns[at].name),
      h("dd", { class: value === null && "null" }, clipped(value ?? "null", LONGEST_VALUE)),
    ];
    if (place < this.rows.length)
      openDialog(`Row ${place + 1}`, h("dl.record", null, this.rows[place].map(pair)));
  }
}
