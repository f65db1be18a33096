// The SQL editor. It is made once, so its text and its running query outlast a visit to another page.

import { fill, h, refresh } from "../dom.js";
import { duration } from "../format.js";
import { monitor } from "../monitor.js";
import { empty, problem } from "../parts/widgets.js";
import { Debugger } from "../sql/debugger.js";
import { Editor } from "../sql/editor.js";
import { Output } from "../sql/output.js";
import { parameterNames, substituted } from "../sql/parameters.js";
import { runLive, runOnce } from "../sql/running.js";

const DRAFT = "tidewell.draft";
const LONGEST_DRAFT = 1_000_000;
const TYPING_PAUSE_MILLISECONDS = 1500;

function lineAndColumn(text, place) {
  const lines = text.slice(0, place).split("\n");
  return `line ${lines.length}, column ${[...lines.at(-1)].length + 1}`;
}

function startOfLine(text, line) {
  const lines = text.split("\n");
  return (
    lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0) +
    Math.max(lines[line - 1]?.search(/\S/) ?? 0, 0)
  );
}

class Workbench {
  editor = new Editor(sessionStorage.getItem(DRAFT) ?? "", () => this.#onEdit());
  live = h("input", { type: "checkbox" });
  #running = null;
  #typing = 0;
  #values = new Map(); // The input for each parameter that has been seen. They may be secrets, so none is stored.
  #parameters = h("div.parameters");
  #debugger = new Debugger(() => this.#debugged());
  #cancel = h(
    "button",
    { hidden: true, onclick: () => this.#running.abort() },
    "Cancel",
    h("kbd", null, "Esc"),
  );
  #status = h("span.note.spring");
  #failure = h("div");
  #results = h(
    "section.card.results",
    null,
    empty(
      "Results appear here",
      h(
        "p",
        null,
        "With Live, the last query's result follows the data. ${NAME} in a script asks for a value.",
      ),
    ),
  );

  constructor() {
    const verb = h("span", null, "Run");
    const liveLabel = h("label", { title: "Keep the last query's result up to date" }, this.live, "Live");
    const toggleDebugger = ({ currentTarget: button }) => {
      this.#debugger.toggle();
      button.ariaPressed = liveLabel.hidden = this.#debugger.isOpen;
      verb.textContent = this.#debugger.isOpen ? "Debug run" : "Run";
    };
    const bar = h(
      "div.bar",
      null,
      h("button.primary", { onclick: () => this.#run() }, verb, h("kbd", null, "Ctrl ↵")),
      liveLabel,
      this.#cancel,
      this.#status,
      monitor.identity.superuser &&
        h("button", { onclick: toggleDebugger, "aria-pressed": "false" }, "Debug"),
    );
    const top = h(
      "section.card.script",
      null,
      h("div.writing", null, this.editor.element, this.#parameters, bar),
      this.#debugger.element,
    );
    this.element = h("div.workbench", null, h("h1.unseen", null, "SQL"), top, this.#failure, this.#results);
    this.#showParameters();
  }

  onKey(event) {
    if (document.querySelector("dialog")) return;
    if (event.key === "Escape") {
      if (this.#running) this.#running.abort();
      else document.activeElement.blur();
    } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      this.live.checked ||= event.shiftKey;
      this.#run();
    }
  }

  #onEdit() {
    sessionStorage.setItem(DRAFT, this.editor.text.length > LONGEST_DRAFT ? "" : this.editor.text);
    this.#showParameters();
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.#debugger.findSources(), TYPING_PAUSE_MILLISECONDS);
  }

  #showParameters() {
    const field = (name) => {
      const onchange = () => this.#debugger.findSources();
      if (!this.#values.has(name))
        this.#values.set(name, h("input", { spellcheck: "false", autocomplete: "off", onchange }));
      return h("label", null, h("code", null, name), this.#values.get(name));
    };
    fill(this.#parameters, parameterNames(this.editor.text).map(field));
  }

  #valuesFor(text) {
    const pairs = parameterNames(text).map((name) => [name, this.#values.get(name)?.value]);
    return new Map(pairs.filter(([, value]) => value));
  }

  #requireValues(text) {
    const values = this.#valuesFor(text);
    const missing = parameterNames(text).find((name) => !values.has(name));
    if (missing === undefined) return values;
    this.#values.get(missing)?.focus();
    throw new Error(`There is no value for \${${missing}}.`);
  }

  #debugged() {
    return { sql: this.editor.text, parameters: Object.fromEntries(this.#valuesFor(this.editor.text)) };
  }

  /** While the debug panel is open, no key or button runs the script for real. */
  #run() {
    if (this.#debugger.isOpen) return this.#debug();
    const chosen = this.editor.chosen;
    if (!chosen.text.trim()) return;
    this.#start(async (output, signal) => {
      const { text, origin } = substituted(chosen.text, this.#requireValues(chosen.text));
      try {
        await (this.live.checked ? runLive : runOnce)(text, output, signal);
      } catch (error) {
        if (error.place !== undefined) error.place = chosen.start + origin(error.place);
        throw error;
      }
    });
  }

  #debug() {
    const { text } = this.editor;
    this.#start(async (output, signal) => {
      this.#requireValues(text);
      try {
        await this.#debugger.run(output, signal);
      } catch (error) {
        if (error.line) error.place = startOfLine(text, error.line);
        throw error;
      }
    });
  }

  /** Whatever is still running is cancelled. */
  async #start(work) {
    this.#running?.abort();
    const running = (this.#running = new AbortController());
    const [output, { text }, start] = [new Output(), this.editor, performance.now()];
    const tell = (words) => refresh(this.#status, `${words} ${duration((performance.now() - start) / 1000)}`);
    const ticking = setInterval(() => tell("Running for"), 1000);
    fill(this.#failure);
    fill(this.#results, output.element);
    refresh(this.#status, "Running…");
    this.editor.mark(null);
    this.#cancel.hidden = false;
    let failure = null;
    await work(output, running.signal).catch((error) => (failure = error));
    clearInterval(ticking);
    monitor.hurry();
    if (this.#running !== running) return;
    this.#running = null;
    this.#cancel.hidden = true;
    tell(running.signal.aborted ? "Cancelled after" : failure ? "Failed after" : "Done in");
    if (failure && !running.signal.aborted) this.#showFailure(failure, text);
  }

  #showFailure(error, text) {
    const { place } = error;
    const isPlaced = place !== undefined && text === this.editor.text;
    const link =
      isPlaced &&
      h("button.quiet", { onclick: () => this.editor.goTo(place) }, `Go to ${lineAndColumn(text, place)}`);
    fill(this.#failure, problem(error, link));
    if (isPlaced) this.editor.mark(place);
  }
}

let workbench = null;
let arriving = null;

/** It is not run: that is left to the reader. */
export function openInEditor(text, { isLive }) {
  arriving = { text, isLive };
  location.assign("#/sql");
}

export function sqlPage(signal) {
  workbench ??= new Workbench();
  addEventListener("keydown", (event) => workbench.onKey(event), { signal });
  if (arriving) {
    const { text, isLive } = arriving;
    workbench.live.checked = isLive;
    queueMicrotask(() => workbench.editor.replace(text)); // Once it is on the page.
    arriving = null;
  }
  return workbench.element;
}
