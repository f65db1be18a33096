// Rows as CSV in which a spreadsheet finds no formula.

import { download } from "./dom.js";
import { breathe } from "./pacing.js";

const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const FORMULA = /^[\t\r\n]|^[\s\p{Cc}\p{Cf}]*[=+\-@＝＋－＠]/u;
const ROWS_AT_A_TIME = 5000;

function field(value, isNumber) {
  if (value === null) return "";
  if (isNumber && NUMBER.test(value)) return value;
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

export async function downloadCsv(name, columns, rows) {
  const line = (row) => `${row.map((value, at) => field(value, columns[at].isNumber)).join(",")}\r\n`;
  // Without the byte order mark, Excel reads a legacy code page.
  const parts = ["\ufeff", `${columns.map((column) => field(column.name, false)).join(",")}\r\n`];
  for (let start = 0; start < rows.length; start += ROWS_AT_A_TIME) {
    parts.push(new Blob(rows.slice(start, start + ROWS_AT_A_TIME).map(line)));
    await breathe();
  }
  download(`${name}.csv`, parts, "text/csv");
}
