// Jobs and sources, to start and stop.

import { h, refresh } from "../dom.js";
import { clipped, rate, whole } from "../format.js";
import { monitor } from "../monitor.js";
import { lagOf, linkTo } from "../objects.js";
import { startOrStop } from "../parts/switch.js";
import { badge, card, empty, table } from "../parts/widgets.js";

function row(object) {
  const { kind, label, state, connector, lastError } = object;
  const place = kind === "job" ? object.target : (object.job ?? object.position);
  return [
    [h("a", { href: linkTo(object) }, label), lastError && h("p.last-error", null, clipped(lastError, 500))],
    badge(state),
    [connector ?? "table", " ", h("span.note", null, clipped(place ?? "", 60))],
    whole(object.count ?? 0),
    rate(object.rate),
    lagOf(object) ?? "–",
    startOrStop(object),
  ];
}

function list(kind, headings, advice, signal) {
  const element = h("div.scrolls.jobs");
  monitor.watch(() => {
    const found = [...monitor.objects.values()].filter((each) => each.kind === kind && each.state);
    refresh(
      element,
      found.length ? table(headings, found.map(row)) : empty(`No ${kind}s`, h("p", null, advice)),
    );
  }, signal);
  return element;
}

export function jobsPage(signal) {
  if (!monitor.identity.superuser)
    return empty("For superusers", h("p", null, "Only they see jobs and sources."));
  const jobs =
    "CREATE SINK or CREATE JOB keeps a query's changes flowing into another system, or into a table.";
  const sources =
    "A table with a connector starts to read when a view, a job or a subscription first needs it.";
  return h(
    "div.page",
    null,
    h("header.top", null, h("h1", null, "Jobs and sources")),
    card("Jobs", list("job", ["Name", "State", "Into", "#Delivered", "#Rate", "#Lag", "#"], jobs, signal)),
    card(
      "Sources",
      list("source", ["Name", "State", "From", "#Read", "#Rate", "#Lag", "#"], sources, signal),
    ),
  );
}
