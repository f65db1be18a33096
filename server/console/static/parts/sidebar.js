// What stays on every page: the navigation, and the state of the connection.

import { h, refresh, setText } from "../dom.js";
import { clock, short } from "../format.js";
import { monitor } from "../monitor.js";
import { isInTrouble, linkTo } from "../objects.js";
import { logOut } from "../server.js";
import { openFinder, openHelp, SECTIONS } from "./keys.js";
import { switchTheme } from "./theme.js";
import { badge, icon } from "./widgets.js";

const GROUPS = { view: "Views", table: "Tables", source: "Sources", sink: "Sinks" };
const MOST_IN_A_GROUP = 100;
const NAMES = new Intl.Collator("en", { numeric: true });

export const brand = () => h("div.brand", null, h("img", { src: "console/icon.svg", alt: "" }), "Tidewell");

function link(href, kind, label, mark) {
  const isHere = (location.hash || "#/") === href;
  return h("a", { href, "aria-current": isHere && "page" }, icon(kind), h("span", null, label), mark);
}

function group(kind, objects) {
  const members = objects.filter((each) => each.kind === kind).sort((a, b) => NAMES.compare(a.label, b.label));
  const dot = (each) => h("i.dot", { class: isInTrouble(each) ? "bad" : each.rate > 0 && "good" });
  const more = members.length - MOST_IN_A_GROUP;
  return (
    members.length > 0 && [
      h("h2", null, GROUPS[kind]),
      members.slice(0, MOST_IN_A_GROUP).map((each) => link(linkTo(each), kind, each.label, dot(each))),
      more > 0 && h("button.quiet", { onclick: openFinder }, `${more} more…`),
    ]
  );
}

export function sidebar() {
  const [sections, listed] = [
    h("nav", { "aria-label": "Pages" }),
    h("nav.objects", { "aria-label": "Objects" }),
  ];
  const status = h("span.connection");
  const show = () => {
    const objects = [...monitor.objects.values()];
    const counts = {
      errors: objects.reduce((sum, each) => sum + each.errors + each.late, 0),
      job: objects.filter((each) => each.kind !== "view" && isInTrouble(each)).length,
    };
    const mark = (count) => count > 0 && badge("failing", short(count));
    refresh(
      sections,
      SECTIONS.map(({ href, kind, label }) => link(href, kind, label, mark(counts[kind]))),
    );
    refresh(
      listed,
      Object.keys(GROUPS).map((kind) => group(kind, objects)),
    );
    refresh(
      status,
      h("i.dot", { class: monitor.failure ? "bad" : "good" }),
      h("span", null, monitor.identity.user),
    );
    const here =
      objects.find((each) => linkTo(each) === location.hash) ??
      SECTIONS.find((each) => each.href === location.hash);
    document.title = [monitor.failure && "Offline", here?.label, "Tidewell"].filter(Boolean).join(" · ");
  };
  monitor.addEventListener("change", show);
  addEventListener("hashchange", show);
  show();
  return h(
    "aside.sidebar",
    null,
    brand(),
    h("button.find", { onclick: openFinder }, icon("search"), h("span", null, "Find"), h("kbd", null, "/")),
    sections,
    listed,
    h(
      "footer",
      null,
      status,
      monitor.identity.password && h("button.quiet", { onclick: logOut }, "Log out"),
      h(
        "button.quiet",
        { onclick: switchTheme, "aria-label": "Light or dark", title: "Light or dark" },
        icon("theme"),
      ),
      h("button.quiet", { onclick: openHelp, "aria-label": "Keys", title: "Keys" }, "?"),
    ),
  );
}

export function connectionBanner() {
  const banner = h("div.banner", { role: "status" });
  monitor.addEventListener("change", () => {
    const age = monitor.updated ? ` What you see is from ${clock(monitor.updated)}.` : "";
    setText(banner, monitor.failure ? `${monitor.failure}${age} Trying again…` : "");
    document.body.classList.toggle("offline", monitor.failure !== null);
  });
  return banner;
}
