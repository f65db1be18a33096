// What one run has to show: a tab for each result, and one for its messages.

import { fill, h } from "../dom.js";
import { counted, whole } from "../format.js";
import { paced } from "../pacing.js";
import { Result } from "../parts/result.js";
import { FirstRows } from "../rows.js";

const MOST_TABS = 30;
const MOST_MESSAGE_CHARACTERS = 200_000;

export class Output {
  #tabs = h("div.tabs", { role: "group", "aria-label": "Results" });
  #panel = h("div.panel");
  #log = h("pre.log", { tabindex: 0 });
  #unwritten = [];
  #logged = 0;
  #current = null;
  #results = 0;
  #paintLog = paced(() => this.#log.append(this.#unwritten.splice(0).join("")));
  element = h("div.output", null, this.#tabs, this.#panel);

  constructor() {
    this.#addTab("Messages", this.#log);
  }

  /** The rows of the result that is coming in. */
  get rows() {
    return this.#current?.rows;
  }

  #addTab(name, content) {
    const onclick = () => {
      for (const each of this.#tabs.children) each.ariaPressed = each === tab;
      fill(this.#panel, content);
    };
    const tab = h("button", { onclick }, name);
    this.#tabs.append(tab);
    if (this.#tabs.children.length > MOST_TABS + 1) this.#tabs.children[1].remove();
    onclick();
  }

  addResult(name, options) {
    const result = new Result(name ?? "result", options);
    this.#addTab(name ?? `Result ${++this.#results}`, result.element);
    return result;
  }

  log(text) {
    if (this.#logged > MOST_MESSAGE_CHARACTERS) return;
    this.#unwritten.push(`${text.slice(0, MOST_MESSAGE_CHARACTERS)}\n`);
    this.#logged += text.length + 1;
    if (this.#logged > MOST_MESSAGE_CHARACTERS) this.#unwritten.push("Further messages are left out.\n");
    this.#paintLog();
  }

  /** `Rows` is the class that keeps the rows of a result that this event begins. */
  take(event, Rows = FirstRows) {
    switch (event.type) {
      case "columns":
        this.#begin(event, new Rows());
        break;
      case "rows":
        this.#current.rows.add(event.rows);
        this.#current.paint();
        break;
      case "complete":
        this.#current?.paint();
        this.#current = null;
        if (event.tag) this.log(event.tag);
        break;
      case "notice":
        this.log(
          [`${event.severity}: ${event.message}`, event.detail, event.hint].filter(Boolean).join("\n"),
        );
        this.#tabs.firstChild.classList.add(event.severity === "WARNING" ? "warned" : "noted");
        break;
      default:
        this.log(event.text ?? event.data.replace(/\n$/, ""));
    }
  }

  #begin({ name, columns }, rows) {
    const result = this.addResult(name);
    const paint = paced(() => {
      const list = rows.list();
      result.setRows(list);
      const which = rows instanceof FirstRows ? "first" : "last";
      result.setStatus(
        rows.isCut ? `Only the ${which} ${whole(list.length)} rows are kept` : counted(rows.count, "row"),
      );
    });
    result.setColumns(columns);
    this.#current = { rows, paint };
  }
}
