// SQL in colour.

import { h } from "../dom.js";
import { tokenize } from "./tokens.js";

const COLOURED = ["keyword", "string", "number", "comment", "parameter"];
const LONGEST_COLOURED = 30_000;

/** Nodes that spell the text. The token at `fault`, if that is given, is marked. */
export function highlighted(text, fault = null) {
  if (text.length > LONGEST_COLOURED) {
    if (fault === null) return [text];
    const end = fault + /^\w*/.exec(text.slice(fault + 1, fault + 100))[0].length + 1;
    return [text.slice(0, fault), h("mark", null, text.slice(fault, end)), text.slice(end)];
  }
  return tokenize(text).map(({ kind, start, end }) => {
    if (fault !== null && start <= fault && fault < end) return h("mark", null, text.slice(start, end));
    return COLOURED.includes(kind)
      ? h("span", { class: `sql-${kind}` }, text.slice(start, end))
      : text.slice(start, end);
  });
}
