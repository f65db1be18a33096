// The keys that work on every page, and the box that finds an object by name.

import { fill, h } from "../dom.js";
import { monitor } from "../monitor.js";
import { linkTo } from "../objects.js";
import { switchTheme } from "./theme.js";
import { icon, openDialog, table } from "./widgets.js";

export const SECTIONS = [
  { label: "Overview", kind: "overview", href: "#/" },
  { label: "SQL", kind: "sql", href: "#/sql" },
  { label: "Jobs", kind: "job", href: "#/jobs" },
  { label: "Errors", kind: "errors", href: "#/errors" },
];
const HELP = [
  ["1 2 3 4", "Overview, SQL, jobs, errors"],
  ["/ Ctrl+K", "Find a table, view or job"],
  ["T", "Light or dark"],
  ["Ctrl+Enter", "Run the script, or the selection"],
  ["Ctrl+Shift+Enter", "Run it, and keep the result live"],
  ["Esc", "Cancel what is running, or else leave the editor"],
  ["↑ ↓ Enter", "In rows: move, and show one in full"],
];
const MOST_MATCHES = 12;

export function openFinder() {
  const objects = [...monitor.objects.values()].map((each) => ({
    ...each,
    href: linkTo(each),
    note: each.kind,
  }));
  const list = h("div.matches", { id: "matches", role: "listbox" });
  let chosen = 0;
  const show = () => {
    const place = (each) => each.label.toLowerCase().indexOf(input.value.trim().toLowerCase());
    const found = [...SECTIONS, ...objects]
      .filter((each) => place(each) >= 0)
      .sort((a, b) => place(a) - place(b));
    chosen = Math.max(Math.min(chosen, found.length - 1, MOST_MATCHES - 1), 0);
    const option = ({ href, kind, label, note }, at) =>
      h(
        "a",
        {
          href,
          id: `match-${at}`,
          role: "option",
          "aria-selected": String(at === chosen),
          onclick: () => dialog.close(),
        },
        icon(kind),
        h("span", null, label),
        h("small", null, note),
      );
    fill(
      list,
      found.length ? found.slice(0, MOST_MATCHES).map(option) : h("p.note", null, "Nothing has that name."),
    );
    input.setAttribute("aria-activedescendant", `match-${chosen}`);
  };
  const onkeydown = (event) => {
    if (event.key === "Enter") list.children[chosen].click();
    else if (event.key === "ArrowDown") chosen++;
    else if (event.key === "ArrowUp") chosen--;
    else return;
    event.preventDefault();
    show();
  };
  const oninput = () => {
    chosen = 0;
    show();
  };
  const input = h("input", {
    role: "combobox",
    "aria-label": "Name",
    "aria-controls": "matches",
    autofocus: true,
    oninput,
    onkeydown,
  });
  const dialog = openDialog("Find", input, list);
  show();
}

export function openHelp() {
  const row = ([keys, meaning]) => [keys.split(" ").map((key) => h("kbd", null, key)), meaning];
  openDialog("Keys", table(["Key", "What it does"], HELP.map(row)));
}

function actionOf({ key, ctrlKey, metaKey, altKey, target }) {
  if (altKey || document.querySelector("dialog")) return null;
  if (ctrlKey || metaKey) return key === "k" && openFinder;
  if (target.matches("input, textarea, select")) return null;
  const section = SECTIONS[key - 1];
  return section
    ? () => location.assign(section.href)
    : { "/": openFinder, "?": openHelp, t: switchTheme }[key];
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
