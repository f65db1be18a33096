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
    .map((tokens) => ({ tokens, start: tokens[0].start, text: script.slice(tokens[0].start, tokens.at(-1).end) }));
}

export const isQuery = ({ tokens }) =>
  QUERY_STARTS.includes(tokens[0].word) && !tokens.some((token) => WRITES.includes(token.word));

export const isSetting = ({ tokens }) => ["set", "reset"].includes(tokens[0].word);

export const isFeed = ({ tokens }) => tokens[0].word === "subscribe";

function sortKey(tokens, columns) {
  const words = tokens.map((token) => token.word);
  const isDescending = words.includes("desc");
  const nullsFirst = words.includes("nulls") ? words.includes("first") : isDescending;
  const stop = words.findIndex((word, at) => at > 0 && ["asc", "desc", "nulls"].includes(word));
  const subject = stop < 0 ? tokens : tokens.slice(0, stop);
  const isName = subject.every((token, at) => at % 2 === 0 || token.word === ".");
  const isCall = subject[1]?.word === "(" && subject.slice(2, -1).every((token) => token.depth > 0);
  const { kind, word, text } = (isName ? subject.at(-1) : isCall && subject[0]) || {};
  const name = kind === "name" ? text.slice(1, -1).replaceAll('""', '"') : word;
  const places = columns.flatMap((column, at) => ((kind === "number" ? at + 1 === Number(text) : column.name === name) ? [at] : []));
  return places.length === 1 ? { at: places[0], isDescending, nullsFirst } : null;
}

/** A feed has no order, so the page applies the query's ORDER BY. Null if that names other than its columns. */
export function orderOf({ tokens }, columns) {
  const outermost = (token, ...words) => token.depth === 0 && words.includes(token.word);
  const start = tokens.findIndex((token) => outermost(token, "order"));
  if (start < 0) return [];
  const items = [[]];
  for (const token of tokens.slice(start + 2)) {
    if (outermost(token, "limit", "offset", "fetch")) break;
    if (outermost(token, ",")) items.push([]);
    else items.at(-1).push(token);
  }
  const keys = items.map((item) => sortKey(item, columns));
  return keys.includes(null) ? null : keys;
}
