// SQL known only by its words: enough to colour it and to find where statements end.

const KEYWORDS = new Set(
  `add all alter analyze and any as asc begin between by call cascade case cast check close column commit
  conflict constraint copy create cross cursor declare default delete desc descriptor distinct do drop else
  emit end except exists explain false fetch filter flush for foreign from full function grant group having if
  ilike in index inner insert intersect interval into is job jobs join key language lateral left like limit
  materialized model not null nulls offset on or order outer over partition primary recursive references
  refresh replace returning returns revoke right role rollback schema select set show sink source start stop
  subscribe subscription table temporary then to true truncate union unique update using values view watermark
  when where window with`.split(/\s+/),
);
const START = new RegExp(
  [
    String.raw`(?<space>\s+)`,
    String.raw`(?<comment>--.*|/\*)`,
    String.raw`(?<parameter>\$\{[\p{L}\p{N}_.\-]+\})`,
    String.raw`(?<string>[eE]?'|\$(?:[\p{L}_][\p{L}\p{N}_]*)?\$)`,
    '(?<name>["`])',
    String.raw`(?<number>\d+\.?\d*(?:[eE][+\-]?\d+)?)`,
    String.raw`(?<word>[\p{L}_][\p{L}\p{N}_$]*)`,
    "(?<sign>[^])",
  ].join("|"),
  "uy",
);
const KINDS = ["space", "comment", "parameter", "string", "name", "number", "word", "sign"];

function endOfComment(text, from) {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1, mark; (mark = marks.exec(text));) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return marks.lastIndex;
  }
  return text.length;
}

function endOfQuoted(text, from, opening) {
  if (opening[0] === "$") {
    const found = text.indexOf(opening, from);
    return found < 0 ? text.length : found + opening.length;
  }
  const quote = opening.at(-1);
  for (let at = from; at < text.length; at++) {
    if (text[at] === "\\" && opening.length > 1) at++;
    else if (text[at] === quote && text[++at] !== quote) return at;
  }
  return text.length;
}

/** Each has a kind, a start and an end. A word also has its lower-case form, and a sign itself, as `word`. */
export function tokenize(text) {
  const tokens = [];
  for (let start = 0, end; start < text.length; start = end) {
    START.lastIndex = start;
    const { 0: opening, groups } = START.exec(text);
    const kind = KINDS.find((each) => groups[each] !== undefined);
    end = start + opening.length;
    if (opening === "/*") end = endOfComment(text, end);
    else if (kind === "string" || kind === "name") end = endOfQuoted(text, end, opening);
    const word = kind === "word" || kind === "sign" ? opening.toLowerCase() : "";
    tokens.push({ kind: KEYWORDS.has(word) ? "keyword" : kind, start, end, word });
  }
  return tokens;
}

export const identifier = (name) => `"${name.replaceAll('"', '""')}"`;
