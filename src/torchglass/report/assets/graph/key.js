// Builds the key of a graph. It explains only the colours and marks that the graph has.

import { h, svg } from "../common/dom.js";
import { BUNDLE, dots } from "./geometry.js";

const box = (kind) => svg("g", { class: kind }, svg("rect", { x: 1, y: 2, width: 16, height: 10, rx: 3 }));
const path = (kind, d) => svg("path", { class: kind, d });

export function keyOf({ nodes, groups }) {
  const has = (field, value) => nodes.some((node) => node[field] === value);
  const hasBundles = groups.some(({ joins }) => joins?.some((ports) => ports.includes(BUNDLE)));
  const entries = [
    [has("kind", "input"), box("is-input"), "input"],
    [has("kind", "constant"), box("is-constant"), "constant"],
    [has("kind", "operator"), box("is-operator"), "operator"],
    [has("kind", "output"), box("is-output"), "output"],
    [groups.length > 1, box("group"), "group"],
    [has("change", "added"), box("added"), "added or changed"],
    [has("change", "removed"), box("removed"), "removed"],
    [has("kind", "output"), svg("circle", { class: "returned", cx: 9, cy: 7, r: 3.5 }), "returned"],
    [groups.some(({ stubs }) => stubs.length), path("edges", dots(9, 1.5)), "more edges: select the node to see them"],
    [hasBundles, path("bundles", "M1 7h16"), "several values, to or from a group"],
  ];
  const entry = ([, sample, words]) => h("span", svg("svg", { class: "sample", viewBox: "0 0 18 14" }, sample), words);
  return h("div.key", entries.filter(([isThere]) => isThere).map(entry));
}
