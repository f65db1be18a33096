// A running view's or job's operators, with what each has passed on, keeps and costs.

import { h, refresh } from "../dom.js";
import { bytes, clipped, duration, whole } from "../format.js";
import { keepReading, select } from "../server.js";
import { problem, table } from "./widgets.js";

const HEADINGS = ["Operator", "#Rows in", "#Rows out", "#Time", "#State rows", "#State"];

const share = (part) => h("span.share", null, h("i", { style: { width: `${Math.ceil(100 * part)}%` } }));

export function planOf({ oid }, signal) {
  const element = h("div.scrolls.plan");
  const query = `SELECT operator, depth, rows_in, rows_out, state_rows, state_bytes, extract(epoch FROM time) AS seconds
    FROM tidewell.operators WHERE oid = ${oid} ORDER BY id`;
  const read = async () => {
    const [operators] = await select(query, signal);
    const largest = operators.reduce((most, each) => Math.max(most, each.state_bytes), 1);
    const row = (each) => {
      const [, kind, rest] = /^((?:[A-Z][\w-]*(?: |$))*)([^]*)/.exec(each.operator);
      const indent = { paddingLeft: `${Math.min(each.depth, 20) * 14}px` };
      return [
        h(
          "div.operator",
          { style: indent, class: each.depth > 0 && "input" },
          h("span", null, h("b", null, kind), clipped(rest, 300)),
        ),
        whole(each.rows_in),
        whole(each.rows_out),
        duration(each.seconds),
        each.state_bytes > 0 ? whole(each.state_rows) : "–",
        each.state_bytes > 0 ? [bytes(each.state_bytes), share(each.state_bytes / largest)] : "–",
      ];
    };
    refresh(element, table(HEADINGS, operators.map(row)));
  };
  keepReading(read, (error) => refresh(element, problem(error)), 2000, signal);
  return element;
}
