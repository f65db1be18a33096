// Where a script's statements begin and end, and the little that the editor must know of them.

import { tokenize } from "./tokens.js";

const QUERY_STARTS = ["select", "table", "values", "with", "("];
const WRITES = ["insert", "update", "delete", "merge", "into"];

/** Each has its text, where that starts, and its tokens without spaces and comments. */
export function statementsOf(script) {
  const groups = [[]];
  let depth = 0;
  for (const token of tokenize(script)) {
    if (token.word === ")") depth--;
    if (token.word === ";" && depth <= 0) groups.push([]);
    else if (token.kind !== "space" && token.kind !== "comment") {
      groups.at(-1).push({ ...token, depth, text: script.slice(token.start, token.end) });
    }
    if (token.word === "(") depth++;
  }
  return groups
    .filter((tokens) => tokens.length > 0)
    .map((tokens) => ({
      tokens,
      start: tokens[0].start,
      text: script.slice(tokens[0].start, tokens.at(-1).end),
    }));
}

export const isQuery = ({ tokens }) =>
  QUERY_STARTS.includes(tokens[0].word) && !tokens.some((token) => WRITES.includes(token.word));

export const isSetting = ({ tokens }) => ["set", "reset"].includes(tokens[0].word);

export const isFeed = ({ tokens }) => tokens[0].word === "subscribe";

const isOutermost = (token, words) => token.depth === 0 && words.includes(token.word);

const spelling = (tokens) => tokens.map((token) => token.word || token.text).join(" ");

/** The tokens of each item of the list that follows the words `opening`. */
function listAfter(tokens, opening, closers) {
  const start = tokens.findIndex((token) => isOutermost(token, [opening[0]]));
  if (start < 0) return [];
  const items = [[]];
  for (const token of tokens.slice(start + opening.length)) {
    if (isOutermost(token, closers)) break;
    if (isOutermost(token, [","])) items.push([]);
    else items.at(-1).push(token);
  }
  return items;
}

/** The column that an item of ORDER BY numbers, names or repeats, or -1. */
function placeOf(subject, columns, outputs) {
  const { kind, word, text } = subject.at(-1) ?? {};
  if (subject.length === 1 && kind === "number") return Number(text) - 1;
  const name = kind === "name" ? text.slice(1, -1).replaceAll('""', '"') : word;
  const named = columns.findIndex((column) => column.name === name);
  if (subject.length === 1 && named >= 0) return named;
  const unaliased = (output) => (output.at(-2)?.word === "as" ? output.slice(0, -2) : output);
  const repeated = outputs.findIndex((output) => spelling(unaliased(output)) === spelling(subject));
  if (repeated >= 0 && outputs.length === columns.length) return repeated;
  const isUnique = columns.findLastIndex((column) => column.name === name) === named;
  return subject.length === 3 && subject[1].word === "." && isUnique ? named : -1;
}

/** A feed has no order, so the page applies the query's ORDER BY. Null if that is not by its columns. */
export function orderOf({ tokens }, columns) {
  const outputs = listAfter(tokens, ["select"], ["from"]);
  const keys = listAfter(tokens, ["order", "by"], ["limit", "offset", "fetch"]).map((item) => {
    const stop = item.findIndex((token) => isOutermost(token, ["asc", "desc", "nulls"]));
    const words = stop < 0 ? [] : item.slice(stop).map((token) => token.word);
    const isDescending = words.includes("desc");
    const nullsFirst = words.includes("nulls") ? words.includes("first") : isDescending;
    return { at: placeOf(stop < 0 ? item : item.slice(0, stop), columns, outputs), isDescending, nullsFirst };
  });
  return keys.every((key) => key.at in columns) ? keys : null;
}
