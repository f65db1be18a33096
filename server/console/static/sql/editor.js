// A text area over a coloured copy of its text, with line numbers and a mark where an error is.

import { fill, h, setText } from "../dom.js";
import { highlighted } from "./highlight.js";

export class Editor {
  #area = h("textarea", {
    "aria-label": "SQL",
    placeholder: "SELECT …",
    spellcheck: "false",
    autocapitalize: "off",
    wrap: "off",
  });
  #colours = h("pre.sql", { "aria-hidden": "true" });
  #numbers = h("pre.numbers", { "aria-hidden": "true" });
  #onChange;
  element = h("div.editor", null, this.#numbers, h("div.sheet", null, this.#colours, this.#area));

  constructor(text, onChange) {
    this.#onChange = onChange;
    this.#area.value = text;
    this.#area.addEventListener("input", () => this.#changed());
    this.#area.addEventListener("keydown", (event) => this.#keepIndent(event));
    this.#paint(null);
  }

  get text() {
    return this.#area.value;
  }

  /** It can be undone, so what was there is not lost. */
  replace(text) {
    this.#area.focus();
    this.#area.select();
    document.execCommand("insertText", false, text);
  }

  /** The selection, or else everything. */
  get chosen() {
    const { selectionStart: start, selectionEnd: end } = this.#area;
    return start < end ? { start, text: this.text.slice(start, end) } : { start: 0, text: this.text };
  }

  mark(place) {
    this.#paint(place === null ? null : Math.min(place, this.text.trimEnd().length - 1));
    this.#colours.querySelector("mark")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  goTo(place) {
    this.#area.focus();
    this.#area.setSelectionRange(place, place);
    this.mark(place);
  }

  #changed() {
    this.#paint(null);
    this.#onChange();
  }

  #paint(fault) {
    fill(this.#colours, highlighted(this.text, fault), "\n");
    setText(
      this.#numbers,
      this.text
        .split("\n")
        .map((_, at) => at + 1)
        .join("\n"),
    );
  }

  #keepIndent(event) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
    const before = this.text.slice(0, this.#area.selectionStart);
    event.preventDefault();
    document.execCommand(
      "insertText",
      false,
      `\n${/^[ \t]*/.exec(before.slice(before.lastIndexOf("\n") + 1))[0]}`,
    );
  }
}
