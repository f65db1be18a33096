// Rows that fail in a view, came too late for it, or could not be decoded.

import { fill, h, refresh } from "../dom.js";
import { monitor } from "../monitor.js";
import { linkTo } from "../objects.js";
import { badge, empty, problem, table } from "../parts/widgets.js";
import { keepReading, select } from "../server.js";

const KINDS = {
  evaluation: [
    "failing",
    "The view cannot be read until the row is fixed or deleted, unless it has on_error = 'skip'.",
  ],
  late: ["late", "The window had closed before the row came. Its table still has it."],
  decode: ["undecodable", "The source passed over the message, and went on."],
};
const SHOWN = 200;

export function errorList(condition, signal) {
  const element = h("div.scrolls.errors");
  // A share for each kind, so that a flood of one hides no other.
  const query = Object.keys(KINDS)
    .map((kind) => `(SELECT * FROM listed WHERE kind = '${kind}' LIMIT ${SHOWN})`)
    .join(" UNION ALL ");
  const listed = `SELECT oid, relation, kind, left(message, 1000) AS message, left("row", 2000) AS "row"
    FROM tidewell.errors WHERE ${condition}`;
  const row = (each) => {
    const [name, meaning] = KINDS[each.kind];
    return [
      monitor.objects.has(each.oid) ? h("a", { href: linkTo(each) }, each.relation) : each.relation,
      h("span", { title: meaning }, badge(name)),
      each.message,
      h("code", null, each.row),
    ];
  };
  const read = async () => {
    const [rows] = await select(`WITH listed AS (${listed}) ${query}`, signal);
    const isCut = Object.keys(KINDS).some(
      (kind) => rows.filter((each) => each.kind === kind).length === SHOWN,
    );
    const none = h(
      "p",
      null,
      "Rows that a view cannot compute, late rows and undecodable messages are listed here.",
    );
    refresh(
      element,
      rows.length ? table(["In", "Kind", "Message", "Row"], rows.map(row)) : empty("No such rows", none),
      isCut &&
        h("p.note.padded", null, `These are the first ${SHOWN} of each kind. tidewell.errors has more.`),
    );
  };
  keepReading(read, (error) => refresh(element, problem(error)), 2000, signal);
  return element;
}

export function errorsPage(signal) {
  const [list, meaning] = [h("section.card"), h("p.note")];
  let reading;
  const choose = (kind) => {
    for (const button of buttons) button.ariaPressed = button.value === kind;
    reading?.abort();
    reading = new AbortController();
    fill(meaning, KINDS[kind]?.[1]);
    fill(list, errorList(kind ? `kind = '${kind}'` : "true", AbortSignal.any([signal, reading.signal])));
  };
  const buttons = ["", ...Object.keys(KINDS)].map((kind) =>
    h("button", { value: kind, onclick: () => choose(kind) }, KINDS[kind]?.[0] ?? "all"),
  );
  choose("");
  const top = h(
    "header.top",
    null,
    h("h1", null, "Errors"),
    h("span.spring"),
    h("div.segments", null, buttons),
  );
  return h("div.page", null, top, meaning, list);
}
