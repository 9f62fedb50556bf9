// Works out where everything is, given which groups are open.
//
// Graphviz has placed each group's items as closed boxes in rows. An open group needs more room, so its row grows
// taller and the stretch of the x axis under it is widened. That keeps every order, so nothing comes to overlap.

export const BOX_HEIGHT = 42;
export const HEADER = 28;
/** In place of a port, for an edge that ends at a group's border. It meets the border at the side, clear of the ports. */
export const BUNDLE = -1;
const GAP = 28;
const PADDING = 14;
const [ENTRY, EXIT] = [-1, -2];

/** Returns a map of the x axis under which each box has the width that it needs. */
function stretching(boxes, sizes) {
  const grown = boxes
    .map(([, x, width], item) => ({ from: x - width / 2, to: x + width / 2, factor: sizes[item].width / width }))
    .filter((box) => box.factor > 1);
  const stops = [...new Set(grown.flatMap((box) => [box.from, box.to]))].sort((a, b) => a - b);
  const pieces = stops.slice(1).map((to, at) => {
    const covering = grown.filter((box) => box.from < to && box.to > stops[at]);
    return { from: stops[at], to, extra: Math.max(1, ...covering.map((box) => box.factor)) - 1 };
  });
  return (x) => pieces.reduce((sum, { from, to, extra }) => sum + extra * Math.max(0, Math.min(x, to) - from), x);
}

/** Returns the size of an open group, and the places of its items relative to its corner. */
function measure(graph, number, open) {
  const group = graph.groups[number];
  const sizes = group.items.map((item, at) =>
    item < 0 && open.has(~item) ? measure(graph, ~item, open) : { width: group.boxes[at][2], height: BOX_HEIGHT },
  );
  const stretch = stretching(group.boxes, sizes);
  const xs = [
    ...group.boxes.flatMap(([, x], at) => [stretch(x) - sizes[at].width / 2, stretch(x) + sizes[at].width / 2]),
    ...group.ports.filter((ports) => ports.length > 1).flatMap((ports) => ports.map(stretch)),
    ...new Set(group.edges.flatMap((edge) => edge.slice(2)).map(stretch)),
  ];
  const left = Math.min(...xs);
  const inner = Math.max(...xs) - left;
  const width = Math.max(inner + 2 * PADDING, number ? group.label.length * 7.6 + 48 : 0);
  const heights = [];
  for (const [at, [row]] of group.boxes.entries()) heights[row] = Math.max(heights[row] ?? 0, sizes[at].height);
  const [entries, exits] = group.ports;
  let y = number ? HEADER + (entries.length ? GAP - 8 : 4) : 0;
  const rows = [];
  for (const height of heights) {
    rows.push({ top: y, bottom: y + height });
    y += height + GAP;
  }
  const xOf = (x) => Math.max(PADDING, Math.min(stretch(x) - left + (width - inner) / 2, width - PADDING));
  const height = y - GAP + (exits.length ? GAP - 4 : PADDING);
  const placed = (ports) => (ports.length ? ports : [left]).map(xOf);
  return { width, height, sizes, rows, xOf, entries: placed(entries), exits: placed(exits) };
}

/** Returns a path down through each stop, which is {x, top, bottom}, with a curve from one to the next. */
export function pathThrough(stops) {
  const steps = stops.slice(1).map(({ x, top, bottom }, at) => {
    const from = stops[at];
    const middle = (from.bottom + top) / 2;
    return x === from.x ? `V${bottom}` : `C${from.x} ${middle} ${x} ${middle} ${x} ${top}V${bottom}`;
  });
  return `M${stops[0].x} ${stops[0].top}V${stops[0].bottom}${steps.join("")}`;
}

/** Returns an edge's path. It is made on demand, since most edges of a large graph never come into view. */
export function pathOf(edge) {
  edge.path ??= pathThrough(edge.stops);
  return edge.path;
}

/** An end below zero is a port of the frame. `out` and `into` number the ports of ends that are open groups. */
function edgeOf([tail, head, ...lanes], [out, into], boxes, frame, rows, xOf) {
  const [from, to] = [boxes[tail], boxes[head]];
  const portOf = (box, ports, number) => (number === BUNDLE && box.isOpen ? box.x + PADDING / 2 : ports?.[number]);
  const [exit, entry] = [portOf(from, from?.exits, out), portOf(to, to?.entries, into)];
  const isBundle = out === BUNDLE || into === BUNDLE;
  const first = from ? from.row : -1;
  const between = lanes.map((x, at) => ({
    x: xOf(x) + ((exit ?? entry) ? Math.min(5 * Math.max(out, into, 0), 20) : 0),
    ...rows[first + 1 + at],
  }));
  // An edge leaves and meets a closed box on the side that it is heading for, so that several do not merge.
  const towards = (box, x) => box.x + box.width / 2 + Math.tanh((x - box.x - box.width / 2) / 240) * box.width * 0.35;
  const start = from ? (exit ?? from.x + from.width / 2) : frame.entries[(ENTRY - tail) / 2];
  const end = to ? (entry ?? to.x + to.width / 2) : frame.exits[(EXIT - head) / 2];
  const stops = [
    from
      ? {
          x: exit ?? towards(from, between[0]?.x ?? end),
          top: from.y + from.height,
          bottom: rows[from.row].bottom,
        }
      : { x: start, top: frame.y, bottom: frame.y + HEADER - 6 },
    ...between,
    to
      ? { x: entry ?? towards(to, between.at(-1)?.x ?? start), top: rows[to.row].top - 5, bottom: to.y }
      : { x: end, top: frame.y + frame.height - 2, bottom: frame.y + frame.height },
  ];
  const xs = stops.map((stop) => stop.x);
  const [x, y, tip] = [Math.min(...xs), stops[0].top, stops.at(-1)];
  const arrow = to && !to.isOpen ? `M${tip.x - 3.5} ${tip.bottom - 6}h7l-3.5 6z` : "";
  return {
    x,
    y,
    width: Math.max(...xs) - x,
    height: tip.bottom - y,
    stops,
    arrow,
    isBundle,
    ends: [from?.item, to?.item],
  };
}

export const dots = (x, y) => `M${x} ${y}v2m0 2.5v2m0 2.5v2`;

/** Returns a few dots above or below a box, for an edge that is not drawn in full. */
function stubOf([tail, head], boxes) {
  const box = boxes[tail === ENTRY ? head : tail];
  const [x, y] = [box.x + 14, tail === ENTRY ? box.y - 13 : box.y + box.height + 2];
  return { x, y, width: 0, height: 11, path: dots(x, y), arrow: "" };
}

/** Returns {width, height, boxes, edges}. `boxes` maps each visible item to its rectangle, groups before items. */
export function arrange(graph, open) {
  const root = measure(graph, 0, open);
  const scene = { width: root.width, height: root.height, boxes: new Map(), edges: [] };
  const place = (number, size, frame, depth) => {
    const group = graph.groups[number];
    const rows = size.rows.map(({ top, bottom }) => ({ top: frame.y + top, bottom: frame.y + bottom }));
    const xOf = (x) => frame.x + size.xOf(x);
    const boxes = group.items.map((item, at) => {
      const [[row, centre], inner] = [group.boxes[at], size.sizes[at]];
      const { width, height } = inner;
      const box = { item, row, depth, x: xOf(centre) - width / 2, y: rows[row].top, width, height };
      scene.boxes.set(item, box);
      if (inner.rows) {
        Object.assign(box, {
          isOpen: true,
          entries: inner.entries.map((x) => box.x + x),
          exits: inner.exits.map((x) => box.x + x),
        });
        place(~item, inner, box, depth + 1);
      }
      return box;
    });
    for (const [at, edge] of group.edges.entries()) {
      scene.edges.push(edgeOf(edge, group.joins?.[at] ?? [0, 0], boxes, frame, rows, xOf));
    }
    for (const edge of group.stubs) scene.edges.push(stubOf(edge, boxes));
  };
  place(0, root, { x: 0, y: 0 }, 0);
  return scene;
}
