// A chart of a result. It picks its columns and its form, and both can be changed.

import { fill, h, refresh } from "../dom.js";
import { clock, short, whole } from "../format.js";
import { bars, barsThatFit, legend, lines } from "./plots.js";
import { empty } from "./widgets.js";

const MOST_SERIES = 6; // As many colours as data.css has.
const MOST_MOMENTS = 600;
const AS_IT_CHANGES = -1;
const IDENTIFIER = /(^|_)id$|^tw_/;

/** Without its zone, so that the axis reads as the rows do. */
function timeOf(text) {
  const [, day, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?: ([\d:.]+)[\d:+-]*)?$/.exec(text) ?? [];
  return Date.parse(`${day}T${time}Z`);
}

function timeName(time, span) {
  const text = new Date(time).toISOString();
  return span > 5 * 86_400_000
    ? text.slice(0, 10)
    : span > 43_200_000
      ? text.slice(5, 16).replace("T", " ")
      : text.slice(11, 19);
}

export class Chart {
  #columns = [];
  #rows = [];
  #moments = [];
  #value = h("select", { "aria-label": "Value to chart", onchange: () => this.#restart() });
  #by = h("select", { "aria-label": "Chart by", onchange: () => this.#restart() });
  #choices = h("span.choices", null, this.#value, "by", this.#by);
  #note = h("span.note");
  #plot = h("div.plot");
  element = h("div.chart", null, h("div.bar", null, this.#choices, this.#note), this.#plot);

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  setColumns(columns) {
    this.#columns = columns;
    const option = (column) => h("option", { value: columns.indexOf(column) }, column.name);
    const numbers = columns.filter((column) => column.isNumber);
    const value = numbers.findLast((column) => !IDENTIFIER.test(column.name)) ?? numbers.at(-1);
    const others = columns.filter((column) => column !== value);
    const by =
      others.find((column) => column.isTime) ??
      others.find((column) => !column.isNumber) ??
      (others[0] === columns[0] ? others[0] : undefined);
    fill(this.#value, numbers.map(option)).value = columns.indexOf(value);
    const passing = h("option", { value: AS_IT_CHANGES }, "the clock");
    fill(this.#by, columns.map(option), passing).value = columns.indexOf(by);
    this.#choices.hidden = !value;
    this.#moments = [];
  }

  get hasNumbers() {
    return !this.#choices.hidden;
  }

  setRows(rows) {
    this.#rows = rows;
    if (this.hasNumbers && Number(this.#by.value) === AS_IT_CHANGES) {
      const [now, total] = [Date.now(), this.#items().reduce((sum, item) => sum + item.value, 0)];
      if (now - this.#moments.at(-2)?.[0] < 1000) this.#moments.pop();
      this.#moments = [...this.#moments.slice(1 - MOST_MOMENTS), [now, total]];
    }
    this.#draw();
  }

  #restart() {
    this.#moments = [];
    this.setRows(this.#rows);
  }

  #items() {
    const at = Number(this.#value.value);
    const items = this.#rows.map((row) => ({ row, text: row[at], value: Number(row[at] ?? NaN) }));
    return items.filter((item) => Math.abs(item.value) < 1e300);
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#plot;
    if (!width || !this.hasNumbers) return;
    const [plot, note] = this.#plotted(this.#items(), width, height) ?? [empty("Nothing to chart yet")];
    refresh(this.#plot, plot);
    refresh(this.#note, note);
  }

  #plotted(items, width, height) {
    const by = Number(this.#by.value);
    if (items.length === 0) return null;
    if (by === AS_IT_CHANGES) {
      return [
        lines(new Map([["", this.#moments]]), clock, width, height),
        items.length > 1 && "The sum of the rows",
      ];
    }
    const { isTime, isNumber } = this.#columns[by];
    const room = barsThatFit(height);
    if (isTime || (isNumber && items.length > room)) return this.#lines(items, by, width, height);
    const shown = items.length > room ? items.toSorted((a, b) => b.value - a.value).slice(0, room) : items;
    const labelled = shown.map((item) => ({ ...item, label: item.row[by] ?? "null" }));
    return [
      bars(labelled, width, height),
      shown !== items && `The ${room} largest of ${whole(items.length)}`,
    ];
  }

  /** One line for each value of the first text column, if it has few. */
  #lines(items, by, width, height) {
    const { isTime } = this.#columns[by];
    const label = this.#columns.findIndex((column) => !column.isNumber && !column.isTime);
    const names = [...new Set(items.map(({ row }) => row[label] ?? "null"))];
    const isSplit = names.length > 1 && names.length <= MOST_SERIES;
    const series = new Map((isSplit ? names.sort() : [""]).map((name) => [name, []]));
    for (const { row, value } of items) {
      const x = isTime ? timeOf(row[by]) : Number(row[by] ?? NaN);
      if (Number.isFinite(x)) series.get(isSplit ? (row[label] ?? "null") : "").push([x, value]);
    }
    for (const [name, points] of series) if (points.length === 0) series.delete(name);
    if (series.size === 0) return null;
    return [lines(series, isTime ? timeName : short, width, height), isSplit && legend([...series.keys()])];
  }
}
