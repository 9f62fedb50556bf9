// Shows one stage of one variant in the graph viewer, with links from a node to its line and its kernels.

import { empty, fill, h, select } from "../common/dom.js";
import { count } from "../common/format.js";
import { unfolded } from "../common/listing.js";
import { go, note } from "../common/router.js";
import { linkTo, listingChoices } from "../common/run.js";
import { data, jsonOf, linesOf } from "../common/store.js";
import { GraphView } from "../graph/view.js";
import { hasGuesses, linksOf } from "../links/links.js";
import { guessNotice, limited, shareBar, spacer, stageNotice, toolbar, variantSelect, warnings } from "./parts.js";

const GUESSED = "Modules are inferred from the names of parameters.";
const HELP = [
  "Click a node for its type, source line and kernels. Click a group to open or close it.",
  "Drag or scroll to pan. Pinch, or hold Ctrl and scroll, to zoom. The arrow keys walk along the edges.",
];

const isMain = ({ key, kind }) => kind === "kernel" || /^(captured|forward|backward|post-grad)(-\d+)?$/.test(key);

async function counterparts(variant, listing, node) {
  const links = await linksOf(variant, (other) => other === listing || isMain(other));
  const selection = links.fromLine(listing, node.line);
  const inPanes = ({ key }, line) => linkTo(variant, "panes", { at: `${key}:${line}` });
  const others = variant.listings.filter((other) => other !== listing && isMain(other));
  const [calls, nodes] = [selection.calls, selection.nodes].map(
    (found) => new Map(others.flatMap((other) => (found.get(other)?.size ? [[other, found.get(other)]] : []))),
  );
  const chip = (other, [{ name, line }, strength]) => {
    const isKernel = other.kind === "kernel";
    const href = isKernel ? inPanes(other, line) : linkTo(variant, "graph", { stage: other.key, node: name });
    return h(`a.chip.${strength}`, { href, title: name, class: isKernel && "kernel" }, name);
  };
  const section = ([other, found]) => {
    const chips = limited([...found], 8, (pair) => chip(other, pair));
    return [h("h4", other.title), h("div.chips.inset", chips)];
  };
  return [
    hasGuesses({ nodes, calls }) && h("p.inset.muted", guessNotice(variant, "Dashed")),
    [...calls, ...nodes].map(section),
    h("p.facts", h("a", { href: inPanes(listing, node.line) }, "Show in the panes →")),
  ];
}

/** Lists the graph's operators, commonest first. Clicking one finds its nodes. */
function operatorCounts(view) {
  const calls = view.graph.nodes.filter((node) => node.kind === "call");
  const operators = [...Map.groupBy(calls, (node) => node.label)].sort((a, b) => b[1].length - a[1].length);
  const row = ([label, { length }]) =>
    h(
      "button.operator",
      { onclick: () => view.findOperator(label) },
      h("code", label),
      shareBar("violet", length / operators[0][1].length),
      h("span.figure", length),
    );
  return [
    h("h4", count(calls.length, "operation")),
    h("div.operators", limited(operators, 16, row)),
    h("h4", "Controls"),
    HELP.map((sentence) => h("p.inset.muted", sentence)),
  ];
}

async function viewer(variant, listing, { node: wanted, file, line }) {
  const [drawing, lines] = await Promise.all([jsonOf(listing.drawing), linesOf(listing.text)]);
  const aside = h("aside");
  let latest = null;
  const view = new GraphView(drawing, async (node) => {
    latest = node;
    const place = drawing.places[node?.place];
    const shown = { variant: variant.id, stage: listing.key, file: place?.file, line: place?.line, node: node?.name };
    if (view.element.isConnected) note(shown);
    if (!node) return fill(aside, operatorCounts(view));
    const text = node.kind === "input" ? null : unfolded(lines[node.line - 1], false).join("\n");
    const linkToPlace = (place) => h("a", { href: variant.process.linkToLine(place) }, place.label);
    fill(aside, view.facts(node, text, linkToPlace));
    const more = await counterparts(variant, listing, node);
    return latest === node && aside.append(h("div", more));
  });
  fill(aside, operatorCounts(view));
  const isOnLine = ({ place }) => drawing.places[place]?.file === file && drawing.places[place].line === Number(line);
  if (wanted || line) view.chooseWhere(wanted ? (node) => node.name === wanted : isOnLine);
  const isAbsent = wanted && !drawing.nodes.some((node) => node.name === wanted);
  return [isAbsent && h("p.notice", `This graph has no node "${wanted}".`), h("div.split", view.element, aside)];
}

export async function graph(process, parameters) {
  const variant = process.variant(parameters.variant);
  if (!variant) return empty("Nothing was compiled.");
  const graphs = variant.listings.filter((listing) => listing.kind === "graph");
  const listing = graphs.find(({ key }) => key === parameters.stage) ?? graphs[0];
  const chooser = variantSelect(variant, "graph", { stage: parameters.stage });
  if (!listing) return [toolbar(chooser), empty("This variant has no graph.", ...variant.notes)];
  const asText = h("a.button", { href: linkTo(variant, "panes", { panes: `source,${listing.key}` }) }, "Show as text");
  const why = "drawing" in listing ? "This text has no node." : listing.text != null && data.undrawn;
  return [
    toolbar(
      chooser,
      select("Stage", listingChoices(graphs), listing.key, (stage) => go(linkTo(variant, "graph", { stage }))),
      h("span.hint", `${listing.meaning}. `, listing.guessed && GUESSED),
      spacer(),
      asText,
    ),
    stageNotice(parameters.stage, listing),
    warnings(listing),
    listing.drawing == null ? empty(why) : await viewer(variant, listing, parameters),
  ];
}
