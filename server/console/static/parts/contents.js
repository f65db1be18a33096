// The first rows of a table or view, kept fresh.
//
// They are read again rather than subscribed to. A subscription would send every row and every change, and make
// the server keep a changelog for an hour, which is too much for a glance.

import { fill, h, refresh } from "../dom.js";
import { counted, whole } from "../format.js";
import { monitor } from "../monitor.js";
import { FirstRows, markArrivals } from "../rows.js";
import { keepReading, run } from "../server.js";
import { Result } from "./result.js";
import { problem } from "./widgets.js";

const SHOWN_ROWS = 1000;
const PAUSE_MILLISECONDS = 400;

async function firstRows(sqlName, signal) {
  const rows = new FirstRows();
  let columns;
  for await (const event of run(`SELECT * FROM ${sqlName} LIMIT ${SHOWN_ROWS + 1}`, signal)) {
    columns ??= event.columns;
    rows.add(event.rows ?? []);
    if (rows.isCut) break;
  }
  return { columns, rows: rows.kept.slice(0, SHOWN_ROWS), isAll: !rows.isCut && rows.count <= SHOWN_ROWS };
}

export function contentsOf({ oid, name }, signal) {
  const result = new Result(name, { showsChart: true });
  const [element, failure] = [h("div.contents"), h("div.padded")];
  let before = null;
  let seen = null;
  const read = async () => {
    const object = monitor.objects.get(oid);
    if (!object) return;
    const version = `${object.count} ${object.rows} ${object.bytes} ${object.state}`;
    if (version === seen && object.rate === 0) return;
    const { columns, rows, isAll } = await firstRows(object.sqlName, signal);
    if (before) markArrivals(before, rows);
    else fill(element, result.element);
    [before, seen] = [rows, version];
    result.setColumns(columns);
    result.setRows(rows);
    const count = isAll
      ? counted(rows.length, "row")
      : `The first ${whole(rows.length)} of ${whole(object.rows)} rows`;
    result.setStatus(h("i.dot.good"), count);
  };
  const fail = (error) => {
    refresh(failure, problem(error, h("a", { href: "#/errors" }, "Show the errors")));
    if (!failure.isConnected) fill(element, failure);
    before = seen = null;
  };
  keepReading(read, fail, PAUSE_MILLISECONDS, signal);
  return element;
}
