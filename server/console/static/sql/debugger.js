// The panel that tries a script on a throwaway server, with uploaded files in place of its sources.

import { download, fill, h } from "../dom.js";
import { icon, problem } from "../parts/widgets.js";
import { events } from "../server.js";

const MOST_BYTES = 32 << 20;
const TIME_LIMITS = { 10: "10 s", 60: "1 min", 600: "10 min" };

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} has changed or cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

function optionsIn(text) {
  const pair = (line) => {
    const [, name, value] = /^\s*([^=\s]+)\s*=(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`The file option "${line}" is not NAME=VALUE.`);
    return [name, value];
  };
  return Object.fromEntries(
    text
      .split("\n")
      .filter((line) => line.trim())
      .map(pair),
  );
}

export class Debugger {
  #script;
  #search = null;
  #searched = null;
  #choosers = new Map();
  #sources = h("div.sources");
  #step = h("input", { type: "checkbox" });
  #limit = h(
    "select",
    null,
    Object.entries(TIME_LIMITS).map(([value, text]) => h("option", { value }, text)),
  );
  #options = h("textarea", {
    rows: 2,
    placeholder: "csv.date-order=dmy",
    "aria-label": "File options",
    spellcheck: "false",
  });

  /** `script` gives the present { sql, parameters }. */
  constructor(script) {
    this.#script = script;
    this.element = h(
      "aside.debugger",
      { hidden: true, "aria-label": "Debug run" },
      h(
        "p.note",
        null,
        "The script runs on an empty, throwaway server, and no real sink is touched. A source without a file is read for real.",
      ),
      this.#sources,
      h("details", null, h("summary", null, "How to read the files"), this.#options),
      h(
        "div.bar",
        null,
        h("label", null, this.#step, "Row by row"),
        h("label", null, "At most", this.#limit),
      ),
    );
  }

  get isOpen() {
    return !this.element.hidden;
  }

  toggle() {
    this.element.hidden = this.isOpen;
    this.findSources();
  }

  /** Lists the script's sources, if the panel is open and the script has changed. */
  async findSources() {
    const script = this.#script();
    if (!this.isOpen || JSON.stringify(script) === this.#searched) return;
    this.#searched = JSON.stringify(script);
    this.#search?.abort();
    const { signal } = (this.#search = new AbortController());
    if (this.#choosers.size === 0)
      fill(this.#sources, h("p.note", null, "Looking for the script's sources…"));
    try {
      const found = await Array.fromAsync(events("console/template", script, signal));
      const sources = found.filter((each) => each.type === "source");
      const chooser = (name) =>
        this.#choosers.get(name) ?? h("input", { type: "file", "aria-label": `File for ${name}` });
      this.#choosers = new Map(sources.map(({ name }) => [name, chooser(name)]));
      const none = h("p.note", null, "The script makes no source table.");
      fill(this.#sources, sources.length ? sources.map((each) => this.#source(each)) : none);
    } catch (error) {
      if (signal.aborted) return;
      this.#searched = null;
      fill(this.#sources, problem(error));
    }
  }

  #source({ name, header }) {
    const save = () => download(`${name}.csv`, [header], "text/csv");
    const template = h("button.quiet", { onclick: save, title: header }, "Template");
    return h(
      "div.source",
      null,
      h("div.bar", null, icon("source"), h("b.spring", null, name), template),
      this.#choosers.get(name),
    );
  }

  async run(output, signal) {
    const files = [...this.#choosers].flatMap(([name, { files }]) =>
      files.length ? [[name, files[0]]] : [],
    );
    if (files.reduce((size, [, file]) => size + file.size, 0) > MOST_BYTES) {
      throw new Error("The files are over 32 MB together. Use `tidewell debug` for larger ones.");
    }
    const mock = async ([name, file]) => [name, { name: file.name, data: await base64Of(file) }];
    const trial = {
      ...this.#script(),
      mocks: Object.fromEntries(await Promise.all(files.map(mock))),
      options: optionsIn(this.#options.value),
      seconds: Number(this.#limit.value),
      step: this.#step.checked,
    };
    for await (const event of events("console/debug", trial, signal)) output.take(event);
  }
}
