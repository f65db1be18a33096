// The objects as boxes, and the flow of rows between them as lines.

import { fill, h, refresh, svg } from "../dom.js";
import { counted, rate, short } from "../format.js";
import { isInTrouble, lagOf, linkTo } from "../objects.js";
import { layout, NODE } from "./layout.js";
import { badge, icon, sparkline } from "./widgets.js";

const MOST_NODES = 300;
const LEAST_ZOOM = 0.75;
const PADDING = 16; // As in graph.css.

function summary(object) {
  const { kind, state, rows, connector, errors } = object;
  if (state === "filling") return badge(state, `filling ${Math.floor(100 * object.progress)}%`);
  if (state && state !== "ready" && state !== "running") return badge(state);
  if (errors) return badge("failing", counted(errors, "error"));
  if (lagOf(object)) return `lag ${lagOf(object)}`;
  if (rows == null)
    return kind === "source" && !state && !object.count ? "not started" : (state ?? connector);
  return `${short(rows)} row${rows === 1 ? "" : "s"}`;
}

function contents(object) {
  const kind = object.kind === "source" ? object.connector : object.kind;
  return [
    h("div", null, icon(object.kind), h("b", null, object.label), h("small", null, kind)),
    h(
      "div",
      null,
      h("span", null, summary(object)),
      object.rate > 0 ? h("span.rate", null, rate(object.rate)) : object.state !== "filling" && "idle",
    ),
    sparkline(object.history.slice(-40)),
  ];
}

export class Graph {
  #shape = "";
  #width = 0;
  #boxes = new Map();
  #edges = [];
  #canvas = h("div.canvas");
  #apart = h("div.apart");
  #note = h("p.note");
  element = h("div.graph", null, this.#canvas, this.#apart, this.#note);

  constructor() {
    new ResizeObserver(() => requestAnimationFrame(() => this.#fit())).observe(this.element);
  }

  show(all) {
    const objects = all.slice(0, MOST_NODES);
    const byOid = new Map(objects.map((each) => [each.oid, each]));
    const edges = objects.flatMap(({ oid, inputs }) =>
      inputs.filter((input) => byOid.has(input.oid)).map((input) => ({ from: input.oid, to: oid })),
    );
    const shape = JSON.stringify([[...byOid.keys()], edges]);
    if (shape !== this.#shape) this.#build(objects, edges);
    this.#shape = shape;
    for (const object of objects) {
      const box = this.#boxes.get(object.oid);
      box.title = object.label;
      box.classList.toggle("troubled", isInTrouble(object));
      refresh(box, contents(object));
    }
    for (const { from, to, line } of this.#edges) {
      line.classList.toggle("flowing", byOid.get(from).rate > 0 && byOid.get(to).state !== "stopped");
    }
    refresh(
      this.#note,
      all.length > MOST_NODES && `The first ${MOST_NODES} of ${all.length}. Filter to see others.`,
    );
  }

  #build(objects, edges) {
    const { corners, paths, width, height } = layout(edges);
    this.#edges = paths.map((edge) => ({
      ...edge,
      line: svg("g", null, svg("path", { d: edge.path }), svg("path", { d: edge.path, class: "flow" })),
    }));
    this.#boxes = new Map(
      objects.map((object) => [object.oid, this.#newBox(object, corners.get(object.oid))]),
    );
    const boxes = (isLinked) =>
      [...this.#boxes].filter(([oid]) => corners.has(oid) === isLinked).map(([, box]) => box);
    const lines = svg(
      "svg",
      { width, height, "aria-hidden": "true" },
      this.#edges.map((edge) => edge.line),
    );
    fill(
      this.#canvas,
      lines,
      boxes(true).sort((a, b) => parseFloat(a.style.left) - parseFloat(b.style.left)),
    );
    fill(this.#apart, boxes(false));
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    this.#canvas.hidden = corners.size === 0;
    this.#width = width;
    this.#fit();
  }

  #newBox(object, corner) {
    const light = (isOn) => () => {
      for (const { from, to, line } of this.#edges)
        line.classList.toggle("lit", isOn && [from, to].includes(object.oid));
    };
    return h("a.node", {
      href: linkTo(object),
      class: object.kind,
      style: {
        width: `${NODE.width}px`,
        height: `${NODE.height}px`,
        ...(corner && { left: `${corner.x}px`, top: `${corner.y}px` }),
      },
      onmouseenter: light(true),
      onfocus: light(true),
      onmouseleave: light(false),
      onblur: light(false),
    });
  }

  #fit() {
    const room = this.element.clientWidth - 2 * PADDING;
    this.#canvas.style.zoom = Math.max(Math.min(room / (this.#width || 1), 1), LEAST_ZOOM);
  }
}
