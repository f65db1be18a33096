// One table, view, source, sink or job.

import { fill, h, refresh } from "../dom.js";
import { bytes, duration, rate, whole } from "../format.js";
import { monitor } from "../monitor.js";
import { lagOf, linkTo } from "../objects.js";
import { contentsOf } from "../parts/contents.js";
import { planOf } from "../parts/plan.js";
import { startOrStop } from "../parts/switch.js";
import { badge, card, empty, icon, problem, sparkline, stat, table } from "../parts/widgets.js";
import { keepReading, select } from "../server.js";
import { highlighted } from "../sql/highlight.js";
import { errorList } from "./errors.js";
import { openInEditor } from "./sql.js";

const RATES = { view: "Changes out", table: "Changes in", source: "Read", sink: "Written", job: "Delivered" };

function heading(object) {
  const { kind, label, state, sqlName, isStored, connector } = object;
  const query = () => openInEditor(`SELECT * FROM ${sqlName} LIMIT 1000;`, { isLive: false });
  return [
    h("h1", null, icon(kind), label),
    h(
      "span.note",
      null,
      kind === "view" ? "materialized view" : [kind !== "job" && connector, kind].filter(Boolean).join(" "),
    ),
    state && badge(state),
    h("span.spring"),
    startOrStop(object),
    sqlName &&
      kind !== "sink" &&
      (isStored || kind !== "view") &&
      h("button", { onclick: query, "data-target": sqlName }, isStored ? "Query" : "Preview"),
  ];
}

function figures(object) {
  const { kind, rows, count } = object;
  const note = kind === "view" ? `${rate(object.rateIn)} in` : `${whole(count ?? 0)} so far`;
  const filled =
    object.state === "filling" &&
    stat("Filled", `${Math.floor(100 * object.progress)}%`, h("progress", { value: object.progress }));
  if (filled && !object.isStored) return filled;
  return [
    stat(RATES[kind], rate(object.rate), note, sparkline(object.history)),
    filled,
    rows != null && stat("Rows", whole(rows), bytes(object.bytes)),
    kind === "view" && stat("State", bytes(object.stateBytes), "kept by its operators"),
    kind === "view" &&
      stat("Busy", `${(100 * object.busy).toFixed(1)}%`, `${duration(object.seconds)} in all`),
    kind === "source" && object.state && stat("Lag", lagOf(object) ?? "–", object.position),
    kind === "job" && [
      stat("Lag", lagOf(object), "the oldest change owed"),
      stat("Mode", object.mode, `into ${object.target}`),
    ],
  ];
}

function neighbours({ inputs, readers, lastError }) {
  const links = (label, objects) =>
    objects.length > 0 &&
    h(
      "span",
      null,
      label,
      objects.map((each) => h("a.chip", { href: linkTo(each) }, icon(each.kind), each.label)),
    );
  return [
    inputs.length + readers.length > 0 &&
      h("p.neighbours", null, links("From", inputs), links("To", readers)),
    lastError && problem({ message: "Its last error", detail: lastError }),
  ];
}

function definitionOf({ oid, kind, sqlName }, signal) {
  const [body, mark] = [h("div.scrolls"), h("div")];
  const isQuery = kind === "view" || kind === "job";
  const query = isQuery
    ? `SELECT definition FROM tidewell.${kind}s WHERE oid = ${oid}`
    : `SELECT attname, format_type(atttypid, atttypmod) AS type, attnotnull FROM pg_attribute
       WHERE attrelid = ${oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;
  const read = async () => {
    const [rows, [watermark]] = await select(
      `${query}; SELECT * FROM tidewell.watermarks WHERE oid = ${oid}`,
      signal,
    );
    const column = (each) => [
      each.attname,
      [each.type, each.attnotnull === "t" && h("span.note", null, " not null")],
    ];
    const text = rows[0]?.definition?.trim() ?? "-- It has no stored text.";
    refresh(
      body,
      isQuery ? h("pre.sql.padded", null, highlighted(text)) : table(["Name", "Type"], rows.map(column)),
    );
    const { watermark: time, reason } = watermark ?? {};
    refresh(
      mark,
      watermark && h("p.watermark", null, "Watermark ", h("b", null, time ?? "not set"), `: ${reason}.`),
    );
  };
  if (!isQuery && !sqlName) return null;
  keepReading(read, (error) => refresh(body, problem(error)), 2000, signal);
  return card(isQuery ? "SQL" : "Columns", body, mark);
}

function details(object, signal) {
  const hasPlan = object.kind === "job" || (object.kind === "view" && object.isStored);
  return [
    object.errors + object.late > 0 && card("Errors", errorList(`oid = ${object.oid}`, signal)),
    object.isStored && card("Rows", contentsOf(object, signal)),
    definitionOf(object, signal),
    hasPlan && card("Plan", planOf(object, signal)),
  ];
}

export function objectPage(signal, oid) {
  const [top, links, stats, rest] = [h("header.top"), h("div.stack"), h("dl.stats"), h("div.stack")];
  const page = h("div.page", null, top, links, stats, rest);
  const gone = empty(
    "Not found",
    h("p", null, "It has been dropped, or your role may not read it."),
    h("a", { href: "#/" }, "Overview"),
  );
  gone.hidden = true;
  let shape, reading;
  monitor.watch(() => {
    const object = monitor.objects.get(oid);
    page.hidden = !object;
    gone.hidden = !page.hidden;
    const wanted = object && `${object.isStored} ${object.errors + object.late > 0}`;
    if (wanted !== shape) {
      shape = wanted;
      reading?.abort();
      reading = new AbortController();
      fill(rest, object && details(object, AbortSignal.any([signal, reading.signal])));
    }
    if (!object) return;
    refresh(top, heading(object));
    refresh(links, neighbours(object));
    refresh(stats, figures(object));
  }, signal);
  return [page, gone];
}
