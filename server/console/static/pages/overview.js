// The whole server at a glance: totals, the graph, and the rows of one view.

import { fill, h, refresh } from "../dom.js";
import { bytes, counted, duration, rate, whole } from "../format.js";
import { monitor } from "../monitor.js";
import { isInTrouble } from "../objects.js";
import { contentsOf } from "../parts/contents.js";
import { Graph } from "../parts/graph.js";
import { card, empty, sparkline, stat } from "../parts/widgets.js";
import { openInEditor } from "./sql.js";

const WATCHED = "tidewell.watched";
const EXAMPLE = `CREATE TABLE visits (page int, seconds int) WITH (
    connector = 'datagen', 'rows-per-second' = '20', 'number-of-rows' = '20000',
    'fields.page.min' = '1', 'fields.page.max' = '6', 'fields.seconds.min' = '1', 'fields.seconds.max' = '90');

CREATE MATERIALIZED VIEW popular AS
SELECT '/page/' || page AS page, count(*) AS visits, sum(seconds) AS seconds FROM visits GROUP BY 1;

SELECT * FROM popular ORDER BY visits DESC;
`;

function totals(objects) {
  const sum = (field) => objects.reduce((total, each) => total + (each[field] ?? 0), 0);
  const [views, jobs] = ["view", "job"].map((kind) => objects.filter((each) => each.kind === kind));
  const troubled = objects.filter(isInTrouble);
  const lag = jobs.reduce((most, job) => Math.max(most, job.lag), 0);
  const trouble = troubled.length
    ? `${troubled[0].label} is ${troubled[0].state}`
    : `${whole(sum("late"))} late`;
  return [
    stat("Changes in", rate(monitor.intake.at(-1) ?? 0), "to tables and sources", sparkline(monitor.intake)),
    stat("Views", whole(views.length), `busy ${(100 * sum("busy")).toFixed(1)}% of the time`),
    stat("Stored", bytes(sum("bytes") + sum("stateBytes")), `${bytes(sum("stateBytes"))} of it view state`),
    monitor.identity.superuser &&
      stat("Job lag", jobs.length ? duration(lag) : "–", counted(jobs.length, "job")),
    stat("Failing rows", h("span", { class: sum("errors") > 0 && "bad" }, whole(sum("errors"))), trouble),
  ];
}

/** Those whose names match, with all that they read and all that reads them. */
function related(objects, text) {
  const matches = objects.filter((each) => each.label.toLowerCase().includes(text.trim().toLowerCase()));
  const reach = (side) => {
    const found = new Set(matches);
    for (const each of found) for (const next of each[side]) found.add(next);
    return found;
  };
  const [above, below] = [reach("inputs"), reach("readers")];
  return objects.filter((each) => above.has(each) || below.has(each));
}

function dataflow(signal) {
  const graph = new Graph();
  const nothing = h("p.note.padded", { hidden: true }, "Nothing has that name.");
  const show = () => {
    const shown = related([...monitor.objects.values()], filter.value);
    graph.show(shown);
    nothing.hidden = shown.length > 0;
    graph.element.hidden = shown.length === 0;
  };
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the graph",
    oninput: show,
  });
  monitor.watch(show, signal);
  return card(["Dataflow", filter], graph.element, nothing);
}

function watching(signal) {
  const place = h("div");
  let shown, reading;
  const show = () => {
    const stored = [...monitor.objects.values()].filter((each) => each.isStored);
    const wanted = localStorage.getItem(WATCHED);
    const chosen =
      stored.find((each) => each.sqlName === wanted) ??
      stored.find((each) => each.kind === "view") ??
      stored[0];
    refresh(
      choice,
      stored.map((each) => h("option", { value: each.sqlName }, each.label)),
    );
    element.hidden = !chosen;
    if (document.activeElement !== choice) choice.value = chosen?.sqlName;
    if (chosen?.oid === shown) return;
    shown = chosen?.oid;
    reading?.abort();
    reading = new AbortController();
    fill(place, chosen && contentsOf(chosen, AbortSignal.any([signal, reading.signal])));
  };
  const onchange = () => {
    localStorage.setItem(WATCHED, choice.value);
    show();
  };
  const choice = h("select", { "aria-label": "What to watch", onchange });
  const element = card(["Watching", choice], place);
  element.classList.add("watching");
  monitor.watch(show, signal);
  return element;
}

function welcome() {
  if (!monitor.identity.superuser) {
    return empty(
      "Nothing to show",
      h("p", null, "Tables and views appear here once your role may SELECT from them."),
    );
  }
  return empty(
    "Nothing here yet",
    h(
      "p",
      null,
      "Make a table and a materialized view of it, and watch the rows flow from one to the other.",
    ),
    h("button.primary", { onclick: () => openInEditor(EXAMPLE, { isLive: true }) }, "Open an example"),
  );
}

export function overviewPage(signal) {
  const stats = h("dl.stats");
  const [full, bare] = [
    h("div.page", { hidden: true }, stats, dataflow(signal), watching(signal)),
    welcome(),
  ];
  bare.hidden = true;
  monitor.watch(() => {
    full.hidden = monitor.objects.size === 0;
    bare.hidden = !full.hidden;
    refresh(stats, totals([...monitor.objects.values()]));
  }, signal);
  return [h("h1.unseen", null, "Overview"), full, bare];
}
