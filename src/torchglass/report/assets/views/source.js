// Shows the program's source, and what became of the selected line.

import { empty, fill, h, select } from "../common/dom.js";
import { count, placeKey, placeName, titleOf } from "../common/format.js";
import { go, note } from "../common/router.js";
import { linkTo, listingOf, variantName } from "../common/run.js";
import { data } from "../common/store.js";
import { linksOf } from "../links/links.js";
import { findingCard } from "./findings.js";
import { legend, limited, spacer, toolbar } from "./parts.js";
import { costsIn, describeCost } from "./run-time.js";
import { marksIn, originNotice, sourceCode } from "./source-code.js";

const SHADES = {
  compiled: "Ran compiled.",
  exported: "Was traced by torch.export.",
  eager: "Was left to run eagerly.",
  both: "Ran partly compiled, partly eagerly.",
  failed: "Its function failed to compile.",
};
const KEY = { compiled: "compiled", exported: "exported", eager: "eager", both: "partly compiled", failed: "failed" };
const MOST_VARIANTS = 4;

async function nodesOfLine(variant, place) {
  const links = await linksOf(variant);
  const { nodes } = links.fromSource(placeKey(place));
  const href = linkTo(variant, "panes", { at: `source:${place.line}`, file: place.file });
  const chip = (listing) => (node) =>
    h("a.chip", { href: linkTo(variant, "graph", { stage: listing.key, node: node.name }) }, node.name);
  return h(
    "section.facts.descendants",
    h(
      "header",
      h("h3", variantName(variant)),
      h("a", { href }, listingOf(variant, "kernels") ? "To its kernels →" : "In the panes →"),
    ),
    [...nodes].map(
      ([listing, found]) =>
        /^captured/.test(listing.key) &&
        found.size > 0 &&
        h("div.chips", limited([...found.keys()], 12, chip(listing))),
    ),
  );
}

/** Returns the line if it has nodes. For a branch or a break, it returns the nearest line of the same variants. */
function lineWithNodes(file, line, marks) {
  if (file.variants[line]) return line;
  const concerned = new Set(
    marks.flatMap(({ variant, finding }) => (variant ? [variant.id] : finding.variants.map(([, id]) => id))),
  );
  const lines = Object.keys(file.variants).filter((other) => file.variants[other].some((id) => concerned.has(id)));
  return lines.map(Number).sort((a, b) => Math.abs(a - line) - Math.abs(b - line))[0];
}

async function lineFacts(process, file, line, marks) {
  const here = marks.get(line) ?? [];
  const ofVariants = here.filter((mark) => mark.variant);
  const events = Map.groupBy(ofVariants, (mark) => mark.text);
  const cost = costsIn(file.path).get(line);
  const callees = (file.callees[line] ?? []).map((id) => process.byId.get(id)).filter(Boolean);
  const callee = (variant) =>
    h(
      "p.inset.callee",
      h("a", { href: linkTo(variant, "panes") }, variantName(variant)),
      h("span.muted", `, with ${count(variant.operations, "operation")}`),
    );
  const nearest = lineWithNodes(file, line, here);
  const variants = (file.variants[nearest] ?? []).map((id) => process.byId.get(id)).filter(Boolean);
  const unshaded = file.variants[line]
    ? "Was traced into a graph that never ran."
    : "No graph has a node from this line.";
  const event = ([text, alike]) => {
    const { tone } = alike[0];
    const view = tone === "violet" ? "guards" : "panes";
    const at = tone === "violet" ? {} : { at: `source:${line}`, file: file.path };
    const chip = ({ variant }) => h("a.chip", { href: linkTo(variant, view, at), title: variant.piece }, variant.label);
    return h("section.facts.event", h("p", h(`i.dot.${tone}`), text), h("div.chips", limited(alike, 8, chip)));
  };
  return [
    h(
      "section.facts",
      h("h2", placeName({ file: file.path, line })),
      h("p.muted", SHADES[file.shades[line]] ?? unshaded),
      cost && h("p.line-cost", `It takes ${describeCost(cost)}.`),
    ),
    here.map(({ finding }) => finding && findingCard(finding, process, { withCode: false })),
    callees.length > 0 && [h("h4", "Compiled code that it calls"), limited(callees, 6, callee)],
    variants.length > 0 && h("h4", nearest === line ? "Its nodes" : `The nearest nodes, from line ${nearest}`),
    await Promise.all(
      variants.slice(0, MOST_VARIANTS).map((variant) => nodesOfLine(variant, { file: file.path, line: nearest })),
    ),
    variants[MOST_VARIANTS] && h("p.facts.muted", `And in ${count(variants.length - MOST_VARIANTS, "more variant")}.`),
    events.size > 0 && h("h4", "What happened here"),
    limited([...events], 6, event),
  ];
}

function firstFile(process) {
  const named = data.findings.find((finding) => finding.file && !finding.harmless);
  const files = [process.file(named?.file), ...process.files].filter(Boolean);
  const hottest = process.file((data.run_time?.lines[0] ?? data.tuned?.place)?.file);
  return hottest ?? files.find((file) => Object.keys(file.shades).length) ?? files[0];
}

export async function source(process, parameters) {
  const file = parameters.file ? process.file(parameters.file) : firstFile(process);
  if (!file) return empty(`The record has no line of ${parameters.file ?? "the program"}.`);
  const marks = marksIn(process, file.path);
  const aside = h("aside");
  const choose = async (line) => {
    code.show({ selected: line });
    const facts = await lineFacts(process, file, line, marks);
    if (code.selected === line) fill(aside, facts);
  };
  const onSelect = (line) => {
    note({ file: file.path, line });
    choose(line);
  };
  const code = await sourceCode(process, file, { onSelect, withRemarks: true });
  const [costs, tuned] = [costsIn(file.path), data.tuned?.place?.line ?? []];
  const notable = [...costs.keys(), ...marks.keys(), ...Object.keys(file.variants).map(Number), tuned].flat();
  const first = Number(parameters.line) || notable[0];
  if (first) await choose(first);
  else fill(aside, empty("Select a line to see what became of it."));
  const key = [
    ...(costs.size ? [["orange", "share of the time in kernels"]] : []),
    ...Object.entries(KEY).filter(([shade]) => Object.values(file.shades).includes(shade)),
    ["dot.amber", "graph break"],
    ["dot.violet", "recompile"],
    ["dot.red", "serious finding"],
  ];
  return [
    toolbar(
      select("File", process.fileChoices, file.path, (path) => go(process.linkToLine({ file: path }))),
      h("span.path", !titleOf(file.path) && file.path),
      spacer(),
      legend(key),
    ),
    originNotice(file),
    h("div.split.wide-aside", code.element, aside),
  ];
}
