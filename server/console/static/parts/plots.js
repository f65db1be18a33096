// Bars and lines, drawn to a size in pixels.

import { h, svg } from "../dom.js";
import { clipped, short } from "../format.js";

const BAR_PIXELS = 28;
const MARGIN = { left: 52, right: 16, top: 10, bottom: 24 };

/** Round numbers that reach from `low` to `high`. */
function ticks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough * 0.999);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: Math.min(Math.max(last - first, 1), 8) + 1 }, (_, at) => (first + at) * step);
}

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

export const barsThatFit = (height) => Math.max(Math.floor((height - 8) / BAR_PIXELS), 1);

/** Each item has a label, a value, and that value's text. */
export function bars(items, width, height) {
  const values = items.map((item) => item.value);
  const room = (texts) => 7.5 * Math.max(...texts.map((text) => text.length)) + 20;
  const labels = items.map((item) => clipped(item.label, Math.floor(width / 22)));
  const texts = items.map((item) => (item.text.length > 12 ? short(item.value) : item.text));
  const left = room(labels);
  const x = scale(Math.min(0, ...values), Math.max(0, ...values), left, width - room(texts));
  const bar = ({ label, value, text }, at) =>
    svg(
      "g",
      { transform: `translate(0 ${4 + at * BAR_PIXELS})` },
      svg("title", null, `${clipped(label, 200)}: ${clipped(text, 200)}`),
      svg("text", { class: "label", x: left - 10, y: 18, "text-anchor": "end" }, labels[at]),
      svg("rect", {
        x: x(Math.min(value, 0)),
        y: 5,
        width: Math.max(Math.abs(x(value) - x(0)), 1),
        height: 18,
        rx: 3,
      }),
      svg("text", { x: x(Math.max(value, 0)) + 8, y: 18 }, texts[at]),
    );
  return svg("svg", { class: "bars", width, height, role: "img", "aria-label": "Bar chart" }, items.map(bar));
}

/** Keeps the least and the greatest point under each pixel, so that a spike still shows. */
function thinned(points, x) {
  const pixels = new Map();
  for (const point of points) {
    const pixel = Math.round(x(point[0]));
    const [low, high] = pixels.get(pixel) ?? [point, point];
    pixels.set(pixel, [point[1] < low[1] ? point : low, point[1] > high[1] ? point : high]);
  }
  return [...pixels.values()]
    .flatMap(([low, high]) => (low === high ? [low] : [low, high]))
    .sort((a, b) => a[0] - b[0]);
}

/** `series` maps a name to points [x, y]. `name` gives the text for an x, knowing the whole span. */
export function lines(series, name, width, height) {
  const all = [...series.values()].flat();
  const extreme = (pick, at) => all.reduce((found, point) => pick(found, point[at]), all[0][at]);
  const [first, last] = [extreme(Math.min, 0), extreme(Math.max, 0)];
  const levels = ticks(Math.min(extreme(Math.min, 1), 0), Math.max(extreme(Math.max, 1), 0));
  const x = scale(first, last, MARGIN.left, width - MARGIN.right);
  const y = scale(levels[0], levels.at(-1), height - MARGIN.bottom, MARGIN.top);
  const level = (value) => [
    svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ];
  const mark = (anchor, at) => {
    const value = first + ((last - first) * at) / 2;
    return svg("text", { x: x(value), y: height - 6, "text-anchor": anchor }, name(value, last - first));
  };
  const line = (given, number) => {
    const kept = thinned(given, x);
    const points = kept.map((point) => `${x(point[0]).toFixed(1)},${y(point[1]).toFixed(1)}`).join(" ");
    const dot = ([at, value]) =>
      svg(
        "circle",
        { cx: x(at), cy: y(value), r: 3 },
        svg("title", null, `${name(at, last - first)}: ${value}`),
      );
    return svg(
      "g",
      { class: `series-${number}` },
      series.size === 1 &&
        svg("polygon", { points: `${x(kept[0][0])},${y(0)} ${points} ${x(kept.at(-1)[0])},${y(0)}` }),
      svg("polyline", { points }),
      kept.slice(kept.length > 40 ? -1 : 0).map(dot),
    );
  };
  return svg(
    "svg",
    { class: "lines", width, height, role: "img", "aria-label": "Line chart" },
    levels.map(level),
    (first === last ? ["start"] : ["start", "middle", "end"]).map(mark),
    [...series.values()].map(line),
  );
}

export const legend = (names) =>
  names.map((name, number) => h("span.key", { class: `series-${number}` }, clipped(name, 20)));
