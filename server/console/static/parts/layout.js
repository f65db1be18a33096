// Places a directed graph in columns, inputs to the left, with few crossings (after Sugiyama).

export const NODE = { width: 196, height: 66 };
const GAP = { x: 56, y: 16 };
const LANE = 6; // The height of an edge that passes through a column.
const SWEEPS = 4;

/** The longest path to each node. A cycle is cut at the node that has waited longest. */
function depths(ids, edges) {
  const depth = new Map(ids.map((id) => [id, 0]));
  const waiting = new Map(depth);
  const readers = new Map(ids.map((id) => [id, []]));
  for (const { from, to } of edges) {
    readers.get(from).push(to);
    waiting.set(to, waiting.get(to) + 1);
  }
  const ready = ids.filter((id) => waiting.get(id) === 0);
  while (waiting.size) {
    const id = ready.pop() ?? waiting.keys().next().value;
    waiting.delete(id);
    for (const reader of readers.get(id).filter((each) => waiting.has(each))) {
      depth.set(reader, Math.max(depth.get(reader), depth.get(id) + 1));
      waiting.set(reader, waiting.get(reader) - 1);
      if (waiting.get(reader) === 0) ready.push(reader);
    }
  }
  return depth;
}

/** Moves each box towards its neighbours on one side, without overlap. */
function align(column, side) {
  for (const box of column) {
    const others = box[side];
    box.wish = others.length
      ? others.reduce((sum, other) => sum + other.middle, 0) / others.length
      : box.middle;
  }
  column.sort((a, b) => a.wish - b.wish);
  // Boxes that would overlap form a block, which sits at the mean of their wishes.
  const blocks = [];
  for (const box of column) {
    let block = { boxes: [box], top: box.wish - box.height / 2, height: box.height + GAP.y };
    while (blocks.length && blocks.at(-1).top + blocks.at(-1).height > block.top) {
      const above = blocks.pop();
      const share = block.boxes.length / (above.boxes.length + block.boxes.length);
      above.top += (block.top - above.height - above.top) * share;
      above.height += block.height;
      for (const each of block.boxes) above.boxes.push(each);
      block = above;
    }
    blocks.push(block);
  }
  for (let { top, boxes } of blocks) {
    for (const box of boxes) {
      box.middle = top + box.height / 2;
      top += box.height + GAP.y;
    }
  }
}

/** The edges of each connected part. */
function parts(edges) {
  const leaders = new Map();
  const leader = (id) => (leaders.has(id) ? leader(leaders.get(id)) : id);
  for (const { from, to } of edges) if (leader(from) !== leader(to)) leaders.set(leader(to), leader(from));
  return Map.groupBy(edges, (edge) => leader(edge.from)).values();
}

function layoutPart(edges, y) {
  const ids = [...new Set(edges.flatMap(({ from, to }) => [from, to]))];
  const depth = depths(ids, edges);
  const columns = [];
  const newBox = (at, height) => {
    const box = { x: at * (NODE.width + GAP.x), height, middle: 0, before: [], after: [] };
    (columns[at] ??= []).push(box);
    return box;
  };
  const boxes = new Map(ids.map((id) => [id, newBox(depth.get(id), NODE.height)]));
  const lanes = new Map(); // The edges from one node share theirs.
  const routes = edges.map(({ from, to }) => {
    const route = [boxes.get(from)];
    for (let at = depth.get(from) + 1; at < depth.get(to); at++) {
      if (!lanes.has(`${from} ${at}`)) lanes.set(`${from} ${at}`, newBox(at, LANE));
      route.push(lanes.get(`${from} ${at}`));
    }
    route.push(boxes.get(to));
    route.slice(1).forEach((box, at) => {
      box.before.push(route[at]);
      route[at].after.push(box);
    });
    return route;
  });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    columns.toReversed().forEach((column = []) => align(column, "after"));
    columns.slice(1).forEach((column) => align(column, "before"));
  }
  const all = columns.flat();
  const top = all.reduce((least, box) => Math.min(least, box.middle - box.height / 2), Infinity);
  for (const box of all) box.middle = Math.round(box.middle - top + y);
  const path = ([first, ...rest]) => {
    const curves = rest.map(({ x, middle }, at) => {
      const before = rest[at - 1] ?? first;
      const start = before.x + NODE.width;
      return `H${start}C${start + GAP.x / 2} ${before.middle} ${x - GAP.x / 2} ${middle} ${x} ${middle}`;
    });
    return `M${first.x + NODE.width} ${first.middle}${curves.join("")}`;
  };
  return {
    corners: [...boxes].map(([id, box]) => [id, { x: box.x, y: box.middle - NODE.height / 2 }]),
    paths: edges.map((edge, at) => ({ ...edge, path: path(routes[at]) })),
    right: columns.length * (NODE.width + GAP.x) - GAP.x,
    bottom: all.reduce((most, box) => Math.max(most, box.middle + box.height / 2), 0),
  };
}

/** Gives each node's corner, each edge with its SVG path, and the size of the whole. */
export function layout(edges) {
  const placed = [];
  for (const part of parts(edges))
    placed.push(layoutPart(part, placed.length ? placed.at(-1).bottom + GAP.y : 0));
  return {
    corners: new Map(placed.flatMap((part) => part.corners)),
    paths: placed.flatMap((part) => part.paths),
    width: Math.max(0, ...placed.map((part) => part.right)),
    height: placed.at(-1)?.bottom ?? 0,
  };
}
