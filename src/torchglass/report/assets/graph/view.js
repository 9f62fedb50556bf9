// Builds the graph viewer: the canvas with its search box, buttons and keys, and the facts about a node.

import { definitions, fill, h, iconButton, isShortcut } from "../common/dom.js";
import { highlight } from "../common/highlight.js";
import { GraphCanvas } from "./canvas.js";
import { keyOf } from "./key.js";

const MOST_CHIPS = 24;

export class GraphView {
  /** `onSelect(node)` is called with the node that the reader has come to, or with undefined. */
  constructor(graph, onSelect) {
    Object.assign(this, { graph, onSelect, matches: [] });
    const canvas = new GraphCanvas(graph, (number) => this.choose(number));
    this.canvas = canvas;
    canvas.element.addEventListener("keydown", (event) => this.pressed(event));
    this.tally = h("span.tally");
    this.box = h("input", {
      type: "search",
      placeholder: `Find in ${graph.nodes.length.toLocaleString("en")} nodes`,
      "aria-label": "Find a node",
      oninput: () => this.find(),
      onkeydown: (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1),
    });
    const tools = h(
      "div.tools",
      graph.groups.length > 1 && [
        h("button", { onclick: () => canvas.openAll(true) }, "Open all"),
        h("button", { onclick: () => canvas.openAll(false) }, "Close all"),
      ],
      iconButton("minus", "Zoom out (-)", () => canvas.camera.zoom(0.8)),
      iconButton("plus", "Zoom in (+, or Ctrl and the wheel)", () => canvas.camera.zoom(1.25)),
      iconButton("fit", "Show all (0)", () => canvas.camera.fit(canvas.scene)),
    );
    this.element = h("div.graph", canvas.element, h("div.finder", this.box, this.tally), tools, keyOf(graph));
  }

  choose(number) {
    this.canvas.select(number);
    this.onSelect(this.graph.nodes[number]);
  }

  chooseWhere(test) {
    const number = this.graph.nodes.findIndex(test);
    this.choose(number < 0 ? null : number);
  }

  find() {
    const words = this.box.value.toLowerCase().split(/\s+/).filter(Boolean);
    this.searchTexts ??= this.graph.nodes.map((node) =>
      [node.name, node.label, node.path, node.type, node.module, this.graph.places[node.place]?.label]
        .join(" ")
        .toLowerCase(),
    );
    const isMatch = (text) => words.length && words.every((word) => text.includes(word));
    this.markWhere((_, number) => isMatch(this.searchTexts[number]));
  }

  /** Marks the nodes of an operator. Enter then steps through them. */
  findOperator(label) {
    this.box.value = label;
    this.box.focus();
    this.markWhere((node) => node.label === label);
  }

  markWhere(test) {
    this.matches = this.graph.nodes.flatMap((node, number) => (test(node, number) ? [number] : []));
    this.canvas.mark(this.matches);
    fill(this.tally, this.box.value.trim() && `${this.matches.length} found`);
  }

  step(by) {
    const { length } = this.matches;
    if (!length) return;
    const now = this.matches.indexOf(this.canvas.selected);
    const at = now < 0 ? 0 : (now + by + length) % length;
    this.choose(this.matches[at]);
    fill(this.tally, `${at + 1} of ${length}`);
  }

  pressed(event) {
    const { camera, scene, selected, users, parents } = this.canvas;
    const walk = (number) => (selected == null ? this.choose(0) : this.graph.nodes[number] && this.choose(number));
    const action = {
      ArrowUp: () => walk(this.graph.nodes[selected]?.inputs.at(-1)),
      ArrowDown: () => walk(users[selected]?.[0]),
      ArrowLeft: () => walk(selected - 1),
      ArrowRight: () => walk(selected + 1),
      Enter: () => selected != null && this.toggleAround(selected, parents),
      Escape: () => this.choose(null),
      "+": () => camera.zoom(1.25),
      "=": () => camera.zoom(1.25),
      "-": () => camera.zoom(0.8),
      0: () => camera.fit(scene),
      f: () => this.box.focus(),
    }[event.key];
    if (action && isShortcut(event)) {
      event.preventDefault();
      action();
    }
  }

  /** Closes the group of a node that shows, or opens the one that hides it. */
  toggleAround(number, parents) {
    const { item } = this.canvas.boxFor(number);
    const group = item < 0 ? ~item : parents.get(item);
    if (group) this.canvas.toggle(group);
  }

  /** Returns the panel about a node. `linkTo(place)` may turn its line of source into a link. */
  facts(node, text, linkTo = (place) => place.label) {
    const place = this.graph.places[node.place];
    const chip = (number) => h("button.chip", { onclick: () => this.choose(number) }, this.nameOf(number));
    const chips = (numbers) =>
      numbers.length > 0 &&
      h("div.chips", numbers.slice(0, MOST_CHIPS).map(chip), numbers[MOST_CHIPS] && `of ${numbers.length}`);
    const rows = {
      Type: node.type && h("code.type", node.type),
      Module: node.module && h("code", node.module),
      Source: place && [linkTo(place), h("code.quote", highlight(place.code, "python"))],
      Inputs: chips(node.inputs),
      "Used by": chips(this.canvas.users[this.graph.nodes.indexOf(node)]),
    };
    const code = text && h("pre", highlight(text.slice(0, 600), "fx"));
    return h("section.facts", h("h2", node.path ?? node.name), code, definitions(rows));
  }

  nameOf(number) {
    const node = this.graph.nodes[number];
    return node.kind === "input" ? node.label : node.name;
  }
}
