// Rows in a grid, with their chart beside them and a download.

import { downloadCsv } from "../csv.js";
import { h, refresh } from "../dom.js";
import { Chart } from "./chart.js";
import { Grid, MOST_COLUMNS } from "./grid.js";

export class Result {
  #columns = [];
  #chart = new Chart();
  #grid = new Grid(() => this.#chart.setRows(this.#grid.rows));
  #status = h("span.status");
  #toggle = h("button", { onclick: () => this.#showChart(this.#toggle.ariaPressed !== "true") }, "Chart");
  #nothing = h("p.nothing", { hidden: true }, "No rows");

  /** `name` is the download's. */
  constructor(name, { showsChart = false } = {}) {
    const save = () => downloadCsv(name, this.#columns, this.#grid.rows);
    const bar = h(
      "div.bar",
      null,
      this.#status,
      this.#toggle,
      h("button", { onclick: save }, "Download CSV"),
    );
    this.element = h(
      "div.result",
      null,
      h("div.rows", null, bar, this.#grid.element, this.#nothing),
      this.#chart.element,
    );
    this.#showChart(showsChart);
  }

  #showChart(isWanted) {
    this.#toggle.ariaPressed = isWanted;
    this.#toggle.hidden = !this.#chart.hasNumbers;
    this.#chart.element.hidden = !isWanted || !this.#chart.hasNumbers;
  }

  /** The same columns again leave the reader's choices as they are. */
  setColumns(columns, order) {
    if (JSON.stringify(columns) === JSON.stringify(this.#columns)) return;
    this.#columns = columns;
    this.#grid.setColumns(columns, order);
    this.#chart.setColumns(columns);
    this.#showChart(this.#toggle.ariaPressed === "true");
    this.setRows([]);
    this.#nothing.hidden = true;
  }

  setRows(rows) {
    this.#grid.setRows(rows);
    this.#chart.setRows(this.#grid.rows);
    this.#nothing.hidden = rows.length > 0;
  }

  setStatus(...content) {
    const isWide = this.#columns.length > MOST_COLUMNS;
    refresh(
      this.#status,
      content,
      isWide && h("span", null, `Open a row to see all ${this.#columns.length} columns.`),
    );
  }
}
