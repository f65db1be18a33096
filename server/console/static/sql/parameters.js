// ${NAME} in a script, as `tidewell run` takes it: plain replacement, wherever it stands.

const PARAMETER = /\$\{([\p{L}\p{N}_.-]+)\}/gu;

export const parameterNames = (text) => [...new Set(Array.from(text.matchAll(PARAMETER), (each) => each[1]))];

/** The text with the values put in, and a function from a place in that to the place in what was typed. */
export function substituted(typed, values) {
  const origin = (place) => {
    let growth = 0;
    for (const { 0: written, 1: name, index } of typed.matchAll(PARAMETER)) {
      if (place < index + growth) break;
      if (place < index + growth + values.get(name).length) return index;
      growth += values.get(name).length - written.length;
    }
    return place - growth;
  };
  return { text: typed.replace(PARAMETER, (_, name) => values.get(name)), origin };
}
