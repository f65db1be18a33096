// Small pieces that several pages show.

import { h, svg } from "../dom.js";

const ICONS = {
  overview: "M2 3h4v4H2zM2 10h4v4H2zM10 6.5h4v4h-4zM6 5c3 0 1 3.5 4 3.5M6 12c3 0 1-3.5 4-3.5",
  sql: "M3 4.5l3.5 3.5L3 11.5M8.5 12H13",
  job: "M4.5 3l8 5-8 5z",
  errors: "M8 2.5l6 11H2zM8 7v2.5M8 11.5v.1",
  table: "M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13",
  view: "M2 6q2-3 4 0t4 0 4 0M2 11q2-3 4 0t4 0 4 0",
  source: "M2 8h8M7 5l3 3-3 3M10 3h3.5v10H10",
  sink: "M6 8h8M11 5l3 3-3 3M6 3H2.5v10H6",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5L14 14",
  theme: "M13.5 9.5a5.7 5.7 0 11-7-7 4.6 4.6 0 007 7z",
};
const TONES = {
  running: "good",
  ready: "good",
  starting: "busy",
  filling: "busy",
  retrying: "warn",
  paused: "warn",
  late: "warn",
  failed: "bad",
  failing: "bad",
  undecodable: "bad",
};

export const icon = (name) =>
  svg(
    "svg",
    { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );

export const badge = (state, text = state) => h("span.badge", { class: TONES[state] }, text);

export const empty = (title, ...rest) => h("div.empty", null, h("h3", null, title), rest);

/** `heading` is a title, or a list of a title and the controls beside it. */
export function card(heading, ...content) {
  const [title, ...controls] = [heading].flat();
  return h("section.card", null, h("header", null, h("h2", null, title), controls), content);
}

export const stat = (label, value, note, extra) =>
  h(
    "div.stat",
    null,
    h("dt", null, label),
    h("dd", null, h("b", null, value), h("small", null, note), extra),
  );

export function problem(error, ...rest) {
  return h(
    "div.problem",
    { role: "alert" },
    h("p", null, error.code && h("code", null, error.code), h("b", null, error.message)),
    [error.detail, error.hint].filter(Boolean).map((text) => h("p", null, text)),
    rest,
  );
}

/** For short lists. A heading that starts with # is of numbers. */
export function table(headings, rows) {
  const kind = (at) => ({ class: headings[at].startsWith("#") && "number" });
  return h(
    "table.list",
    null,
    h(
      "thead",
      null,
      h(
        "tr",
        null,
        headings.map((text, at) => h("th", kind(at), text.replace("#", ""))),
      ),
    ),
    h(
      "tbody",
      null,
      rows.map((row) =>
        h(
          "tr",
          null,
          row.map((cell, at) => h("td", kind(at), cell)),
        ),
      ),
    ),
  );
}

export function sparkline(values) {
  const top = Math.max(...values) * 1.3 || 1;
  const step = 100 / Math.max(values.length - 1, 1);
  const points = values.map(
    (value, at) => `${(at * step).toFixed(1)},${(29 - (value / top) * 28).toFixed(1)}`,
  );
  return svg(
    "svg",
    { class: "sparkline", viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    values.length > 1 &&
      values.some(Boolean) && [
        svg("polygon", { points: `0,30 ${points.join(" ")} 100,30` }),
        svg("polyline", { points: points.join(" ") }),
      ],
  );
}

export function openDialog(title, ...content) {
  const dialog = h(
    "dialog",
    {
      "aria-label": title,
      onclose: () => dialog.remove(),
      onclick: (event) => event.target === dialog && dialog.close(),
    },
    h("header", null, h("h2", null, title), h("button", { onclick: () => dialog.close() }, "Close")),
    h("div.content", null, content),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
