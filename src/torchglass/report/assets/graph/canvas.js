// Draws a graph as SVG. Only what is in view is in the document, and from afar the nodes are one shape.

import { fill, svg } from "../common/dom.js";
import { Camera } from "./camera.js";
import { arrange, BOX_HEIGHT, HEADER, pathOf, pathThrough } from "./geometry.js";

const FIRST_SIGHT = 48; // Groups start open while no more than so many boxes show.
const LEGIBLE = 0.3;
const MOST_TRACED = 40;

const overlap = (a, b) =>
  a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
const outline = ({ x, y, width, height }) => `M${x} ${y}h${width}v${height}h${-width}z`;

export class GraphCanvas {
  /** `onSelect(number)` is called with the node that the reader clicks, or with null. */
  constructor(graph, onSelect) {
    Object.assign(this, { graph, onSelect, selected: null, marked: new Set(), parents: new Map() });
    for (const [number, group] of graph.groups.entries())
      for (const item of group.items) this.parents.set(item, number);
    this.users = graph.nodes.map(() => []);
    for (const [number, node] of graph.nodes.entries()) for (const input of node.inputs) this.users[input].push(number);
    this.changed = new Set(graph.nodes.flatMap((node, number) => (node.change ? this.groupsAround(number) : [])));
    this.layer = svg("g");
    this.element = svg("svg", { class: "canvas", tabindex: 0, role: "group", "aria-label": "Graph" }, this.layer);
    this.camera = new Camera(
      this.element,
      () => this.moved(),
      (event) => this.clicked(event),
    );
    this.setOpen(this.openAtFirst());
    new ResizeObserver(() => this.resized()).observe(this.element);
  }

  /** Returns the groups that start open. Whole levels open together, so that equal layers look equal. */
  openAtFirst() {
    const open = new Set();
    let level = [0];
    for (let shown = 0; level.length; ) {
      const items = level.flatMap((number) => this.graph.groups[number].items);
      if (open.size && shown + items.length > FIRST_SIGHT && shown > 4) break;
      shown += items.length - level.length;
      for (const number of level) open.add(number);
      level = items.filter((item) => item < 0).map((item) => ~item);
    }
    return open;
  }

  resized() {
    if (!this.isPlaced && this.camera.size.width) {
      this.isPlaced = true;
      const across = (this.camera.size.width - 48) / this.scene.width;
      this.camera.fit(this.scene, Math.min(0.8, Math.max(across, LEGIBLE + 0.01)));
      if (this.selected != null) this.camera.reveal(this.scene.boxes.get(this.selected));
    }
    this.moved();
  }

  setOpen(open) {
    this.open = open;
    this.scene = arrange(this.graph, open);
    this.draw();
  }

  openAll(yes) {
    this.setOpen(new Set(yes ? this.graph.groups.keys() : []));
    this.camera.fit(this.scene, 0.5);
  }

  /** Opens or closes a group. Its top stays where it is on the screen. */
  toggle(number) {
    const before = this.scene.boxes.get(~number);
    if (!this.open.delete(number)) this.open.add(number);
    this.setOpen(this.open);
    const after = this.scene.boxes.get(~number);
    const dx = before.x + before.width / 2 - after.x - after.width / 2;
    this.camera.pan(dx * this.camera.scale, (before.y - after.y) * this.camera.scale);
    if (!after.isOpen) this.camera.reveal(after);
  }

  /** Returns the groups that an item is in, innermost first. */
  groupsAround(item) {
    const group = this.parents.get(item);
    return group ? [group, ...this.groupsAround(~group)] : [];
  }

  /** Returns the box of a node, or of the closed group that hides it. */
  boxFor(item) {
    return this.scene.boxes.get(item) ?? this.boxFor(~this.parents.get(item));
  }

  select(number) {
    this.selected = number;
    const closed = number == null ? [] : this.groupsAround(number).filter((group) => !this.open.has(group));
    if (closed.length) this.setOpen(new Set([...this.open, ...closed]));
    if (number != null && this.isPlaced) this.camera.reveal(this.scene.boxes.get(number));
    this.draw();
  }

  /** Marks nodes, and the groups that they are in. */
  mark(numbers) {
    this.marked = new Set(numbers.flatMap((number) => [number, ...this.groupsAround(number).map((group) => ~group)]));
    this.draw();
  }

  clicked(event) {
    const item = Number(event.target.closest("[data-item]")?.dataset.item);
    if (item < 0) this.toggle(~item);
    else this.onSelect(Number.isNaN(item) ? null : item);
  }

  moved() {
    const { x, y, scale, view } = this.camera;
    this.layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    const { area, isLegible } = this.drawn;
    const across = view.x >= area.x && view.x + view.width <= area.x + area.width;
    const covered = across && view.y >= area.y && view.y + view.height <= area.y + area.height;
    if (!covered || isLegible !== scale > LEGIBLE) this.draw();
  }

  draw() {
    const { x, y, width, height } = this.camera.view;
    const area = { x: x - width / 3, y: y - height / 3, width: (width * 5) / 3, height: (height * 5) / 3 };
    const isLegible = this.camera.scale > LEGIBLE;
    this.drawn = { area, isLegible };
    const boxes = [...this.scene.boxes.values()].filter((box) => overlap(box, area));
    const edges = this.scene.edges.filter((edge) => overlap(edge, area));
    const incident = this.scene.edges.filter((edge) => edge.ends?.includes(this.selected));
    const closed = boxes.filter((box) => !box.isOpen);
    const shape = (kind, parts) => svg("path", { class: kind, d: parts.join("") });
    const frames = boxes.filter((box) => box.isOpen && (isLegible || box.height * this.camera.scale > 24));
    fill(
      this.layer,
      frames.map((box) => this.frame(box)),
      shape("edges", edges.filter((edge) => !edge.isBundle).map(pathOf)),
      shape("bundles", edges.filter((edge) => edge.isBundle).map(pathOf)),
      shape("arrows", isLegible ? edges.map((edge) => edge.arrow) : []),
      shape(
        "incident",
        incident.map((edge) => pathOf(edge) + edge.arrow),
      ),
      shape("traced", this.traced(incident)),
      isLegible
        ? closed.map((box) => (box.item < 0 ? this.closedGroup(box) : this.node(box)))
        : [
            shape("afar", closed.map(outline)),
            shape("afar marked", closed.filter((box) => this.stateOf(box)).map(outline)),
          ],
    );
  }

  /** Returns the selected node's edges that are otherwise stubs, or that pass a group's border. */
  traced(incident) {
    if (this.selected == null) return [];
    const ends = [
      ...this.graph.nodes[this.selected].inputs.map((input) => [input, this.selected]),
      ...this.users[this.selected].map((user) => [this.selected, user]),
    ];
    const stop = (box, y) => ({ x: box.x + box.width / 2, top: y, bottom: y });
    return ends
      .slice(0, MOST_TRACED)
      .map((pair) => pair.map((item) => this.boxFor(item)))
      .filter(([from, to]) => from !== to && !incident.some(({ ends }) => ends[0] === from.item && ends[1] === to.item))
      .map(([from, to]) => pathThrough([stop(from, from.y + from.height), stop(to, to.y)]));
  }

  stateOf({ item }) {
    if (item === this.selected) return "selected";
    if (this.marked.has(item)) return "marked";
    const neighbours = this.selected == null ? [] : [this.graph.nodes[this.selected].inputs, this.users[this.selected]];
    return neighbours.some((numbers) => numbers.includes(item)) ? "neighbour" : "";
  }

  box(box, kind, attributes, ...children) {
    const placed = { class: `${kind} ${this.stateOf(box)}`, transform: `translate(${box.x} ${box.y})`, ...attributes };
    return svg("g", placed, svg("rect", { width: box.width, height: box.height, rx: 8 }), children);
  }

  frame(box) {
    const group = this.graph.groups[~box.item];
    const header = svg(
      "g",
      { class: "header", "data-item": box.item, "data-group": group.label },
      svg("rect", { width: box.width, height: HEADER, rx: 8 }),
      svg("path", { class: "chevron", d: "M11 12l4 4 4-4" }),
      svg("text", { class: "title", x: 26, y: 18 }, group.label),
    );
    return this.box(box, `frame ${group.part ? "part" : ""}`, null, header);
  }

  closedGroup(box) {
    const group = this.graph.groups[~box.item];
    return this.box(
      box,
      `group ${group.part ? "part" : ""} ${this.changed.has(~box.item) ? "changed" : ""}`,
      { "data-item": box.item, "data-group": group.label },
      svg("path", { class: "chevron", d: "M13 17l4 4-4 4" }),
      svg("text", { class: "title", x: 28, y: 18 }, group.label),
      svg("text", { class: "about", x: 28, y: 33 }, group.about),
    );
  }

  node(box) {
    const node = this.graph.nodes[box.item];
    const place = this.graph.places[node.place];
    const isReturned = this.users[box.item].some((user) => this.graph.nodes[user].kind === "output");
    return this.box(
      box,
      `node is-${node.kind} ${node.change ?? ""}`,
      { "data-item": box.item, "data-node": node.name },
      svg("title", node.name, isReturned && ", which the graph returns"),
      svg("text", { class: "title", x: 12, y: node.type || place ? 18 : 25 }, node.label),
      svg("text", { class: "type", x: 12, y: 33 }, node.type),
      place && svg("text", { class: "about place", x: box.width - 12, y: 33 }, place.label),
      isReturned && svg("circle", { class: "returned", cx: box.width - 10, cy: BOX_HEIGHT, r: 3.5 }),
    );
  }
}
